"""Decode, segment and track, overlapped."""

import os
import threading
from collections import deque
from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path

from amodal import models
from amodal.errors import DamagedInputError, InputError
from amodal.media.frames import DEFAULT_RATE
from amodal.media.opening import open_source
from amodal.media.source import Source
from amodal.models.base import Model, Selection
from amodal.pipeline.keyframes import Keyframe, Skipped, keyframes
from amodal.pipeline.segmenter import MAX_OVERLAP, Segmenter, check_classes, check_score
from amodal.pipeline.stopwatch import Stopwatch
from amodal.pipeline.threads import ordered_map
from amodal.runtime import Runtime
from amodal.structures import Frame, Instances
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
    ) -> "Pipeline":
        chosen, built = Runtime.choose(runtime, device), models.build(model, weights)
        threshold = built.viewing_score if min_score is None else check_score(min_score)
        tracker = _check_tracker(tracker, built)
        # Every class is segmented: the unwanted ones still hide the wanted.
        wanted = Selection(min(built.candidate_score, threshold), max_overlap=MAX_OVERLAP)
        if tracker != "amodal":  # the published trackers see every frame and every duplicate
            every_frame = True
            wanted = Selection(threshold if tracker == "mt" else wanted.min_score)
        segmenter = Segmenter(built, chosen, wanted, chosen.workers)
        return cls(segmenter, threshold, check_classes(classes, built), live, every_frame, tracker)

    def frames(
        self, source: Source, watch: Stopwatch | None = None, stop: threading.Event | None = None
    ) -> Generator[Frame, None, None]:
        """Track a source. Once `stop` is set, the frames already read still come out."""
        watch, stop = watch or Stopwatch(), stop or threading.Event()
        stills = takewhile(lambda _: not stop.is_set(), watch.each("decode", source.read()))
        if self.live or self.every_frame:
            keys: Iterable[Keyframe] = (Keyframe(still, []) for still in stills)
        else:
            keys = keyframes(stills)
        before = None
        with closing(self._tracked(keys, watch)) as tracked:
            for frame, skipped in tracked:
                if self.classes is not None:
                    frame = frame.keeping({o.id for o in frame.objects if o.label in self.classes})
                if before:
                    yield from watch.each("track", (between(before, frame, *s) for s in skipped))
                yield (before := frame)

    def _tracked(
        self, keys: Iterable[Keyframe], watch: Stopwatch
    ) -> Generator[tuple[Frame, Skipped], None, None]:
        """Each keyframe's objects, and the frames that were skipped before it."""
        tracker, segmenter = self._new_tracker(), self.segmenter.for_video()
        hindsight = Hindsight(tracker) if isinstance(tracker, Tracker) and not self.live else None
        waiting: deque[tuple[int, Skipped]] = deque()

        def segment(key: Keyframe) -> tuple[Keyframe, Instances]:
            with watch("segment"):
                return key, segmenter(key.still.rgb)

        def numbered(frame: Frame) -> tuple[Frame, Skipped]:
            number, skipped = waiting.popleft()
            return replace(frame, index=number), skipped

        damage = None
        try:
            with closing(ordered_map(segment, keys, self.segmenter.workers)) as segmented:
                for ((number, time, rgb), skipped), instances in segmented:
                    waiting.append((number, skipped))
                    with watch("track"):
                        if hindsight:
                            settled = hindsight.update(rgb, instances, time)
                        else:
                            settled = [tracker.update(rgb, instances, time)]
                    yield from map(numbered, settled)
        except DamagedInputError as error:
            damage = error
        if hindsight:
            yield from map(numbered, watch.each("track", hindsight.finish()))
        if damage:
            raise damage

    def _new_tracker(self) -> Tracker | EmbeddingTracker:
        if self.tracker == "amodal":
            return Tracker(self.min_score)
        kind = QuasiDenseTracker if self.tracker == "qd" else MaskTrackTracker
        return kind(self.min_score, self.segmenter.model.temperature or 1.0)


def _check_tracker(name: str, model: Model) -> str:
    if name not in ("auto", "amodal", "qd", "mt"):
        raise InputError(f"tracker {name}: choose auto, amodal, qd or mt")
    if name in ("qd", "mt") and model.temperature is None:
        raise InputError(f"tracker {name}: needs embeddings, and {model.name} has none")
    return model.tracker if name == "auto" else name


def track(
    source: str | os.PathLike[str],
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
) -> Generator[Frame, None, None]:
    """Track every object in a video, a picture or a folder of frames, lazily.

    Results are held back a few seconds and corrected in hindsight, unless `live` is set.
    Calm frames between two close ones are interpolated, unless it or `every_frame` is.
    Unreadable input raises `InputError` at once; damage raises `DamagedInputError` after
    the last readable frame.
    """
    opened = open_source(source, fps)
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
    )
    return pipeline.frames(opened)
