"""Still pictures: reading them upright, listing them in order, scaling them."""

import re
import warnings
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from amodal.errors import InputError, reason
from amodal.files import replacing
from amodal.structures import Picture, Size

SUFFIXES = {".avif", ".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
MAX_PIXELS = 150_000_000


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def check_size(size: Size, name: object) -> None:
    if size[0] * size[1] > MAX_PIXELS:
        raise InputError(f"{name}: larger than {MAX_PIXELS // 10**6} megapixels")


def read_picture(path: Path) -> Picture:
    """The picture as a viewer shows it: upright, 8-bit RGB."""
    try:
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(path) as stored,
        ):
            if stored.width * stored.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            picture = ImageOps.exif_transpose(stored)
        if picture.mode.startswith("I"):  # 16-bit grey, which `convert` would clip
            picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
        return np.array(picture.convert("RGB"))
    except Image.DecompressionBombError as error:
        raise InputError(f"{path}: larger than {MAX_PIXELS // 10**6} megapixels") from error
    except UnidentifiedImageError as error:
        raise InputError(f"{path}: not a picture") from error
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"{path}: {reason(error)}") from error


def write_picture(path: Path, picture: Picture) -> None:
    with replacing(path) as partial:
        Image.fromarray(picture).save(partial, quality=92)


def list_pictures(folder: Path) -> list[Path]:
    """A folder's pictures, with the numbers in their names in numeric order."""

    def natural(path: Path) -> tuple[list[int | str], str]:
        parts = re.split(r"([0-9]+)", path.stem.lower())
        return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name

    paths = [p for p in folder.iterdir() if is_picture(p) and p.name[0] != "." and not p.is_dir()]
    if not paths:
        raise InputError(f"{folder}: holds no pictures")
    return sorted(paths, key=natural)


def resized(picture: Picture, size: Size) -> Picture:
    """Scale without aliasing. Halving first is several times faster than an area filter."""
    height, width = size
    while picture.shape[0] >= 2 * height and picture.shape[1] >= 2 * width:
        picture = cv2.resize(picture, (picture.shape[1] // 2, picture.shape[0] // 2))
    return picture if picture.shape[:2] == size else cv2.resize(picture, (width, height))


def check_picture(picture: object) -> Picture:
    """Refuse what a caller passed unless it is H x W x 3 bytes."""
    array = np.asarray(picture)
    if array.ndim != 3 or array.shape[2] != 3 or array.dtype != np.uint8 or not array.size:
        raise InputError(f"a picture must be H x W x 3 uint8 RGB, not {array.shape} {array.dtype}")
    check_size(array.shape[:2], "a picture")
    return np.ascontiguousarray(array)
