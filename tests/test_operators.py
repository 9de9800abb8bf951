"""Shared operators against torchvision, PyTorch and plain loops."""

import numpy as np
import pytest
import torch
import torchvision
from torch.nn import functional as F

from amodal.nn import nms
from amodal.nn.boxes import Coder
from amodal.nn.pasting import enlarge, paste, resizing
from amodal.nn.sampling import DeformableConv, roi_align


@pytest.fixture(params=range(5), autouse=True)
def seed(request):
    torch.manual_seed(request.param)


def random_boxes(count, extent):
    """Thin, tiny, huge, and partly or wholly outside."""
    low = (1.6 * torch.rand(count, 2) - 0.4) * extent
    return torch.cat([low, low + 1.3 * extent * torch.rand(count, 2) ** 3], 1)


@pytest.mark.parametrize(("samples", "split"), [(None, 1), (None, 2), (1, 1), (2, 1)])
def test_roi_align_and_its_gradient(samples, split):
    features, boxes = torch.randn(19, 31, 3, requires_grad=True), random_boxes(40, 30)
    boxes[0, 2:] = boxes[0, :2]
    ours = roi_align(features, boxes, 7, samples, split)
    maps = features.permute(2, 0, 1)[None]
    theirs = torchvision.ops.roi_align(maps, [boxes], 7 * split, 1, samples or 0, aligned=True)
    theirs = F.avg_pool2d(theirs, split).permute(0, 2, 3, 1)
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)
    gradients = (torch.autograd.grad(x.square().sum(), features)[0] for x in (ours, theirs))
    torch.testing.assert_close(*gradients, atol=1e-2, rtol=1e-3)


@pytest.mark.parametrize(("stride", "modulated"), [(1, False), (2, True)])
def test_deformable_convolution_eager_and_traced(stride, modulated):
    layer, x = DeformableConv(4, 5, stride, modulated), torch.randn(2, 4, 9, 12)
    torch.nn.init.normal_(layer.offsets.weight, std=0.5)
    offsets = layer.offsets(x)
    gates = offsets[:, 18:].sigmoid() if modulated else None
    theirs = torchvision.ops.deform_conv2d(
        x, offsets[:, :18], layer.weight, None, stride, 1, 1, gates
    )
    torch.testing.assert_close(layer(x), theirs, atol=1e-4, rtol=0)
    traced = torch.jit.trace(layer, torch.randn(1, 4, 6, 5), check_trace=False)
    torch.testing.assert_close(traced(x), theirs, atol=1e-4, rtol=0)


def test_pasting_samples_every_pixel_centre():
    grids, boxes = torch.rand(12, 6, 6), random_boxes(12, 50)
    centres = torch.cartesian_prod(torch.arange(40.0), torch.arange(60.0)).flip(1) + 0.5
    for mask, grid, box in zip(paste(grids, boxes, (40, 60)), grids, boxes, strict=True):
        places = 2 * (centres - box[:2]) / (box[2:] - box[:2]) - 1
        levels = F.grid_sample(grid[None, None], places.view(1, 40, 60, 2), align_corners=False)[
            0, 0
        ]
        assert (abs(levels - 0.5)[np.asarray(mask) != (levels >= 0.5).numpy()] < 1e-4).all()


@pytest.mark.parametrize("size", [(50, 83), (5, 4)])
def test_enlarging_equals_a_bilinear_resize(size):
    grids = torch.rand(20, 11, 14) ** torch.linspace(1, 300, 20)[:, None, None]
    wanted = F.interpolate(grids[None], size, mode="bilinear")[0] > 0.5
    masks = enlarge(grids, resizing(11, size[0]), resizing(14, size[1]))
    assert np.array_equal([np.asarray(mask) for mask in masks], wanted)


def test_greedy_and_soft_nms():
    low = 30 * torch.rand(60, 2)
    boxes, scores, labels = torch.cat([low, low + 30], 1), torch.rand(60), torch.randint(3, (60,))
    wanted = torchvision.ops.batched_nms(boxes, scores, labels, 0.5)
    assert nms.greedy(boxes, scores, labels, 0.5).tolist() == wanted.tolist()
    overlaps, left, taken = (
        torchvision.ops.box_iou(boxes, boxes),
        dict(enumerate(scores.tolist())),
        [],
    )
    while left:
        best = max(left, key=left.get)
        taken.append((best, left.pop(best)))
        for n in left:
            if labels[n] == labels[best] and overlaps[best, n] >= 0.5:
                left[n] *= 1 - float(overlaps[best, n])
    rows, reduced = nms.soft(boxes, scores, labels, floor=0.001, most=25)
    assert rows.tolist() == [row for row, _ in taken[:25]]
    assert reduced.tolist() == pytest.approx([score for _, score in taken[:25]], rel=1e-4)


def test_deltas_lead_back_to_the_box():
    low, coder = 100 * torch.rand(2, 30, 2), Coder(0.1, 0.2)
    boxes, wanted = torch.cat([low, low + 5 + 90 * torch.rand(2, 30, 2)], 2)
    torch.testing.assert_close(
        coder.decode(boxes, coder.encode(boxes, wanted)), wanted, atol=1e-3, rtol=0
    )


@pytest.mark.parametrize("spread", [3, 300])
def test_fast_nms(spread):
    low, scores = spread * torch.rand(70, 2), torch.rand(70, 9) ** torch.arange(1, 10)
    boxes = torch.cat([low, low + 30], 1)
    repeats = torchvision.ops.box_iou(boxes, boxes) > 0.5
    beaten = (repeats[..., None] & (scores[:, None] > scores)).any(0)
    rows, labels, best = nms.fast(boxes, scores, most=5)
    assert torch.equal(best, scores[~beaten].topk(5).values) and torch.equal(
        scores[rows, labels], best
    )
