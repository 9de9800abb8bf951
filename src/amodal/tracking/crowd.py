"""Finding the few masks near a place, so that cost grows with objects and not with their pairs."""

from collections.abc import Collection, Hashable, Mapping
from copy import copy
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from amodal.structures import Mask

Key = TypeVar("Key", bound=Hashable)


class Crowd(Generic[Key]):
    def __init__(self, masks: Mapping[Key, Mask]) -> None:
        self._items = list(masks.items())
        boxes = np.array([mask.box for mask in masks.values()], float).reshape(-1, 4)
        self._low, self._high = boxes[:, :2], boxes[:, :2] + boxes[:, 2:]
        self._left_out: Collection[object] = ()

    def without(self, keys: Collection[object]) -> "Crowd[Key]":
        rest = copy(self)
        rest._left_out = keys
        return rest

    def near(self, box: ArrayLike) -> dict[Key, Mask]:
        """Those whose boxes overlap this one, in their order."""
        corner, extent = np.reshape(box, (2, 2))
        rows = ((self._low < corner + extent) & (self._high > corner)).all(1).nonzero()[0]
        found = (self._items[row] for row in rows.tolist())
        return {key: mask for key, mask in found if key not in self._left_out}


Others = Crowd[Any]  # the masks that could be in front of an object


def share_under(mask: Mask, others: Others) -> float:
    return sum(map(mask.overlap, others.near(mask.box).values())) / max(mask.area, 1)
