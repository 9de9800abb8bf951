"""The real model, whose detector is downloaded on first use."""

import shutil

import numpy as np
import pytest
import torch
from skimage import data

import amodal
from amodal import models
from amodal.data.scene import Cutout, Scene
from amodal.models import folder
from amodal.models.detr.model import (
    LABELS,
    PIXELS,
    REPOSITORY,
    REVISION,
    classify,
    input_size,
    network_input,
)
from amodal.models.detr.windows import STRIDES, pool, sampling_grids, wide_windows
from amodal.runtime import Runtime

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")


@pytest.fixture(scope="module")
def eager():
    return amodal.load(runtime="eager", device="cpu")


def best(instances, label):
    return max(
        (i for i, name in enumerate(instances.labels) if name == label),
        key=lambda i: instances.scores[i],
    )


@torch.no_grad()
def test_the_detector_equals_that_of_transformers(eager):
    from transformers import AutoImageProcessor, AutoModelForObjectDetection

    rgb = np.ascontiguousarray(data.coffee()[:384, :576])
    processor = AutoImageProcessor.from_pretrained(REPOSITORY, revision=REVISION, do_resize=False)
    reference = AutoModelForObjectDetection.from_pretrained(REPOSITORY, revision=REVISION).eval()
    theirs = reference(**processor(images=rgb, return_tensors="pt"))
    ours = eager.model.detector(*network_input(rgb))
    torch.testing.assert_close(ours.logits, theirs.logits, atol=5e-3, rtol=1e-4)
    torch.testing.assert_close(ours.boxes, theirs.pred_boxes, atol=5e-4, rtol=0)
    assert all(reference.config.id2label[id] == name for name, id in eager.model.categories.items())


@pytest.mark.parametrize("runtime", ["openvino", pytest.param("cuda-graph", marks=needs_gpu)])
def test_a_runtime_equals_eager_on_several_sizes(eager, runtime):
    tuned = amodal.load(runtime=runtime)
    for rgb, label in [
        (data.coffee(), "cup"),
        (data.astronaut(), "person"),
        (data.coffee(), "cup"),
    ]:
        ours, theirs = tuned(rgb), eager(rgb)
        a, b = best(ours, label), best(theirs, label)
        assert ours.visible[a].iou(theirs.visible[b]) > 0.97
        assert ours.amodal[a].iou(theirs.amodal[b]) > 0.95
        assert ours.boxes[a] == pytest.approx(theirs.boxes[b], abs=5)
        assert ours.scores[a] == pytest.approx(theirs.scores[b], abs=0.03)
        assert ours.embeddings[a] @ theirs.embeddings[b] > 0.98


def test_a_source_is_tracked_alike_alone_and_after_others(amodal_here, clip, labelled, tmp_path):
    picture = labelled.with_name("astronaut.png")
    again = shutil.copy(clip, tmp_path / "again.mp4")
    for run, sources in {"a": [clip, picture], "b": [picture, clip, again]}.items():
        assert not amodal_here("track", *sources, "-o", tmp_path / run, "--no-overlay").returncode
    tracks = {
        f"{path.parent.parent.name}/{path.parent.name}": path.read_text()
        for path in tmp_path.glob("*/*/tracks.jsonl")
    }
    assert "cup" in tracks["a/coffee"] and "person" in tracks["a/astronaut"]
    assert tracks["a/coffee"] == tracks["b/coffee"] == tracks["b/again"]
    assert tracks["a/astronaut"] == tracks["b/astronaut"]


def test_the_default_runtime_is_the_tuned_one_and_an_absent_one_is_an_error():
    assert Runtime.choose(device="cpu").name == "openvino"
    with pytest.raises(amodal.InputError, match="not available on cpu"):
        Runtime.choose("cuda-graph", "cpu")


def test_openvino_sends_no_telemetry():
    import amodal.runtime.openvino as runtime

    assert runtime.ov.tools.ovc.telemetry_utils.tm.__name__.endswith("telemetry_stub")
    assert runtime.ov.tools.ovc.convert_impl.tm.__name__.endswith("telemetry_stub")


def test_the_amodal_head_draws_what_a_pasted_bar_hides(eager):
    rgb = data.stereo_motorcycle()[0]
    clear = eager(rgb)
    whole = clear.visible[best(clear, "motorcycle")]
    bar = Cutout(data.rocket(), amodal.Mask(np.ones((420, 100), bool), 0, 0, (427, 640)))
    scene = Scene(rgb.copy())
    scene.paste(bar, bar.placed(380, 250, 1.2), id=1)
    found = eager(scene.picture)
    index = best(found, "motorcycle")
    hidden = found.amodal[index] - found.visible[index]
    assert hidden.iou(whole & scene.objects[0].amodal) > 0.5
    assert found.embeddings[index] @ clear.embeddings[best(clear, "motorcycle")] > 0.7


