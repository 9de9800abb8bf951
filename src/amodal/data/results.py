"""Reading results against the truth that they are for."""

import math
import os
import re
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from msgspec.json import decode

from amodal.data.dataset import Annotation, Dataset, Image, Video
from amodal.data.formats import coco, runs, youtube_vis
from amodal.data.formats.fields import MALFORMED, describe
from amodal.errors import InputError
from amodal.files import read_json_parts
from amodal.media.source import local_path


@dataclass
class Results:
    by_image: dict[Image, list[Annotation]]  # the truth's own images
    notes: list[str] = field(default_factory=list)


def read_results(
    source: str | os.PathLike[str], truth: Dataset, any_class: bool = False
) -> Results:
    """Read COCO results, YouTube-VIS results, or runs. The first that does not fit is refused."""
    path = local_path(source)
    if files := runs.find_runs(path):
        return fit_runs(runs.read(files, path), truth, any_class)
    if path.is_dir():
        raise InputError(f"{path}: holds no <clip>/{runs.TRACKS}")
    parts = read_json_parts(path)
    if not isinstance(parts, list):
        raise InputError(f"{path}: is not a list of results; the truth comes first, results second")
    images = {image.id: image for image in truth.images}
    videos = {video.id: video for video in truth.videos}
    categories = None if any_class else truth.categories
    by_image: dict[Image, list[Annotation]] = {image: [] for image in truth.images}
    for number, part in enumerate(parts, 1):
        try:
            entry = decode(part)
            if not math.isfinite(entry["score"]):
                raise ValueError("its score is not finite")
            if "image_id" not in entry and "video_id" in entry:
                for frame, one in youtube_vis.read_track(entry, number, videos, categories):
                    by_image[frame].append(one)
                continue
            if (image := images.get(entry["image_id"])) is None:
                raise ValueError(f"names unknown image {entry['image_id']!r}")
            if (category := int(entry["category_id"])) not in truth.categories and not any_class:
                raise ValueError(f"names unknown class {category!r}")
            one = coco.read_shapes(entry, coco.dialect(entry), image, category)
            if not (one.visible or one.box or one.amodal or one.amodal_box):
                raise ValueError("has neither a mask nor a box")
            by_image[image].append(one)
        except MALFORMED as error:
            raise InputError(f"{path}: result {number}: {describe(error)}") from error
    return Results(by_image)


def fit_runs(found: Dataset, truth: Dataset, any_class: bool = False) -> Results:
    """Match clips, and classes, by name. A picture is a clip of one frame."""
    clips = truth.videos or [Video(i.id, PurePosixPath(i.name).stem, [i]) for i in truth.images]
    by_name: dict[str, list[Video]] = {}
    for one_clip in clips:
        name = re.sub(r"(?i)\.(mp4|mov|avi|mkv|webm)$", "", PurePosixPath(one_clip.name).name)
        by_name.setdefault(name, []).append(one_clip)
    ids = truth.ids_by_name()
    category_of = {id: ids.get(label.casefold()) for id, label in found.categories.items()}
    if any_class:
        category_of = dict.fromkeys(category_of, 0)
    by_image: dict[Image, list[Annotation]] = {image: [] for image in truth.images}
    for run in found.videos:
        if run.name not in by_name:
            raise InputError(f"{found.path}: run {run.name} is not a clip of {truth.path}")
        clip, *namesakes = by_name.pop(run.name)
        if namesakes:
            raise InputError(f"{truth.path}: has several clips that run {run.name} could be")
        _check_fit(run, clip, truth, found.path)
        for frame, image in zip(run.frames, clip.frames, strict=True):
            image.size = image.size or frame.size
            by_image[image] = []
            for one in frame.annotations:
                if (category := category_of[one.category]) is not None:
                    one.category = category
                    by_image[image].append(one)
    results = Results(by_image)
    if unknown := sorted(found.categories[id] for id, to in category_of.items() if to is None):
        if len(unknown) == len(category_of):
            raise InputError(
                f"{found.path}: class {unknown[0]!r} is unknown, as are all its others"
            )
        results.notes.append(f"not scored, as the truth has no such class: {', '.join(unknown)}")
    if by_name:
        first = next(iter(by_name))
        results.notes.append(f"counted as missed, having no run: {len(by_name)} clips, as {first}")
    return results


def _check_fit(run: Video, clip: Video, truth: Dataset, path: Path) -> None:
    if truth.format in ("mot", "mots"):  # text does not list the empty frames at a video's end
        for frame in run.frames[len(clip.frames) :]:
            clip.frames.append(Image(len(truth.images) + 1, frame.name, clip.frames[0].size))
            truth.images.append(clip.frames[-1])
    if len(run.frames) != len(clip.frames):
        counts = f"{len(run.frames)} frames, but its truth has {len(clip.frames)}"
        raise InputError(f"{path}: run {run.name} has {counts}")
    found, wanted = run.frames[0].size, clip.frames[0].size
    if found and wanted and found != wanted:
        sizes = f"{found[1]}x{found[0]}, but its truth is {wanted[1]}x{wanted[0]}"
        raise InputError(f"{path}: run {run.name} has masks of {sizes}")
