"""YouTube-VIS and OVIS: one record for each track, with a list entry for each frame."""

from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from statistics import mean
from typing import Any

from amodal.data.dataset import Annotation, Dataset, Id, Image, Video
from amodal.data.formats.fields import (
    MALFORMED,
    Complain,
    Json,
    describe,
    known,
    read_box,
    read_categories,
    read_code,
    read_id,
    read_size,
)
from amodal.data.measures import completed

# The per-frame lists, and the field of `Annotation` that each holds.
LISTS = {
    "segmentations": "visible",
    "bboxes": "box",
    "areas": "area",
    "amodal_segmentations": "amodal",
    "amodal_bboxes": "amodal_box",
    "amodal_areas": "amodal_area",
    "occlude_rate": "occlusion",
    "occlu_depth": "depth",
}


def read(document: Json, entries: Iterable[Json], path: Path, complain: Complain) -> Dataset:
    categories = read_categories(document.get("categories"))
    dataset = Dataset(path, path.parent, "youtube-vis", [], categories)
    videos: dict[Id, Video] = {}
    for entry in document["videos"]:
        id, names = read_id(entry["id"]), [n.replace("\\", "/") for n in entry["file_names"]]
        if id in videos:
            complain(f"video id {id} is used twice")
            continue
        name = entry.get("name") or PurePosixPath(names[0]).parts[0]
        first = len(dataset.images) + 1
        frames = [Image(n, file, read_size(entry)) for n, file in enumerate(names, first)]
        videos[id] = Video(id, name, frames)
        dataset.images += frames
    dataset.videos = list(videos.values())
    ids = set()
    for number, entry in enumerate(entries, 1):
        id = read_id(entry.get("id", number))
        try:
            if id in ids:
                raise ValueError("its id is used twice")
            ids.add(id)
            for image, annotation in read_track(entry, id, videos, categories):
                image.annotations.append(annotation)
        except MALFORMED as error:
            complain(f"annotation {id}: {describe(error)}")
    return dataset


def read_track(
    entry: Json, track: Id, videos: dict[Id, Video], categories: dict[int, str] | None
) -> list[tuple[Image, Annotation]]:
    """A true or predicted track, as an annotation for each frame in which it appears."""
    if (video := videos.get(entry["video_id"])) is None:
        raise ValueError(f"names unknown video {entry['video_id']!r}")
    if categories is not None and int(entry["category_id"]) not in categories:
        raise ValueError(f"names unknown class {entry['category_id']!r}")
    lists = {field: entry[key] for key, field in LISTS.items() if entry.get(key)}
    for values in lists.values():
        if len(values) != len(video.frames):
            raise ValueError(f"has {len(values)} frames, but {video.name} has {len(video.frames)}")
    found = []
    for index, image in enumerate(video.frames):
        fields = {field: values[index] for field, values in lists.items()}
        for name in ("visible", "amodal"):
            fields[name] = read_code(fields.get(name), image)
        for name in ("box", "amodal_box"):
            fields[name] = read_box(fields.get(name))
        one = Annotation(int(entry["category_id"]), track=track, score=entry.get("score"), **fields)
        one.crowd, one.ignored = bool(entry.get("iscrowd")), bool(entry.get("distractor"))
        if one.visible or one.amodal or one.box or one.amodal_box:
            found.append((image, one))
    return found


def write(dataset: Dataset) -> Json:
    videos, tracks = [], []
    for video in dataset.videos:
        height, width = video.frames[0].size or (None, None)
        names = [image.name for image in video.frames]
        facts = known(id=video.id, name=video.name, width=width, height=height, length=len(names))
        videos.append(facts | {"file_names": names})
        tracks += _tracks(video)
    return {
        "info": {},
        "categories": [{"id": id, "name": name} for id, name in dataset.categories.items()],
        "videos": videos,
        "annotations": [{"id": id} | track for id, track in enumerate(tracks, 1)],
    }


def _tracks(video: Video) -> list[Json]:
    found: dict[object, dict[int, Annotation]] = {}
    for index, image in enumerate(video.frames):
        for one in image.annotations:
            key = object() if one.track is None else one.track
            found.setdefault(key, {})[index] = completed(one, image)
    tracks = []
    for frames in found.values():
        first = next(iter(frames.values()))
        scores = [one.score for one in frames.values() if one.score is not None]
        track = known(
            video_id=video.id,
            category_id=first.category,
            iscrowd=int(first.crowd),
            distractor=first.ignored or None,
            score=mean(scores) if scores else None,
        )
        for key, field in LISTS.items():
            values: list[Any] = [None] * len(video.frames)
            for index, one in frames.items():
                value = getattr(one, field)
                values[index] = video.frames[index].rle(value) if isinstance(value, str) else value
            if key == "segmentations" or any(value is not None for value in values):
                track[key] = values
        tracks.append(track)
    return tracks
