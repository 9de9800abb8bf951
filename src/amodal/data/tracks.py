"""`tracks.jsonl`: one line for each frame."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from amodal.data import rle
from amodal.errors import DamagedInputError, reason
from amodal.structures import Frame, TrackedObject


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
    amodal = rle.encode(obj.amodal)
    return {
        "id": obj.id,
        "label": obj.label,
        "score": round(obj.score, 4),
        "state": obj.state,
        "occlusion": round(obj.occlusion, 4),
        "occluded_by": list(obj.occluded_by),
        "box": [round(value, 1) for value in obj.box],
        "amodal": amodal,
        "visible": amodal if obj.visible is obj.amodal else rle.encode(obj.visible),
    }


def _from_json(record: dict[str, Any]) -> TrackedObject:
    x, y, width, height = map(float, record["box"])
    return TrackedObject(
        id=int(record["id"]),
        label=str(record["label"]),
        score=float(record["score"]),
        box=(x, y, width, height),
        amodal=rle.decode(record["amodal"]),
        visible=rle.decode(record["visible"]),
        occluded_by=tuple(map(int, record["occluded_by"])),
    )
