"""`tracks.jsonl`: one line for each frame."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct, convert
from msgspec.json import Decoder

from amodal.data import rle
from amodal.data.formats.fields import MALFORMED, describe
from amodal.errors import DamagedInputError
from amodal.files import without_bom
from amodal.media.pictures import check_size
from amodal.structures import Box, Frame, Mask, TrackedObject

Result = TypeVar("Result")


class Entry(Struct):
    """An object as it is stored, its masks undecoded. Other programs may leave fields out."""

    id: int | str
    label: str
    score: float
    state: str | None = None
    occlusion: float | None = None
    occluded_by: tuple[int, ...] | None = None
    box: list[float] | None = None
    amodal: Any = None
    visible: Any = None


class Line(Struct):
    frame: int
    objects: list[Entry]
    time: float | None = None


def to_line(frame: Frame) -> str:
    objects = [_to_json(obj) for obj in frame.objects]
    record = {"frame": frame.index, "time": round(frame.time, 6), "objects": objects}
    return json.dumps(record, separators=(",", ":")) + "\n"


def read_tracks(path: Path) -> Iterator[Frame]:
    return read_lines(path, _to_frame)


def read_lines(path: Path, interpret: Callable[[Line], Result]) -> Iterator[Result]:
    """The first line that cannot be read or interpreted raises `DamagedInputError`."""
    decoder = Decoder(Line, strict=False)  # data frames write 7 as 7.0
    with path.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            if text := without_bom(line).tobytes().strip():
                try:
                    result = interpret(decoder.decode(text))
                except MALFORMED as error:
                    raise DamagedInputError(f"{path}, line {number}: {describe(error)}") from error
                yield result


def _to_json(obj: TrackedObject) -> dict[str, Any]:
    amodal = _encode(obj.amodal)
    return {
        "id": obj.id,
        "label": obj.label,
        "score": round(obj.score, 4),
        "state": obj.state,
        "occlusion": obj.occlusion and round(obj.occlusion, 4),
        "occluded_by": obj.occluded_by,
        "box": obj.box and [round(value, 1) for value in obj.box],
        "amodal": amodal,
        "visible": amodal if obj.visible is obj.amodal else _encode(obj.visible),
    }


def _to_frame(line: Line) -> Frame:
    if line.time is None:
        raise ValueError("it has no time")
    return Frame(line.frame, line.time, tuple(map(_to_object, line.objects)))


def _to_object(entry: Entry) -> TrackedObject:
    if entry.amodal is None and entry.visible is None:
        raise ValueError("an object has no mask")
    box, masks = convert(entry.box, Box | None), (_decode(entry.amodal), _decode(entry.visible))
    return TrackedObject(int(entry.id), entry.label, entry.score, box, *masks, entry.occluded_by)


def _encode(mask: Mask | None) -> rle.Rle | None:
    return None if mask is None else rle.encode(mask)


def _decode(code: rle.Rle | None) -> Mask | None:
    if code is None:
        return None
    check_size(code["size"], "a mask")
    return rle.decode(code)
