"""Run folders: what they are called, what they record, and when they may be replaced."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from amodal.errors import InputError
from amodal.files import read_versioned
from amodal.media import addresses

Record = dict[str, Any]
FORMAT = 1
FILES = RECORD, TRACKS, SUMMARY, OVERLAY = "run.json", "tracks.jsonl", "tracks.csv", "overlay.mp4"


def run_folders(sources: Sequence[str], output: Path) -> list[Path]:
    """Where each source's run goes. Two may not share a folder, even in another case."""
    names = [_name(source) for source in sources]
    seen: dict[str, str] = {}
    folders = []
    for source, name in zip(sources, names, strict=True):
        if name == "images" and Path(source).is_dir():  # as SAIL-VOS calls every folder
            path = Path(source).resolve()
            clip = output / (path.parent.name or name)
            if names.count(name) > 1 or _earlier(clip).get("source") == str(path):
                name = clip.name
        if (is_address := addresses.is_address(source)) or Path(source).exists():
            shown = addresses.public(source) if is_address else source
            if other := seen.get(name.casefold()):
                raise InputError(f"{other} and {shown}: their results would share one folder")
            seen[name.casefold()] = shown
        folders.append(output / name)
    return folders


def _name(source: str) -> str:
    """A file's stem, or a folder's whole name. MOTChallenge calls every folder `img1`."""
    if addresses.is_address(source):
        return addresses.stem(source)
    path = Path(source)
    name = path.resolve().name if path.is_dir() else path.stem
    if path.is_dir() and name == "img1":
        name = path.resolve().parent.name
    return name if name.strip(".") else "source"


def read_record(folder: Path) -> Record:
    return read_versioned(folder / RECORD, FORMAT, "run")


def holds_files(folder: Path) -> bool:
    return any((folder / name).exists() for name in FILES)


def finished_record(folder: Path, planned: Record) -> Record | None:
    """The record of this very run if `folder` holds it whole. Anything else there is refused."""
    if not holds_files(folder):
        return None
    earlier, tracks = _earlier(folder), folder / TRACKS
    if earlier.get("live_source"):
        if not (tracks.exists() and tracks.stat().st_size):
            return None
        raise InputError(
            f"{folder}: holds a live recording, which cannot be made again; "
            "choose another -o, or add --overwrite to replace it"
        )
    for key, other in (
        ("format", "other files"),
        ("source_hash", "the result of another source"),
        ("weights_hash", "the result of another model"),
        ("settings", "a result with other settings"),
    ):
        if earlier.get(key) != planned[key]:
            raise InputError(f"{folder}: holds {other}; add --overwrite to replace it")
    return earlier if earlier.get("complete") and tracks.exists() else None


def _earlier(folder: Path) -> Record:
    try:
        return read_record(folder)
    except InputError:
        return {}
