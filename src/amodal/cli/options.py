"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

Model = Annotated[
    str, Option(metavar="NAME|DIR", help="A name from `amodal models`, a folder, or hf:REPOSITORY.")
]
Weights = Annotated[
    str | None, Option(metavar="FILE|random", help="Other weights than the model's own.")
]
Device = Annotated[Literal["auto", "cpu", "cuda"], Option(help="auto: a GPU if there is one.")]
RuntimeName = Literal["auto", "eager", "cuda-graph", "openvino", "onnx", "tensorrt"]
Runtime = Annotated[
    RuntimeName,
    Option(help="auto: OpenVINO on a CPU, CUDA graphs on a GPU."),
]
Classes = Annotated[str | None, Option(metavar="A,B", help="Only these classes, as in person,car.")]
Images = Annotated[
    Path | None,
    Option(metavar="DIR", help="The folder of the labelled pictures, if not that of the labels."),
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier results.")]
