"""Drawing a frame that was not segmented, from the tracked frames on both sides of it."""

import cv2
import numpy as np

from amodal.structures import Bits, Floats, Frame, Mask, TrackedObject


def between(before: Frame, after: Frame, index: int, time: float) -> Frame:
    """Every object that both frames list, part of the way from one to the other."""
    share = (time - before.time) / max(after.time - before.time, 1e-9)
    later = {obj.id: obj for obj in after.objects}
    objects = [_object(obj, later[obj.id], share) for obj in before.objects if obj.id in later]
    return Frame(index, time, tuple(objects)).keeping({obj.id for obj in objects})


def _object(a: TrackedObject, b: TrackedObject, share: float) -> TrackedObject:
    move = _centroid(b.mask) - _centroid(a.mask)
    nearer = a if share <= 0.5 else b

    def morphed(first: Mask, second: Mask) -> Mask:
        return _morph(first.shifted(*share * move), second.shifted(*(share - 1) * move), share)

    amodal = morphed(a.mask, b.mask) or nearer.mask
    if nearer.visible is None:
        visible = None
    elif not (a.visible and b.visible):
        visible = nearer.visible & amodal
    elif a.occlusion or b.occlusion:
        visible = morphed(a.visible, b.visible) & amodal or nearer.visible & amodal
    else:
        visible = amodal
    assert a.box and b.box
    x, y, width, height = (p + share * (q - p) for p, q in zip(a.box, b.box, strict=True))
    score, in_front = a.score + share * (b.score - a.score), a.occluded_by or b.occluded_by
    in_front = in_front if visible is None or visible.area < amodal.area else ()
    return TrackedObject(a.id, a.label, score, (x, y, width, height), amodal, visible, in_front)


def _morph(a: Mask, b: Mask, share: float) -> Mask:
    """Blend signed distances, so that the outline slides where a blend of pixels would fade."""
    x, y, width, height = (a | b).box
    first, second = (
        _signed_distance(m.within(x - 1, y - 1, width + 2, height + 2)) for m in (a, b)
    )
    # Half-way, many pixels tie. Leaning to one side keeps the area from shrinking.
    blend = cv2.addWeighted(first, 1 - share + 1e-3, second, share, 0)
    return Mask.from_crop(blend > 0, x - 1, y - 1, a.size).clipped()


def _signed_distance(pixels: Bits) -> Floats:
    inside, outside = (
        cv2.distanceTransform(p.view(np.uint8), cv2.DIST_L2, 3) for p in (pixels, ~pixels)
    )
    return inside - outside


def _centroid(mask: Mask) -> Floats:
    moments = cv2.moments(mask.crop.view(np.uint8), binaryImage=True)
    return np.array([moments["m10"], moments["m01"]]) / moments["m00"] + (mask.x, mask.y)
