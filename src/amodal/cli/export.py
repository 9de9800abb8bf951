from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from amodal.cli import options, terminal


def export(
    model: Annotated[str, Argument(metavar="MODEL", help="A name, or a model folder.")],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The new model folder.")],
    format: Annotated[Literal["onnx", "openvino"], Option()] = "onnx",
    precision: Annotated[Literal["fp32", "fp16", "int8"], Option()] = "fp32",
    data: Annotated[
        Path | None, Option(metavar="LABELS", help="To check on; int8 needs it.")
    ] = None,
    images: options.Images = None,
    limit: Annotated[int, Option(min=1, help="Use the data's first pictures only.")] = 300,
    max_loss: Annotated[float, Option(min=0, help="The mask or box AP that int8 may cost.")] = 0.5,
    weights: options.Weights = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a model as ONNX or OpenVINO graphs, checked against eager. DIR is then a --model."""
    from amodal import models
    from amodal.data.reading import read_dataset
    from amodal.export.exporter import export
    from amodal.pipeline.scoring import first_pictures

    dataset = first_pictures(read_dataset(data, images), limit) if data else None
    built = models.build(model, weights)
    facts = export(built, output, format, precision, dataset, terminal.warn, max_loss, overwrite)
    for name, stage in facts["stages"].items():
        share = f", {stage['int8_blocks']} of {stage['blocks']} blocks" if "blocks" in stage else ""
        terminal.say(f"{name}: {stage['precision']}{share}; {stage['error']:.1e} from eager")
    for kind, aps in facts.get("accuracy", {}).items():
        terminal.say(f"{kind} AP {aps['AP']:.1f}, against {aps['eager_AP']:.1f} in eager")
    terminal.say(
        f"Exported {built.name}{', RANDOM WEIGHTS' * built.random}; use it with --model {output}"
    )
