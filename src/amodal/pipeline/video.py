"""Decode, segment and track, overlapped."""

import os
import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from amodal import models
from amodal.errors import InputError
from amodal.media.canvas import Canvas
from amodal.media.frames import DEFAULT_RATE
from amodal.media.opening import open_source
from amodal.media.replay import Replay
from amodal.media.source import Source, Still, Stored
from amodal.media.stream import PATIENCE
from amodal.models.base import Model, Selection
from amodal.pipeline.choosing import choose
from amodal.pipeline.damage import damage_last
from amodal.pipeline.keyframes import Keyframe, Skipped, every_frame, keyframes
from amodal.pipeline.memory import return_large_pictures
from amodal.pipeline.segmenter import MAX_OVERLAP, Segmenter, check_classes, check_score
from amodal.pipeline.stopwatch import Stopwatch
from amodal.structures import Frame, Instances, Picture
from amodal.tracking import Hindsight, Tracker
from amodal.tracking.inbetween import between
from amodal.tracking.published import EmbeddingTracker, MaskTrackTracker, QuasiDenseTracker


@dataclass(frozen=True)
class Pipeline:
    """A loaded model and the settings for tracking. It serves any number of sources."""

    segmenter: Segmenter
    min_score: float
    classes: list[str] | None
    live: bool
    every_frame: bool
    tracker: str = "amodal"

    @classmethod
    def load(
        cls,
        model: str | Path = models.DEFAULT,
        *,
        weights: str | Path | None = None,
        device: str = "auto",
        runtime: str = "auto",
        classes: str | Iterable[str] | None = None,
        min_score: float | None = None,
        live: bool = False,
        every_frame: bool = False,
        tracker: str = "auto",
        one_at_a_time: bool = False,
    ) -> "Pipeline":
        """`one_at_a_time` gives each frame all cores, which suits live sources."""
        chosen, built = choose(model, weights, runtime, device)
        threshold = built.viewing_score if min_score is None else check_score(min_score)
        tracker = _check_tracker(tracker, built)
        every_frame |= tracker != "amodal"
        wanted = candidates(built, tracker, threshold)
        segmenter = Segmenter(built, chosen, wanted, 1 if one_at_a_time else chosen.workers)
        return cls(segmenter, threshold, check_classes(classes, built), live, every_frame, tracker)

    def fitted_to(self, source: Source) -> "Pipeline":
        """What can be read only once is tracked without look-ahead."""
        return self if isinstance(source, Stored) else replace(self, live=True)

    def frames(
        self, source: Source, watch: Stopwatch | None = None, stop: threading.Event | None = None
    ) -> Generator[Frame, None, None]:
        """Track a source. Once `stop` is set, the frames already read still come out."""
        return_large_pictures(source.size)
        # One picture does not repay compiling for its size.
        self.segmenter.expect("any" if source.length == 1 else source.size)
        watch, reading = watch or Stopwatch(), source.read_until(stop or threading.Event())
        with closing(reading), damage_last(watch.each("decode", reading)) as stills:
            if isinstance(source, Stored):
                picture = Replay(source).picture
                for frame in self.follow(stills, watch):
                    yield replace(frame, canvas=Canvas(source.size, partial(picture, frame.index)))
            else:
                yield from self._as_they_come(stills, watch)

    def _as_they_come(self, stills: Iterable[Still], watch: Stopwatch) -> Iterator[Frame]:
        """Nothing waits in a queue, so a result is as fresh as the model allows."""
        tracker, segment = self._new_tracker(), self.segmenter.for_video()
        for number, time, rgb in stills:
            with watch("segment"):
                instances = segment(rgb)
            with watch("track"):
                frame = self._listed(tracker.update(rgb, instances, time))
            yield replace(frame, index=number, canvas=Canvas.holding(rgb))

    def follow(self, stills: Iterable[Still], watch: Stopwatch) -> Iterator[Frame]:
        """Track frames that need not be fresh."""
        segmenter, workers = self.segmenter.for_video(), self.segmenter.workers

        def segment(rgb: Picture) -> Instances:
            with watch("segment"):
                return segmenter(rgb)

        # A stateful model has keyframes of its own, and needs its frames in order.
        if self.live or self.every_frame or self.segmenter.model.stateful:
            keys = every_frame(stills, segment, workers)
        else:
            keys = keyframes(stills, segment, workers, self.min_score)
        before = None
        with closing(keys):
            for frame, skipped in self._tracked(keys, watch):
                frame = self._listed(frame)
                if before:
                    yield from watch.each("track", between(before, frame, skipped))
                yield (before := frame)

    def _listed(self, frame: Frame) -> Frame:
        if self.classes is None:
            return frame
        return frame.keeping({obj.id for obj in frame.objects if obj.label in self.classes})

    def _tracked(
        self, keys: Iterable[Keyframe], watch: Stopwatch
    ) -> Iterator[tuple[Frame, Skipped]]:
        """Each keyframe's objects, and the frames that were skipped before it."""
        tracker = self._new_tracker()
        hindsight = Hindsight(tracker) if isinstance(tracker, Tracker) and not self.live else None
        waiting: deque[tuple[int, Skipped]] = deque()

        def numbered(frame: Frame) -> tuple[Frame, Skipped]:
            number, skipped = waiting.popleft()
            return replace(frame, index=number), skipped

        for (number, time, rgb), instances, skipped in keys:
            waiting.append((number, skipped))
            with watch("track"):
                if hindsight:
                    settled = hindsight.update(rgb, instances, time)
                else:
                    settled = [tracker.update(rgb, instances, time)]
            yield from map(numbered, settled)
        if hindsight:
            yield from map(numbered, watch.each("track", hindsight.finish()))

    def _new_tracker(self) -> Tracker | EmbeddingTracker:
        if self.tracker == "amodal":
            return Tracker(self.min_score, self.segmenter.model.keep_share * self.min_score)
        kind = QuasiDenseTracker if self.tracker == "qd" else MaskTrackTracker
        return kind(self.min_score, self.segmenter.model.temperature or 1.0)


