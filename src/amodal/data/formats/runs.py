"""Run folders, `<clip>/tracks.jsonl`, as a data set with scores."""

from pathlib import Path

import msgspec

from amodal.data.dataset import Annotation, Dataset, Image, Video
from amodal.data.formats.fields import read_box, read_code, read_id, read_size, refusing
from amodal.files import read_json, without_bom

TRACKS = "tracks.jsonl"


def find_runs(path: Path) -> list[Path]:
    """The `tracks.jsonl` of one run, or of each run in a folder."""
    if path.is_file():
        return [path] * (path.suffix == ".jsonl")
    return [path / TRACKS] if (path / TRACKS).is_file() else sorted(path.glob(f"*/{TRACKS}"))


def read(files: list[Path], path: Path) -> Dataset:
    dataset = Dataset(path, path, "run", [], {})
    labels: dict[str, int] = {}
    for file in files:
        record = file.with_name("run.json")
        size = read_size(read_json(record)) if record.is_file() else None
        video = Video(len(dataset.videos) + 1, file.resolve().parent.name)
        with file.open("rb") as lines:
            for number, line in enumerate(lines, 1):
                if without_bom(line).tobytes().strip():
                    name = f"{video.name}/{len(video.frames):06}.jpg"
                    image = Image(len(dataset.images) + 1, name, size)
                    with refusing(f"{file}, line {number}"):
                        _read_line(line, image, len(video.frames), labels)
                    size = image.size
                    video.frames.append(image)
                    dataset.images.append(image)
        for image in video.frames:
            image.size = size
        dataset.videos += [video] * bool(video.frames)
    dataset.categories = {id: label for label, id in labels.items()}
    return dataset


def _read_line(line: bytes, image: Image, index: int, labels: dict[str, int]) -> None:
    frame = msgspec.json.decode(without_bom(line))
    if frame["frame"] != index:
        raise ValueError(f"is frame {frame['frame']}, where frame {index} should be")
    for entry in frame["objects"]:
        is_hidden = entry.get("state") == "hidden"
        image.annotations.append(
            Annotation(
                labels.setdefault(entry["label"], len(labels) + 1),
                visible=None if is_hidden else read_code(entry.get("visible"), image),
                amodal=read_code(entry.get("amodal"), image),
                amodal_box=read_box(entry.get("box")),
                score=float(entry["score"]),
                track=read_id(entry["id"]),
                occlusion=1 if is_hidden else entry.get("occlusion"),
            )
        )
