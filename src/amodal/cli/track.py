import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Exit, Option

from amodal.cli import options, terminal
from amodal.cli.terminal import count, say, warn
from amodal.errors import InputError
from amodal.media.addresses import is_address
from amodal.models import DEFAULT
from amodal.pipeline import runs

if TYPE_CHECKING:
    from amodal.pipeline.batch import Batch
    from amodal.pipeline.recording import Audience, Outcome
    from amodal.structures import Frame

Jobs = list[tuple[str, Path]]  # each source, and its run folder


def track(
    sources: Annotated[
        list[str],
        Argument(
            metavar="SOURCE...",
            help="Videos, pictures, folders of frames, camera numbers, or RTSP or HTTP URLs.",
        ),
    ],
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="Results go to DIR/<stem>/.")
    ] = Path("runs"),
    model: options.Model = DEFAULT,
    weights: options.Weights = None,
    device: options.Device = "auto",
    runtime: options.Runtime = "auto",
    classes: options.Classes = None,
    min_score: Annotated[
        float | None, Option(help="The score at which a track starts; by default the model's.")
    ] = None,
    tracker: Annotated[
        Literal["auto", "amodal", "qd", "mt"],
        Option(help="auto: the model's own if it has one, else amodal."),
    ] = "auto",
    live: Annotated[
        bool, Option("--live", help="Use no later frames; implied by a camera or URL.")
    ] = False,
    every_frame: Annotated[bool, Option("--every-frame", help="Segment even calm frames.")] = False,
    fps: Annotated[float, Option(help="The frame rate of a folder of frames.")] = 25.0,
    reconnect: Annotated[
        float, Option(metavar="SECONDS", help="How long to wait for a lost signal; inf for ever.")
    ] = 30.0,
    show: Annotated[bool, Option("--show", help="Preview the result in a browser.")] = False,
    cluster: Annotated[
        str | None, Option(metavar="ADDRESS", help="Spread the sources over this Ray cluster.")
    ] = None,
    no_overlay: Annotated[bool, Option("--no-overlay", help="Write no overlay.mp4.")] = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Find, follow and complete every object, even while it is hidden."""
    from amodal.pipeline.batch import Batch, Loading

    if show and cluster is not None:
        raise InputError("--show previews work on this machine, so it cannot go with --cluster")
    jobs = list(zip(sources, runs.run_folders(sources, output), strict=True))
    has_stream = any(map(is_address, sources))
    loading = Loading(
        model, weights, device, runtime, classes, min_score, live, every_frame, tracker, has_stream
    )
    batch = Batch(loading, fps, reconnect, not no_overlay, overwrite)
    statuses = _here(batch, jobs, show) if cluster is None else _spread(batch, jobs, cluster)
    raise Exit(min(filter(None, statuses), default=0))


def _here(batch: "Batch", jobs: Jobs, show: bool) -> list[int]:
    from amodal.pipeline.recording import Audience

    statuses, stop = [], threading.Event()

    @contextmanager
    def attend(title: str) -> Iterator["Audience"]:
        nonlocal stop
        with terminal.gentle_interrupt() as stop, terminal.progress(title) as report:
            yield Audience(report, preview, stop)

    with _preview(show) as preview:
        for name, folder in jobs:
            statuses.append(_tell(batch.run(name, folder, partial(attend, folder.name))))
            _exit_if(stop)
    return statuses


def _spread(batch: "Batch", jobs: Jobs, address: str) -> list[int]:
    from amodal.pipeline.cluster import spread

    with terminal.gentle_interrupt() as stop, closing(spread(address, batch, jobs, stop)) as done:
        statuses = list(map(_tell, done))
    _exit_if(stop)
    return statuses


@contextmanager
def _preview(is_wanted: bool) -> Iterator[Callable[["Frame"], None]]:
    if not is_wanted:
        yield lambda frame: None
        return
    import webbrowser

    from amodal.media.preview import Preview

    with closing(Preview()) as preview:
        say(f"Preview at {preview.url}")
        # Without a desktop, `webbrowser` would let a text browser take over the terminal.
        if sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & {*os.environ}:
            threading.Thread(target=webbrowser.open, args=[preview.url], daemon=True).start()
        yield preview.show


def _exit_if(stop: threading.Event) -> None:
    if stop.is_set():
        warn("interrupted; the frames so far are saved")
        raise Exit(terminal.INTERRUPTED)


def _tell(outcome: "Outcome | InputError") -> int:
    """Say how one source fared, and return its exit status."""
    if isinstance(outcome, InputError):
        return terminal.complain(outcome)
    name, folder, record = outcome.name, outcome.run.folder, outcome.run.record
    shown = folder / (runs.OVERLAY if (folder / runs.OVERLAY).exists() else runs.TRACKS)
    if outcome.skipped:
        say(f"{name}: already done -> {shown}")
        return 0
    seconds = record["seconds"]["total"]
    say(
        f"{name}: {count(record['frames'], 'frame')}, {count(record['objects'], 'object')} "
        f"({record['hidden_objects']} wholly hidden at times), {seconds:.1f} s at "
        f"{record['frames'] / max(seconds, 0.001):.1f} FPS on {record['runtime']}"
        f"{', RANDOM WEIGHTS' if record['random_weights'] else ''} -> {shown}"
    )
    if "damage" in record:
        warn(record["damage"])
        return terminal.DAMAGED
    return 0
