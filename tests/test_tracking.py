from dataclasses import replace
from itertools import starmap

import cv2
import numpy as np
import pytest
from stage import SIZE, Actor, follow, perform, texture

from amodal import InputError, Instances, Tracker
from amodal.tracking import Hindsight

both_ways = pytest.mark.parametrize("live", [True, False], ids=["live", "hindsight"])
BLUE, GREEN = (40, 40, 220), (40, 200, 40)


def wall(label=None, x=160, width=90):
    return Actor(lambda n: (x, 90), (width, 200 if label is None else 130), BLUE, label, oval=False)


def by_id(frame, id=1):
    return next((obj for obj in frame.objects if obj.id == id), None)


def ids(frames):
    return {obj.id for frame in frames for obj in frame.objects}


def ious(frames, truths, id=1, actor=0):
    found = [by_id(frame, id) for frame in frames]
    return np.array(
        [o.amodal.iou(t[actor]) if o else 0 for o, t in zip(found, truths, strict=True)]
    )


@both_ways
@pytest.mark.parametrize("flat", [False, True], ids=["textured", "flat"])
@pytest.mark.parametrize("label", [None, "box"], ids=["scenery", "object"])
@pytest.mark.parametrize("speed", [1.5, 4])
def test_an_object_keeps_its_id_and_shape_behind_a_wall(live, flat, label, speed):
    ball = Actor(lambda n: (50 + speed * n, 90))
    frames, truths = follow(perform([ball, wall(label)], int(220 / speed), flat=flat), live)
    assert ids(frames) == ({1, 2} if label else {1})
    overlap = ious(frames, truths)
    assert overlap.min() > 0.5 and overlap.mean() > 0.85
    middle = by_id(frames[round(110 / speed)])
    assert (middle.state, middle.occlusion, middle.visible.area) == ("hidden", 1, 0)
    assert middle.occluded_by == ((2,) if label else ())
    assert all(not obj.visible - obj.amodal for frame in frames for obj in frame.objects)


def test_the_score_of_a_hidden_object_falls():
    frames, _ = follow(perform([Actor(lambda n: (50 + 3 * n, 90)), wall()], 70))
    scores = [by_id(frame).score for frame in frames if by_id(frame).state == "hidden"]
    assert len(scores) > 10 and scores[0] < 0.9 and np.all(np.diff(scores) < 0)


@both_ways
def test_camera_motion_is_not_taken_for_an_objects_own(live):
    """The camera turns back while the object is hidden."""
    scene = perform([Actor(lambda n: (50 + 3 * n, 90)), wall()], 70, lambda n: 35 - abs(n - 35))
    frames, truths = follow(scene, live)
    assert ids(frames) == {1} and ious(frames, truths).min() > 0.6


@both_ways
def test_a_still_object_stays_put_while_a_wall_sweeps_over_it(live):
    sweeping = Actor(lambda n: (-120 + 9 * n, 90), (220, 200), BLUE, None, oval=False)
    frames, truths = follow(perform([Actor(lambda n: (160, 90)), sweeping], 60), live)
    assert ids(frames) == {1} and ious(frames, truths).min() > 0.75


def test_hindsight_follows_an_object_that_slows_while_hidden():
    ball = Actor(lambda n: (50 + 4 * min(n, 21) + 1.3 * max(n - 21, 0), 90))
    live, late = (ious(*follow(perform([ball, wall()], 110), live)) for live in (True, False))
    assert late.min() > 0.7 and late.mean() > live.mean() + 0.1


def test_hindsight_completes_an_object_that_is_first_seen_in_part():
    frames, truths = follow(perform([Actor(lambda n: (200 + 2 * n, 90)), wall()], 30), live=False)
    assert by_id(frames[2]).occlusion > 0.3 and ious(frames, truths).min() > 0.8


@both_ways
def test_an_object_that_leaves_is_not_listed_and_its_box_leaves_with_it(live):
    frames, truths = follow(perform([Actor(lambda n: (240 + 4 * n, 90))], 50), live)
    assert not any(f.objects for f, (whole,) in zip(frames, truths, strict=True) if not whole)
    assert all(obj.state == "visible" for frame in frames for obj in frame.objects)
    x, _, width, _ = by_id(frames[20]).box
    assert x + width == pytest.approx(SIZE[1] + 20, abs=5)


