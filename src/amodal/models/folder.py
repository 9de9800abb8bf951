"""Model folders, `model.json` beside `weights.safetensors`, and strict loading of weights."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from amodal.errors import InputError, reason
from amodal.files import flush_to_disk, read_versioned, replacing, write_json

FORMAT = 1
FILES = CARD, WEIGHTS = "model.json", "weights.safetensors"


def read_card(folder: Path) -> dict[str, Any]:
    return read_versioned(folder / CARD, FORMAT, "model folder")


def read_classes(card: Mapping[str, Any]) -> dict[str, int]:
    try:
        return {str(entry["name"]): int(entry["id"]) for entry in card["classes"]}
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{CARD}: its classes need a name and an id each") from error


def write_folder(folder: Path, card: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> None:
    write_tensors(folder / WEIGHTS, tensors)
    write_json(folder / CARD, {"format": FORMAT, **card})


def read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return load_file(path)
    except (OSError, SafetensorError) as error:
        raise InputError(f"{path}: cannot be read as safetensors: {reason(error)}") from error


def write_tensors(path: Path, tensors: Mapping[str, Tensor], lasting: bool = True) -> None:
    with replacing(path) as partial:
        partial.write_bytes(_serialised(tensors))
        if lasting:
            flush_to_disk(partial)


def load_weights(module: nn.Module, path: Path) -> None:
    """Load exactly the tensors that `module` has, or name those that differ."""
    found = read_tensors(path)
    check_fit(found, module.state_dict(), path)
    module.load_state_dict(found)


def check_fit(found: Mapping[str, Tensor], wanted: Mapping[str, Tensor], path: Path) -> None:
    faults = {
        "missing": [key for key in wanted if key not in found],
        "unknown": [key for key in found if key not in wanted],
        "of another shape": [k for k in wanted if k in found and found[k].shape != wanted[k].shape],
    }
    if lists := [
        f"{len(keys)} {fault} ({_listed(keys)})" for fault, keys in faults.items() if keys
    ]:
        raise InputError(f"{path}: not weights of this model: tensors: {'; '.join(lists)}")


def _listed(keys: list[str], most: int = 8) -> str:
    """Every key, or where they are many, the modules that hold them."""
    for depth in range(max(key.count(".") for key in keys) + 1, 0, -1):
        parts = (key.split(".") for key in keys)
        names = list(dict.fromkeys(".".join(p[:depth] + ["*"] * (len(p) > depth)) for p in parts))
        if len(names) <= most:
            break
    return ", ".join(names[:most] + ["..."] * (len(names) > most))


def digest(files: Iterable[Path]) -> str:
    total = hashlib.sha256()
    for path in sorted(files):
        with path.open("rb") as file:
            total.update(hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()


def fingerprint(module: nn.Module, salt: str = "") -> str:
    return hashlib.sha256(salt.encode() + _serialised(module.state_dict())).hexdigest()


def _serialised(tensors: Mapping[str, Tensor]) -> bytes:
    return save({name: x.detach().cpu().contiguous() for name, x in tensors.items()})
