from pathlib import Path
from typing import Annotated

from typer import Option

from amodal.cli import options, terminal
from amodal.cli.track import track
from amodal.models import DEFAULT


def demo(
    output: Annotated[Path, Option("--output", "-o", metavar="DIR")] = Path("runs"),
    model: options.Model = DEFAULT,
    device: options.Device = "auto",
    runtime: options.Runtime = "auto",
) -> None:
    """Make a short clip in which one photographed object passes behind another, and track it."""
    from amodal.pipeline.demo import make_clip
    from amodal.pipeline.segmenter import load

    clip = output / "amodal-demo.mp4"
    terminal.say(f"Making {clip}")
    make_clip(clip, load(model, device=device, runtime=runtime))
    track([str(clip)], output, model, device=device, runtime=runtime, overwrite=True)
