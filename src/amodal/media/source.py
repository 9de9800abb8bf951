"""Videos, pictures and folders of frames, all as upright RGB frames with their own times."""

import hashlib
import os
from abc import ABC, abstractmethod
from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from amodal.errors import InputError
from amodal.structures import Picture, Size


class Still(NamedTuple):
    number: int
    time: float  # seconds from the first frame
    rgb: Picture


class Source(ABC):
    """Creating one refuses unreadable input. Each `read` starts from the first frame."""

    path: Path
    size: Size
    rate: float  # nominal frames per second
    length: int | None  # frames, as far as the source declares

    @abstractmethod
    def read(self) -> Generator[Still, None, None]:
        """Give every readable frame, then raise `DamagedInputError` if some were not."""

    @abstractmethod
    def files(self) -> list[Path]: ...

    def fingerprint(self) -> str:
        """Tells sources apart, wherever they lie, by sizes and samples of their content."""
        digest, files = hashlib.sha256(), self.files()
        for path in filter(lambda path: os.access(path, os.R_OK), files):  # `read` names the rest
            length = path.stat().st_size
            with path.open("rb") as file:
                for start in range(0, length, max(length // max(64 // len(files), 2), 1)):
                    file.seek(start)
                    digest.update(file.read(4096))
            digest.update(length.to_bytes(8))
        return digest.hexdigest()

    def _first_size(self) -> Size:
        with closing(self.read()) as stills:
            height, width = next(stills).rgb.shape[:2]
        return height, width


def local_path(source: str | os.PathLike[str]) -> Path:
    """Refuse addresses, without repeating them: they can hold passwords."""
    text = os.fspath(source)
    if not (text and Path(text).exists()):
        if "://" in text or text.isdecimal():
            raise InputError("cameras and streams are not supported; give a file or a folder")
        raise InputError(f"{text or repr(text)}: no such file or folder")
    return Path(text)
