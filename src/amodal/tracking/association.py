"""Which sighting is which track, and which new track is an old one that has returned."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from amodal.structures import Floats
from amodal.structures.boxes import box_iou, intersections
from amodal.tracking.looks import likeness
from amodal.tracking.sightings import Sighting
from amodal.tracking.track import Track

MIN_OVERLAP = 0.1
MIN_MERIT = 0.65  # of overlap plus likeness plus a fifth of the score, less the doubts below
ABSENCE_DOUBT, UNCONFIRMED_DOUBT, LABEL_DOUBT = 0.15, 0.15, 0.15
# A return needs this likeness for each other object of its kind, up to a limit, besides the doubts.
RIVAL_DOUBT, MAX_RIVAL_DOUBT = 0.05, 0.35
DISTANCE_DOUBT, GROWTH_DOUBT = 0.15, 0.15


def associate(tracks: Sequence[Track], sightings: Sequence[Sighting]) -> dict[Track, Sighting]:
    """Match by overlap with what each track was predicted to show, by look and by label."""
    if not (tracks and sightings):
        return {}
    overlap = _overlap(tracks, sightings)
    merit = overlap + _likeness(tracks, [sighting.look for sighting in sightings])
    merit += np.array([sighting.score for sighting in sightings]) / 5
    merit -= LABEL_DOUBT * _strangeness(tracks, [sighting.label for sighting in sightings])
    merit -= [
        [ABSENCE_DOUBT * min(t.absence, 1) + UNCONFIRMED_DOUBT * (not t.confirmed)] for t in tracks
    ]
    pairs = _assign(np.where(overlap > MIN_OVERLAP, merit - MIN_MERIT, 0))
    return {tracks[row]: sightings[column] for row, column in pairs}


def returned(known: Sequence[Track], young: Sequence[Track]) -> dict[Track, Track]:
    """Match the known tracks that are lost to ones that began after they vanished. A first
    glimpse is often too small to recognise, so a young track is asked again in every frame."""
    lost = [track for track in known if track.now.sighting is None]
    if not (lost and young):
        return {}
    merit = _likeness(lost, [track.identity.look for track in young])
    kinds = Counter(track.identity.label for track in known)
    merit -= [[min(RIVAL_DOUBT * (kinds[t.identity.label] - 1), MAX_RIVAL_DOUBT)] for t in lost]
    merit -= LABEL_DOUBT * _strangeness(lost, [track.identity.label for track in young])
    for row, column in np.argwhere(merit > 0):
        old, new = lost[row], young[column]
        merit[row, column] -= _implausibility(old, new) if new.born > old.seen.time else 1
    return {lost[row]: young[column] for row, column in _assign(merit)}


def _implausibility(old: Track, new: Track) -> float:
    """Grows with the distance from where `old` should be, and with the change in size."""
    size, other = old.now.shape.box[2:], new.now.shape.box[2:]
    # It went on as predicted, or it kept its place because the camera follows it.
    offsets = np.abs(new.now.shape.centre - [old.now.shape.centre, old.seen.shape.centre])
    offsets = (offsets - np.abs(size - other) / 2).clip(0)  # a fragment may be any part of it
    distance = np.linalg.norm(offsets / np.sqrt(max(size.prod(), other.prod())), axis=1).min()
    distance /= 0.3 + min(old.absence, 1.5)
    growth = np.abs(np.log(other / size)).min() / (0.3 + 0.3 * min(old.absence, 2))
    return float(DISTANCE_DOUBT * distance**2 + GROWTH_DOUBT * np.log1p(growth**2))


def _overlap(tracks: Sequence[Track], sightings: Sequence[Sighting]) -> Floats:
    """The mean of box and mask IoU, with the part of each track that could show."""
    travels = [track.travel for track in tracks]
    wholes = np.array([track.now.shape.box for track in tracks])
    parts = np.array([track.last.box for track in tracks]) + np.pad(travels, ((0, 0), (0, 2)))
    boxes = np.array([sighting.box for sighting in sightings])
    areas = np.array([sighting.visible.area for sighting in sightings])
    masks = np.zeros((len(tracks), len(sightings)))
    for row, near in enumerate(intersections(wholes, boxes) > 0):
        track, columns = tracks[row], np.flatnonzero(near).tolist()
        whole = track.seen.whole.shifted(*travels[row])
        shared = np.array([whole.overlap(sightings[column].visible) for column in columns])
        # What lies under other sightings cannot show; nor, perhaps, what is behind a wall.
        is_emerging = track.behind_scenery and track.flow is None
        unexplained = 0 if is_emerging else max(whole.area - shared.sum(), 0)
        masks[row, columns] = shared / (areas[columns] + unexplained)
        if track.seen.hidden:
            part = track.last.visible.shifted(*travels[row])
            as_before = [part.iou(sightings[column].visible) for column in columns]
            masks[row, columns] = np.maximum(masks[row, columns], as_before)
    return (masks + np.maximum(box_iou(wholes, boxes), box_iou(parts, boxes))) / 2


def _likeness(tracks: Sequence[Track], looks: Sequence[Floats]) -> Floats:
    usual = likeness(np.array([track.identity.look for track in tracks]), np.array(looks))
    latest = likeness(np.array([track.last.look for track in tracks]), np.array(looks))
    return np.asarray(np.maximum(usual, (usual + latest) / 2), float)


def _strangeness(tracks: Sequence[Track], labels: Sequence[str]) -> Floats:
    """1 where a track has never had the label."""
    kinds, columns = np.unique(labels, return_inverse=True)
    table = [[kind not in track.identity.votes for kind in kinds.tolist()] for track in tracks]
    return np.array(table, float)[:, columns]


def _assign(merit: Floats) -> list[tuple[int, int]]:
    rows, columns = linear_sum_assignment(merit.clip(0), maximize=True)
    return [(row, col) for row, col in zip(rows, columns, strict=True) if merit[row, col] > 0]
