"""Measure the speed and memory figures of docs/results.md, with default settings.

usage: python benchmarks/speed.py BASELINE VIDEO [--rounds 3]

BASELINE is `time_baseline.py`, which prints the frame rate of plain `transformers` DETR.
Each round times it, then the whole command from start to exit, then it again, so that the
ratio is taken under the same load. The Python API is timed the same way, once.
Before that, it times the first tracked frame and `--help`, from the start of their processes.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from time import perf_counter

from amodal.media.opening import open_source

API = "import sys, amodal; sum(1 for _ in amodal.track(sys.argv[1]))"
FIRST = "import os, sys, amodal; next(amodal.track(sys.argv[1])); os._exit(0)"


def timed(*arguments: str) -> tuple[float, float]:
    """Seconds from start to exit, and peak memory in GB as Linux counts it."""
    start = perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(arguments)} failed")
    return perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("baseline")
    parser.add_argument("video")
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    frames = sum(1 for _ in open_source(given.video).read())

    def baseline() -> float:
        words = [sys.executable, given.baseline, given.video, "cpu"]
        return float(subprocess.run(words, capture_output=True, check=True).stdout.split()[-1])

    for name, words in (("first", ("-c", FIRST, given.video)), ("help", ("-m", "amodal", "-h"))):
        print(f"{name:8} {statistics.median(timed(*words)[0] for _ in range(3)):.2f} s")
    with tempfile.TemporaryDirectory() as folder:
        command = "-m", "amodal", "track", given.video, "-o", folder, "--overwrite"
        jobs = [("command", command)] * given.rounds + [("API", ("-c", API, given.video))]
        before, ratios = baseline(), []
        for name, arguments in jobs:
            seconds, memory = timed(*arguments)
            after = baseline()
            reference, before = (before + after) / 2, after
            ratios.append(frames / seconds / reference)
            print(
                f"{name:8} {frames / seconds:.2f} FPS, baseline {reference:.2f} FPS, "
                f"{ratios[-1]:.2f} times, peak {memory:.2f} GB",
                flush=True,
            )
    print(f"median of the command: {statistics.median(ratios[:-1]):.2f} times")


if __name__ == "__main__":
    main()
