"""Correcting one track over a spell of frames, with what is known of both its ends."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import pairwise
from operator import sub

import numpy as np

from amodal.tracking.belief import CLEAR, Belief
from amodal.tracking.completion import align, complete, find_again
from amodal.tracking.crowd import Others, share_under
from amodal.tracking.persistence import MOST_UNDER, is_behind_scenery
from amodal.tracking.track import Track
from amodal.tracking.tracker import Moment

# Seconds for which the detector may overlook what shows: of an object seen whole, or in part.
MAX_MISS, MAX_PARTIAL_MISS = 0.5, 1.2


def complete_backward(track: Track, spell: Sequence[Moment], start: Belief | None) -> None:
    """Carry the clear shape that ends a spell back through it, blended with that at its start."""
    later = end = spell[-1].beliefs[track]
    shape = end.shape
    for moment in reversed(spell[:-1]):
        belief, shape = moment.beliefs[track], shape.shifted(-later.step).zoomed(-later.zoom)
        if sighting := belief.sighting:
            others = moment.in_front_of(track)
            if later.sighting:
                fused = shape = align(shape, sighting, others)
            else:
                fused = shape = find_again([shape.at(belief.shape.box), shape], sighting, others)
            if start and belief.recalled:
                share = _share(belief, start, end)
                box = belief.shape.blended(shape, share).box
                fused = align(start.shape.blended(end.shape, share).at(box), sighting, others)
            found = complete(fused, sighting, others)
            if found.fits or belief.recalled:
                revised = replace(belief, shape=fused, hidden=found.hidden, recalled=True)
                moment.revise(track, revised)
        later = belief


def fill_gaps(track: Track, spell: Sequence[Moment]) -> None:
    """Slide the shape across each run of frames without a sighting."""
    ends = [i for i, moment in enumerate(spell) if not i or moment.beliefs[track].sighting]
    for first, last in pairwise(ends):
        if last > first + 1:
            _fill_gap(track, spell[first], spell[first + 1 : last], spell[last])


def _fill_gap(track: Track, before: Moment, gap: Sequence[Moment], after: Moment) -> None:
    start, end = before.beliefs[track], after.beliefs[track]
    behind_scenery = start.covered or any(
        is_behind_scenery(m.beliefs[track], m.in_front_of(track)) for m in (before, after)
    )
    longest = MAX_PARTIAL_MISS if min(start.occlusion, end.occlusion) > CLEAR else MAX_MISS
    may_show = not behind_scenery and end.time - start.time <= longest
    # The predicted path bends with the camera. Follow its bends as far as it ended up right.
    path = np.cumsum([m.beliefs[track].step for m in (*gap, after)], axis=0)
    shares = np.array([_share(m.beliefs[track], start, end) for m in gap])
    bends = path[:-1] - shares[:, None] * path[-1]
    bent, error = (
        np.square(bends).max(),
        np.square(start.shape.centre + path[-1] - end.shape.centre),
    )
    bends *= bent / (bent + 4 * error.sum() + 1e-9)
    for moment, share, bend in zip(gap, shares, bends, strict=True):
        shape = start.shape.blended(end.shape, share).shifted(bend)
        belief = replace(moment.beliefs[track], shape=shape, covered=True)
        others = moment.in_front_of(track)
        if (may_show or belief.in_view) and share_under(belief.whole, others) <= MOST_UNDER:
            belief = _overlooked(replace(belief, covered=False), end, others)
        moment.revise(track, belief)


def _overlooked(belief: Belief, next_sighted: Belief, others: Others) -> Belief:
    """An object that was in plain view, though the detector did not report it."""
    visible = reduce(sub, others.near(belief.whole.box).values(), belief.whole)
    if not (visible and next_sighted.sighting):
        return belief
    sighting = replace(next_sighted.sighting, visible=visible, box=np.array(visible.box, float))
    return replace(belief, sighting=sighting, hidden=belief.whole - visible)


def _share(belief: Belief, start: Belief, end: Belief) -> float:
    return (belief.time - start.time) / max(end.time - start.time, 1e-9)
