"""Writing to a run folder so that no crash, and no second writer, costs an earlier result.

A run that is to replace another is written to a draft folder. Renaming that folder accepts it;
whoever next holds the run folder finishes moving its files in, should that be cut short.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from amodal.errors import InputError
from amodal.pipeline.runs import FILES, OVERLAY, RECORD, SUMMARY, TRACKS

DRAFT, ACCEPTED, LOCK = ".draft", ".accepted", ".lock"


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Be the only writer of a run folder. The system frees the lock of a killed process."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / LOCK).acquire(timeout=0)
    except Timeout:
        raise InputError(f"{folder}: another process is writing this run") from None
    with lock:
        try:
            _move_in(folder)
            yield
        finally:
            with suppress(OSError):  # Windows removes it on release
                (folder / LOCK).unlink()


def clear(folder: Path, keep: str | None = None) -> None:
    """Remove a run's files, and those that a killed process left half written."""
    for name in FILES:
        for path in (folder / name, *folder.glob(f".partial-*-{name}")):
            if path.name != keep:
                path.unlink(missing_ok=True)


def discard_draft(folder: Path) -> None:
    if (folder / DRAFT).exists():
        clear(folder / DRAFT)
        (folder / DRAFT).rmdir()


def accept_draft(folder: Path) -> None:
    (folder / DRAFT).rename(folder / ACCEPTED)
    _move_in(folder)


def _move_in(folder: Path) -> None:
    """The old record goes first and the new one comes last: none stands beside foreign files."""
    accepted = folder / ACCEPTED
    if not accepted.exists():
        return
    if (accepted / TRACKS).exists():
        clear(folder)
    for name in (TRACKS, SUMMARY, OVERLAY, RECORD):
        if (accepted / name).exists():
            (accepted / name).replace(folder / name)
    accepted.rmdir()
