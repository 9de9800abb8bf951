import numpy as np
import pytest
from stage import SIZE, Actor, follow, perform, texture

from amodal import DamagedInputError
from amodal.media.source import Still
from amodal.pipeline.damage import damage_last
from amodal.pipeline.keyframes import keyframes
from amodal.tracking.inbetween import between

CALM = texture(0)


def chosen(pictures, rate):
    keys = list(keyframes(Still(n, n / rate, rgb) for n, rgb in enumerate(pictures)))
    order = [n for key in keys for n in (*(number for number, _ in key.skipped), key.still.number)]
    assert order == list(range(len(pictures)))
    return [key.still.number for key in keys]


@pytest.mark.parametrize(
    ("rate", "expected"), [(15, [*range(8)]), (24, [0, 2, 4, 6, 7]), (60, [0, 5, 7])]
)
def test_keyframes_are_chosen_by_time(rate, expected):
    assert chosen([CALM] * 8, rate) == expected


def test_fast_motion_and_both_sides_of_a_cut_are_segmented():
    assert chosen([np.roll(CALM, 9 * n, 1) for n in range(5)], 30) == [0, 1, 2, 3, 4]
    assert chosen([CALM] * 4 + [texture(1)] * 3, 30) == [0, 2, 3, 4, 6]
    assert chosen([CALM, texture(1), CALM], 30) == [0, 1, 2]


def test_damage_loses_no_frame():
    def stills():
        yield from (Still(n, n / 30, CALM) for n in range(2))
        raise DamagedInputError("cut off")

    seen = []
    with pytest.raises(DamagedInputError), damage_last(stills()) as readable:
        seen.extend(key.still.number for key in keyframes(readable))
    assert seen == [0, 1]


@pytest.mark.parametrize("step", [2, 3])
def test_skipped_frames_are_drawn_where_objects_really_are(step):
    ball = Actor(lambda n: (50 + 4 * n, 60 + n))
    box = Actor(lambda n: (160, 90), (90, 130), (40, 40, 220), "box", oval=False)
    frames, truths = follow(perform([ball, box], 55), live=False)
    for n in range(1, 50, step):
        frame = between(frames[n - 1], frames[n - 1 + step], n, n / 25)
        for obj, truth in zip(frame.objects, truths[n], strict=True):
            assert obj.amodal.size == SIZE and obj.amodal.iou(truth) > 0.8
            assert not obj.visible - obj.amodal
            assert obj.box == pytest.approx(truth.box, abs=6)
        shown = truths[n][0] - truths[n][1]
        assert shown.area < 600 or frame.objects[0].visible.iou(shown) > 0.8
