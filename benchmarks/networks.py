"""The published systems' speed at full size, against plain PyTorch, with random weights.

usage: python benchmarks/networks.py [MODEL...]

Each pair is timed in turns, from a decoded picture to 30 full-size masks, and the medians are
compared. `vatrack-qd` runs at 800x1280 against torchvision's Mask R-CNN on the same backbone; the
others take a 480x640 picture, against their own eager form.
"""

import statistics
import sys
from time import perf_counter

import torch
from skimage import data
from torchvision.models.detection import MaskRCNN
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone

from amodal.media.pictures import resized
from amodal.models import MODELS
from amodal.models.network import RANDOM_DETECTIONS
from amodal.pipeline.segmenter import load_for_scoring

ROUNDS = 5


def medians(*functions, rounds=ROUNDS):
    """Milliseconds for each, after one call to warm it up."""
    times = [[] for _ in functions]
    for _ in range(rounds + 1):
        for function, own in zip(functions, times, strict=True):
            start = perf_counter()
            function()
            own.append(1000 * (perf_counter() - start))
    return [statistics.median(own[1:]) for own in times]


def torchvision_rival(device):
    backbone = resnet_fpn_backbone(backbone_name="resnext101_64x4d", weights=None)
    for name, module in backbone.named_modules():
        if name.endswith("bn3"):
            module.weight.fill_(0.1)  # or random activations overflow, and nothing is detected
    limits = {"box_score_thresh": 0.0, "box_detections_per_img": RANDOM_DETECTIONS}
    model = MaskRCNN(backbone, 25, min_size=800, max_size=1280, **limits).to(device).eval()

    @torch.inference_mode()
    def segment(rgb):
        (found,) = model([torch.from_numpy(rgb).to(device).permute(2, 0, 1) / 255])
        return (found["masks"] > 0.5).cpu()

    return segment


def compare(name):
    ours = load_for_scoring(name, "random", "auto", "auto", None, None)
    ours = type(ours)(ours.model, ours.runtime, ours.wanted)  # one picture has all the cores
    picture = resized(data.coffee(), (800, 1280) if name == "vatrack-qd" else (480, 640))
    if name == "yolact-edge-video":
        follow = ours.for_video()
        key, *others = medians(*[lambda: follow(picture)] * 5)
        print(f"{name}: keyframes {key:.0f} ms, others {statistics.mean(others):.0f} ms")
    if name == "vatrack-qd":
        rival, theirs = "torchvision", torchvision_rival(ours.runtime.device)
    else:
        rival, theirs = "eager", load_for_scoring(name, "random", "auto", "eager", None, None)
    fast, slow = medians(lambda: ours(picture), lambda: theirs(picture))
    counts = f"{len(ours(picture))} and {len(theirs(picture))} detections"
    print(
        f"{name}: {fast:.0f} ms, {rival} {slow:.0f} ms, {slow / fast:.2f} times; {counts}",
        flush=True,
    )


if __name__ == "__main__":
    for name in sys.argv[1:] or ["vatrack-qd", *list(MODELS)[-9:]]:
        compare(name)
