import pytest
import torch
from skimage import data
from torch.nn import functional as F

from amodal import models
from amodal.models import folder
from amodal.models.detr.model import LEVELS
from amodal.nn.int8 import Affine, Int8ResNet, measure_levels
from amodal.runtime import Runtime


@pytest.fixture(scope="module")
def detector():
    return models.build().detector


def error(ours, theirs):
    return float((ours - theirs).std() / theirs.std())


@torch.no_grad()
@pytest.mark.parametrize("levels", ["shipped", "measured"])
def test_the_integer_resnet_stays_near_the_float_one_on_dark_and_bright_pictures(detector, levels):
    photo = torch.tensor(data.coffee()[None, :192, 100:356])
    pictures = [photo, photo // 3, 255 - photo // 3]
    net, generator = detector.backbone, torch.Generator().manual_seed(0)
    if levels == "shipped":
        table = folder.read_tensors(LEVELS)
    else:
        table = measure_levels(net, map(detector.normalised, pictures))
    readings = [
        Affine(torch.randn(16, width, 1, 1, generator=generator), torch.zeros(16))
        for width in net.channels
    ]
    integers = Int8ResNet(net, table, detector.mean, detector.std, readings)
    compiled = Runtime("openvino", "cpu").compile(integers, levels)
    for picture in pictures:
        maps = net(detector.normalised(picture))
        exact = [F.conv2d(x, r.weight) for x, r in zip(maps, readings, strict=True)]
        for run in (integers, compiled):
            assert max(map(error, run(picture), exact)) < 0.15
