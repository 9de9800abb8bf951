"""`tracks.jsonl`: one line for each frame."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from msgspec import convert

from amodal.data import rle
from amodal.errors import DamagedInputError, reason
from amodal.structures import Box, Frame, TrackedObject

Result = TypeVar("Result")


def to_line(frame: Frame) -> str:
    objects = [_to_json(obj) for obj in frame.objects]
    record = {"frame": frame.index, "time": round(frame.time, 6), "objects": objects}
    return json.dumps(record, separators=(",", ":")) + "\n"


def read_tracks(path: Path) -> Iterator[Frame]:
    with path.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            try:
                record = json.loads(line)
                objects = tuple(map(_from_json, record["objects"]))
                frame = Frame(int(record["frame"]), float(record["time"]), objects)
            except (KeyError, TypeError, ValueError) as error:
                raise DamagedInputError(
                    f"{path}: line {number} is not a frame: {reason(error)}"
                ) from error
            yield frame


def _to_json(obj: TrackedObject) -> dict[str, Any]:
    amodal = _maybe(rle.encode, obj.amodal)
    return {
        "id": obj.id,
        "label": obj.label,
        "score": round(obj.score, 4),
        "state": obj.state,
        "occlusion": obj.occlusion and round(obj.occlusion, 4),
        "occluded_by": obj.occluded_by,
        "box": obj.box and [round(value, 1) for value in obj.box],
        "amodal": amodal,
        "visible": amodal if obj.visible is obj.amodal else _maybe(rle.encode, obj.visible),
    }


def _from_json(record: dict[str, Any]) -> TrackedObject:
    if record["amodal"] is None and record["visible"] is None:
        raise ValueError("an object has no mask")
    return TrackedObject(
        id=int(record["id"]),
        label=str(record["label"]),
        score=float(record["score"]),
        box=convert(record["box"], Box | None),
        amodal=_maybe(rle.decode, record["amodal"]),
        visible=_maybe(rle.decode, record["visible"]),
        occluded_by=convert(record["occluded_by"], tuple[int, ...] | None),
    )


def _maybe(function: Callable[[Any], Result], value: object) -> Result | None:
    return None if value is None else function(value)
