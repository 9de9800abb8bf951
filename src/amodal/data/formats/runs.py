"""Run folders, `<clip>/tracks.jsonl`, as a data set with scores."""

from pathlib import Path

from amodal.data.dataset import Annotation, Dataset, Image, Video
from amodal.data.formats.fields import read_box, read_code, read_size
from amodal.data.tracks import Line, read_lines
from amodal.errors import DamagedInputError, InputError
from amodal.files import read_json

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
        if (video := _read_clip(file, dataset, labels)).frames:
            dataset.videos.append(video)
    dataset.categories = {id: label for label, id in labels.items()}
    return dataset


def _read_clip(file: Path, dataset: Dataset, labels: dict[str, int]) -> Video:
    record = file.with_name("run.json")
    size = read_size(read_json(record)) if record.is_file() else None
    video = Video(len(dataset.videos) + 1, file.resolve().parent.name)

    def to_image(line: Line) -> Image:
        if line.frame != (index := len(video.frames)):
            raise ValueError(f"is frame {line.frame}, where frame {index} should be")
        image = Image(len(dataset.images) + 1, f"{video.name}/{index:06}.jpg", size)
        for entry in line.objects:
            is_hidden = entry.state == "hidden"
            image.annotations.append(
                Annotation(
                    labels.setdefault(entry.label, len(labels) + 1),
                    visible=None if is_hidden else read_code(entry.visible, image),
                    amodal=read_code(entry.amodal, image),
                    amodal_box=read_box(entry.box),
                    score=entry.score,
                    track=entry.id,
                    occlusion=1 if is_hidden else entry.occlusion,
                )
            )
        return image

    try:
        for image in read_lines(file, to_image):
            size = image.size
            video.frames.append(image)
            dataset.images.append(image)
    except DamagedInputError as error:  # part of a run is not scored or converted
        raise InputError(str(error)) from error
    for image in video.frames:
        image.size = size
    return video