@both_ways
def test_an_object_that_vanishes_in_the_open_leaves_no_ghost(live):
    frames, _ = follow(perform([Actor(lambda n: (60 + n, 90), missed=range(20, 99))], 40), live)
    assert not any(frame.objects for frame in frames[20:])


@both_ways
def test_a_detector_miss_keeps_the_id_and_is_never_called_hidden(live):
    frames, truths = follow(perform([Actor(lambda n: (60 + 3 * n, 90), missed=(10, 11))], 20), live)
    assert ids(frames) == {1}
    assert all(obj.state == "visible" for frame in frames for obj in frame.objects)
    assert not frames[10].objects if live else ious(frames, truths).min() > 0.9


@both_ways
def test_a_flickering_label_breaks_no_track(live):
    actor = Actor(lambda n: (60 + 3 * n, 90), label=lambda n: "dog" if n % 4 == 3 else "cat")
    frames, _ = follow(perform([actor], 20), live)
    assert {(obj.id, obj.label) for frame in frames for obj in frame.objects} == {(1, "cat")}


@both_ways
def test_two_objects_that_cross_keep_their_ids(live):
    back = Actor(lambda n: (60 + 4 * n, 90))
    front = Actor(lambda n: (260 - 4 * n, 90), (56, 80), GREEN)
    frames, truths = follow(perform([back, front], 50), live)
    assert ids(frames) == {1, 2}
    assert ious(frames, truths).min() > 0.6 and ious(frames, truths, 2, 1).min() > 0.95


def test_an_object_that_recedes_is_not_taken_for_occluded():
    scenes = (
        next(perform([Actor(lambda n: (160, 90), (100 * 0.97**k, 140 * 0.97**k))], 1))
        for k in range(40)
    )
    assert max(by_id(frame).occlusion for frame in follow(scenes)[0]) < 0.05


def test_an_object_that_recedes_behind_another_is_not_left_too_large():
    def scene(n):
        ball = Actor(lambda _: (160, 90), (100 * 0.98**n, 140 * 0.98**n))
        post = Actor(lambda _: (205 - 0.9 * n, 90), (40, 170), BLUE, "post", oval=False)
        rgb, instances, wholes = next(perform([ball, post][: 1 + (n > 2)], 1))
        zoom = cv2.getRotationMatrix2D((160, 90), 0, 0.98**n)
        skin = cv2.warpAffine(texture(1, tint=ball.colour), zoom, SIZE[::-1])
        shown = np.asarray(instances.visible[0])
        rgb[shown] = skin[shown]
        return rgb, instances, wholes

    assert ious(*follow(map(scene, range(40)))).min() > 0.8


@both_ways
def test_a_panning_camera_is_not_mistaken_for_a_wall_that_fills_the_picture(live):
    ball = Actor(lambda n: (160 + 2 * n, 90))
    sweeping = Actor(lambda n: (560 - 12 * n, 90), (400, 200), BLUE, None, oval=False)
    frames, truths = follow(perform([ball, sweeping], 50, lambda n: 2 * n), live)
    assert ids(frames) == {1} and ious(frames, truths).min() > 0.6


@both_ways
def test_another_object_that_comes_out_instead_gets_another_id(live):
    entering = Actor(lambda n: (min(50 + 4 * n, 160), 90))
    leaving = Actor(lambda n: (max(50 + 4 * n, 160), 90), colour=GREEN)
    frames, _ = follow(perform([entering, leaving, wall()], 55), live)
    assert [obj.id for obj in frames[-1].objects if obj.state == "visible"] == [2]


@both_ways
def test_one_good_score_does_not_keep_a_weak_track_listed(live):
    def scored(n, scene):
        return scene[0], replace(scene[1], scores=np.array([0.9 if n < 2 else 0.3])), scene[2]

    scenes = list(starmap(scored, enumerate(perform([Actor(lambda n: (60, 90))], 75))))
    assert all(frame.objects for frame in follow(scenes, live)[0])
    frames, _ = follow(scenes, live, keep_score=0.45)
    assert frames[0].objects and not any(frame.objects for frame in frames[50:])


