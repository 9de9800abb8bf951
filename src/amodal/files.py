"""Reading JSON, and writing files so that they are either whole or absent."""

import json
import os
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgspec import Raw
from msgspec.json import decode
from platformdirs import user_cache_path

from amodal.errors import InputError, reason


def cache_folder(kind: str) -> Path:
    return Path(os.environ.get("AMODAL_CACHE") or user_cache_path("amodal")) / kind


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot be read as JSON: {reason(error)}") from error


def read_versioned(path: Path, format: int, kind: str) -> dict[str, Any]:
    """The JSON file that makes its folder a `kind`, such as a run, in a known format."""
    if not path.is_file():
        raise InputError(f"{path.parent}: not a {kind}: it has no {path.name}")
    document = read_json(path)
    if not isinstance(document, dict) or document.get("format") != format:
        raise InputError(f"{path}: not format {format}; a newer amodal may open it")
    return document


def read_json_parts(path: Path) -> list[Raw] | dict[str, Raw]:
    """The outermost list or object, with its members checked but still undecoded."""
    try:
        return decode(without_bom(path.read_bytes()), type=list[Raw] | dict[str, Raw])
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot be read as UTF-8 JSON: {reason(error)}") from error


def json_items(part: Raw | None) -> Iterator[Any]:
    """Decode a list one item at a time, which takes a fraction of the memory."""
    items = None if part is None else decode(part, type=list[Raw] | None)
    return map(decode, items or ())


def without_bom(content: bytes) -> memoryview:
    return memoryview(content)[len(BOM_UTF8) * content.startswith(BOM_UTF8) :]


def write_json(path: Path, value: Any, indent: int | None = 2) -> None:
    with replacing(path) as partial:
        partial.write_text(json.dumps(value, indent=indent) + "\n", encoding="utf-8")
        flush_to_disk(partial)


def flush_to_disk(path: Path) -> None:
    """Make a file outlast a power cut. Some file systems only now say that they are full."""
    with path.open("ab") as file:
        os.fsync(file.fileno())


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a path to write to, which takes the place of `path` if the block ends normally."""
    if path.is_dir():
        raise InputError(f"{path}: is a folder, where a file is to be written")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
