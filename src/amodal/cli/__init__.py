"""The `amodal` command. Each command imports what it needs only when it runs."""

import atexit
import gc
import sys

import typer

from amodal.cli import data
from amodal.cli.benchmark import benchmark
from amodal.cli.demo import demo
from amodal.cli.evaluate import evaluate
from amodal.cli.export import export
from amodal.cli.models import models
from amodal.cli.render import render
from amodal.cli.segment import segment
from amodal.cli.terminal import INTERRUPTED, complain
from amodal.cli.track import track
from amodal.cli.train import train
from amodal.errors import InputError

app = typer.Typer(
    help="See through occlusion in video: every object, its identity and its whole shape.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (track, demo, render, segment, evaluate, train, benchmark, export, models):
    app.command()(command)
app.add_typer(data.app, name="data")


def main() -> None:
    # PyTorch brings a million lasting objects. Searching them for cycles takes a second in all.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="amodal")
    except (InputError, OSError) as error:
        sys.exit(complain(error))
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
