from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from amodal.cli import terminal


def render(
    run: Annotated[Path, Argument(metavar="RUN", help="A folder that `amodal track` wrote.")],
    source: Annotated[Path | None, Option(help="Where the source is, if it has moved.")] = None,
) -> None:
    """Draw a run's overlay.mp4 again from its tracks.jsonl and its source."""
    from amodal.pipeline import rendering
    from amodal.pipeline.reading import read_run

    with terminal.progress(run.name) as report:
        overlay = rendering.render(read_run(run), report, source)
    terminal.say(f"Drew {overlay}")
