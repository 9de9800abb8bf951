"""Measure the peak memory of `amodal track` against a clip's length and size.

usage: python benchmarks/memory.py VIDEO

VIDEO is played to and fro: for 300 and for 3,000 frames at 640x360 and 60 FPS, and for 150 frames
at 3840x2160 and 30 FPS. All outlast hindsight, so every queue fills. Linux only.
"""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice
from pathlib import Path

from speed import timed

from amodal.media.opening import open_source
from amodal.media.pictures import resized
from amodal.media.writer import video_writer

CLIPS = [
    (5, (360, 640), 60),
    (300, (360, 640), 60),
    (3000, (360, 640), 60),
    (150, (2160, 3840), 30),
]


def write_clip(video: str, path: Path, frames: int, size: tuple[int, int], rate: int) -> None:
    pictures = [still.rgb for still in islice(open_source(video).read(), 150)]
    with video_writer(path, size, rate) as write:
        for n, rgb in enumerate(islice(cycle(pictures + pictures[::-1]), frames)):
            write(resized(rgb, size), n / rate)


def main() -> None:
    # Clips are made in another process, since a child's peak begins at its parent's.
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1) as maker:
        for frames, size, rate in CLIPS:  # the first pays for any conversion of the model
            clip = Path(folder) / f"{frames}.mp4"
            maker.submit(write_clip, sys.argv[1], clip, frames, size, rate).result()
            _, peak = timed("-m", "amodal", "track", str(clip), "-o", folder)
            print(f"{frames} frames of {size[1]}x{size[0]}: peak {peak:.2f} GB", flush=True)


if __name__ == "__main__":
    main()
