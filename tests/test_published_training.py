"""Training the published systems: their data, their schedule, and runs that break or share."""

import json
import os
import socket
import subprocess
import sys

import numpy as np
import observing
import pytest
import seeded
import torch
from accelerate.state import AcceleratorState
from skimage import data

import amodal
from amodal.data import rle
from amodal.data.dataset import Annotation, Dataset, Image, Video
from amodal.data.reading import read_dataset
from amodal.data.writing import write_dataset
from amodal.media.pictures import resized, write_picture
from amodal.models.folder import read_tensors
from amodal.runtime import Runtime
from amodal.training import loop, published, start
from amodal.training.frames import Frames
from amodal.training.run import Run

CLASSES = {3: "disc", 40: "dot", 700: "unused"}
SMALL = {"backbone": "resnet18", "size": 96, "width": 64}
CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def fresh_accelerate():
    AcceleratorState._reset_state(reset_partial_state=True)


@pytest.fixture(scope="module")
def drifting(tmp_path_factory):
    """One video: five frames of ellipses, then after a cut two with nothing in them."""
    folder, images = tmp_path_factory.mktemp("drifting"), []
    for n in range(7):
        picture, labels, ids, visible, whole = seeded.scene(n)
        image = Image(n + 1, f"clip/{n}.png", picture.shape[:2])
        backdrop = resized(data.coffee() if n < 5 else data.astronaut(), image.size)
        write_picture(
            folder / image.name, np.where(whole.any(0)[..., None] & (n < 5), picture, backdrop)
        )
        for label, id, *masks in zip(labels, ids, visible, whole, strict=True) if n < 5 else ():
            shown, full = (rle.encode(amodal.Mask.from_array(mask))["counts"] for mask in masks)
            image.annotations.append(
                Annotation(40 if label else 3, shown, amodal=full, track=int(id))
            )
        images.append(image)
    made = Dataset(
        folder / "labels.json", folder, "coco", images, CLASSES, [Video(1, "clip", images)]
    )
    write_dataset(made, "coco", made.path)
    return made.path


def frames_of(labels, name):
    return Frames(
        read_dataset(labels), observing.small(name, {v: k for k, v in CLASSES.items()}), 2, 0
    )


def test_references_are_near_and_never_across_a_cut(drifting):
    frames, rng = frames_of(drifting, "vatrack-qd"), np.random.default_rng(0)
    pairs = {tuple(image.id for image in frames._pair(key, rng)) for key in frames.keys * 40}
    near = {(a, b) for a in range(1, 6) for b in range(1, 6) if 0 < abs(a - b) <= 3}
    assert pairs == near | {(6, 7), (7, 6)}


@pytest.mark.parametrize("name", ["vatrack-qd", "blendmask-dla34", "yolact-edge"])
def test_boxes_and_masks_follow_their_picture_through_augmentation(drifting, name):
    frames, seen = frames_of(drifting, name), 0
    for batch in (frames.batch(step, 0, 1, CPU) for step in range(7)):
        for picture, truth in zip(batch.pictures, batch.targets, strict=True):
            for mask, box in zip(truth.masks["visible"], truth.boxes["visible"], strict=True):
                around = torch.tensor(seeded.corners([mask.numpy()])[0])
                assert (around[:2] > box[:2] - 1.5).all() and (around[2:] < box[2:] + 1.5).all()
                colours = picture[:, mask]  # an ellipse is of one colour
                assert (
                    mask.sum() < 60
                    or (colours - colours.median(1, keepdim=True).values).abs().median() < 1e-3
                )
                seen += 1
    assert seen > 20


def test_the_papers_schedule():
    recipe, epoch = observing.hollow("vatrack-qd").design.recipe, 21_196
    schedule = published._schedule(recipe, 12 * epoch, batch=4, optimiser="sgd")
    steps = 0, 5999, 8 * epoch - 1, 8 * epoch, 11 * epoch
    rates = 0.0025 / 6000, 0.0025, 0.0025, 0.00025, 0.000025
    assert list(map(schedule.rate_at, steps)) == pytest.approx(rates)
    assert (schedule.weight_decay, schedule.clip) == (1e-4, None)


