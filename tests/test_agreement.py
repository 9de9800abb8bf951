"""The published systems against numbers recorded from their authors' code, on seeded weights."""

import json
from pathlib import Path

import numpy as np
import observing
import pytest
import seeded
import torch

from amodal.nn.layers import channels_last
from amodal.nn.tracking_heads import mask_track_losses
from amodal.structures import Instances, Mask
from amodal.structures.boxes import from_corners
from amodal.tracking.published import MaskTrackTracker, QuasiDenseTracker

RECORDED = {p.stem: json.loads(p.read_text()) for p in Path(__file__).parent.glob("recorded/*")}
TRACKERS = RECORDED.pop("trackers")


@pytest.fixture(scope="module", params=sorted(RECORDED))
def system(request):
    theirs = RECORDED[request.param]
    return observing.seeded_model(request.param, theirs["size"]), theirs


def assert_alike(array, recorded):
    assert seeded.sample(array) == pytest.approx(recorded, abs=1e-4 * recorded[0])


def test_keys_and_parameter_counts(system):
    model, theirs = system
    shapes = {key: tensor.shape for key, tensor in model.published_weights().items()}
    assert seeded.fingerprint(shapes) == theirs["keys"]
    assert sum(weight.numel() for weight in model.parameters()) == theirs["parameters"]


def test_features_heads_and_instances(system):
    model, theirs = system
    outputs, (*_, found) = observing.observe(model, frames=2 if model.stateful else 1)
    for stage, samples in theirs["outputs"].items():
        for output, recorded in zip(outputs[stage], samples, strict=False):
            assert_alike(output[:8], recorded)
    assert len(found) == theirs["count"]
    for row, wanted in ((int(row), wanted) for row, wanted in theirs["instances"].items()):
        assert found.labels[row] == model.labels[wanted["label"]]
        assert found.scores[row] == pytest.approx(wanted["score"], abs=1e-4)
        for kind, boxes in (("visible", found.boxes), ("amodal", found.amodal_boxes)):
            assert (boxes is not None) == (f"{kind}_boxes" in wanted)
            if boxes is not None:
                assert boxes[row] == pytest.approx(from_corners(np.array(wanted[f"{kind}_boxes"])), abs=0.01)
            assert (getattr(found, kind) is not None) == (kind in wanted)
            if kind in wanted:
                area, *centre = seeded.outline(getattr(found, kind)[row])
                assert area == pytest.approx(wanted[kind][0], abs=2)
                assert centre == pytest.approx(wanted[kind][1:], abs=0.3)
    if "ids" in theirs:
        tracker = QuasiDenseTracker(0.01)
        ids = [sorted(tracker.identify(frame).items()) for frame in observing.observe(model, 3)[1]]
        assert [[id - 1 for _, id in frame[:12]] for frame in ids] == theirs["ids"]


def test_losses(system, monkeypatch):
    """Both sides sample the first rows. The scene has centres of mass on the very edges of
    SOLOv2's and SOTR's cells, where rounding decides."""
    model, theirs = system
    if "losses" not in theirs:
        pytest.skip("none were recorded")
    monkeypatch.setattr(torch, "randperm", torch.arange)
    with torch.no_grad():
        ours = model.train().losses(observing.batch(model))
    tolerance = 3e-3 if model.name.startswith("so") else 1e-4
    assert {name: float(ours[name]) for name in theirs["losses"]} == pytest.approx(theirs["losses"], rel=tolerance)


@pytest.mark.parametrize(
    ("name", "tracker"),
    [("qd 0.01", QuasiDenseTracker(0.01)), ("qd 0.7", QuasiDenseTracker(0.7)), ("mt", MaskTrackTracker(0))],
)
def test_track_ids(name, tracker):
    for frame, wanted in enumerate(TRACKERS[name]):
        boxes, scores, labels, embeddings = seeded.detections(frame)
        masks = (Mask.empty((1, 1)),) * len(boxes)
        found = Instances(masks, tuple(map(str, labels)), scores, from_corners(boxes), None, embeddings)
        ids = tracker.identify(found)
        assert [ids.get(row, 0) - 1 for row in range(len(found))] == wanted, frame


def test_the_mask_track_head_and_its_loss():
    head = observing.hollow("vatrack-mt").embed.to_empty(device="cpu").requires_grad_(False)
    for key, tensor in head.state_dict().items():
        key = key.replace("hidden", "fcs.0").replace("embed", "fc_embed")
        tensor.copy_(torch.from_numpy(seeded.weights(f"roi_head.track_head.{key}", tensor.shape)))
    crops = channels_last(100 * torch.from_numpy(seeded.weights("crops", (9, 256, 7, 7))))
    keys, references = head(crops)[0].split(5)
    assert_alike(keys @ references.T, TRACKERS["mt head"]["logits"])
    same = torch.tensor([1, 0, 4, 4, 2])[:, None] == torch.arange(1, 5)
    loss = mask_track_losses(keys, references, same)["match"]
    assert float(loss) == pytest.approx(TRACKERS["mt head"]["loss"], rel=1e-4)