def test_the_first_frame_does_not_wait_for_the_full_hold():
    hindsight = Hindsight(Tracker())
    scene = enumerate(perform([Actor(lambda n: (60, 90))], 150))
    given = np.cumsum([len(hindsight.update(rgb, found, n / 25)) for n, (rgb, found, _) in scene])
    assert (given[37], given[38], given[149]) == (0, 1, 49)


@pytest.mark.parametrize("wait", [10, 25])
def test_hindsight_completes_an_object_that_waits_half_hidden_at_the_start(wait):
    ball = Actor(lambda n: (205 + 2 * max(n - wait, 0), 90))
    assert ious(*follow(perform([ball, wall()], 55), live=False)).min() > 0.8


@pytest.mark.parametrize("gap", [1, 120, 2000])
def test_growth_is_not_carried_across_a_gap_in_time(gap):
    tracker = Tracker()
    for n in range(21):
        zoom = cv2.getRotationMatrix2D((160, 90), 0, 1.025 ** min(n, 19))
        rgb, instances, _ = next(perform([Actor(lambda _: (160, 90), (60, 60))], 1))
        mask = cv2.warpAffine(np.asarray(instances.visible[0], np.uint8), zoom, SIZE[::-1])
        found = Instances.from_masks([mask], ["ball"], [0.9])
        frame = tracker.update(
            cv2.warpAffine(rgb, zoom, SIZE[::-1]), found, n / 25 + gap * (n > 19)
        )
    assert by_id(frame).amodal.area == pytest.approx(mask.sum(), rel=0.1)


def test_hindsight_does_not_call_a_long_miss_in_plain_view_hidden():
    actor = Actor(lambda n: (60 + n, 90), missed=range(10, 50))
    frames, truths = follow(perform([actor], 60), live=False)
    assert {by_id(frame).state for frame in frames} == {"visible"}
    assert ious(frames, truths).min() > 0.9


def test_ages_are_in_seconds_not_frames():
    actor = Actor(lambda n: (160, 90), missed=range(5, 15))
    assert ids(follow(perform([actor], 20), rate=25)[0]) == {1}
    assert ids(follow(perform([actor], 20), rate=1)[0]) == {1, 2}


def test_hindsight_drops_a_one_frame_false_alarm_but_not_a_single_picture():
    blip = Actor(lambda n: (60, 90), missed=[n for n in range(20) if n != 9])
    assert ids(follow(perform([blip], 20), live=False)[0]) == set()
    assert ids(follow(perform([Actor(lambda n: (60, 90))], 1), live=False)[0]) == {1}


def test_no_id_crosses_a_cut_or_a_reset():
    tracker, mask = Tracker(), np.zeros(SIZE, bool)
    mask[60:120, 100:140] = True
    instances = Instances.from_masks([mask], ["ball"], [0.9])
    found = [tracker.update(texture(seed), instances).objects for seed in (1, 1, 1, 2, 2)]
    assert [[obj.id for obj in objects] for objects in found] == [[1], [1], [1], [2], [2]]
    tracker.reset()
    frame = tracker.update(texture(2), instances, time=0)
    assert (frame.index, frame.objects[0].id) == (0, 3)


@pytest.mark.parametrize("size", [(1, 1), (3, 900), (900, 3), (40, 40)])
def test_pictures_of_any_shape_are_tracked(size):
    tracker, rgb = Tracker(), texture(0, size)
    instances = Instances.from_masks([np.ones(size)], ["thing"], [0.9])
    frames = [tracker.update(rgb, instances) for _ in range(3)]
    assert [by_id(frame).amodal.area for frame in frames] == [size[0] * size[1]] * 3


def test_misuse_is_named():
    tracker, nothing = Tracker(), Instances.from_masks([], [], [])
    assert tracker.update(texture(0), nothing, 1.0).objects == ()
    with pytest.raises(InputError, match="reset"):
        tracker.update(texture(0), nothing, 0.5)
    with pytest.raises(InputError, match="uint8"):
        tracker.update(texture(0) / 255, nothing, 2.0)
    with pytest.raises(InputError, match="its picture"):
        tracker.update(texture(0), Instances.from_masks([np.ones((9, 9))], ["a"], [1]), 2.0)