def candidates(model: Model, tracker: str, min_score: float) -> Selection:
    """The detections that a tracker takes. Unwanted classes are among them, as occluders."""
    weakest = min_score if tracker == "mt" else min(model.candidate_score, min_score)
    if tracker == "amodal":
        return Selection(weakest, max_overlap=MAX_OVERLAP, any_label=True)
    return Selection(weakest)  # the published trackers see every duplicate


def _check_tracker(name: str, model: Model) -> str:
    if name not in ("auto", "amodal", "qd", "mt"):
        raise InputError(f"tracker {name}: choose auto, amodal, qd or mt")
    if name in ("qd", "mt") and model.temperature is None:
        raise InputError(f"tracker {name}: needs embeddings, and {model.name} has none")
    return model.tracker if name == "auto" else name


def track(
    source: str | int | os.PathLike[str],
    model: str | Path = models.DEFAULT,
    *,
    weights: str | Path | None = None,
    device: str = "auto",
    runtime: str = "auto",
    classes: str | Iterable[str] | None = None,
    min_score: float | None = None,
    live: bool = False,
    every_frame: bool = False,
    fps: float = DEFAULT_RATE,
    tracker: str = "auto",
    reconnect: float = PATIENCE,
) -> Generator[Frame, None, None]:
    """Track every object in a video, a picture, a folder of frames, a camera or a URL, lazily.

    Results are held back a few seconds and corrected in hindsight, unless `live` is set.
    Calm frames between two close ones are interpolated, unless it or `every_frame` is.
    A live source drops stale frames, and is given `reconnect` seconds when its signal is lost.
    Unreadable input raises `InputError` at once; damage raises `DamagedInputError` after
    the last readable frame.
    """
    opened = open_source(source, fps, reconnect)
    pipeline = Pipeline.load(
        model,
        weights=weights,
        device=device,
        runtime=runtime,
        classes=classes,
        min_score=min_score,
        live=live,
        every_frame=every_frame,
        tracker=tracker,
        one_at_a_time=not isinstance(opened, Stored),
    )
    return pipeline.frames(opened)
