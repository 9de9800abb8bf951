"""Tracking one source into a run folder."""

import threading
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from amodal.data.tracks import to_line
from amodal.errors import DamagedInputError, InputError
from amodal.files import flush_to_disk, write_json
from amodal.media.source import Source, Stored
from amodal.media.writer import check_writable
from amodal.pipeline import replacement, runs
from amodal.pipeline.reading import Run
from amodal.pipeline.rendering import Report, drawn, render
from amodal.pipeline.stopwatch import Stopwatch
from amodal.pipeline.summary import Summary, write_csv
from amodal.structures import Frame

if TYPE_CHECKING:
    from amodal.pipeline.video import Pipeline


@dataclass(frozen=True)
class Audience:
    """Who follows a run as it is made, and may stop it."""

    report: Report = lambda done, total: None
    show: Callable[[Frame], None] = lambda frame: None
    stop: threading.Event = field(default_factory=threading.Event)


@dataclass(frozen=True)
class Outcome:
    name: str
    run: Run
    skipped: bool = False


def record_run(
    pipeline: "Pipeline",
    source: Source,
    folder: Path,
    audience: Audience,
    *,
    overlay: bool = True,
    overwrite: bool = False,
) -> Outcome:
    """Write the run. Damage or a stop leaves valid files that are marked as not complete."""
    record = _plan(pipeline.fitted_to(source), source)
    if source.location == str((folder / runs.OVERLAY).resolve()):
        raise InputError(f"{source.location}: its result would replace it; choose another -o")
    if overlay:
        check_writable(folder / runs.OVERLAY, source.size)
    with replacement.holding(folder):
        if not overwrite and (finished := runs.finished_record(folder, record)):
            run = Run(folder, finished)
            if overlay and isinstance(source, Stored) and not (folder / runs.OVERLAY).exists():
                render(run, audience.report, source.path)
            return Outcome(folder.name, run, skipped=True)

        replacement.discard_draft(folder)
        # A live source never finishes, so its run cannot wait for that to take its place.
        is_draft = overwrite and runs.holds_files(folder) and not source.is_live
        target = folder / replacement.DRAFT if is_draft else folder
        _write(pipeline, source, Run(target, record), audience, overlay)
        if is_draft and not audience.stop.is_set():
            replacement.accept_draft(folder)
            target = folder
        return Outcome(folder.name, Run(target, record))


def _write(
    pipeline: "Pipeline", source: Source, run: Run, audience: Audience, overlay: bool
) -> None:
    folder, record = run.folder, run.record
    # At no moment may a record that says "complete" stand beside other files than its own.
    write_json(folder / runs.RECORD, record)
    replacement.clear(folder, keep=runs.RECORD)

    watch, summary = Stopwatch(), Summary()
    frames = pipeline.frames(source, watch, audience.stop)
    frames = _saved(frames, folder / runs.TRACKS, watch, audience.show)
    if overlay:
        frames = drawn(frames, source, folder / runs.OVERLAY, watch, record)
    try:
        with closing(frames):
            for frame in frames:
                record["frames"] += 1
                summary.add(frame)
                audience.report(record["frames"], source.length)
        record["complete"] = not audience.stop.is_set()
    except DamagedInputError as error:
        record["damage"] = str(error)
    write_csv(folder / runs.SUMMARY, summary.finish())
    for name in runs.FILES:
        if (folder / name).exists():
            flush_to_disk(folder / name)
    record |= {"objects": len(summary.tracks), "hidden_objects": len(summary.ever_hidden)}
    record["seconds"] = watch.seconds()
    write_json(folder / runs.RECORD, record)


def _saved(
    frames: Generator[Frame, None, None],
    path: Path,
    watch: Stopwatch,
    show: Callable[[Frame], None],
) -> Generator[Frame, None, None]:
    with closing(frames), path.open("w", encoding="utf-8", newline="\n") as tracks:
        for frame in frames:
            with watch("write"):
                tracks.write(to_line(frame))
                tracks.flush()
            show(frame)
            yield frame


def _plan(pipeline: "Pipeline", source: Source) -> runs.Record:
    segmenter = pipeline.segmenter
    settings = {
        "tracker": pipeline.tracker,
        "live": pipeline.live,
        "every_frame": pipeline.every_frame or pipeline.live,
        "classes": pipeline.classes,
        "min_score": pipeline.min_score,
    }
    is_folder = isinstance(source, Stored) and source.path.is_dir()
    return {
        "format": runs.FORMAT,
        "version": version("amodal"),
        "source": source.location,
        "source_hash": source.fingerprint(),
        "live_source": source.is_live,
        "width": source.size[1],
        "height": source.size[0],
        "frames": 0,
        "complete": False,
        "model": segmenter.model.name,
        "weights_hash": segmenter.weights_hash,
        "random_weights": segmenter.model.random,
        "runtime": segmenter.runtime.name,
        "device": segmenter.runtime.device,
        "settings": settings | ({"fps": source.rate} if is_folder else {}),
        "seconds": {},
    }
