"""Which sighting is which track, and which new track is an old one that has returned."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from amodal.structures import Floats
from amodal.structures.boxes import box_iou, intersections
from amodal.tracking.sightings import Sighting
from amodal.tracking.track import Track

P = dict(w=1.0, c0=0.55, label=0.15, th=0.25, lost=0.15, unconf=0.15, jth=0.45, jd=0.15, jl=0.1, js=0.15, reach=1.0, mingeo=0.1)


def associate(tracks: Sequence[Track], sightings: Sequence[Sighting]) -> dict[Track, Sighting]:
    """Match by overlap with what each track was predicted to show, by look and by label."""
    if not (tracks and sightings):
        return {}
    overlap = _overlap(tracks, sightings)
    likeness = _likeness(tracks, [sighting.look for sighting in sightings])
    doubt = np.array(
        [P["lost"] * min(t.absence, 1) + P["unconf"] * (not t.confirmed) for t in tracks]
    )
    merit = overlap + P["w"] * (likeness - P["c0"]) - doubt[:, None]
    merit -= P["label"] * _strangeness(tracks, [sighting.label for sighting in sightings])
    merit += 0.2 * (np.array([sighting.score for sighting in sightings]) - 0.8)
    pairs = _assign(np.where(overlap > P["mingeo"], merit - P["th"], 0))
    return {tracks[row]: sightings[column] for row, column in pairs}


def returned(lost: Sequence[Track], young: Sequence[Track]) -> dict[Track, Track]:
    """Match lost tracks to ones that began after they vanished. A first glimpse is often too
    small to recognise, so a young track is asked again in every frame."""
    if not (lost and young):
        return {}
    merit = _likeness(lost, [track.look for track in young])
    merit -= P["jl"] * _strangeness(lost, [track.label for track in young])
    for row, old in enumerate(lost):
        for column, new in enumerate(young):
            if new.born > old.seen.time:
                merit[row, column] -= _implausibility(old, new)
            else:
                merit[row, column] = 0
    return {lost[row]: young[column] for row, column in _assign(merit - P["jth"])}


def _implausibility(old: Track, new: Track) -> float:
    """Grows with the distance from where `old` should be, and with the change in size."""
    size, other = old.now.shape.box[2:], new.now.shape.box[2:]
    # It went on as predicted, or it kept its place because the camera follows it.
    offsets = np.abs(new.now.shape.centre - [old.now.shape.centre, old.seen.shape.centre])
    offsets = (offsets - np.abs(size - other) / 2).clip(0)
    distance = np.linalg.norm(offsets / np.sqrt(size.prod()), axis=1).min()
    distance /= 0.3 + P["reach"] * min(old.absence, 1.5)
    growth = np.abs(np.log(other / size)).min() / (0.3 + 0.3 * min(old.absence, 2))
    return float(P["jd"] * distance**2 + P["js"] * growth**2)


def _overlap(tracks: Sequence[Track], sightings: Sequence[Sighting]) -> Floats:
    """The mean of box and mask IoU. Parts of a track under other sightings do not count."""
    wholes = np.array([track.now.shape.box for track in tracks])
    parts = np.array([t.seen.sighting.box + (*t.travel, 0, 0) for t in tracks if t.seen.sighting])
    boxes = np.array([sighting.box for sighting in sightings])
    areas = np.array([sighting.visible.area for sighting in sightings])
    masks = np.zeros((len(tracks), len(sightings)))
    for row, near in enumerate(intersections(wholes, boxes) > 0):
        track, columns = tracks[row], np.flatnonzero(near)
        assert track.seen.sighting is not None
        whole = track.seen.whole.shifted(*track.travel)
        shared = np.array([whole.overlap(sightings[column].visible) for column in columns])
        unclaimed = max(whole.area - shared.sum(), 0)
        masks[row, columns] = shared / (areas[columns] + unclaimed)
        if track.seen.hidden:
            part = track.seen.sighting.visible.shifted(*track.travel)
            as_before = [part.iou(sightings[column].visible) for column in columns]
            masks[row, columns] = np.maximum(masks[row, columns], as_before)
    return np.asarray((masks + np.maximum(box_iou(wholes, boxes), box_iou(parts, boxes))) / 2)


def _likeness(tracks: Sequence[Track], looks: Sequence[Floats]) -> Floats:
    usual = np.array([track.look for track in tracks]) @ np.transpose(looks)
    latest = np.array([track.last_look for track in tracks]) @ np.transpose(looks)
    return np.asarray(np.maximum(usual, (usual + latest) / 2), float)


def _strangeness(tracks: Sequence[Track], labels: Sequence[str]) -> Floats:
    """1 where a track has never had the label."""
    return np.array([[label not in track.votes for label in labels] for track in tracks], float)


def _assign(merit: Floats) -> list[tuple[int, int]]:
    rows, columns = linear_sum_assignment(merit.clip(0), maximize=True)
    return [(row, col) for row, col in zip(rows, columns, strict=True) if merit[row, col] > 0]
