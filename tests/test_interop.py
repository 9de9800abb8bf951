"""Other people's tools, and the examples."""

import json
import runpy
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import scripted
import supervision as sv
import torch
import transformers as hf
from skimage import data
from stage import SIZE, Actor, follow, perform

import amodal
from amodal import InputError, Instances, Mask
from amodal.media.writer import video_writer

EXAMPLES = Path(__file__).parents[1] / "examples"
LABELS = {0: "cat", 1: "café table", 2: "dog"}
WALL = Actor(lambda n: (160, 90), (90, 200), (40, 40, 220), None, oval=False)


@pytest.fixture
def instances():
    pixels = np.zeros((3, 40, 60), bool)
    pixels[0, 5:15, 10:30] = pixels[0, 20:25, 10:12] = pixels[1, 30:, 50:] = True
    wholes = pixels | np.roll(pixels, -3, 2)
    labels, scores = ["cat", "dog", "cat"], [0.9, 0.5, 0.1]
    return Instances.from_masks(pixels, labels, scores, amodal=wholes, embeddings=np.eye(3))


def test_supervision_sees_the_same_objects(instances):
    detections = instances.to_supervision({"cat": 17, "dog": 4})
    assert detections.xyxy[:2].tolist() == [[10, 5, 30, 25], [50, 30, 60, 40]]
    assert np.array_equal(np.asarray(detections.mask), np.array(instances.visible))
    assert detections.area.tolist() == [210, 100, 0] and detections.class_id.tolist() == [17, 4, 17]
    drawn = sv.MaskAnnotator().annotate(np.zeros((40, 60, 3), np.uint8), instances.to_supervision())
    assert np.array_equal(drawn.any(2), np.any(instances.visible, 0))


@pytest.mark.parametrize("missing", [(), ("amodal", "embeddings"), ("visible", "boxes")])
def test_instances_come_back_from_supervision_even_filtered(instances, missing):
    instances = replace(instances, **dict.fromkeys(missing))
    detections = instances.to_supervision()
    back = Instances.from_supervision(detections[detections.confidence > 0.3])
    for name, value in vars(instances).items():
        found = getattr(back, name)
        assert found is None if value is None else np.array_equal(found, value[:2]), name
    assert not Instances.from_supervision(Instances.from_masks([], [], []).to_supervision())


def test_plain_detections_are_taken_and_boxes_alone_refused(instances):
    boxes, masks = np.array([[10.0, 5, 30, 25]]), np.array(instances.visible[:1])
    found = Instances.from_supervision(sv.Detections(boxes, masks, None, np.array([7])), {"ox": 7})
    assert (found.labels, found.visible) == (("ox",), instances.visible[:1])
    assert found.boxes.tolist() == [[10, 5, 20, 20]]
    assert not Instances.from_supervision(sv.Detections.empty())
    with pytest.raises(InputError, match="masks are needed"):
        Instances.from_supervision(sv.Detections(boxes))


def test_supervision_counts_an_object_that_crosses_a_line_while_hidden():
    line = sv.LineZone(sv.Point(160, 0), sv.Point(160, 180))
    for frame in follow(perform([Actor(lambda n: (50 + 4 * n, 90)), WALL], 55))[0]:
        line.trigger(frame.to_supervision())
    assert line.in_count + line.out_count == 1
    mask = Mask(np.ones((2, 3), bool), 4, 5, SIZE)
    bare = amodal.TrackedObject(8, "a", 1.0, None, None, mask, None)
    detections = amodal.Frame(0, 0, (bare,)).to_supervision()
    assert detections.xyxy.tolist() == [[4, 5, 7, 7]] and detections.tracker_id.tolist() == [8]


def tiny(kind):
    if kind == "rf_detr":
        stages = ["stage1", "stage2"]
        backbone = hf.RfDetrDinov2Config(
            hidden_size=32, num_hidden_layers=2, num_attention_heads=2, out_features=stages,
            image_size=96, patch_size=12, num_windows=2,
        )  # fmt: skip
        config = hf.RfDetrConfig(
            backbone_config=backbone, d_model=32, decoder_ffn_dim=32, decoder_layers=1,
            decoder_self_attention_heads=2, decoder_cross_attention_heads=2, num_queries=6,
            group_detr=1, intermediate_size=32, id2label=LABELS,
        )  # fmt: skip
        processor = hf.RfDetrImageProcessor(size={"height": 96, "width": 96})
        return hf.RfDetrForInstanceSegmentation(config), processor
    backbone = hf.SwinConfig(
        embed_dim=8, depths=[1] * 4, num_heads=[1] * 4, window_size=2, out_indices=[1, 2, 3, 4]
    )
    size = {"shortest_edge": 96, "longest_edge": 192}
    shared = {"backbone_config": backbone, "mask_feature_size": 32, "id2label": LABELS}
    if kind == "maskformer":
        decoder = hf.DetrConfig(
            d_model=32,
            decoder_layers=1,
            decoder_ffn_dim=32,
            num_queries=6,
            backbone_config=backbone,
        )
        config = hf.MaskFormerConfig(**shared, fpn_feature_size=32, decoder_config=decoder)
        return hf.MaskFormerForInstanceSegmentation(config), hf.MaskFormerImageProcessor(size=size)
    config = hf.Mask2FormerConfig(
        **shared, feature_size=32, hidden_dim=32, encoder_layers=1, decoder_layers=2,
        num_attention_heads=2, dim_feedforward=32, encoder_feedforward_dim=32, num_queries=6,
    )  # fmt: skip
    return hf.Mask2FormerForUniversalSegmentation(config), hf.Mask2FormerImageProcessor(size=size)


