"""Telling files, cameras and streams apart, and naming them without their secrets."""

import os
import re
from pathlib import Path, PurePosixPath

from amodal.errors import InputError

SCHEMES = ("rtsp", "rtsps", "http", "https")


def is_address(source: str | os.PathLike[str]) -> bool:
    """Whether this is a URL or a camera's number. A file or folder of that name comes first."""
    text = os.fspath(source)
    return bool(re.match(r"\w+://|[0-9]+$", text)) and not os.path.exists(text)  # noqa: PTH110


def public(address: str) -> str:
    """An address without its user, password and parameters, any of which may be secret."""
    if address.isdecimal():
        return f"camera {address}"
    scheme, authority, rest = re.split(r"(?s):/+([^/?#]*)", address, maxsplit=1)
    if "@" in rest:  # an unescaped password or parameter: no part is known to be safe
        return f"{scheme}://..."
    return f"{scheme}://{authority.rpartition('@')[2]}{re.split('[?#;&=]', rest)[0]}"


def stem(address: str) -> str:
    """A name for the address that is safe for a folder: its path's stem, or else its host."""
    host, _, path = public(address).split("://")[-1].partition("/")
    return re.sub(r"[^\w.-]+", "-", PurePosixPath(path).stem or host).strip(".-")[:100] or "stream"


def local_path(source: str | os.PathLike[str]) -> Path:
    """A file or folder that exists. A mistyped address is not repeated with its password."""
    text = os.fspath(source)
    if is_address(text):
        raise InputError(f"{public(text)}: is no file or folder")
    if not (text and Path(text).exists()):
        shown = public(text) if re.search(r"\w\w:/", text) else re.sub(r"\w\w+:.*@", "...@", text)
        raise InputError(f"{shown or repr(text)}: no such file or folder")
    return Path(text)
