"""Run folders: what they record, and when they may be replaced."""

from pathlib import Path
from typing import Any

from amodal.errors import InputError
from amodal.files import read_versioned

Record = dict[str, Any]
FORMAT = 1
RECORD, TRACKS, OVERLAY = "run.json", "tracks.jsonl", "overlay.mp4"


def run_name(source: Path) -> str:
    """A file's stem, or a folder's whole name. MOTChallenge calls every folder `img1`."""
    name = source.resolve().name if source.is_dir() else source.stem
    if source.is_dir() and name == "img1":
        name = source.resolve().parent.name
    return name if name.strip(".") else "source"


def read_record(folder: Path) -> Record:
    return read_versioned(folder / RECORD, FORMAT, "run")


def finished_record(folder: Path, planned: Record) -> Record | None:
    """The record of this very run if `folder` holds it whole. Anything else there is refused."""
    if not any((folder / name).exists() for name in (RECORD, TRACKS, OVERLAY)):
        return None
    try:
        earlier = read_record(folder)
    except InputError:
        earlier = {}
    for key, other in (
        ("format", "other files"),
        ("source_hash", "the result of another source"),
        ("weights_hash", "the result of another model"),
        ("settings", "a result with other settings"),
    ):
        if earlier.get(key) != planned[key]:
            raise InputError(f"{folder}: holds {other}; add --overwrite to replace it")
    return earlier if earlier.get("complete") and (folder / TRACKS).exists() else None