@pytest.mark.parametrize(("zoom", "top", "left"), [(1, 500, 0), (1, 0, 900), (5, 0, 0)])
def test_masks_land_in_place_on_tall_wide_and_large_pictures(eager, zoom, top, left):
    plain = eager(data.astronaut())
    truth = np.asarray(plain.visible[best(plain, "person")])

    def moved(array):
        margins = [(top, 0), (left, 0), (0, 0)][: array.ndim]
        return np.pad(array.repeat(zoom, 0).repeat(zoom, 1), margins)

    found = eager(moved(data.astronaut()))
    assert found.visible[best(found, "person")].iou(amodal.Mask.from_array(moved(truth))) > 0.85


def test_a_picture_without_objects_gives_empty_instances():
    assert len(amodal.load(runtime="eager", classes="giraffe")(data.coffee())) == 0


@pytest.mark.parametrize("size", [(1, 1), (540, 960), (960, 540), (370, 1224), (2, 9000)])
def test_every_picture_costs_about_the_same(size):
    height, width = input_size(size)
    assert height % 32 == width % 32 == 0 and 0.85 < height * width / PIXELS < 1.11


def test_pooling_reads_each_map_where_the_box_is():
    size = 320, 640
    grids = sampling_grids(wide_windows(np.array([[0.4, 0.5, 0.2, 0.3]]), size), size)
    for stride, grid in zip(STRIDES, grids, strict=True):
        # Each cell holds the coordinates of the pixel on which it is centred.
        cells = torch.tensor(np.indices((320 // stride, 640 // stride)) * stride + 0.5).float()
        assert pool(cells[None], grid).mean((0, 2, 3)).tolist() == pytest.approx([160, 256])


def test_wrong_weights_and_models_are_named(tmp_path):
    from safetensors.torch import save_file

    save_file({"other": torch.zeros(1)}, tmp_path / "a.safetensors")
    torch.save({}, tmp_path / "a.pt")
    for model, weights, cause in [
        ("detr-r50", tmp_path / "a.safetensors", "not weights of this model"),
        ("detr-r50", tmp_path / "a.pt", "cannot be read as safetensors"),
        ("detr", None, "nor one of detr-r50"),
        (tmp_path, None, "has no model.json"),
    ]:
        with pytest.raises(amodal.InputError, match=cause):
            models.build(model, weights)


def test_openvino_makes_its_first_call_alone(monkeypatch):
    """Two first calls at once deadlock in its bindings."""
    from amodal.runtime import openvino

    stage = Runtime("openvino", "cpu").compile(torch.nn.ReLU(), "")
    infer, locked = openvino._infer, []
    monkeypatch.setattr(
        openvino, "_infer", lambda *a: locked.append(stage.lock.locked()) or infer(*a)
    )
    assert [stage(torch.tensor([-1.0, 2.0]))[0].tolist() for _ in range(2)] == [[0, 2]] * 2
    assert locked == [True, False]


def test_doubt_between_labels_does_not_weaken_an_object_for_the_tracker():
    logits = torch.full((1, 92), -20.0)
    logits[0, [19, 20, 91]] = torch.tensor([0.5, 0.4, 0.1]).log()  # horse, sheep, nothing
    assert classify(logits)[1] == pytest.approx([0.5])
    labels, scores = classify(logits, any_label=True)
    assert (LABELS[labels[0]], scores[0]) == ("horse", pytest.approx(0.9))


def test_a_model_folder_keeps_the_picture_size_that_it_was_made_with(eager, tmp_path):
    card = eager.model.card()
    card["preprocessing"]["pixels"] = 480 * 864
    folder.write_folder(tmp_path, card, eager.model.heads.state_dict())
    segmenter, sizes = amodal.load(tmp_path, runtime="eager"), []
    detect = segmenter.stages["detect"]
    segmenter.stages["detect"] = lambda *inputs: sizes.append(inputs[0].shape) or detect(*inputs)
    segmenter(np.zeros((540, 960, 3), np.uint8))
    assert sizes == [(1, 480, 864, 3)]


def test_a_damaged_compiled_graph_is_compiled_again(tmp_path, monkeypatch):
    monkeypatch.setenv("AMODAL_CACHE", str(tmp_path))
    layer, x = torch.nn.Linear(256, 256), torch.ones(1, 256)
    first = Runtime("openvino", "cpu").compile(layer, "")(x)[0]
    (blob,) = tmp_path.glob("*/*.compiled/*.blob")
    whole, third = blob.read_bytes(), blob.stat().st_size // 3
    blob.write_bytes(whole[:third] + bytes(third) + whole[2 * third :])
    blob.with_suffix(".whole").unlink()  # as if the power had failed before it reached the disk
    assert torch.equal(Runtime("openvino", "cpu").compile(layer, "")(x)[0], first)
