import json

import pytest
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from skimage import data
from torch import nn

import amodal
from amodal import models
from amodal.data.reading import read_dataset
from amodal.models.folder import read_tensors
from amodal.nn.losses import contrastive_loss, mask_loss
from amodal.runtime import Runtime
from amodal.training import detr
from amodal.training.augmentation import Views
from amodal.training.log import LOG
from amodal.training.loop import CHECKPOINT, Schedule, fit
from amodal.training.run import Run


@pytest.fixture(autouse=True)
def fresh_accelerate():
    AcceleratorState._reset_state(reset_partial_state=True)


class Line(nn.Linear):
    def losses(self, batch):
        return {"error": (self(batch["x"]) - batch["y"]).square().mean()}


def test_a_non_finite_loss_stops_the_run_and_keeps_the_checkpoint(tmp_path):
    def batch_at(step):
        return {"x": torch.ones(1, 1), "y": torch.tensor([[1.0 if step < 5 else float("nan")]])}

    with pytest.raises(amodal.InputError, match="step 5"):
        schedule = Schedule(9, 0.1, checkpoint_every=2)
        fit(Line(1, 1), batch_at, schedule, tmp_path, Accelerator(cpu=True), lambda *_: None)
    saved = read_tensors(tmp_path / CHECKPOINT)
    assert saved["step"] == 4 and all(x.isfinite().all() for x in saved.values())


def test_losses_are_least_for_the_truth():
    truth = (torch.rand(3, 8, 8, generator=torch.Generator().manual_seed(0)) > 0.5).float()
    assert mask_loss(40 * truth - 20, truth) < 0.03 and mask_loss(20 - 40 * truth, truth) > 20
    ids = torch.tensor([0, 0, 1, 1])
    assert contrastive_loss(torch.eye(2)[ids], ids) < 0.001
    assert contrastive_loss(torch.eye(2)[[0, 1, 0, 1]], ids) > 9


def test_occluders_are_aimed_at_objects_and_views_repeat(labelled):
    views = Views(read_dataset(labelled))
    targets = [views.pair(index)[1].objects[0] for index in range(30)]
    assert all(not obj.visible - obj.amodal for obj in targets)
    assert sum(obj.visible.area < 0.9 * obj.amodal.area for obj in targets) >= 8
    assert (views.pair(3)[1].picture == Views(read_dataset(labelled)).pair(3)[1].picture).all()


def test_a_resumed_run_ends_as_an_unbroken_one_and_learns(labelled, tmp_path, monkeypatch):
    monkeypatch.setattr(detr, "BATCH", 6)
    monkeypatch.setattr(detr, "PAIRS_PER_STEP", 0.05)
    monkeypatch.setattr(detr, "Schedule", lambda *a, **k: Schedule(*a, **k, checkpoint_every=10))

    def train(name, stop_at=None, resume=False, steps=40):
        def report(phase, done, total):
            if (phase, done) == ("Training", stop_at):
                raise KeyboardInterrupt

        model, runtime = models.build(weights="random"), Runtime.choose("eager", "cpu")
        dataset = read_dataset(labelled)
        detr.train(Run(dataset, tmp_path / name, runtime, report, steps, resume=resume), model)

    train("whole")
    with pytest.raises(KeyboardInterrupt):
        train("broken", stop_at=25)
    with pytest.raises(amodal.InputError, match="--resume"):
        train("broken")
    with pytest.raises(amodal.InputError, match="other steps"):
        train("broken", resume=True, steps=50)
    train("broken", resume=True)

    whole, broken = (tmp_path / name / "weights.safetensors" for name in ("whole", "broken"))
    assert whole.read_bytes() == broken.read_bytes()
    log = [json.loads(line) for line in (tmp_path / "broken" / LOG).read_text().splitlines()]
    assert [entry["step"] for entry in log] == [10, 20, 30, 40]
    assert log[-1]["visible"] < 0.5 * log[0]["visible"]


def test_the_command_fine_tunes_into_a_model_folder(amodal_here, labelled, tmp_path):
    done = amodal_here("train", "detr-r50", "--data", labelled, "-o", tmp_path, "--steps", 2)
    assert done.returncode == 0, done.stderr
    tuned = amodal.load(tmp_path, runtime="eager")
    assert "cup" in tuned(data.coffee()).labels
    assert tuned.weights_hash != models.build().weights_hash
