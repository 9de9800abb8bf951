"""The table of models. Reading it imports no network."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from amodal.errors import InputError

if TYPE_CHECKING:
    from amodal.models.base import Model

DEFAULT = "detr-r50"


@dataclass(frozen=True)
class Entry:
    name: str
    outputs: tuple[str, ...]
    runtimes: tuple[str, ...]  # those on which it has been tested against eager
    licence: str
    weights: str
    code: str  # module:class


MODELS = {
    entry.name: entry
    for entry in [
        Entry(
            "detr-r50",
            outputs=("box", "visible", "amodal", "embedding"),
            runtimes=("eager", "openvino"),
            licence="Apache-2.0",
            weights="facebook/detr-resnet-50 from the Hugging Face hub; heads in the package",
            code="amodal.models.detr.model:AmodalDetr",
        ),
    ]
}


def build(model: str | Path = DEFAULT, weights: str | Path | None = None) -> "Model":
    """Build a model by name or from a model folder. `weights` is a file, or "random"."""
    from amodal.models import folder

    name = str(model)
    if name.startswith("hf:"):
        from amodal.models.hf import HubSegmenter

        return HubSegmenter(name, weights)
    if name not in MODELS or isinstance(model, Path):
        if not Path(model).is_dir():
            raise InputError(f"model {model}: not a model folder, nor one of {', '.join(MODELS)}")
        name = str(folder.read_card(Path(model)).get("variant"))
        weights = weights or Path(model) / folder.WEIGHTS
        if name not in MODELS:
            raise InputError(f"{model}: holds a {name} model, which this version does not know")
    module, kind = MODELS[name].code.split(":")
    arguments = [] if weights is None else [None if weights == "random" else Path(weights)]
    built: Model = getattr(import_module(module), kind)(*arguments)
    return built