def test_imagenet_weights_give_the_same_features_under_detectron2s_input():
    import timm

    model = start.starting_point("mask-rcnn-r101", None, {"a": 1}, SMALL, seed=0)
    picture = data.astronaut()[:96, :96]
    ours = model.trunk.backbone(model.prepare(picture).pixels)[3]
    pixels = (picture / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    network = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    theirs = network.forward_features(
        torch.tensor(pixels, dtype=torch.float32).permute(2, 0, 1)[None]
    )
    torch.testing.assert_close(ours, theirs, atol=1e-2, rtol=1e-3)


def test_a_resumed_run_ends_as_an_unbroken_one_with_its_best_weights(
    drifting, tmp_path, monkeypatch
):
    monkeypatch.setattr(loop, "MAX_UNSAVED", 0)
    monkeypatch.setattr(loop, "VALIDATIONS", 3)

    def train(name, stop_at=None, resume=False):
        def report(phase, done, total):
            if done == stop_at:
                raise KeyboardInterrupt

        dataset = read_dataset(drifting)
        run = Run(
            dataset,
            tmp_path / name,
            Runtime("eager", "cpu"),
            report,
            6,
            resume=resume,
            validation=dataset,
        )
        published.train(run, "vatrack-qd", "random", SMALL, batch=1)

    train("whole")
    with pytest.raises(KeyboardInterrupt):
        train("broken", stop_at=3)
    train("broken", resume=True)
    for name in ("weights.safetensors", "losses.jsonl"):
        assert (tmp_path / "whole" / name).read_bytes() == (tmp_path / "broken" / name).read_bytes()
    log = [
        json.loads(line) for line in (tmp_path / "whole" / "losses.jsonl").read_text().splitlines()
    ]
    assert [entry["step"] for entry in log if "validation_AP" in entry] == [2, 4, 6]
    assert (tmp_path / "whole" / "losses.png").read_bytes().startswith(b"\x89PNG")


def test_the_weights_that_scored_best_are_kept(tmp_path):
    from accelerate import Accelerator

    class Climb(torch.nn.Linear):
        def losses(self, batch):
            return {"height": 100 - self.weight.sum()}

    module, heights = Climb(1, 1, bias=False), []

    def validate():
        heights.append(module.weight.item())
        return -abs(len(heights) - 5)

    schedule = loop.Schedule(24, 0.1)
    loop.fit(module, int, schedule, tmp_path, Accelerator(cpu=True), lambda *_: None, validate)
    assert module.weight.item() == heights[4] < heights[-1]


def test_it_learns_and_class_ids_with_gaps_keep_their_names(drifting, amodal_here, tmp_path):
    shape = "--backbone", "resnet18", "--size", 96, "--width", 64, "--batch", 2
    recipe = "--optimiser", "adamw", "--rate", 1e-3, "--steps", 120
    done = amodal_here(
        "train", "mask-rcnn-r101", "--data", drifting, "-o", tmp_path, *shape, *recipe
    )
    assert done.returncode == 0, done.stderr
    amodal_here("segment", drifting, "--model", tmp_path, "-o", tmp_path / "r.json")
    figures = amodal.evaluate(drifting, tmp_path / "r.json")["per_class"]["visible"]
    assert figures["disc"]["AP50"] > 60 and figures["dot"]["AP50"] > 60


def test_data_without_the_needed_masks_is_refused(labelled, amodal_here, tmp_path):
    arguments = "--data", labelled, "-o", tmp_path / "m", "--backbone", "resnet18"
    done = amodal_here("train", "maskamodal", *arguments)
    assert (
        done.returncode == 2 and "no amodal masks" in done.stderr and not (tmp_path / "m").exists()
    )


WITNESS = """
import sys
from amodal.cli import main
from amodal.models.folder import write_tensors
from amodal.training.run import Run

finish = Run.finish

def witnessed(run, model, plan, weights):
    write_tensors(run.folder / f"process-{run.accelerator.process_index}", weights)
    finish(run, model, plan, weights)

Run.finish = witnessed
main()
"""


def test_two_processes_train_in_step(drifting, tmp_path):
    """They see different frames, some of them empty, and must end with the same weights."""
    (tmp_path / "witness.py").write_text(WITNESS)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node",
        2,
        "--master-addr",
        "127.0.0.1",
        "--master-port",
        port,
    ]
    shape = ["--weights", "random", "--backbone", "resnet18", "--size", 96, "--width", 64]
    train = ["train", "vatrack-mt", "--data", drifting, "-o", tmp_path / "m", "--device", "cpu"]
    words = [
        sys.executable,
        *launch,
        tmp_path / "witness.py",
        *train,
        *shape,
        "--steps",
        4,
        "--batch",
        1,
        "--val",
        drifting,
    ]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    done = subprocess.run(
        list(map(str, words)), capture_output=True, text=True, env=environment, timeout=600
    )
    assert done.returncode == 0 and done.stdout.count("Trained") == 1, done.stderr
    first, second = (read_tensors(tmp_path / "m" / f"process-{n}") for n in (0, 1))
    torch.testing.assert_close(first, second, atol=0, rtol=0)
    assert json.loads((tmp_path / "m" / "model.json").read_text())["training"]["batch"] == [2, 1]
    untrained = start.starting_point(
        "vatrack-mt", "random", {v: k for k, v in CLASSES.items()}, SMALL, 0
    )
    assert not torch.equal(first["rpn_head.rpn_cls.bias"], untrained.trunk.rpn.objectness.bias)
