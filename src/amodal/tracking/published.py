"""QDTrack's and MaskTrack R-CNN's trackers, as published. They give ids and change no mask."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import count

import numpy as np
from scipy.special import log_softmax, softmax

from amodal.media.cuts import CutDetector
from amodal.structures import Box, Floats, Frame, Instances, Picture, TrackedObject
from amodal.structures.boxes import box_iou

MAX_TRACKS = 5000  # above what QDTrack's 32 frames can hold; the longest absent goes first


@dataclass
class Detection:
    embedding: Floats
    box: Floats
    label: str
    score: float
    frame: int


class EmbeddingTracker(ABC):
    """A detection needs more than `min_score` to start a track. Dot products of embeddings are
    divided by `temperature`."""

    def __init__(self, min_score: float, temperature: float = 1.0) -> None:
        self.min_score, self.temperature = min_score, temperature
        self._ids, self._cuts, self._index = count(1), CutDetector(), -1
        self.tracks: dict[int, Detection] = {}  # the last of each, by id

    def update(self, rgb: Picture, instances: Instances, time: float) -> Frame:
        if self._cuts.is_cut(rgb):
            self.forget()
        objects = (_object(id, instances, row) for row, id in self.identify(instances).items())
        return Frame(self._index, time, tuple(sorted(objects, key=lambda obj: obj.id)))

    def identify(self, instances: Instances) -> dict[int, int]:
        """Take the next frame's instances, and give the id of each that is kept, by its row."""
        self._index += 1
        boxes = instances.boxes if instances.amodal_boxes is None else instances.amodal_boxes
        if not len(instances):
            return {}
        assert boxes is not None and instances.embeddings is not None
        rows = np.argsort(-instances.scores, kind="stable").tolist()
        embeddings, labels, scores = instances.embeddings, instances.labels, instances.scores
        found = [
            Detection(embeddings[n], boxes[n], labels[n], scores[n], self._index) for n in rows
        ]
        ids = self._associate(found)
        for id in sorted(self.tracks, key=lambda id: self.tracks[id].frame)[:-MAX_TRACKS]:
            del self.tracks[id]
        return {rows[n]: id for n, id in ids.items()}

    def forget(self) -> None:
        self.tracks = {}

    @abstractmethod
    def _associate(self, found: list[Detection]) -> dict[int, int]:
        """Ids by place in `found`, whose strongest is first. It updates `tracks`."""

    def _start(self, detection: Detection) -> int:
        id = next(self._ids)
        self.tracks[id] = detection
        return id

    def _compare(self, found: list[Detection], known: list[Detection]) -> tuple[Floats, Floats]:
        """N x M dot products, and whether the classes are the same."""
        ours, theirs = (np.array([d.embedding for d in side]) for side in (found, known))
        same = np.equal.outer([d.label for d in found], [d.label for d in known])
        return ours @ theirs.T / self.temperature, same


class QuasiDenseTracker(EmbeddingTracker):
    """Bi-directional softmax over embeddings. At a `min_score` of 0.01 it is VATrack's."""

    MEMORY = 32  # frames
    MOMENTUM = 0.8
    MIN_MATCH = 0.5
    MAX_OVERLAP, MAX_BACKDROP_OVERLAP = 0.7, 0.3

    def __init__(self, min_score: float, temperature: float = 1.0) -> None:
        super().__init__(min_score, temperature)
        self.object_score = min(min_score, 0.3)  # a detection needs more to continue a track
        self.backdrops: list[Detection] = []  # the last frame's detections that got no id

    def forget(self) -> None:
        self.tracks, self.backdrops = {}, []

    def _associate(self, found: list[Detection]) -> dict[int, int]:
        overlaps = np.tril(_overlaps(found, found), -1)
        weak = np.array([d.score < self.object_score for d in found])
        limits = np.where(weak, self.MAX_BACKDROP_OVERLAP, self.MAX_OVERLAP)
        kept = np.flatnonzero(overlaps.max(1) <= limits).tolist()
        matches = self._match([found[n] for n in kept]) if self.tracks else {}
        ids, self.backdrops = {}, []
        for place, n in enumerate(kept):
            if id := matches.get(place):
                old, ids[n] = self.tracks[id].embedding, id
                found[n].embedding = old + self.MOMENTUM * (found[n].embedding - old)
                self.tracks[id] = found[n]
            elif place in matches:
                continue
            elif found[n].score > self.min_score:
                ids[n] = self._start(found[n])
            elif overlaps[n, kept].max() <= self.MAX_BACKDROP_OVERLAP:
                self.backdrops.append(found[n])
        oldest = self._index - self.MEMORY
        self.tracks = {id: last for id, last in self.tracks.items() if last.frame > oldest}
        return ids

    def _match(self, found: list[Detection]) -> dict[int, int | None]:
        """The track of each that has one; `None` for a weak repeat, which is discarded."""
        ids, matches = list(self.tracks), dict[int, int | None]()
        products, same = self._compare(found, [*self.tracks.values(), *self.backdrops])
        scores = same * (softmax(products, 0) + softmax(products, 1)) / 2
        for place, row in enumerate(scores):
            best = row.argmax()
            if row[best] > self.MIN_MATCH and best < len(ids):
                matches[place] = None
                if found[place].score > self.object_score:
                    matches[place], scores[:, best] = ids[best], 0
        return matches


class MaskTrackTracker(EmbeddingTracker):
    """Embeddings, box overlap and class in one score. Tracks do not expire."""

    OVERLAP_WEIGHT, CLASS_WEIGHT = 2, 10
    MIN_MATCH = -100

    def _associate(self, found: list[Detection]) -> dict[int, int]:
        if not self.tracks:
            return {n: self._start(detection) for n, detection in enumerate(found)}
        known, last = list(self.tracks), list(self.tracks.values())
        products, same = self._compare(found, last)
        cues = self.OVERLAP_WEIGHT * _overlaps(found, last) + self.CLASS_WEIGHT * same
        new = (0, 0), (1, 0)  # the first column stands for a new object
        scores = log_softmax(np.pad(products, new), 1)
        scores += np.pad(cues, new, constant_values=self.CLASS_WEIGHT)
        scores += np.log([max(d.score, 1e-30) for d in found])[:, None]
        choices, ids = scores.argmax(1), {}
        for n, column in enumerate(choices):
            rivals = np.where(choices == column, scores[:, column], -np.inf)
            if not column:
                ids[n] = self._start(found[n])
            elif rivals.argmax() == n and rivals[n] > self.MIN_MATCH:
                ids[n] = known[column - 1]
                self.tracks[ids[n]] = found[n]
        return ids


def _overlaps(a: list[Detection], b: list[Detection]) -> Floats:
    return box_iou(np.array([d.box for d in a]), np.array([d.box for d in b]))


def _object(id: int, found: Instances, row: int) -> TrackedObject:
    amodal, visible = (None if m is None else m[row] for m in (found.amodal, found.visible))
    box: Box | None = None if amodal is None else amodal.box
    if found.amodal_boxes is not None:
        box = tuple(found.amodal_boxes[row].tolist())
    label, score = found.labels[row], float(found.scores[row])
    return TrackedObject(id, label, score, box, amodal, visible, occluded_by=None)