@pytest.fixture(scope="module", params=["rf_detr", "mask2former", "maskformer"])
def repository(request, tmp_path_factory):
    torch.manual_seed(0)
    network, processor = tiny(request.param)
    folder = tmp_path_factory.mktemp(request.param)
    network.save_pretrained(folder), processor.save_pretrained(folder)
    return folder, network.eval(), processor


@pytest.mark.parametrize("size", [(120, 200), (1400, 700)])
def test_a_transformers_model_gives_what_transformers_itself_gives(repository, size):
    folder, network, processor = repository
    rgb = np.ascontiguousarray(np.tile(data.coffee(), (4, 2, 1))[: size[0], : size[1]])
    with torch.no_grad():
        outputs = network(**processor(images=rgb, return_tensors="pt"))
    (true,) = processor.post_process_instance_segmentation(
        outputs, threshold=0, target_sizes=[size], return_binary_maps=True
    )
    from amodal.pipeline.segmenter import load_for_scoring

    found = load_for_scoring(f"hf:{folder}", None, "cpu", "eager", None, None)(rgb)
    expected = sorted(
        zip(true["segments_info"], true["segmentation"], strict=False), key=lambda x: -x[0]["score"]
    )
    assert len(found) == len(expected) > 0 and found.amodal is None
    assert found.scores == pytest.approx([info["score"] for info, _ in expected], abs=1e-4)
    assert found.labels == tuple(LABELS[info["label_id"]] for info, _ in expected)
    for mask, (_, pixels) in zip(found.visible, expected, strict=True):
        assert (np.asarray(mask) != pixels.bool().numpy()).mean() <= (0.04 if size[0] > 640 else 0)


def test_a_transformers_model_tracks_from_the_hubs_cache(
    repository, clip, amodal_here, tmp_path, monkeypatch
):
    cached = tmp_path / "models--someone--tiny"
    shutil.copytree(repository[0], cached / "snapshots" / ("a" * 40))
    (cached / "refs").mkdir()
    (cached / "refs" / "main").write_text("a" * 40)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    done = amodal_here(
        "track", clip, "-o", tmp_path, "--model", "hf:someone/tiny", "--min-score", 0
    )
    run = amodal.read_run(tmp_path / "coffee")
    assert (done.returncode, done.stderr, run.record["runtime"]) == (0, "", "eager")
    assert {obj.label for frame in run for obj in frame.objects} & set(LABELS.values())
    for name, words in (("hf:someone/absent", "hf download someone/absent"), ("hf:", "hf:")):
        done = amodal_here("track", clip, "-o", tmp_path, "--model", name)
        assert done.returncode == 2 and done.stderr.count("\n") == 1 and words in done.stderr


def test_a_repository_without_a_whole_segmenter_is_refused(repository, tmp_path):
    from safetensors.torch import load_file, save_file

    folder = shutil.copytree(repository[0], tmp_path / "model")
    weights = load_file(folder / "model.safetensors")
    save_file(
        {k: v for k, v in weights.items() if "mask" not in k and "segm" not in k}, folder / "w"
    )
    (folder / "w").replace(folder / "model.safetensors")
    with pytest.raises(InputError, match="lacks weights"):
        amodal.load(f"hf:{folder}")
    (folder / "config.json").write_text(json.dumps({"model_type": "bert"}))
    with pytest.raises(InputError, match="is a bert model"):
        amodal.load(f"hf:{folder}")


@pytest.fixture
def example(tmp_path, monkeypatch, capsys):
    """Run an example on a clip in which a ball passes behind a wall."""
    with video_writer(tmp_path / "a.mp4", SIZE, 25) as write:
        scene = perform([Actor(lambda n: (50 + 4 * n, 90)), WALL], 55, flat=True)
        for n, (rgb, *_) in enumerate(scene):
            write(rgb, n / scripted.RATE)

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, str(tmp_path / "a.mp4"), *arguments])
        runpy.run_path(str(EXAMPLES / name))
        return capsys.readouterr().out

    return run


def test_the_example_of_your_own_segmenter(example):
    said = example("own_segmenter.py")
    assert said.count("red thing 1 is") == said.count("\n") == 55 and "is hidden" in said


def test_the_example_of_counting_counts_once(example, balls):
    assert example("count_people.py", "ball") == "1 in all, at most 1 at once\n"
