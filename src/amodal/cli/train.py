from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Exit, Option

from amodal.cli import options, terminal
from amodal.errors import InputError

if TYPE_CHECKING:
    from amodal.training.run import Run


def train(
    model: Annotated[str, Argument(metavar="MODEL", help="A name, or a model folder.")],
    data: Annotated[Path, Option(metavar="LABELS", help="Labels with masks, in any known format.")],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The new model folder.")],
    steps: Annotated[
        int | None, Option(min=1, help="By default 12 epochs; 2000 for detr-r50.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Go on with the run in DIR.")] = False,
    val: Annotated[
        Path | None, Option(metavar="LABELS", help="Score on these, and keep the best weights.")
    ] = None,
    images: options.Images = None,
    val_images: Annotated[Path | None, Option(metavar="DIR", help="The same for --val.")] = None,
    backbone: Annotated[
        str | None, Option(help="resnet18 or resnet50, from ImageNet; swin-t for dual-swin-l.")
    ] = None,
    size: Annotated[int | None, Option(help="The short side of the network's input.")] = None,
    width: Annotated[int | None, Option(help="The channels of the pyramid and heads.")] = None,
    mask_weights: Annotated[
        tuple[float, float] | None, Option(metavar="VISIBLE AMODAL", help="On the mask losses.")
    ] = None,
    batch: Annotated[int | None, Option(min=1, help="Pictures or pairs, for each process.")] = None,
    rate: Annotated[float | None, Option(min=1e-9, help="The highest learning rate.")] = None,
    optimiser: Annotated[
        Literal["sgd", "adamw"] | None, Option(help="By default the published one.")
    ] = None,
    fp32: Annotated[bool, Option("--fp32", help="Use no mixed precision.")] = False,
    seed: Annotated[int, Option(min=0)] = 0,
    weights: options.Weights = None,
    device: options.Device = "auto",
    runtime: options.Runtime = "auto",
) -> None:
    """Fine-tune a model, or train it afresh with --weights random. DIR is then a --model."""
    from amodal.data.reading import read_dataset

    dataset = read_dataset(data, images)
    validation = read_dataset(val, val_images or images) if val else None

    from amodal import models
    from amodal.runtime import Runtime
    from amodal.training import published
    from amodal.training.run import Run

    shown, bars = ExitStack(), dict[str, Callable[[int, int | None], None]]()

    def report(phase: str, done: int, total: int) -> None:
        if phase not in bars:
            shown.close()
            bars[phase] = shown.enter_context(terminal.progress(phase, "per second"))
        bars[phase](done, total)

    (name, _, card), start = models.find(model), perf_counter()
    if card and "export" in card:
        raise InputError(f"{model}: is an export; train the model that it came from")
    chosen = Runtime.choose(runtime, device)
    run = Run(dataset, output, chosen, report, steps, seed, resume, validation, not fp32)
    given = {"backbone": backbone, "size": size, "width": width, "mask_weights": mask_weights}
    settings = {key: value for key, value in given.items() if value is not None}
    try:
        with shown:
            if name != models.DEFAULT:
                steps = published.train(run, model, weights, settings, batch, rate, optimiser)
            elif settings or batch or rate or optimiser:
                raise InputError(f"{name}: has one shape and one recipe; only --steps changes it")
            else:
                steps = _train_heads(run, model, weights)
    except KeyboardInterrupt:
        terminal.warn("interrupted; the same command with --resume goes on")
        raise Exit(terminal.INTERRUPTED) from None
    if run.accelerator.is_main_process:
        terminal.say(
            f"Trained {name} to step {steps} in {perf_counter() - start:.0f} s; "
            f"use it with --model {output}"
        )
    run.accelerator.end_training()


def _train_heads(run: "Run", model: str, weights: str | None) -> int:
    from amodal import models
    from amodal.models.detr.model import AmodalDetr
    from amodal.training import detr

    built = models.build(model, weights)
    assert isinstance(built, AmodalDetr)
    if unknown := sorted(set(run.data.ids_by_name()) - set(built.categories)):
        terminal.warn(
            f"{built.name} learns masks, not classes: its frozen detector will not report "
            + ", ".join(unknown)
        )
    return detr.train(run, built)
