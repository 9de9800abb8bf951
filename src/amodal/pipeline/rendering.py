"""Drawing tracks over their source. A file is decoded a second time for it."""

from collections.abc import Callable, Generator, Iterable
from contextlib import ExitStack, closing
from pathlib import Path

from amodal.errors import DamagedInputError, InputError
from amodal.media import overlay
from amodal.media.replay import Replay
from amodal.media.source import Source, Stored
from amodal.media.writer import video_writer
from amodal.pipeline import runs
from amodal.pipeline.damage import damage_last
from amodal.pipeline.reading import Run
from amodal.pipeline.stopwatch import Stopwatch
from amodal.structures import Frame
from amodal.threads import ordered_map

Report = Callable[[int, int | None], None]  # frames done, of how many


def drawn(
    frames: Iterable[Frame], source: Source, path: Path, watch: Stopwatch, record: runs.Record
) -> Generator[Frame, None, None]:
    """Pass `frames` on, while another thread draws them into a video at `path`."""
    warning = "RANDOM WEIGHTS" if record.get("random_weights") else ""
    with damage_last(frames) as frames, ExitStack() as stack:
        sound = stack.enter_context(closing(source.sound()))
        replay = (
            stack.enter_context(closing(Replay(source))) if isinstance(source, Stored) else None
        )
        writer = video_writer(path, source.size, source.rate, sound, growing=source.is_live)
        write = stack.enter_context(writer)

        def draw(frame: Frame) -> Frame:
            with watch("overlay"):
                rgb = replay.picture(frame.index) if replay else frame.picture
                if rgb is None or any(obj.mask.size != source.size for obj in frame.objects):
                    raise InputError(f"{source.location}: does not fit frame {frame.index}")
                write(overlay.draw(rgb, frame.objects, warning), round(frame.time, 6))
            return frame

        yield from ordered_map(draw, frames, workers=1, ahead=8 if replay else 1)


def render(run: Run, report: Report, moved_source: Path | None = None) -> Path:
    """Draw a run's overlay again. The old one stays until the new one is whole."""
    source, path = run.source(moved_source), run.folder / runs.OVERLAY
    # Check first, so that a damaged file never costs the overlay that it once gave.
    if path.exists():
        try:
            sum(1 for _ in run)
        except DamagedInputError as error:
            raise InputError(str(error)) from error
    with closing(drawn(run, source, path, Stopwatch(), run.record)) as done:
        for frame in done:
            report(frame.index + 1, run.record.get("frames") or None)
    return path
