"""Decode, segment and track, overlapped."""

import os
import threading
from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path

from amodal import models
from amodal.errors import DamagedInputError
from amodal.media.frames import DEFAULT_RATE
from amodal.media.opening import open_source
from amodal.media.source import Source, Still
from amodal.models.base import Selection
from amodal.pipeline.segmenter import Segmenter, check_classes, check_score
from amodal.pipeline.stopwatch import Stopwatch
from amodal.pipeline.threads import ordered_map
from amodal.runtime import Runtime
from amodal.structures import Frame, Instances
from amodal.tracking import Hindsight, Tracker


@dataclass(frozen=True)
class Pipeline:
    """A loaded model and the settings for tracking. It serves any number of sources."""

    segmenter: Segmenter
    min_score: float
    classes: list[str] | None
    live: bool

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
    ) -> "Pipeline":
        chosen, built = Runtime.choose(runtime, device), models.build(model, weights)
        threshold = built.viewing_score if min_score is None else check_score(min_score)
        # Every class is segmented: the unwanted ones still hide the wanted.
        wanted = Selection(min(built.candidate_score, threshold), max_overlap=0.8)
        segmenter = Segmenter(built, chosen, wanted, chosen.workers)
        return cls(segmenter, threshold, check_classes(classes, built), live)

    def frames(
        self, source: Source, watch: Stopwatch | None = None, stop: threading.Event | None = None
    ) -> Generator[Frame, None, None]:
        """Track a source. Once `stop` is set, the frames already read still come out."""
        watch, stop = watch or Stopwatch(), stop or threading.Event()
        tracker = Tracker(self.min_score)
        hindsight = None if self.live else Hindsight(tracker)

        def segment(still: Still) -> tuple[Still, Instances]:
            with watch("segment"):
                return still, self.segmenter(still.rgb)

        stills = takewhile(lambda _: not stop.is_set(), watch.each("decode", source.read()))
        damage = None
        try:
            with closing(ordered_map(segment, stills, self.segmenter.workers)) as segmented:
                for (_, time, rgb), instances in segmented:
                    with watch("track"):
                        if hindsight:
                            settled = hindsight.update(rgb, instances, time)
                        else:
                            settled = [tracker.update(rgb, instances, time)]
                    yield from map(self._filtered, settled)
        except DamagedInputError as error:
            damage = error
        if hindsight:
            yield from map(self._filtered, watch.each("track", hindsight.finish()))
        if damage:
            raise damage

    def _filtered(self, frame: Frame) -> Frame:
        if self.classes is None:
            return frame
        kept = {obj.id: obj for obj in frame.objects if obj.label in self.classes}
        objects = (
            replace(obj, occluded_by=tuple(id for id in obj.occluded_by if id in kept))
            for obj in kept.values()
        )
        return replace(frame, objects=tuple(objects))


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
    fps: float = DEFAULT_RATE,
) -> Generator[Frame, None, None]:
    """Track every object in a video, a picture or a folder of frames, lazily.

    Results are held back a few seconds and corrected in hindsight, unless `live` is set.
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
    )
    return pipeline.frames(opened)
