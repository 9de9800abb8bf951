"""A model that finds red balls by their colour, so that long runs are quick, and clips for it.

As a script, it is the `amodal` command with this model in place of every other.
"""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np

from amodal import Instances, Mask
from amodal.media.writer import video_writer

SIZE, RATE = (96, 256), 25


def build(model=None, weights=None):
    from amodal.models.base import Model

    class Balls(Model):
        name = weights_hash = "balls"
        published_min_score = candidate_score = viewing_score = 0.5

        def __init__(self):
            self.categories = {"ball": 1}

        load = card = None

        def stages(self):
            return {}

        def predict(self, rgb, run, wanted):
            time.sleep(float(os.environ.get("BALLS_SECONDS", 0)))
            return find_balls(rgb)

    note("loaded")
    return Balls()


def note(event):
    if "BALLS_LOG" in os.environ:
        with Path(os.environ["BALLS_LOG"]).open("a") as log:
            print(os.getpid(), event, file=log)


def find_balls(rgb):
    red = cv2.inRange(rgb, (170, 0, 0), (255, 90, 90))
    _, pieces, stats, _ = cv2.connectedComponentsWithStats(red)
    masks = [
        Mask.from_crop(pieces[y : y + height, x : x + width] == n, x, y, red.shape)
        for n, (x, y, width, height, area) in enumerate(stats.tolist())
        if n and area > 30
    ]
    return Instances.from_masks(masks, ["ball"] * len(masks), [0.9] * len(masks))


def picture(across=None, size=SIZE):
    """A ball at x = `across`, or none."""
    rgb = np.full((*size, 3), 120, np.uint8)
    if across is not None:
        cv2.circle(rgb, (round(across), size[0] // 2), size[0] // 6, (230, 30, 30), cv2.FILLED)
    return rgb


def write_clip(path, frames=20, place=lambda n: 40 + n % 160, size=SIZE):
    with video_writer(path, size, RATE) as write:
        for n in range(frames):
            write(picture(place(n), size), n / RATE)
    return path


def start(*arguments, **options):
    words = [sys.executable, __file__, *map(str, arguments)]
    return subprocess.Popen(
        words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )


def wait_for(condition, process=None):
    deadline = time.monotonic() + 180
    while not condition():
        assert process is None or process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_lines(run, count=1):
    tracks = run / "tracks.jsonl"
    return lambda: tracks.exists() and tracks.read_bytes().count(b"\n") >= count


def record(run):
    return json.loads((run / "run.json").read_text())


def contents(folder):
    return {p.name: p.read_bytes() for p in folder.iterdir() if not p.name.startswith(".")}


if __name__ == "__main__":
    import amodal.models
    from amodal.cli import main

    amodal.models.build = build
    try:
        main()
    finally:
        if "BALLS_PEAK" in os.environ:
            print(re.search("VmHWM.*", Path("/proc/self/status").read_text())[0])
