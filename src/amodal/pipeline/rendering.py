"""Drawing tracks over their source, which is decoded a second time for it."""

from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from pathlib import Path

from amodal.data.tracks import read_tracks
from amodal.errors import DamagedInputError, InputError
from amodal.media import overlay
from amodal.media.frames import DEFAULT_RATE
from amodal.media.opening import open_source
from amodal.media.source import Source
from amodal.media.writer import video_writer
from amodal.pipeline import runs
from amodal.pipeline.stopwatch import Stopwatch
from amodal.pipeline.threads import ordered_map
from amodal.structures import Frame

Report = Callable[[int, int | None], None]  # frames done, of how many


def drawn(
    frames: Iterable[Frame], source: Source, path: Path, watch: Stopwatch
) -> Generator[Frame, None, None]:
    """Pass `frames` on, while another thread draws them into a video at `path`."""
    damage = None
    with closing(source.read()) as stills, video_writer(path, source.size, source.rate) as write:

        def draw(frame: Frame) -> Frame:
            with watch("overlay"):
                still = next((s for s in stills if s.number == frame.index), None)
                if still is None or any(o.mask.size != source.size for o in frame.objects):
                    raise InputError(f"{source.path}: does not fit frame {frame.index} of its run")
                write(overlay.draw(still.rgb, frame.objects), still.time)
            return frame

        try:
            yield from ordered_map(draw, frames, workers=1, ahead=8)
        except DamagedInputError as error:
            damage = error
    if damage:
        raise damage


def render(folder: Path, report: Report, moved_source: Path | None = None) -> Path:
    """Draw a run's overlay again. The old one stays until the new one is whole."""
    record = runs.read_record(folder)
    try:
        path, wanted = moved_source or Path(record["source"]), record["source_hash"]
        fps = record["settings"].get("fps", DEFAULT_RATE)
    except KeyError as error:
        raise InputError(f"{folder / runs.RECORD}: {error} is missing") from error
    if not path.exists():
        raise InputError(f"{path}: this run's source is not there; --source says where it is")
    source = open_source(path, fps)
    if source.fingerprint() != wanted:
        raise InputError(f"{path}: is not the source that {folder} was made from")
    # Check first, so that a damaged file never costs the overlay that it once gave.
    if (folder / runs.OVERLAY).exists():
        try:
            sum(1 for _ in read_tracks(folder / runs.TRACKS))
        except DamagedInputError as error:
            raise InputError(str(error)) from error
    frames = read_tracks(folder / runs.TRACKS)
    with closing(drawn(frames, source, folder / runs.OVERLAY, Stopwatch())) as done:
        for frame in done:
            report(frame.index + 1, record.get("frames") or None)
    return folder / runs.OVERLAY
