"""Each track in a few figures, and `tracks.csv`."""

import csv
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from amodal.files import replacing
from amodal.structures import Frame

COLUMNS = "id", "class", "first_time", "last_time", "seconds_hidden", "frames"


@dataclass(slots=True)
class TrackSummary:
    id: int
    label: str  # its last, which rests on the most sightings
    first_time: float
    last_time: float
    seconds_hidden: float | None  # `None` from a tracker that lists no hidden objects
    frames: int = 0


class Summary:
    """A frame lasts until the next one. The last lasts as long as the one before it."""

    def __init__(self) -> None:
        self.tracks: dict[int, TrackSummary] = {}
        self.ever_hidden: set[int] = set()
        self._hidden: list[TrackSummary] = []  # in the latest frame
        self._time: float | None = None
        self._step = 0.0

    def add(self, frame: Frame) -> None:
        self._step = 0.0 if self._time is None else frame.time - self._time
        self._end_frame()
        self._time = frame.time
        for obj in frame.objects:
            hidden = None if obj.occluded_by is None else 0.0
            new = TrackSummary(obj.id, obj.label, frame.time, frame.time, hidden)
            track = self.tracks.setdefault(obj.id, new)
            track.label, track.last_time, track.frames = obj.label, frame.time, track.frames + 1
            if obj.state == "hidden":
                self._hidden.append(track)
                self.ever_hidden.add(obj.id)

    def finish(self) -> list[TrackSummary]:
        self._end_frame()
        return sorted(self.tracks.values(), key=lambda track: track.id)

    def _end_frame(self) -> None:
        for track in self._hidden:
            track.seconds_hidden = (track.seconds_hidden or 0) + self._step
        self._hidden = []


def write_csv(path: Path, tracks: Iterable[TrackSummary]) -> None:
    with replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(COLUMNS)
        for track in tracks:
            times = track.first_time, track.last_time, track.seconds_hidden
            seconds = ("" if time is None else f"{time:.3f}" for time in times)
            writer.writerow([track.id, inert(track.label), *seconds, track.frames])


def inert(text: str) -> str:
    """A spreadsheet would run some texts as formulas, and may split cells at ; or a tab too."""
    return re.sub(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@])", r"\1'", text)
