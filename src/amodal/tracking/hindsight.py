"""Holding results back a few seconds, and correcting them with what came after."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from amodal.structures import Frame, Instances, Picture
from amodal.tracking.completion import align, complete
from amodal.tracking.persistence import is_behind_scenery, share_under
from amodal.tracking.shape import Shape
from amodal.tracking.track import Belief, Track, holding
from amodal.tracking.tracker import Moment, Tracker

P = dict(hold=4.0, minlife=0.15, miss=0.5, cam=0.0, keep=0.5, back=3.0)
MAX_FRAMES = 1000


class Hindsight:
    """A tracker's frames, each given out once the seconds after it are known."""

    def __init__(self, tracker: Tracker) -> None:
        self.tracker = tracker
        self._held: deque[Moment] = deque()
        self._previous: Moment | None = None
        self._settled_until: dict[Track, int] = {}

    def update(self, rgb: Picture, instances: Instances, time: float) -> list[Frame]:
        moment = self.tracker.step(rgb, instances, time)
        for old, young in moment.returned.items():
            for held in self._held:
                if young in held.beliefs:
                    held.beliefs[old] = held.beliefs.pop(young)
        self._held.append(moment)
        frames = []
        while time - self._held[0].time > P["hold"] or len(self._held) > MAX_FRAMES:
            frames.append(self._release())
        return frames

    def finish(self) -> Iterator[Frame]:
        while self._held:
            yield self._release()

    def _release(self) -> Frame:
        moment = self._held[0]
        settled = {}
        for track, belief in moment.beliefs.items():
            settled[track] = self._settled_until.get(track, -1)
            if self._is_real(track) and not belief.clear and settled[track] < moment.index:
                settled[track] = self._revise(track)
        self._settled_until = settled
        real = {track: b for track, b in moment.beliefs.items() if self._is_real(track)}
        self._previous = self._held.popleft()
        return self.tracker.reporter.frame(moment.index, moment.time, real)

    def _is_real(self, track: Track) -> bool:
        """What flickers up for a frame or two is the detector's mistake, unless the clip is
        hardly longer."""
        lasted = track.seen.time - track.born
        is_brief_clip = self._held[-1].index < 5
        return track.confirmed and (track.id is not None or is_brief_clip or lasted >= P["minlife"])

    def _revise(self, track: Track) -> int:
        """Redo a track from the oldest held frame to where it is next clear, or was last
        sighted. Return the last frame that this settles."""
        spell: list[Moment] = []
        for moment in self._held:
            if track not in moment.beliefs:
                break
            spell.append(moment)
            if moment.beliefs[track].clear:
                break
        sighted = [index for index, m in enumerate(spell) if m.beliefs[track].sighting]
        if not sighted:
            self._doubt(track, spell)
            return spell[0].index
        spell = spell[: sighted[-1] + 1]
        previous = self._previous if self._previous and track in self._previous.beliefs else None
        if spell[-1].beliefs[track].clear:
            _complete_backward(track, spell, previous)
        ends = [previous] * (previous is not None) + spell
        _fill_gaps(track, ends)
        return spell[-1].index

    def _doubt(self, track: Track, spell: list[Moment]) -> None:
        """A guess that nothing bears out stands only briefly, or while the clip lasts."""
        moment = spell[0]
        is_over = spell[-1] is not self._held[-1] or not spell[-1].beliefs[track].covered
        if is_over and moment.time - track.seen.time > P["keep"]:
            moment.beliefs[track] = replace(moment.beliefs[track], covered=False)


def _complete_backward(track: Track, spell: list[Moment], previous: Moment | None) -> None:
    """Carry the clear shape that ends a spell back through it, and blend it with the earlier."""
    end = spell[-1].beliefs[track]
    start = previous.beliefs[track] if previous else None
    later, shape = end, end.shape
    for moment in reversed(spell[:-1]):
        belief, others = moment.beliefs[track], moment.shown(but=track)
        if end.time - belief.time > P["back"]:
            break
        shape = shape.shifted(-later.step)
        if sighting := belief.sighting:
            if not later.sighting:
                shape = holding(shape, sighting)
            fused = shape = align(shape, sighting, others, 1 if later.sighting else 0.3)
            if start and end.time > start.time:
                share = (belief.time - start.time) / (end.time - start.time)
                slid = start.shape.blended(end.shape, share)
                fused = align(slid.at(belief.shape.blended(shape, share).box), sighting, others)
            hidden = complete(fused, sighting, others).hidden
            moment.beliefs[track] = replace(belief, shape=fused, hidden=hidden)
        later = belief


def _fill_gaps(track: Track, moments: list[Moment]) -> None:
    """Slide the shape across each run of frames without a sighting."""
    ends = [0] + [i for i, m in enumerate(moments) if i and m.beliefs[track].sighting]
    for first, last in zip(ends, ends[1:], strict=False):
        if last == first + 1:
            continue
        start, end = moments[first].beliefs[track], moments[last].beliefs[track]
        duration = end.time - start.time
        behind_scenery = start.covered or any(
            is_behind_scenery(m.beliefs[track], m.shown(but=track))
            for m in (moments[first], moments[last])
        )
        gap = moments[first + 1 : last]
        path = np.cumsum([m.beliefs[track].step for m in gap], axis=0)
        for moment, travel in zip(gap, path, strict=True):
            share = (moment.time - start.time) / max(duration, 1e-9)
            wobble = travel - path[-1] * (moment.time - start.time) / (gap[-1].time - start.time + 1e-9)
            shape = start.shape.blended(end.shape, share).shifted(P["cam"] * wobble)
            belief = replace(moment.beliefs[track], shape=shape)
            others = moment.shown(but=track)
            covered = behind_scenery or share_under(belief.whole, others) > 0.5
            belief = replace(belief, covered=covered)
            if not covered and duration <= P["miss"] and end.sighting:
                belief = _missed(belief, end, others)
            moment.beliefs[track] = belief


def _missed(belief: Belief, next_sighted: Belief, others: list) -> Belief:
    """An object that was in plain view, though the detector did not report it."""
    visible = belief.whole
    for other in others:
        visible -= other
    if not visible:
        return belief
    sighting = replace(next_sighted.sighting, visible=visible, box=np.array(visible.box, float))
    return replace(belief, sighting=sighting, hidden=belief.whole - visible)
