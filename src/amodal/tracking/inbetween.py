"""Drawing frames that were not segmented, from the tracked frames on both sides of them."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import cv2
import numpy as np

from amodal.structures import Bits, Floats, Frame, Mask, Picture, TrackedObject

DETAIL = 10_000  # pixels; distances around a larger mask are measured on a coarser grid


def between(before: Frame, after: Frame, skipped: Sequence[tuple[int, float]]) -> Iterator[Frame]:
    """At each number and time: every object that both frames list, on its way between them."""
    later = {obj.id: obj for obj in after.objects}
    passages = [_Passage(obj, later[obj.id]) for obj in before.objects if obj.id in later]
    for index, time in skipped:
        share = (time - before.time) / max(after.time - before.time, 1e-9)
        objects = tuple(passage.at(share) for passage in passages)
        yield Frame(index, time, objects).keeping({obj.id for obj in objects})


class _Passage:
    def __init__(self, a: TrackedObject, b: TrackedObject) -> None:
        self.a, self.b = a, b

    @cached_property
    def _whole(self) -> "_Morph":
        return _Morph(self.a.mask, self.b.mask, _centroid(self.b.mask) - _centroid(self.a.mask))

    @cached_property
    def _shown(self) -> "_Morph":
        assert self.a.visible and self.b.visible
        return _Morph(self.a.visible, self.b.visible, self._whole.move)

    def at(self, share: float) -> TrackedObject:
        a, b = self.a, self.b
        nearer, carry = (a, share) if share <= 0.5 else (b, share - 1)
        amodal = self._whole.at(share) or nearer.mask
        if nearer.visible is None:
            visible = None
        elif not (a.visible and b.visible):
            visible = nearer.visible.shifted(*carry * self._whole.move) & amodal
        elif a.occlusion or b.occlusion:
            visible = self._shown.at(share) & amodal or nearer.visible & amodal
        else:
            visible = amodal
        assert a.box and b.box
        x, y, width, height = (p + share * (q - p) for p, q in zip(a.box, b.box, strict=True))
        score, in_front = a.score + share * (b.score - a.score), a.occluded_by or b.occluded_by
        in_front = in_front if visible is None or visible.area < amodal.area else ()
        return TrackedObject(a.id, a.label, score, (x, y, width, height), amodal, visible, in_front)


class _Morph:
    """Blends signed distances, so that an outline slides where a blend of pixels would fade."""

    def __init__(self, a: Mask, b: Mask, move: Floats) -> None:
        b = b.shifted(*-move)
        self.move, self.size = move.round(), a.size
        x, y, width, height = (a | b).box
        self.step = math.ceil(math.sqrt(min(a.area, b.area) / DETAIL))
        self.x, self.y = x - self.step, y - self.step
        width, height = (side + -side % self.step + 2 * self.step for side in (width, height))
        self.ends = [self._distances(m.within(self.x, self.y, width, height)) for m in (a, b)]

    def _distances(self, pixels: Bits) -> Floats:
        cover: Picture = pixels.view(np.uint8) * np.uint8(255)
        if self.step > 1:
            shrink = 1 / self.step
            cover = cv2.resize(cover, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
        inside, outside = (
            cv2.distanceTransform(side.view(np.uint8), cv2.DIST_L2, 3)
            for side in (cover > 127, cover <= 127)
        )
        # A cell on the outline says, by its cover, where in it the outline runs.
        return (
            np.maximum(inside - 1, 0) - np.maximum(outside - 1, 0) + (cover / np.float32(255) - 0.5)
        )

    def at(self, share: float) -> Mask:
        # Half-way, many pixels tie. Leaning to one side keeps the area from shrinking.
        blend = cv2.addWeighted(self.ends[0], 1 - share + 1e-3, self.ends[1], share, 0)
        if self.step > 1:
            blend = cv2.resize(blend, None, fx=self.step, fy=self.step)
        mask = Mask.from_crop(blend > 0, self.x, self.y, self.size)
        return mask.shifted(*share * self.move).clipped()


def _centroid(mask: Mask) -> Floats:
    moments = cv2.moments(mask.crop.view(np.uint8), binaryImage=True)
    return np.array([moments["m10"], moments["m01"]]) / moments["m00"] + (mask.x, mask.y)
