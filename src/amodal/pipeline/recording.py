"""Tracking one source into a run folder."""

import threading
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from amodal.data.tracks import to_line
from amodal.errors import DamagedInputError, InputError
from amodal.files import write_json
from amodal.media.source import Source
from amodal.pipeline import runs
from amodal.pipeline.rendering import Report, drawn, render
from amodal.pipeline.stopwatch import Stopwatch
from amodal.pipeline.video import Pipeline
from amodal.structures import Frame


@dataclass(frozen=True)
class Outcome:
    record: runs.Record  # what `run.json` holds
    skipped: bool = False


def record_run(
    pipeline: Pipeline,
    source: Source,
    folder: Path,
    report: Report,
    stop: threading.Event,
    *,
    overlay: bool = True,
    overwrite: bool = False,
) -> Outcome:
    """Write the run. Damage or `stop` leaves valid files that are marked as not complete."""
    record = _plan(pipeline, source)
    if source.path.resolve() == (folder / runs.OVERLAY).resolve():
        raise InputError(f"{source.path}: its result would replace it; choose another -o")
    if not overwrite and (finished := runs.finished_record(folder, record)):
        if overlay and not (folder / runs.OVERLAY).exists():
            render(folder, report, source.path)
        return Outcome(finished, skipped=True)

    # At no moment may a record that says "complete" stand beside other files than its own.
    write_json(folder / runs.RECORD, record)
    for stale in (folder / runs.OVERLAY, *folder.glob(f".partial-*-{runs.OVERLAY}")):
        stale.unlink(missing_ok=True)

    watch = Stopwatch()
    frames = _saved(pipeline.frames(source, watch, stop), folder / runs.TRACKS, watch)
    if overlay:
        frames = drawn(frames, source, folder / runs.OVERLAY, watch)
    ids, hidden_ids = set(), set()
    try:
        with closing(frames):
            for frame in frames:
                record["frames"] += 1
                ids |= {obj.id for obj in frame.objects}
                hidden_ids |= {obj.id for obj in frame.objects if obj.state == "hidden"}
                report(record["frames"], source.length)
        record["complete"] = not stop.is_set()
    except DamagedInputError as error:
        record["damage"] = str(error)
    record |= {"objects": len(ids), "hidden_objects": len(hidden_ids), "seconds": watch.seconds()}
    write_json(folder / runs.RECORD, record)
    return Outcome(record)


def _saved(
    frames: Generator[Frame, None, None], path: Path, watch: Stopwatch
) -> Generator[Frame, None, None]:
    with closing(frames), path.open("w", encoding="utf-8", newline="\n") as tracks:
        for frame in frames:
            with watch("write"):
                tracks.write(to_line(frame))
                tracks.flush()
            yield frame


def _plan(pipeline: Pipeline, source: Source) -> runs.Record:
    segmenter = pipeline.segmenter
    settings = {
        "tracker": pipeline.tracker,
        "live": pipeline.live,
        "every_frame": pipeline.every_frame or pipeline.live,
        "classes": pipeline.classes,
        "min_score": pipeline.min_score,
    }
    return {
        "format": runs.FORMAT,
        "version": version("amodal"),
        "source": str(source.path.resolve()),
        "source_hash": source.fingerprint(),
        "width": source.size[1],
        "height": source.size[0],
        "frames": 0,
        "complete": False,
        "model": segmenter.model.name,
        "weights_hash": segmenter.weights_hash,
        "random_weights": segmenter.model.random,
        "runtime": segmenter.runtime.name,
        "device": segmenter.runtime.device,
        "settings": settings | ({"fps": source.rate} if source.path.is_dir() else {}),
        "seconds": {},
    }
