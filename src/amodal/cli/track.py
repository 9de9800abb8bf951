from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Exit, Option

from amodal.cli import options, terminal
from amodal.cli.terminal import count, say, warn
from amodal.errors import InputError
from amodal.models import DEFAULT
from amodal.pipeline import runs

if TYPE_CHECKING:
    from amodal.pipeline.recording import Outcome
    from amodal.pipeline.video import Pipeline


def track(
    sources: Annotated[
        list[str], Argument(metavar="SOURCE...", help="Videos, pictures or folders of frames.")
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
    live: Annotated[bool, Option("--live", help="Use no later frames.")] = False,
    every_frame: Annotated[bool, Option("--every-frame", help="Segment even calm frames.")] = False,
    fps: Annotated[float, Option(help="The frame rate of a folder of frames.")] = 25.0,
    no_overlay: Annotated[bool, Option("--no-overlay", help="Write no overlay.mp4.")] = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Find, follow and complete every object, even while it is hidden."""
    from amodal.media.opening import open_source

    _refuse_shared_names(sources)

    @cache
    def pipeline() -> "Pipeline":
        from amodal.pipeline.video import Pipeline

        return Pipeline.load(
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

    statuses = set()
    for name in sources:
        try:
            source = open_source(name, fps)
        except (InputError, OSError) as error:
            statuses.add(terminal.complain(error))
            continue
        from amodal.pipeline.recording import record_run

        folder = output / runs.run_name(source.path)
        run = partial(record_run, pipeline(), overlay=not no_overlay, overwrite=overwrite)
        try:
            with terminal.gentle_interrupt() as stop, terminal.progress(folder.name) as report:
                outcome = run(source, folder, report, stop)
        except (InputError, OSError) as error:
            statuses.add(terminal.complain(error))
            continue
        _summarise(outcome, folder)
        if stop.is_set():
            warn("interrupted; the frames so far are saved")
            raise Exit(terminal.INTERRUPTED)
        if "damage" in outcome.record:
            warn(outcome.record["damage"])
            statuses.add(terminal.DAMAGED)
    raise Exit(min(statuses, default=0))


def _refuse_shared_names(sources: list[str]) -> None:
    """Case is ignored, as some file systems ignore it."""
    seen: dict[str, Path] = {}
    for path in map(Path, sources):
        if path.exists():
            other = seen.setdefault(runs.run_name(path).casefold(), path)
            if other is not path:
                raise InputError(f"{other} and {path}: their results would share one folder")


def _summarise(outcome: "Outcome", folder: Path) -> None:
    record = outcome.record
    shown = folder / (runs.OVERLAY if (folder / runs.OVERLAY).exists() else runs.TRACKS)
    if outcome.skipped:
        say(f"{folder.name}: already done -> {shown}")
        return
    seconds = record["seconds"]["total"]
    say(
        f"{folder.name}: {count(record['frames'], 'frame')}, {count(record['objects'], 'object')} "
        f"({record['hidden_objects']} wholly hidden at times), {seconds:.1f} s at "
        f"{record['frames'] / seconds:.1f} FPS on {record['runtime']}"
        f"{', RANDOM WEIGHTS' if record['random_weights'] else ''} -> {shown}"
    )
