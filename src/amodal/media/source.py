"""Videos, pictures, folders, cameras and streams, all as upright RGB frames with their times."""

import hashlib
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from amodal.media.addresses import local_path
from amodal.structures import Picture, Size

if TYPE_CHECKING:
    from amodal.media.sound import Samples

__all__ = ["Source", "Still", "Stored", "local_path"]


class Still(NamedTuple):
    number: int
    time: float  # seconds from the first frame
    rgb: Picture


class Source(ABC):
    """Creating one refuses unreadable input."""

    location: str  # an absolute path, or an address without its secrets
    size: Size
    rate: float  # nominal frames per second
    length: int | None  # frames, as far as the source declares
    is_live = False  # whether what it shows is gone once it has passed

    @abstractmethod
    def read(self) -> Generator[Still, None, None]:
        """Give every readable frame, then raise `DamagedInputError` if some were not."""

    @abstractmethod
    def fingerprint(self) -> str:
        """Tells sources apart."""

    def read_until(self, stop: threading.Event) -> Generator[Still, None, None]:
        with closing(self.read()) as stills:
            for still in stills:
                if stop.is_set():
                    return
                yield still

    def sound(self) -> Generator["Samples", None, None]:
        yield from ()

    def close(self) -> None:  # noqa: B027
        """Give up a connection or a device."""


class Stored(Source):
    """A source on disk. Each `read` starts from the first frame."""

    def __init__(self, path: Path) -> None:
        self.path, self.location = path, str(path.resolve())

    @abstractmethod
    def files(self) -> list[Path]: ...

    def fingerprint(self) -> str:
        """By sizes and samples of the content, so that it may move."""
        digest, files = hashlib.sha256(), self.files()
        for path in filter(lambda path: os.access(path, os.R_OK), files):  # `read` names the rest
            length = path.stat().st_size
            with path.open("rb") as file:
                for start in range(0, length, max(length // max(64 // len(files), 2), 1)):
                    file.seek(start)
                    digest.update(file.read(4096))
            digest.update(length.to_bytes(8))
        return digest.hexdigest()
