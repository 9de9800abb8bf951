"""One object's memory: its shape and its motion."""

import math
from dataclasses import replace

import numpy as np

from amodal.structures import Floats
from amodal.tracking.belief import CLEAR, Belief
from amodal.tracking.completion import MAX_MISSING, align, complete, find_again
from amodal.tracking.crowd import Others
from amodal.tracking.identity import Identity
from amodal.tracking.motion import Flow, Motion
from amodal.tracking.shape import Shape
from amodal.tracking.sightings import Sighting

# All times are in seconds.
REFRESH = 0.3  # a clear sighting replaces a larger remembered shape that is this old
MAX_MISFIT = 1.0  # a shape is dropped once it has not explained what shows for this long
NEW_SHARE = 0.6  # of a remembered shape, the share that is its latest clear sighting
VELOCITY_SPAN = 0.3  # velocity is averaged over this long
COASTING_SPAN = 10.0  # and fades over this long while the object is out of sight
GROWTH_SPAN, GROWING_SPAN = 0.25, 1.2  # the same two, for the rate at which it grows
FADING_SPAN = 2.0  # its score fades over this long

MAX_GROWTH = 1.5
SLIVER = 0.8  # flow is ignored once this share of an object is hidden


class Track:
    def __init__(self, sighting: Sighting, time: float) -> None:
        self.id: int | None = None  # given when it is first reported
        self.born = time
        self.now = self.seen = Belief.guessed(sighting, time)  # this frame's; the last sighted
        self.last = sighting
        self.identity = Identity(sighting, time)
        self.velocity: Floats = np.zeros(2)  # pixels per second, without the camera's motion
        self.growth = 0.0  # of the log of its size, per second
        self.flow: Flow | None = None  # from the last frame, if it was sighted there

        # The tracker's verdicts.
        self.confirmed = self.behind_scenery = False
        self.backdrops: frozenset[Track] = frozenset()

        self._remembered_at = time if self.now.clear else None
        self._fitted_at = time
        self._camera_step: Floats = np.zeros(2)
        self._coasting_step: Floats = np.zeros(2)
        self._learn(sighting)

    @property
    def absence(self) -> float:
        return self.now.time - self.seen.time

    @property
    def travel(self) -> Floats:
        """How far it is believed to have moved since it was last sighted."""
        return self.now.shape.centre - self.seen.shape.centre

    def predict(self, motion: Motion, flow: Flow | None, time: float) -> None:
        """Move on to a new frame: by its own flow if it has any, or else as it was moving."""
        centre, elapsed = self.now.shape.centre, time - self.now.time
        self.flow, self._camera_step = flow, motion.camera.carried(centre) - centre
        own_step = self.velocity * elapsed * math.exp(-self.absence / COASTING_SPAN)
        self._coasting_step = self._camera_step + own_step
        score = self.seen.score * math.exp(-(time - self.seen.time) / FADING_SPAN)
        zoom = self.growth * min(elapsed, GROWTH_SPAN) * math.exp(-self.absence / GROWING_SPAN)
        self.now = Belief(time, self.now.shape.zoomed(zoom), self.now.size, score, zoom=zoom)
        self._move(flow.shift() if flow else None)

    def miss(self) -> None:
        """Flow that led to no sighting may have been its occluder's."""
        self._move(None)

    def observe(self, sighting: Sighting, others: Others) -> None:
        """Take a sighting, given the masks that could be in front of it."""
        flowed = self.flow.shift(onto=sighting.visible) if self.flow else None
        self._move(flowed)
        belief = self._completed(sighting, others)
        if self.flow and self.absence > 0:
            step = belief.shape.centre - self.seen.shape.centre if flowed is None else flowed
            rate = max(1 - math.exp(-self.absence / VELOCITY_SPAN), 1 / self.identity.sightings)
            error = (step - self._camera_step) / self.absence - self.velocity
            self.velocity += rate * (1 - belief.occlusion) ** 2 * error  # fragments mislead
            self._note_growth(self.flow.zoom(onto=sighting.visible), belief.occlusion)
        elif self.absence > VELOCITY_SPAN:  # take up its mean velocity while it was out of sight
            self.velocity += (belief.shape.centre - self.now.shape.centre) / self.absence
        self.now = self.seen = replace(belief, step=self.now.step, zoom=self.now.zoom)
        self._learn(sighting)

    def absorb(self, young: "Track", others: Others) -> None:
        """Take over a track that has turned out to be this one, returned."""
        if young.now.clear and young.now.shape.area > 0.7 * self.now.shape.area:
            self.now = self.seen = self._afresh(young.now)
            self._learn(young.last)
        else:
            self.flow = None
            self.observe(young.last, others)
        if young.identity.sightings > 2:
            self.velocity = young.velocity

    def _note_growth(self, zoom: float | None, occlusion: float) -> None:
        if zoom is not None and occlusion < 0.5:
            error = np.clip(zoom / self.absence, -MAX_GROWTH, MAX_GROWTH) - self.growth
            self.growth += (1 - math.exp(-self.absence / GROWTH_SPAN)) * (1 - occlusion) * error

    def _move(self, flowed: Floats | None) -> None:
        """Set its motion into this frame. A sliver's flow is mostly that of its occluder's edge."""
        step = self._coasting_step
        if flowed is not None:
            step = step + np.clip((SLIVER - self.seen.occlusion) / 0.3, 0, 1) * (flowed - step)
        self.now = replace(self.now, shape=self.now.shape.shifted(step - self.now.step), step=step)

    def _completed(self, sighting: Sighting, others: Others) -> Belief:
        """Complete the sighting from memory, and remember it if it is clear."""
        time, guessed = self.now.time, Belief.guessed(sighting, self.now.time)
        if self._remembered_at is None:
            return self._afresh(guessed)
        if self.flow:
            shape = align(self.now.shape, sighting, others)
        else:
            shape = find_again([self.seen.shape, self.now.shape], sighting, others)
        found = complete(shape, sighting, others)
        if not found.fits and sighting.guess is None and self.seen.occlusion > CLEAR:
            # Its flow may have been that of the occluder's edge, and no guess says otherwise.
            coasted = self.now.shape.shifted(self._coasting_step - self.now.step)
            coasted = align(coasted, sighting, others)
            if (instead := complete(coasted, sighting, others)).fits:
                shape, found = coasted, instead
        if found.fits or not self.flow:
            self._fitted_at = time
        is_said_whole = guessed.clear and sighting.guess is not None
        if not found.fits and (is_said_whole or time - self._fitted_at > MAX_MISFIT):
            return self._afresh(guessed)  # it has turned or changed its pose

        belief = replace(guessed, shape=shape, hidden=found.hidden, recalled=True, clear=False)
        is_due = time - self._remembered_at > REFRESH and found.missing < MAX_MISSING
        if belief.occlusion + found.beyond + (0 if is_due else found.missing) >= CLEAR:
            return belief
        # Otherwise a slow occluder would wear the shape away, a little in each frame.
        if is_due or sighting.visible.area >= 0.98 * shape.area:
            latest = Shape.of(belief.whole)  # without guesses that memory did not bear out
            shape = shape.blended(latest, NEW_SHARE).at(latest.box)
            self._remembered_at = time
        return replace(belief, shape=shape, clear=True)

    def _afresh(self, guessed: Belief) -> Belief:
        """Remember this sighting alone, or nothing if it is not clear."""
        self._remembered_at = guessed.time if guessed.clear else None
        self._fitted_at = guessed.time
        return guessed

    def _learn(self, sighting: Sighting) -> None:
        self.last = sighting
        self.identity.learn(sighting, self.now.time, self.now.occlusion)
