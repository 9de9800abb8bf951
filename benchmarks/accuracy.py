"""Measure the accuracy figures of docs/results.md, with default settings.

usage: python benchmarks/accuracy.py DATA TOOLS OUT [--live]

DATA holds `coco/val.json`, `occluded/`, `mot/` and `clips/`. TOOLS holds the scorers,
`score_occluded.py` and `score_mot.py`; the latter needs `trackeval`.
"""

import argparse
import io
import subprocess
import sys
from collections import defaultdict
from contextlib import redirect_stdout
from pathlib import Path

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from amodal.data.tracks import read_tracks

CUTS = 30, 76, 137, 187, 242  # in clips/bikes-with-cuts.mp4


def python(*arguments: object) -> None:
    subprocess.run([sys.executable, *map(str, arguments)], check=True)


def average_precision(truth_path: Path, results: Path, kind: str) -> float:
    with redirect_stdout(io.StringIO()):
        truth = COCO(truth_path)
        scorer = COCOeval(truth, truth.loadRes(str(results)), kind)
        scorer.evaluate()
        scorer.accumulate()
        scorer.summarize()
    return 100 * float(scorer.stats[0])


def ids_that_cross_cuts(tracks: Path) -> int:
    shots = defaultdict(set)
    for frame in read_tracks(tracks):
        for obj in frame.objects:
            shots[obj.id].add(sum(frame.index >= cut for cut in CUTS))
    return sum(len(seen) > 1 for seen in shots.values())


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    for name in ("data", "tools", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--live", action="store_true")
    given = parser.parse_args()

    if not given.live:
        truth, results = given.data / "coco/val.json", given.out / "results.json"
        python("-m", "amodal", "segment", truth, "-o", results)
        for kind in ("segm", "bbox"):
            print(f"{kind} AP {average_precision(truth, results, kind):.1f}", flush=True)
    options = ["-o", given.out, "--overwrite", *["--live"] * given.live]
    for name in ("occluded", "mot"):
        python("-m", "amodal", "track", *sorted((given.data / name).glob("*.mp4")), *options)
        python(given.tools / f"score_{name}.py", given.data / name, given.out)
    python("-m", "amodal", "track", given.data / "clips/bikes-with-cuts.mp4", *options)
    print("ids that cross a cut:", ids_that_cross_cuts(given.out / "bikes-with-cuts/tracks.jsonl"))


if __name__ == "__main__":
    main()
