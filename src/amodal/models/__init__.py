"""The table of models. Reading it imports no network."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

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
    code: str  # module:class, in this package


def _vatrack(name: str, outputs: str, weights: str = "none released; train it") -> Entry:
    return Entry(
        name, tuple(outputs.split()), RUNTIMES, "Apache-2.0", weights, "rcnn.model:MaskRcnn"
    )


def _segmenter(name: str, licence: str, weights: str, code: str, boxes: bool = True) -> Entry:
    return Entry(name, ("box", "visible")[not boxes :], RUNTIMES, licence, weights, code)


RUNTIMES = "eager", "openvino", "onnx"
BY_HAND, FETCHED = "the authors', from Google Drive by hand", "the authors', downloaded"
MODELS = {
    entry.name: entry
    for entry in [
        Entry(
            "detr-r50",
            outputs=("box", "visible", "amodal", "embedding"),
            runtimes=RUNTIMES,
            licence="Apache-2.0",
            weights="facebook/detr-resnet-50 from the Hugging Face hub; heads in the package",
            code="detr.model:AmodalDetr",
        ),
        _vatrack("vatrack-qd", "amodal_box visible amodal embedding", BY_HAND),
        _vatrack("vatrack-qd-2box", "box amodal_box visible amodal embedding", BY_HAND),
        _vatrack("vatrack-mt", "amodal_box visible amodal embedding"),
        _vatrack("amodaltrack-qd", "amodal_box amodal embedding", BY_HAND),
        _vatrack("amodaltrack-mt", "amodal_box amodal embedding"),
        _vatrack("qdtrack", "box visible embedding", BY_HAND),
        _vatrack("masktrack-rcnn", "box visible embedding"),
        _vatrack("maskjoint", "amodal_box visible amodal"),
        _vatrack("maskamodal", "amodal_box amodal"),
        _vatrack("mask-rcnn-x101", "box visible", "mmdetection's for COCO, downloaded"),
        _segmenter("dual-swin-l", "academic use only", FETCHED, "dual_swin:DualSwinCascade"),
        _segmenter("sotr-r101", "non-commercial", BY_HAND, "grid.sotr:Sotr", boxes=False),
        _segmenter("mask-rcnn-r101", "CC BY-SA 3.0", FETCHED, "rcnn.model:MaskRcnn"),
        _segmenter("centermask-lite", "CC BY-NC 4.0", FETCHED, "centermask:CenterMask"),
        _segmenter("solov2-light", "non-commercial", FETCHED, "grid.solo:Solo", boxes=False),
        _segmenter("blendmask-dla34", "non-commercial", FETCHED, "blendmask:BlendMask"),
        _segmenter("yolact-700", "MIT", FETCHED, "yolact.model:Yolact"),
        _segmenter("yolact-edge", "MIT", BY_HAND, "yolact.model:Yolact"),
        _segmenter("yolact-edge-video", "MIT", BY_HAND, "yolact.video:YolactEdgeVideo"),
    ]
}


def find(model: str | Path) -> tuple[str, "type[Model]", dict[str, Any] | None]:
    """The variant that a name or a model folder stands for, its class, and the folder's card."""
    from amodal.models import folder

    name, card = str(model), None
    if name.startswith("hf:"):
        raise InputError(f"{name}: is trained with transformers' own tools")
    if name not in MODELS or isinstance(model, Path):
        if not Path(model).is_dir():
            raise InputError(f"model {model}: not a model folder, nor one of {', '.join(MODELS)}")
        card = folder.read_card(Path(model))
        name = str(card.get("variant"))
        if name not in MODELS:
            raise InputError(f"{model}: holds a {name} model, which this version does not know")
    module, kind = MODELS[name].code.split(":")
    return name, getattr(import_module(f"amodal.models.{module}"), kind), card


def build(model: str | Path = DEFAULT, weights: str | Path | None = None) -> "Model":
    """Build a model by name or from a model folder. `weights` is a file, or "random"."""
    from amodal.models import folder

    if str(model).startswith("hf:"):
        from amodal.models.hf import HubSegmenter

        return HubSegmenter.load(str(model), weights, None)
    name, kind, card = find(model)
    if card and "export" in card:
        if weights:
            raise InputError(f"weights {weights}: {model} is an export, whose weights are fixed")
        return _exported(kind.outline(name, card), Path(model), card["export"])
    if weights == "random":
        return kind.load(name, "random", card)
    path = Path(weights) if weights else Path(model) / folder.WEIGHTS if card else None
    if not card and path and (variant := variant_of(path)):
        if variant != name:
            raise InputError(f"{path}: holds weights of {variant}, not of {name}")
        card = folder.read_card(path.parent)  # it names the classes
    return kind.load(name, path, card)


def variant_of(weights: Path) -> str | None:
    """That of a weights file, if it is a model folder's."""
    from amodal.models import folder

    is_ours = weights.name == folder.WEIGHTS and weights.with_name(folder.CARD).exists()
    return str(folder.read_card(weights.parent).get("variant")) if is_ours else None


def _exported(model: "Model", folder: Path, facts: Any) -> "Model":
    from amodal.models.base import Export
    from amodal.models.folder import digest

    try:
        suffix = {"onnx": ".onnx", "openvino": ".xml"}[facts["format"]]
        graphs = {
            n: (folder / f"{n}{suffix}", facts["stages"][n]["precision"]) for n in model.stages()
        }
        model.export = Export(facts["format"], facts["precision"], graphs)
        model.weights_hash = facts["hash"]
        model.set_random(facts["random_weights"])
    except (KeyError, TypeError) as error:
        raise InputError(
            f"{folder}: its model.json does not describe an export: {error}"
        ) from error
    files = [path for path, _ in graphs.values()]
    files += [path.with_suffix(".bin") for path in files if suffix == ".xml"]
    if digest(files) != model.weights_hash:
        raise InputError(f"{folder}: its graphs are not those that were exported")
    return model
