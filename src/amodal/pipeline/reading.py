"""A run, read back."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

from amodal.data.formats.fields import read_size, refusing
from amodal.data.tracks import read_tracks
from amodal.errors import InputError
from amodal.media.addresses import local_path
from amodal.media.canvas import Canvas
from amodal.media.frames import DEFAULT_RATE
from amodal.media.opening import open_stored
from amodal.media.replay import Replay
from amodal.media.source import Stored
from amodal.pipeline import runs
from amodal.pipeline.summary import Summary, TrackSummary, write_csv
from amodal.structures import Frame, Picture


@dataclass(frozen=True)
class Run:
    """Iterate over it for its frames, which are read one at a time."""

    folder: Path
    record: runs.Record = field(repr=False)  # what `run.json` holds

    @property
    def complete(self) -> bool:
        return bool(self.record.get("complete"))

    def __iter__(self) -> Iterator[Frame]:
        with refusing(str(self.folder / runs.RECORD)):
            size = read_size(self.record)

        @cache
        def replay() -> Replay | None:
            try:
                return Replay(self.source())
            except InputError:
                return None

        def picture(number: int) -> Picture | None:
            return found.picture(number) if (found := replay()) else None

        for frame in read_tracks(self.folder / runs.TRACKS):
            yield replace(frame, canvas=size and Canvas(size, partial(picture, frame.index)))

    def tracks(self) -> list[TrackSummary]:
        summary = Summary()
        for frame in self:
            summary.add(frame)
        return summary.finish()

    def write_csv(self, path: str | os.PathLike[str]) -> None:
        write_csv(Path(path), self.tracks())

    def source(self, moved_to: Path | None = None) -> Stored:
        """The file or folder that the run was made from."""
        with refusing(str(self.folder / runs.RECORD)):
            location, wanted = str(self.record["source"]), self.record["source_hash"]
            fps = self.record["settings"].get("fps", DEFAULT_RATE)
        if self.record.get("live_source") or "://" in location:
            raise InputError(f"{self.folder}: was made from {location}, which is no file")
        if not (moved_to or Path(location).exists()):
            raise InputError(
                f"{location}: this run's source is not there; --source says where it is"
            )
        source = open_stored(moved_to or location, fps)
        if source.fingerprint() != wanted:
            raise InputError(f"{source.path}: is not the source that {self.folder} was made from")
        return source


def read_run(folder: str | os.PathLike[str]) -> Run:
    """Open what `amodal track` wrote. An unfinished run opens too, with `complete` false."""
    path = local_path(folder)
    record = runs.read_record(path)
    if not (path / runs.TRACKS).is_file():
        raise InputError(f"{path}: not a run: it has no {runs.TRACKS}")
    return Run(path, record)
