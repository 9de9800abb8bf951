"""Exported folders, and the runtimes that read them."""

import json
import subprocess
import sys

import observing
import pytest
import seeded
import torch
from skimage import data

import amodal
from amodal import models
from amodal.data.reading import read_dataset
from amodal.export import graphs, int8
from amodal.export.draft import Draft
from amodal.export.int8 import fewest_kept
from amodal.runtime import Runtime


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    model = observing.small("mask-rcnn-r101", {"person": 7, "cup": 31})
    return observing.saved(model, tmp_path_factory.mktemp("small"))


def test_the_default_model_exports_to_onnx_and_finds_the_same(amodal_here, clip, tmp_path):
    done = amodal_here("export", "detr-r50", "-o", tmp_path / "onnx")
    assert done.returncode == 0, done.stderr
    exported, picture = amodal.load(tmp_path / "onnx", device="cpu"), data.coffee()[:, :500]
    ours, theirs = exported(picture), amodal.load(runtime="eager", device="cpu")(picture)
    assert exported.runtime.name == "onnx" and ours.labels == theirs.labels and "cup" in ours.labels
    assert min(a.iou(b) for a, b in zip(ours.amodal, theirs.amodal, strict=True)) > 0.999


@pytest.mark.parametrize("format", ["onnx", "openvino"])
def test_precisions_shrink_the_files_and_run_through_the_commands(
    small, format, labelled, clip, amodal_here, tmp_path
):
    sizes = []
    for precision in ("fp32", "fp16", "int8"):
        folder = tmp_path / precision
        options = "--format", format, "--precision", precision, "--data", labelled, "-o", folder
        done = amodal_here(
            "export", small, *options, *["--weights", "random"] * (precision == "int8")
        )
        assert done.returncode == 0, done.stderr
        sizes.append(sum(path.stat().st_size for path in folder.iterdir()))
        done = amodal_here(
            "track", clip, "--model", folder, "-o", folder.with_suffix(".runs"), "--no-overlay"
        )
        assert done.returncode == 0 and f"on {format}" in done.stdout, done.stderr
    assert sizes[0] > 1.8 * sizes[1] > 2.5 * sizes[2]
    picture = seeded.scene(0)[0]
    ours, theirs = (
        amodal.load(m, runtime=r, min_score=0)(picture)
        for m, r in ((tmp_path / "fp32", "auto"), (small, "eager"))
    )
    assert len(ours) and ours.scores[:10] == pytest.approx(theirs.scores[:10], abs=1e-4)
    assert (
        "runs on"
        in amodal_here("segment", labelled, "--model", folder, "--runtime", "eager").stderr
    )


def test_int8_spares_the_most_sensitive_layers_and_no_more(small, labelled, tmp_path, monkeypatch):
    def score(segmenter, _):
        """Each block in INT8 costs visible masks one point."""
        stages = drafts[0].stages.values() if segmenter.model.export else ()
        return {"amodal": 9, "visible": 50 - sum(stage.get("int8_blocks", 0) for stage in stages)}

    model, dataset = models.build(small), read_dataset(labelled)
    drafts = [Draft(model, tmp_path, "openvino", dataset, print, calibrates=True)]
    with pytest.raises(amodal.InputError, match="scores too little"):
        int8.quantise(drafts[0], dataset, max_loss=2)
    monkeypatch.setattr(int8, "average_precisions", score)
    assert int8.quantise(drafts[0], dataset, max_loss=2)["visible"] == {"eager_AP": 50, "AP": 48}
    assert sum(stage.get("int8_blocks", 0) for stage in drafts[0].stages.values()) == 2
    for needed in range(8):
        assert fewest_kept(list(range(7)), lambda kept, n=needed: len(kept) >= n) == list(
            range(needed)
        )


def test_a_model_that_finds_nothing_is_still_checked_on_real_crops(small, tmp_path):
    model = models.build(small)
    model.visible_box.classes.bias.data[-1] = 50
    draft = Draft(model, tmp_path, "onnx", None, print, calibrates=False)
    assert len(draft.examples["visible_mask"]) >= 4 and not model.random
    assert all(crops.any() for crops, _ in draft.examples["visible_mask"])


def test_a_graph_that_differs_from_eager_is_not_kept(
    small, labelled, amodal_here, tmp_path, monkeypatch
):
    assert amodal_here("export", small, "-o", tmp_path / "x").returncode == 0
    before = {path.name: path.read_bytes() for path in (tmp_path / "x").iterdir()}
    assert "--overwrite" in amodal_here("export", small, "-o", tmp_path / "x").stderr
    assert "other files" in amodal_here("export", small, "-o", small, "--overwrite").stderr
    convert = graphs.OnnxGraph.__init__

    def wrongly(graph, module, example):
        hook = module.register_forward_hook(lambda _, __, outputs: tuple(1.01 * x for x in outputs))
        convert(graph, module, example)
        hook.remove()

    monkeypatch.setattr(graphs.OnnxGraph, "__init__", wrongly)
    done = amodal_here("export", small, "-o", tmp_path / "x", "--overwrite")
    assert done.returncode == 2 and "differs from eager" in done.stderr
    assert {path.name: path.read_bytes() for path in (tmp_path / "x").iterdir()} == before
    assert [path.name for path in tmp_path.iterdir()] == ["x"]
    assert (
        "is an export"
        in amodal_here("train", tmp_path / "x", "--data", labelled, "-o", tmp_path / "y").stderr
    )
    (tmp_path / "x" / "trunk.onnx").write_bytes(before["visible_box.onnx"])
    with pytest.raises(amodal.InputError, match="not those that were exported"):
        models.build(tmp_path / "x")
    assert json.loads(before["model.json"])["export"]["stages"]["trunk"]["error"] < 1e-4


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_an_absent_runtime_is_an_error(monkeypatch):
    with pytest.raises(amodal.InputError, match="runtime tensorrt"):
        Runtime.choose("tensorrt")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    with pytest.raises(amodal.InputError, match="onnxruntime-gpu"):
        Runtime.choose("tensorrt")
    assert Runtime.choose("onnx") == Runtime("onnx", "cpu")


def test_nncf_and_onnx_runtime_send_no_telemetry():
    """In a process of its own, as NNCF is silent under pytest anyway."""
    script = (
        "import os; from amodal.export.graphs import load_nncf; load_nncf()\n"
        "from nncf.telemetry.wrapper import telemetry\n"
        "print(type(telemetry).__name__, os.environ['ORT_DISABLE_TELEMETRY'])"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.split() == ["MagicMock", "1"], done.stderr
