"""Segmenting few frames: some by the clock, and more wherever those leave doubt."""

import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from typing import NamedTuple

import cv2
import numpy as np

from amodal.media.cuts import compare, thumbnail
from amodal.media.source import Still
from amodal.structures import Floats, Instances, Picture
from amodal.structures.boxes import box_iou
from amodal.threads import ordered_map

MAX_GAP = 0.17  # seconds between keyframes: every fifth frame at 30 FPS
MIN_GAP = 0.045  # of frames within this, only the first and last are ever segmented
MAX_SPAN_BYTES = 130_000_000  # of the pictures held for one gap, which shortens it above 4K
MAX_CHANGED, MIN_FOLLOWED = 0.35, 0.5  # as `compare` gives them; past both, there is doubt
MAX_JUMP = 0.5  # the share of a picture that may change from one frame to the next
MIN_OVERLAP = 0.2  # of an object's boxes in two keyframes
MAX_STRAYS = 0.15  # the share of sure objects that may lack such a box in the other
Skipped = list[tuple[int, float]]  # frames, by number and time
Segment = Callable[[Picture], Instances]


class Keyframe(NamedTuple):
    still: Still
    instances: Instances
    skipped: Skipped  # just before it


class _Stop(NamedTuple):
    """A frame that may become a keyframe, and those just before it that may not."""

    still: Still
    skipped: Skipped


def every_frame(
    stills: Iterable[Still], segment: Segment, workers: int
) -> Generator[Keyframe, None, None]:
    return ordered_map(lambda still: Keyframe(still, segment(still.rgb), []), stills, workers)


def keyframes(
    stills: Iterable[Still], segment: Segment, workers: int, min_score: float
) -> Generator[Keyframe, None, None]:
    """The first and last frames, and both sides of any sudden change, are among them."""
    turns = threading.Semaphore(workers)  # for the two pools together

    def ending(span: list[_Stop]) -> tuple[list[_Stop], Keyframe]:
        with turns:
            return span, Keyframe(span[-1].still, segment(span[-1].still.rgb), [])

    def split(start: Keyframe | None, span: list[_Stop], end: Keyframe) -> list[Keyframe]:
        """The keyframes of a span, which is halved for as long as its ends leave doubt."""
        if start and len(span) > 1 and _leave_doubt(start, end, min_score):
            early, middle = ending(span[: len(span) // 2])
            return split(start, early, middle) + split(middle, span[len(early) :], end)
        frames = [f for still, skipped in span for f in (*skipped, (still.number, still.time))]
        return [end._replace(skipped=frames[:-1])]

    def started(
        ends: Iterable[tuple[list[_Stop], Keyframe]],
    ) -> Iterator[tuple[Keyframe | None, list[_Stop], Keyframe]]:
        start = None
        for span, end in ends:
            yield start, span, end
            start = end

    with (
        closing(ordered_map(ending, _spans(stills), workers, ahead=1)) as ends,
        closing(ordered_map(lambda job: split(*job), started(ends), workers, ahead=0)) as spans,
    ):
        for span in spans:
            yield from span


def _spans(stills: Iterable[Still]) -> Iterator[list[_Stop]]:
    """Runs of frames, each ending at one that must be segmented."""
    span: list[_Stop] = []
    start, last_small = -np.inf, None
    for still in stills:
        small = thumbnail(still.rgb)
        has_jumped = last_small is not None and _change(last_small, small) > MAX_JUMP
        last_small = small
        is_full = (len(span) + 1) * still.rgb.nbytes > MAX_SPAN_BYTES
        if span and (has_jumped or is_full or still.time - start > MAX_GAP):
            yield span
            start, span = span[-1].still.time, []
        if has_jumped:
            start = -np.inf
        skipped: Skipped = []
        # At high frame rates, most pictures are let go at once.
        if span and still.time - (span[-2].still.time if span[1:] else start) < MIN_GAP:
            (number, time, _), earlier = span.pop()
            skipped = [*earlier, (number, time)]
        span.append(_Stop(still, skipped))
    if span:
        yield span


def _change(a: Picture, b: Picture) -> float:
    return float((cv2.cvtColor(cv2.absdiff(a, b), cv2.COLOR_RGB2GRAY) > 20).mean())


def _leave_doubt(a: Keyframe, b: Keyframe, min_score: float) -> bool:
    """Whether the picture, or any object that is surely in it, cannot be followed across."""
    changed, followed, pan = compare(thumbnail(a.still.rgb), thumbnail(b.still.rgb))
    if changed > MAX_CHANGED and followed < MIN_FOLLOWED:
        return True
    # An object may keep its place in the picture, or move with the rest of it.
    before, after = _boxes(a.instances), _boxes(b.instances)
    panned = before + np.pad(pan * a.still.rgb.shape[1::-1], (0, 2))
    overlap = np.maximum(box_iou(before, after), box_iou(panned, after))
    gone, come = (overlap.max(axis, initial=0) < MIN_OVERLAP for axis in (1, 0))
    sure_a, sure_b = (key.instances.scores >= min_score for key in (a, b))
    strays = (gone & sure_a).sum() + (come & sure_b).sum()
    if strays > MAX_STRAYS * (sure_a.sum() + sure_b.sum()):
        return True
    # In a crowd, something always comes or goes. But the same kind in two places has leapt.
    labels_a, labels_b = np.array(a.instances.labels), np.array(b.instances.labels)
    return bool(set(labels_a[gone & sure_a]) & set(labels_b[come & sure_b]))


def _boxes(instances: Instances) -> Floats:
    return np.array([mask.box for mask in instances.masks], float).reshape(-1, 4)
