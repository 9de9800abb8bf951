import numpy as np
import pytest
from skimage import data

from amodal.media.cuts import CutDetector
from amodal.media.pictures import resized

SIZE = 180, 320
PHOTOGRAPHS = [resized(load(), (360, 640)) for load in (data.coffee, data.astronaut, data.chelsea)]


def pan(photograph, frames=6, speed=4):
    return [photograph[90:270, n * speed : n * speed + 320].copy() for n in range(frames)]


def cuts(frames):
    detector = CutDetector()
    return [n for n, rgb in enumerate(frames) if detector.is_cut(rgb)]


@pytest.mark.parametrize("bars", [0, 40])
def test_cuts_are_found_with_and_without_a_letterbox(bars):
    frames = [frame for photograph in PHOTOGRAPHS for frame in pan(photograph)]
    assert cuts(np.pad(frame, ((bars, bars), (0, 0), (0, 0))) for frame in frames) == [6, 12]


def test_a_cut_between_shots_of_the_same_colours_is_found():
    assert cuts(pan(PHOTOGRAPHS[0]) + [frame[::-1].copy() for frame in pan(PHOTOGRAPHS[0])]) == [6]


def test_a_fast_pan_is_no_cut():
    assert cuts(pan(PHOTOGRAPHS[1], frames=12, speed=24)) == []


def test_a_flash_is_no_cut():
    frames = pan(PHOTOGRAPHS[2] // 2)
    frames[3] = frames[3] + 90
    assert cuts(frames) == []


def test_a_wall_that_sweeps_over_the_whole_picture_is_no_cut():
    frames = pan(PHOTOGRAPHS[0], frames=17)
    for n, frame in enumerate(frames):
        frame[:, : 20 * n] = PHOTOGRAPHS[1][90:270, 400 - 20 * n : 400]
    assert cuts(frames) == []
