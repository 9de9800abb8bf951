from pathlib import Path
from time import perf_counter
from typing import Annotated

from typer import Argument, Exit, Option

from amodal.cli import options, terminal
from amodal.cli.terminal import count
from amodal.models import DEFAULT


def segment(
    source: Annotated[
        str, Argument(metavar="INPUT", help="A picture, a folder, or a COCO JSON that lists them.")
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE")] = Path("results.json"),
    images: options.Images = None,
    model: options.Model = DEFAULT,
    weights: options.Weights = None,
    device: options.Device = "auto",
    runtime: options.Runtime = "auto",
    classes: options.Classes = None,
    min_score: Annotated[
        float | None, Option(help="Drop weaker results; by default the published threshold.")
    ] = None,
) -> None:
    """Write visible and amodal masks of pictures, as COCO results."""
    from amodal.pipeline import pictures
    from amodal.pipeline.segmenter import load_for_scoring

    dataset = pictures.list_input(source, images)
    pictures.check_replaceable(output)
    segmenter = load_for_scoring(model, weights, device, runtime, classes, min_score)
    start = perf_counter()
    with terminal.gentle_interrupt() as stop, terminal.progress(dataset.path.name) as report:
        tally = pictures.write_results(segmenter, dataset, output, report, stop)
    for fault in tally.faults:
        terminal.complain(fault)
    terminal.say(
        f"{count(tally.objects, 'result')} for {count(tally.pictures, 'picture')}, "
        f"{perf_counter() - start:.1f} s on {segmenter.runtime.name}"
        f"{', RANDOM WEIGHTS' if segmenter.model.random else ''} -> {output}"
    )
    raise Exit(terminal.INTERRUPTED if stop.is_set() else terminal.DAMAGED if tally.faults else 0)
