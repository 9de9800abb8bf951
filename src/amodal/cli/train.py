from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from time import perf_counter
from typing import Annotated

from typer import Argument, Exit, Option

from amodal.cli import options, terminal


def train(
    model: Annotated[str, Argument(metavar="MODEL", help="A name, or a model folder.")],
    data: Annotated[Path, Option(metavar="LABELS", help="Labels with masks, in any known format.")],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The new model folder.")],
    steps: Annotated[int, Option(min=1)] = 2000,
    resume: Annotated[bool, Option("--resume", help="Go on with the run in DIR.")] = False,
    images: options.Images = None,
    seed: Annotated[int, Option(min=0)] = 0,
    weights: options.Weights = None,
    device: options.Device = "auto",
    runtime: options.Runtime = "auto",
) -> None:
    """Fine-tune a model, or train it afresh with --weights random. DIR is then a --model."""
    from amodal.data.reading import read_dataset

    dataset = read_dataset(data, images)

    from amodal import models
    from amodal.models.detr.model import AmodalDetr
    from amodal.runtime import Runtime
    from amodal.training.detr import train

    chosen, built = Runtime.choose(runtime, device), models.build(model, weights)
    assert isinstance(built, AmodalDetr)
    if unknown := sorted(
        {name.casefold() for name in dataset.categories.values()} - set(built.categories)
    ):
        terminal.warn(
            f"{built.name} learns masks, not classes: its frozen detector will not report "
            + ", ".join(unknown)
        )
    start = perf_counter()
    bars: dict[str, Callable[[int, int | None], None]] = {}
    try:
        with ExitStack() as shown:

            def report(phase: str, done: int, total: int) -> None:
                if phase not in bars:
                    shown.close()
                    bars[phase] = shown.enter_context(terminal.progress(phase, "per second"))
                bars[phase](done, total)

            train(built, dataset, output, chosen, report, steps=steps, seed=seed, resume=resume)
    except KeyboardInterrupt:
        terminal.warn("interrupted; the same command with --resume goes on")
        raise Exit(terminal.INTERRUPTED) from None
    terminal.say(
        f"Trained {built.name} to step {steps} in {perf_counter() - start:.0f} s; "
        f"use it with --model {output}"
    )
