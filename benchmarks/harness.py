"""What `amodal benchmark`'s timer adds, and whether it reports an injected delay.

usage: python benchmarks/harness.py
"""

import statistics
from copy import copy
from time import perf_counter, sleep

from skimage import data

import amodal
from amodal.benchmark.timing import Timer

DELAY, ROUNDS = 0.05, 60


def seconds(function):
    start = perf_counter()
    function()
    return perf_counter() - start


def main():
    plain, picture = amodal.load(), data.coffee()
    delayed = copy(plain)
    delayed.stages = plain.stages | {
        "detect": lambda *x: sleep(DELAY) or plain.stages["detect"](*x)
    }
    timer, slowed = Timer(copy(plain)), Timer(delayed)
    plain(picture)
    overheads, delays = [], []
    for _ in range(ROUNDS):
        bare = seconds(lambda: plain(picture))
        ((*parts, _),) = timer.run([picture], is_video=False)
        ((*longer, _),) = slowed.run([picture], is_video=False)
        overheads.append(sum(parts) / bare - 1)
        delays.append([1000 * (b - a) for a, b in zip(parts, longer, strict=True)])
    print(f"overhead: {100 * statistics.median(overheads):.2f}%")
    found = ", ".join(f"{statistics.median(part):.1f}" for part in zip(*delays, strict=True))
    print(f"{1000 * DELAY:.0f} ms in the network shows as {found} ms before, in and after it")


if __name__ == "__main__":
    main()
