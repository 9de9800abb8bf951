import weakref

import numpy as np
import pytest
from stage import SIZE, Actor, follow, perform, texture

from amodal import DamagedInputError, Instances, Mask
from amodal.media.source import Still
from amodal.pipeline.damage import damage_last
from amodal.pipeline.keyframes import keyframes
from amodal.structures import Frame, TrackedObject
from amodal.tracking.inbetween import between

CALM = texture(0)
NOTHING = Instances.from_masks([], [], [])


def chosen(pictures, rate, instances=None):
    stills = [Still(n, n / rate, rgb.copy()) for n, rgb in enumerate(pictures)]
    found = {id(s.rgb): i for s, i in zip(stills, instances or [NOTHING] * 999, strict=False)}
    keys = list(keyframes(stills, lambda rgb: found.pop(id(rgb)), 2, 0.5))
    order = [n for key in keys for n in (*(number for number, _ in key.skipped), key.still.number)]
    assert order == list(range(len(pictures)))
    assert len(found) == len(pictures) - len(keys)
    return [key.still.number for key in keys]


def chosen_in(actors, frames):
    pictures, instances, _ = zip(*perform(actors, frames), strict=True)
    return chosen(pictures, 30, instances)


@pytest.mark.parametrize(
    ("rate", "expected"),
    [(10, [*range(12)]), (24, [0, 4, 8, 11]), (30, [0, 5, 10, 11]), (60, [0, 10, 11])],
)
def test_keyframes_are_chosen_by_time(rate, expected):
    assert chosen([CALM] * 12, rate) == expected


def test_a_whip_pan_and_both_sides_of_a_cut_are_segmented():
    assert chosen([np.roll(CALM, 40 * n, 1) for n in range(5)], 30) == [0, 1, 2, 3, 4]
    assert {3, 4} <= set(chosen([CALM] * 4 + [texture(1)] * 3, 30))
    assert chosen([CALM, texture(1), CALM], 30) == [0, 1, 2]


def test_a_small_fast_object_is_segmented_in_every_frame_and_a_slow_one_is_not():
    crowd = [Actor(lambda n, x=x: (x, 140), (20, 40), label="post") for x in range(15, 320, 25)]
    for others in ([], crowd):
        for speed, expected in ((1, [0, 5, 10]), (20, [*range(11)])):
            ball = Actor(lambda n, speed=speed: (30 + speed * n, 50), (24, 24))
            assert chosen_in([ball, *others], 11) == expected


def test_the_frame_in_which_an_object_appears_is_found():
    assert {6, 7} <= set(chosen_in([Actor(lambda n: (160, 90), missed=range(7))], 11))


def test_a_high_speed_camera_holds_few_pictures():
    pictures = []

    def stills():
        for n in range(600):
            rgb = CALM.copy()
            pictures.append(weakref.ref(rgb))
            assert sum(picture() is not None for picture in pictures) < 60
            yield Still(n, n / 1000, rgb)

    assert (
        sum(1 + len(key.skipped) for key in keyframes(stills(), lambda _: NOTHING, 2, 0.5)) == 600
    )


def test_large_pictures_shorten_the_gap_to_bound_memory():
    assert chosen([np.zeros((3240, 5760, 3), np.uint8)] * 5, 30) == [0, 2, 4]


def test_damage_loses_no_frame():
    def stills():
        yield from (Still(n, n / 30, CALM) for n in range(2))
        raise DamagedInputError("cut off")

    seen = []
    with pytest.raises(DamagedInputError), damage_last(stills()) as readable:
        seen.extend(key.still.number for key in keyframes(readable, lambda _: NOTHING, 2, 0.5))
    assert seen == [0, 1]


@pytest.mark.parametrize("step", [2, 3, 5])
def test_skipped_frames_are_drawn_where_objects_really_are(step):
    ball = Actor(lambda n: (50 + 4 * n, 60 + n))
    box = Actor(lambda n: (160, 90), (90, 130), (40, 40, 220), "box", oval=False)
    frames, truths = follow(perform([ball, box], 55), live=False)
    for n in range(1, 50, step):
        (frame,) = between(frames[n - 1], frames[n - 1 + step], [(n, n / 25)])
        for obj, truth in zip(frame.objects, truths[n], strict=True):
            assert obj.amodal.size == SIZE and obj.amodal.iou(truth) > 0.8
            assert not obj.visible - obj.amodal
            assert obj.box == pytest.approx(truth.box, abs=6)
        shown = truths[n][0] - truths[n][1]
        assert shown.area < 600 or frame.objects[0].visible.iou(shown) > 0.8


@pytest.mark.parametrize("radius", [6, 40, 400])
def test_a_growing_disc_is_drawn_true_at_any_size(radius):
    y, x = np.indices((1200, 1600))

    def frame(n):
        disc = Mask.from_array(np.hypot(x - 700 - 9 * n, y - 600) < radius * (1 + n / 20))
        return Frame(n, n / 30, (TrackedObject(1, "disc", 1, disc.box, disc, disc),))

    for drawn in between(frame(0), frame(5), [(n, n / 30) for n in range(1, 5)]):
        assert (
            drawn.objects[0].amodal.iou(frame(drawn.index).objects[0].amodal)
            > 1 - 1.2 / radius - 0.005
        )
