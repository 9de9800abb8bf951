"""Fetching and reading other people's checkpoints, without running any code in them."""

import codecs
import pickle
import re
import shutil
import sys
import warnings
import zipfile
from collections import OrderedDict
from collections.abc import Iterable
from http.client import HTTPException
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any
from urllib.request import urlopen

import numpy as np
import torch
from rich import progress
from rich.console import Console
from torch import Tensor

from amodal.errors import InputError, reason
from amodal.files import cache_folder, replacing
from amodal.models import hub
from amodal.models.design import Checkpoint
from amodal.models.folder import read_tensors

Renames = Iterable[tuple[str, str]]  # patterns and their replacements, applied in turn
NOT_WEIGHTS = re.compile(
    r"num_batches_tracked$|^pixel_(mean|std)$|\.cell_anchors\.|relative_position_index$|^mu\d$"
)


def renamed(key: str, renames: Renames) -> str:
    for pattern, replacement in renames:
        key = re.sub(pattern, replacement, key)
    return key


def fetch(name: str, checkpoint: Checkpoint | None) -> Path:
    """The place of model `name`'s checkpoint, which is downloaded on first use."""
    if checkpoint is None:
        raise InputError(
            f"{name}: its authors released no weights; make some with `amodal train {name}`, "
            "or pass --weights random"
        )
    notice = checkpoint.terms and f"The weights of {name} are {checkpoint.terms}."
    if checkpoint.repository:
        return hub.download(checkpoint.repository, "main", checkpoint.file, notice)
    if not checkpoint.url:
        raise InputError(f"{name}: {where_to_get(checkpoint)}, and pass it as --weights")
    path = cache_folder("checkpoints") / checkpoint.file
    if not path.exists():
        if notice:
            print(notice, file=sys.stderr)
        try:
            _download(checkpoint.url, path)
        except (OSError, HTTPException, InputError) as error:
            raise InputError(
                f"{name}: its weights cannot be downloaded ({reason(error)}); "
                f"{where_to_get(checkpoint)}, and pass it as --weights"
            ) from error
    return path


def where_to_get(checkpoint: Checkpoint) -> str:
    place = checkpoint.url or checkpoint.page or f"https://huggingface.co/{checkpoint.repository}"
    return f"get {checkpoint.file} from {place}"


def _download(url: str, path: Path) -> None:
    """Only a file that can be read is kept, not a broken transfer or an error page."""
    columns = progress.BarColumn(), progress.DownloadColumn(), progress.TimeRemainingColumn()
    with (
        urlopen(url, timeout=60) as response,
        replacing(path) as partial,
        progress.Progress(path.name, *columns, console=Console(stderr=True)) as bar,
    ):
        task = bar.add_task("", total=response.length)
        with partial.open("wb") as file:
            while block := response.read(2**20):
                bar.advance(task, file.write(block))
        try:
            read_checkpoint(partial)
        except InputError as error:
            raise InputError("what came is not a whole checkpoint") from error


def read_checkpoint(path: Path) -> dict[str, Tensor]:
    """The weights in a safetensors or PyTorch file, a zip of one, or a detectron2 pickle."""
    try:
        content = _READERS.get(path.suffix.lower(), _read_torch)(path)
    except InputError:
        raise
    except pickle.UnpicklingError as error:
        cause = "is not a checkpoint, or holds objects that could run code"
        raise InputError(f"{path}: {cause}") from error
    except Exception as error:  # a damaged pickle can raise anything
        raise InputError(f"{path}: cannot be read as a checkpoint: {reason(error)}") from error
    if isinstance(content, dict):
        content = content.get("state_dict", content.get("model", content))
    if not isinstance(content, dict):
        raise InputError(f"{path}: holds no weights")
    return {
        key: torch.as_tensor(value).float()
        for full, value in content.items()
        if isinstance(value, Tensor | np.ndarray)
        and not NOT_WEIGHTS.search(key := str(full).removeprefix("module."))
    }


def _read_torch(file: Any) -> Any:
    """Training hooks leave NumPy numbers beside the weights. They are skipped."""
    numbers: list[Any] = [
        (_Skipped, f"numpy.{core}.multiarray.scalar") for core in ("core", "_core")
    ]
    with (
        torch.serialization.safe_globals([*numbers, (_Skipped, "numpy.dtype")]),
        warnings.catch_warnings(action="ignore"),
    ):
        return torch.load(file, map_location="cpu", weights_only=True)


class _Skipped:
    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, _: object) -> None:
        pass


def _read_zip(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        names = [n for n in archive.namelist() if n.endswith(".pth") and "__MACOSX" not in n]
        if len(names) != 1:
            raise InputError(f"{path}: holds {len(names)} .pth files; unpack it, and name one")
        with archive.open(names[0]) as packed, TemporaryFile() as file:
            shutil.copyfileobj(packed, file)
            file.seek(0)
            return _read_torch(file)


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        known = {
            "collections.OrderedDict": OrderedDict,
            "_codecs.encode": lambda text, _: codecs.latin_1_encode(text)[0],
            "numpy.dtype": lambda code, *_: np.dtype(_NUMBERS[code], copy=True),
            "numpy.ndarray": None,
            "numpy.core.multiarray._reconstruct": lambda *_: np.empty(0),
        }
        if (full := f"{module}.{name}".replace("._core.", ".core.")) not in known:
            raise pickle.UnpicklingError(full)
        return known[full]


def _read_arrays(path: Path) -> Any:
    with path.open("rb") as file:
        return _ArraysOnly(file, encoding="latin1").load()


_NUMBERS = {code: code for code in ("f2", "f4", "f8", "i4", "i8", "u1", "b1")}
_READERS = {".safetensors": read_tensors, ".zip": _read_zip, ".pkl": _read_arrays}
