"""Holding results back a few seconds, and correcting them with what came after."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate, chain, takewhile

from amodal.structures import Frame, Instances, Picture
from amodal.tracking.revision import complete_backward, fill_gaps
from amodal.tracking.track import Track
from amodal.tracking.tracker import MEMORY, Moment, Tracker

MAX_HELD = 1000  # frames, for high-speed cameras; otherwise the tracker's MEMORY is held
MAX_HELD_BYTES = 600_000_000  # of masks, for large objects in 4K and above
# In seconds:
MIN_LIFE = 0.15  # what comes and goes more quickly is the detector's mistake
UNPROVEN = 0.5  # how long an object that never comes out again stays listed as hidden
ENTRANCE = 1.5
PROMISE = 1.5  # a weak track is listed if it becomes credible within this long
FIRST_HOLD, HOLD_GROWTH = 1.0, 6  # the hold at the start, and its growth for each second
SOON, GROWN = 0.4, 0.85  # an object is still emerging below this share of its area so soon after


class Hindsight:
    """A tracker's frames, each given out once the seconds after it are known."""

    def __init__(self, tracker: Tracker) -> None:
        self.tracker = tracker
        self._held: deque[Moment] = deque()
        self._bytes = 0
        self._start = math.inf
        self._released: Moment | None = None
        self._settled: dict[Track, int] = {}  # the last frame for which each has been revised

    def update(self, rgb: Picture, instances: Instances, time: float) -> list[Frame]:
        moment = self.tracker.step(rgb, instances, time)
        for old, young in moment.returned.items():
            for held in self._held:
                if young in held.beliefs:
                    held.rename(young, old)
        self._held.append(moment)
        frames = []
        self._bytes += moment.mask_bytes
        while len(self._held) > 1 and (
            time - self._held[0].time > self._hold()
            or len(self._held) > MAX_HELD
            or self._bytes > MAX_HELD_BYTES
        ):
            frames.append(self._release())
        return frames

    def _hold(self) -> float:
        """Seconds by which the oldest frame is held back: few at first, for a quick start."""
        self._start = min(self._start, self._held[0].time)
        has_head = all(track.last.guess is not None for track in self._held[0].beliefs)
        first = FIRST_HOLD if has_head else ENTRANCE
        return min(first + HOLD_GROWTH * (self._held[0].time - self._start), MEMORY)

    def finish(self) -> Iterator[Frame]:
        while self._held:
            yield self._release()

    def _release(self) -> Frame:
        moment = self._held[0]
        settled = {}
        for track in filter(_is_real, list(moment.beliefs)):
            if track not in self._settled and track.last.guess is None:
                self._doubt_entrance(track)
            settled[track] = self._settled.get(track, -1)
            if settled[track] < moment.index and not moment.beliefs[track].clear:
                settled[track] = self._revise(track)
        self._settled, self._released = settled, self._held.popleft()
        self._bytes -= moment.mask_bytes
        beliefs = {t: moment.beliefs[t] for t in settled if self._is_credible(t, moment)}
        return self.tracker.reporter.frame(moment.index, moment.time, beliefs)

    def _is_credible(self, track: Track, moment: Moment) -> bool:
        soon = takewhile(lambda later: later.time - moment.time < PROMISE, self._life(track))
        return any(m.beliefs[track].credible for m in chain([moment], soon))

    def _life(self, track: Track) -> Iterator[Moment]:
        return takewhile(lambda moment: track in moment.beliefs, self._held)

    def _doubt_entrance(self, track: Track) -> None:
        """With no amodal head, only quick growth tells that an object was first seen in part."""
        early = [m for m in self._life(track) if m.time - self._held[0].time < ENTRANCE]
        areas = [m.beliefs[track].whole.area if m.beliefs[track].clear else 0 for m in early]
        if max(areas) > 1.5 * areas[0]:
            for moment, area in zip(early, areas, strict=True):
                if area >= 0.95 * max(areas):
                    break
                moment.revise(track, replace(moment.beliefs[track], clear=False, recalled=False))

    def _doubt_emergence(self, track: Track, moment: Moment) -> None:
        """A fragment can pass for whole, until more comes out than its growth explains."""
        belief = moment.beliefs[track]
        if not belief.clear:
            return
        coming = takewhile(lambda m: m.time - moment.time < SOON, self._life(track))
        soon = [m.beliefs[track] for m in coming if m.time > moment.time]
        zooms = zip(soon, accumulate(later.zoom for later in soon), strict=True)
        areas = (later.whole.area / math.exp(2 * zoom) for later, zoom in zooms if later.clear)
        if belief.whole.area < GROWN * max(areas, default=0):
            moment.revise(track, replace(belief, clear=False, recalled=False))

    def _revise(self, track: Track) -> int:
        """Redo a track from the oldest held frame to where it is next clear, or else was last
        sighted. Return the last frame that this settles."""
        spell: list[Moment] = []
        for moment in self._life(track):
            spell.append(moment)
            self._doubt_emergence(track, moment)
            if moment.beliefs[track].clear or moment.time > track.seen.time:
                break
        sighted = [index for index, m in enumerate(spell) if m.beliefs[track].sighting]
        if not sighted:
            self._doubt_guess(track, spell)
            return spell[0].index
        spell = spell[: sighted[-1] + 1]
        before = [self._released] if self._released and track in self._released.beliefs else []
        if spell[-1].beliefs[track].clear:
            complete_backward(track, spell, before[0].beliefs[track] if before else None)
        fill_gaps(track, before + spell)
        is_final = spell[-1].beliefs[track].clear or self._hold() >= MEMORY
        return spell[-1 if is_final else 0].index

    def _doubt_guess(self, track: Track, spell: list[Moment]) -> None:
        """Withdraw a guess that was never borne out, unless the clip ended before it could be."""
        moment = spell[0]
        was_given_up = not track.now.covered
        if was_given_up and moment.time - track.seen.time > UNPROVEN:
            moment.revise(track, replace(moment.beliefs[track], covered=False))


def _is_real(track: Track) -> bool:
    """A track that the end of its shot cut short may be of any length."""
    is_brief = track.absence > 0 and track.seen.time - track.born < MIN_LIFE
    return track.confirmed and not is_brief
