"""Small forms of all nineteen published systems, through the runtimes and the commands."""

import json

import numpy as np
import observing
import pytest
import seeded
import torch
from skimage import data

import amodal
from amodal import models
from amodal.media.pictures import write_picture
from amodal.models.base import Selection
from amodal.nn.batch import Targets
from amodal.pipeline.segmenter import Segmenter
from amodal.runtime import Runtime

NAMES = [name for name in models.MODELS if name != models.DEFAULT]
# One for each set of layers.
DISTINCT = ["vatrack-qd-2box", "vatrack-mt", *NAMES[10:16], "yolact-edge-video"]
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(scope="module")
def frames(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes") / "drift"
    for n in range(3):
        write_picture(folder / f"{n}.png", seeded.scene(n)[0])
    return folder


@pytest.mark.parametrize(
    "runtime", ["openvino", "onnx", pytest.param("cuda-graph", marks=needs_gpu)]
)
@pytest.mark.parametrize("name", DISTINCT)
def test_every_stage_equals_eager_on_several_sizes(name, runtime, monkeypatch):
    """OpenVINO runs in fp32 here: what 16 bits cost depends on the weights, and is measured on
    trained ones in the benchmarks."""
    from amodal.runtime.cache import Converted

    if name == "sotr-r101":
        monkeypatch.setattr("amodal.models.grid.sotr.DEPTH", 1)
    model, chosen, used = observing.small(name), Runtime.choose(runtime), set()
    tolerance = 0.15 if runtime == "cuda-graph" else 1e-3

    def compared(key, module):
        is_graph = runtime == "cuda-graph"
        stage = (
            chosen.compile(module, "")
            if is_graph
            else chosen.open(Converted(module, name + key), "fp32")
        )

        def run(*inputs):
            used.add(key)
            for ours, theirs in zip(stage(*inputs), wanted := module(*inputs), strict=True):
                assert (ours.cpu() - theirs).norm() <= tolerance * theirs.norm(), key
            return wanted

        return run

    run, memory = {key: compared(key, module) for key, module in model.stages().items()}, None
    picture = seeded.scene(0)[0]
    for view in (picture, picture.transpose(1, 0, 2)[:200].copy()):
        memory = model.follow(view, run, Selection(0), memory)[1]
    assert used == set(run)


@pytest.mark.parametrize("name", NAMES)
def test_segment_and_track_give_what_the_table_says_and_null_for_the_rest(
    name, frames, amodal_here, tmp_path
):
    outputs, folder = (
        models.MODELS[name].outputs,
        observing.saved(observing.small(name), tmp_path / "m"),
    )
    shared = "--model", folder, "--weights", "random", "--runtime", "eager"
    done = amodal_here("segment", frames / "0.png", "-o", tmp_path / "r.json", *shared)
    results = json.loads((tmp_path / "r.json").read_text())
    assert done.returncode == 0 and "RANDOM" in done.stdout and 0 < len(results) <= 30
    for result in results:
        assert result["random_weights"]
        assert (result["segmentation"] is not None) == ("visible" in outputs)
        assert (result["amodal_segmentation"] is not None) == ("amodal" in outputs)

    done = amodal_here("track", frames, "-o", tmp_path, "--live", *shared)
    assert done.returncode == 0 and "RANDOM" in done.stdout, done.stderr
    run = amodal.read_run(tmp_path / "drift")
    tracker, objects = run.record["settings"]["tracker"], [o for f in run for o in f.objects]
    assert tracker == ("amodal" if "embedding" not in outputs else "qd" if "qd" in name else "mt")
    assert objects and run.record["random_weights"]
    for obj in (obj for obj in objects if obj.state == "visible"):
        assert (obj.visible is not None) == ("visible" in outputs)
        assert (obj.amodal is not None) == ("amodal" in outputs or tracker == "amodal")


@pytest.mark.parametrize("name", DISTINCT)
def test_nothing_found_and_nothing_labelled(name):
    model = observing.small(name)
    nothing = Segmenter(model, Runtime("eager", "cpu"), Selection(1.0))(seeded.scene(0)[0][:1, :3])
    assert len(nothing) == 0
    batch = observing.batch(model, frames=(0,), references=(1,))
    truth = batch.targets[0]
    boxes, masks = (
        {kind: x[:0] for kind, x in part.items()} for part in (truth.boxes, truth.masks)
    )
    batch.targets[0] = Targets(
        truth.size, truth.labels[:0], truth.ids[:0], boxes, masks, truth.crowds
    )
    total = sum(model.train().losses(batch).values())
    total.backward()
    gradients = [weight.grad for weight in model.parameters() if weight.grad is not None]
    assert total > 0 and all(x.isfinite().all() for x in gradients)


def test_classes_are_chosen_and_trackers_checked(frames, tmp_path):
    folder = observing.saved(observing.small("mask-rcnn-r101"), tmp_path)
    picture, shared = seeded.scene(0)[0], {"runtime": "eager", "min_score": 0}
    label = amodal.load(folder, **shared)(picture).labels[-1]
    assert set(amodal.load(folder, classes=label, **shared)(picture).labels) == {label}
    with pytest.raises(amodal.InputError, match="needs embeddings"):
        amodal.track(frames, folder, tracker="qd")


def test_every_fifth_frame_and_each_after_a_cut_is_a_keyframe():
    model = observing.small("yolact-edge-video")
    segmenter, keys = Segmenter(model, Runtime("eager", "cpu"), Selection(0), workers=2), []
    for name in ("trunk", "partial"):
        stage = segmenter.stages[name]
        segmenter.stages[name] = lambda *x, name=name, stage=stage: (
            keys.append(name == "trunk") or stage(*x)
        )
    follow = segmenter.for_video()
    for n in range(13):
        follow((data.coffee() if n < 7 else data.astronaut())[:300, n : n + 400].copy())
    assert np.flatnonzero(keys).tolist() == [0, 5, 7, 12] and segmenter.workers == 1


def test_the_published_trackers_forget_at_cuts_and_past_their_limit(monkeypatch):
    from amodal.tracking import published

    def seen(*kinds):
        masks = [amodal.Mask(np.ones((9, 9), bool), 30 * n, 0, (300, 400)) for n in kinds]
        return amodal.Instances.from_masks(
            masks, map(str, kinds), [0.9] * len(kinds), embeddings=np.eye(4)[list(kinds)]
        )

    monkeypatch.setattr(published, "MAX_TRACKS", 2)
    shots = [data.coffee()[:300, :400].copy()] * 4 + [data.astronaut()[:300, :400].copy()]
    for kind in (published.MaskTrackTracker, published.QuasiDenseTracker):
        tracker, script = kind(0.5, temperature=0.1), [(0, 1), (0,), (2,), (0, 1), (0,)]
        ids = [
            [o.id for o in tracker.update(p, seen(*s), 0).objects]
            for p, s in zip(shots, script, strict=True)
        ]
        assert ids == [[1, 2], [1], [3], [1, 4], [5]]
