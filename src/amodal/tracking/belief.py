"""What is believed of one object in one frame."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from amodal.structures import Floats, Mask, Size
from amodal.tracking.shape import Shape
from amodal.tracking.sightings import Sighting

CLEAR = 0.08  # an object that lacks less of itself than this is seen whole


@dataclass(frozen=True, eq=False)
class Belief:
    """Without a sighting, the object is either `covered` or merely lost."""

    time: float
    shape: Shape
    size: Size
    score: float
    sighting: Sighting | None = None
    hidden: Mask | None = None  # of a sighted object, the part that does not show
    clear: bool = False  # it is seen whole
    recalled: bool = False  # `hidden` comes from a remembered shape, not from a guess alone
    covered: bool = False
    in_view: bool = False  # it was not sighted, but its colours are where it should be
    backdrops: frozenset[object] = frozenset()  # the tracks that lie behind it
    step: Floats = field(default_factory=lambda: np.zeros(2))  # its motion into this frame
    zoom: float = 0.0  # and the log of its growth
    credible: bool = True  # whether its recent scores still bear it out

    @classmethod
    def guessed(cls, sighting: Sighting, time: float) -> "Belief":
        """From this frame alone."""
        whole = sighting.visible | sighting.guess if sighting.guess else sighting.visible
        clear = sighting.visible.area > (1 - CLEAR) * whole.area
        shape = Shape.of(whole)
        return cls(time, shape, whole.size, sighting.score, sighting, sighting.guess, clear)

    @cached_property
    def whole(self) -> Mask:
        if self.sighting is None:
            return self.shape.mask(self.size)
        return self.sighting.visible | self.hidden if self.hidden else self.sighting.visible

    @property
    def occlusion(self) -> float:
        if self.sighting is None:
            return 1.0
        hidden = self.hidden.area if self.hidden else 0
        return hidden / (hidden + self.sighting.visible.area)
