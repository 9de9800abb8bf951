"""Reading the values that all JSON formats share: ids, masks, boxes and classes."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from pycocotools import mask as coco

from amodal.data.dataset import Code, Id, Image
from amodal.errors import InputError, reason
from amodal.structures import Box, Size

Json = dict[str, Any]
Complain = Callable[[str], None]  # takes a fault; it may raise, or note it and let reading go on
MALFORMED = (AttributeError, IndexError, KeyError, OverflowError, TypeError, ValueError)


def describe(error: Exception) -> str:
    return f"{error} is missing" if isinstance(error, KeyError) else reason(error)


@contextmanager
def refusing(what: str) -> Iterator[None]:
    """Turn the errors of reading a malformed document into one line about `what`."""
    try:
        yield
    except InputError:
        raise
    except MALFORMED as error:
        raise InputError(f"{what}: {describe(error)}") from error


def read_id(value: Any) -> Id:
    """Data frames write 7 as 7.0."""
    if isinstance(value, str) or int(value) == value:
        return value if isinstance(value, str) else int(value)
    raise ValueError(f"id {value} is not a whole number")


def read_size(entry: Json) -> Size | None:
    return (int(entry["height"]), int(entry["width"])) if entry.get("width") else None


def read_categories(entries: list[Json] | None) -> dict[int, str]:
    categories = {}
    for entry in entries or []:
        if (id := int(entry["id"])) in categories:
            raise ValueError(f"class id {id} is used twice")
        categories[id] = str(entry["name"])
    return categories


def read_box(value: Any) -> Box | None:
    if not value:
        return None
    x, y, width, height = value
    if not math.isfinite(x + y + width + height):
        raise ValueError(f"box {value} is not finite")
    return x, y, width, height


def read_code(value: Any, image: Image) -> Code | None:
    """Polygons or either form of run-length code. The first mask sizes an unsized image."""
    if not value:
        return None
    if isinstance(value, dict):
        size, counts = tuple(value["size"]), value["counts"]
        if size != image.size:
            if image.size:
                found, wanted = (f"{width:g}x{height:g}" for height, width in (size, image.size))
                raise ValueError(f"its mask is {found}, but {image.name} is {wanted}")
            image.size = int(size[0]), int(size[1])
        if isinstance(counts, str):
            return counts
        if min(counts) < 0 or sum(counts) != size[0] * size[1]:
            raise ValueError("its run lengths do not fill the picture")
        code = coco.frPyObjects({"size": image.size, "counts": list(map(int, counts))}, *image.size)
        return code["counts"].decode()
    if not image.size:
        raise ValueError(f"{image.name} has polygons but no width and height")
    parts = value if isinstance(value[0], list) else [value]
    if any(max(max(part), -min(part)) > 1e6 for part in parts if part):
        raise ValueError("its polygon lies far outside the picture")
    height, width = image.size
    polygons = [part for part in parts if len(part) >= 6]
    if not polygons:
        return read_code({"size": image.size, "counts": [height * width]}, image)
    return coco.merge(coco.frPyObjects(polygons, height, width))["counts"].decode()


def known(**fields: Any) -> Json:
    """The fields that are not `None`, for writing."""
    return {name: value for name, value in fields.items() if value is not None}
