"""Time `amodal evaluate` on seeded, made-up jobs, beside pycocotools and hotcoco.

usage: python benchmarks/evaluation.py coco|video

coco:  5,000 pictures of 640x480, with 7 objects and 100 results each.
video: clips of 27 frames of 1280x800, with 10 objects and 20 results in each frame, each with a
       visible and an amodal mask; 2,700 frames, then 27,000.
"""

import json
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from speed import timed

from amodal import Mask
from amodal.data import rle

PEER = """
import sys
{imports}
truth = COCO(sys.argv[1])
results = truth.loadRes(sys.argv[2])
for kind in sys.argv[3:]:
    scorer = COCOeval(truth, results, kind)
    scorer.evaluate(); scorer.accumulate(); scorer.summarize()
"""
PEERS = {
    "pycocotools": "from pycocotools.coco import COCO; from pycocotools.cocoeval import COCOeval",
    "hotcoco": "from hotcoco import COCO, COCOeval",
}
Entry = dict[str, object]


def stock(rng: np.random.Generator, size: tuple[int, int], amodal: bool) -> list[list[Entry]]:
    """300 ellipses of COCO's spread of sizes, each in 8 slightly different places."""
    shapes = []
    for _ in range(300):
        side = np.exp(rng.uniform(2.3, 5.7)) * size[0] / 480
        width, height = (side * rng.uniform(0.7, 1.3, 2)).astype(int).clip(4, size[0] - 1)
        crop = np.zeros((height, width), np.uint8)
        cv2.ellipse(crop, ((width / 2, height / 2), (int(width), int(height)), 0), (1,), -1)
        x, y = rng.integers(0, (size[1] - width, size[0] - height))
        cut = int(width * rng.uniform(0.2, 1.5)) + 1 if amodal else width
        variants = []
        for dx, dy in rng.normal(0, 0.06 * side, (8, 2)):
            parts = crop, crop[:, :cut]
            whole, shown = (Mask.from_crop(p, x, y, size).shifted(dx, dy).clipped() for p in parts)
            entry: Entry = {"segmentation": rle.encode(shown), "bbox": shown.box}
            if amodal:
                entry |= {"amodal_segmentation": rle.encode(whole), "amodal_bbox": whole.box}
            variants.append(entry | {"area": shown.area})
        shapes.append(variants)
    return shapes


def make_job(folder: Path, units: int, frames: int) -> tuple[str, str]:
    """`units` pictures if `frames` is 1, or else that many clips."""
    rng, is_video = np.random.default_rng(0), frames > 1
    size, objects, found, classes = (
        ((800, 1280), 10, 20, 24) if is_video else ((480, 640), 7, 100, 80)
    )
    shapes = stock(rng, size, is_video)
    images, truths, results = [], [], []
    for unit in range(units):
        cast = [(rng.integers(300), int(classes * rng.random() ** 3) + 1) for _ in range(found)]
        for n in range(objects, found // 2):  # half of the results are near a true object
            cast[n] = cast[n % objects]
        for frame in range(frames):
            id = len(images) + 1
            place = {"video_id": unit, "frame_id": frame} if is_video else {}
            images.append({"id": id, "width": size[1], "height": size[0]} | place)
            for n, (shape, category) in enumerate(cast):
                facts = {"image_id": id, "category_id": category}
                facts |= {"instance_id": n} if is_video else {}
                if n < objects:
                    truths.append(facts | shapes[shape][0] | {"id": len(truths) + 1, "iscrowd": 0})
                results.append(facts | shapes[shape][rng.integers(1, 8)] | {"score": rng.random()})
    categories = [{"id": id, "name": str(id)} for id in range(1, classes + 1)]
    truth = {"info": {}, "images": images, "annotations": truths, "categories": categories}
    paths = folder / "truth.json", folder / "results.json"
    for path, document in zip(paths, (truth, results), strict=True):
        path.write_text(json.dumps(document))
    print(f"{len(images):,} pictures, {sum(p.stat().st_size for p in paths) / 1e6:.0f} MB of JSON")
    return str(paths[0]), str(paths[1])


def report(name: str, *arguments: str) -> None:
    seconds, memory = timed(*arguments)
    print(f"  {name:32}{seconds:7.1f} s{memory:7.2f} GB", flush=True)


def main(job: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for units, frames in [(5000, 1)] if job == "coco" else [(100, 27), (1000, 27)]:
            with ProcessPoolExecutor(1) as pool:  # a child's peak memory starts at its parent's
                paths = pool.submit(make_job, Path(folder), units, frames).result()
            report("amodal evaluate", "-m", "amodal", "evaluate", *paths)
            for name, imports in PEERS.items() if job == "coco" else ():
                for kinds in (["segm"], ["segm", "bbox"]):
                    code = PEER.format(imports=imports)
                    report(f"{name}, {' and '.join(kinds)}", "-c", code, *paths, *kinds)


if __name__ == "__main__":
    if sys.argv[1:] not in (["coco"], ["video"]):
        raise SystemExit(__doc__)
    main(sys.argv[1])
