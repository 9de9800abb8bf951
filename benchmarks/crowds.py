"""Measure how the cost of tracking and writing grows with the number of objects.

usage: python benchmarks/crowds.py

Equal discs sway on a textured 1280x720 picture, each partly behind a neighbour, and each is now
and then overlooked. Their masks are given, so no network's fixed cost flatters the ratio.
"""

from collections.abc import Iterator
from time import process_time

import cv2
import numpy as np

from amodal import Instances, Mask, Tracker
from amodal.data.tracks import to_line
from amodal.tracking import Hindsight

SIZE, RATE, RADIUS = (720, 1280), 25, 24


def scene(objects: int, frames: int) -> Iterator[tuple[np.ndarray, Instances]]:
    random = np.random.default_rng(0)
    ground = cv2.resize(random.integers(60, 190, (90, 160, 3), np.uint8), SIZE[::-1])
    colours = random.integers(0, 256, (objects, 3))
    disc = np.hypot(*np.indices((2 * RADIUS,) * 2) - RADIUS + 0.5) < RADIUS
    for n in range(frames):
        rgb, wholes = ground.copy(), []
        for k in range(objects):
            row, column = divmod(k // 2, 8)
            x = 20 + 155 * column + k % 2 * round(42 + 12 * np.sin(n / 8))
            wholes.append(Mask(disc, x, 20 + 95 * row, SIZE))
            rgb[wholes[-1].y :, x:][: 2 * RADIUS, : 2 * RADIUS][disc] = colours[k]
        found = [k for k in range(objects) if (n + 2 * k) % 20]
        masks = [wholes[k] if k % 2 else wholes[k] - wholes[k + 1] for k in found]
        yield rgb, Instances.from_masks(masks, ["disc"] * len(masks), [0.9] * len(masks))


def track(frames: list[tuple[np.ndarray, Instances]]) -> list[str]:
    hindsight = Hindsight(Tracker())
    settled = [f for n, frame in enumerate(frames) for f in hindsight.update(*frame, n / RATE)]
    return [to_line(frame) for frame in (*settled, *hindsight.finish())]


def main() -> None:
    cv2.setNumThreads(1)
    costs = {}
    for objects in (10, 100):
        frames, start = list(scene(objects, 150)), process_time()
        track(frames)
        costs[objects] = (process_time() - start) / len(frames)
        print(f"{objects} objects: {1000 * costs[objects]:.1f} ms of CPU time a frame")
    print(f"{costs[100] / costs[10]:.1f} times")


if __name__ == "__main__":
    main()
