"""Cost against length, picture size and the number of objects, in memory and in calls."""

import cProfile
import os
import pstats
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import scripted

from amodal import Instances, Mask, Tracker
from amodal.tracking import Hindsight, hindsight

# A child's peak would otherwise begin at that of the process that starts it.
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def peak_bytes(*arguments):
    with scripted.start(*arguments, env=os.environ | {"BALLS_PEAK": "1"}) as process:
        out, errors = process.communicate()
    assert process.returncode == 0, errors
    return 1024 * int(out.split()[-2])


@linux_only
def test_memory_does_not_grow_with_length(tmp_path):
    """A new ball comes every 80 frames."""
    peaks = []
    for frames in (300, 3000):
        clip = scripted.write_clip(tmp_path / f"{frames}.mp4", frames, lambda n: n % 80 * 5 - 30)
        peaks.append(peak_bytes("track", clip, "-o", tmp_path))
    assert scripted.record(tmp_path / "3000")["objects"] > 30
    assert peaks[1] < 1.1 * peaks[0] and peaks[1] - peaks[0] < 15e6


@linux_only
def test_a_4k_clip_stays_under_4_gb(tmp_path):
    """It lasts longer than hindsight, so that all queues fill. The rest is for a real model."""
    clip = scripted.write_clip(tmp_path / "4k.mp4", 110, lambda n: 900 + 9 * n, (2160, 3840))
    assert peak_bytes("track", clip, "-o", tmp_path) < 2.5e9


def test_hindsight_holds_less_time_rather_than_too_many_pixels(monkeypatch):
    monkeypatch.setattr(hindsight, "MAX_HELD_BYTES", 10 * 50 * 50)
    found = Instances.from_masks([Mask(np.ones((50, 50), bool), 9, 9, scripted.SIZE)], "a", [1])
    held = Hindsight(Tracker())
    given = [len(held.update(scripted.picture(), found, n / 25)) for n in range(30)]
    assert given == [0] * 10 + [1] * 20


def test_100_objects_cost_no_more_than_ten_times_10():
    crowds = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "crowds.py"))
    calls = {}
    for objects in (10, 100):
        frames = list(crowds["scene"](objects, 30))
        with cProfile.Profile() as profile:
            lines = crowds["track"](frames)
        assert lines[15].count('"id"') == objects
        calls[objects] = pstats.Stats(profile).total_calls
    assert calls[100] < 10 * calls[10]
