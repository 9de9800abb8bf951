"""Model folders, `model.json` beside `weights.safetensors`, and strict loading of weights."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from amodal.errors import InputError, reason
from amodal.files import read_versioned, replacing, write_json

FORMAT = 1
FILES = CARD, WEIGHTS = "model.json", "weights.safetensors"


def read_card(folder: Path) -> dict[str, Any]:
    return read_versioned(folder / CARD, FORMAT, "model folder")


def write_folder(folder: Path, card: Mapping[str, Any], module: nn.Module) -> None:
    write_tensors(folder / WEIGHTS, module.state_dict())
    write_json(folder / CARD, {"format": FORMAT, **card})


def read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return load_file(path)
    except (OSError, SafetensorError) as error:
        raise InputError(f"{path}: cannot be read as safetensors: {reason(error)}") from error


def write_tensors(path: Path, tensors: Mapping[str, Tensor]) -> None:
    with replacing(path) as partial:
        partial.write_bytes(_serialised(tensors))


def load_weights(module: nn.Module, path: Path) -> None:
    """Load exactly the tensors that `module` has, or name those that differ."""
    found, wanted = read_tensors(path), module.state_dict()
    shapes = [{name: x.shape for name, x in state.items()} for state in (found, wanted)]
    if wrong := sorted({name for name, _ in shapes[0].items() ^ shapes[1].items()}):
        raise InputError(
            f"{path}: not weights of this model: {len(wrong)} tensors are missing, unknown "
            f"or of another shape, such as {', '.join(wrong[:3])}"
        )
    module.load_state_dict(found)


def fingerprint(module: nn.Module, salt: str = "") -> str:
    return hashlib.sha256(salt.encode() + _serialised(module.state_dict())).hexdigest()


def _serialised(tensors: Mapping[str, Tensor]) -> bytes:
    return save({name: x.detach().cpu().contiguous() for name, x in tensors.items()})
