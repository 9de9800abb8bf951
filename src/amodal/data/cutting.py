"""Splitting labelled videos into clips at jump cuts, as SAIL-VOS-cut was made."""

import gzip
import json
import zlib
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import groupby, pairwise
from pathlib import Path, PurePosixPath

import cv2

from amodal.data.dataset import Dataset, Image, Video
from amodal.data.formats.fields import refusing
from amodal.errors import InputError
from amodal.structures import Picture

THRESHOLD, MIN_LENGTH = 27.0, 5
Clips = Iterable[tuple[str, list[Image]]]


def cut_by_list(dataset: Dataset, path: Path) -> Dataset:
    """Use the published list, gzipped or not. Frames that it puts in no clip are left out."""
    with refusing(f"{path}: not a cut list"):
        content = path.read_bytes()
        try:
            listed = json.loads(gzip.decompress(content) if path.suffix == ".gz" else content)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"{path}: is damaged: {error}") from error
        clip_of = {
            (_uncut(clip), PurePosixPath(name).stem): clip
            for clip, names in listed.items()
            for name in (names if "__" in clip else [])
        }
    known = {video for video, _ in clip_of}

    def clips(video: Video) -> Clips:
        source = _uncut(video.name)
        if source not in known:
            raise InputError(f"{path}: does not list video {video.name}")
        runs = groupby(video.frames, lambda f: clip_of.get((source, PurePosixPath(f.name).stem)))
        return [(name, list(frames)) for name, frames in runs if name]

    return _regrouped(dataset, clips)


def cut_by_detector(dataset: Dataset, report: Callable[[int, int], None]) -> Dataset:
    dataset.require_pictures()
    numbers = {image: number for number, image in enumerate(dataset.images, 1)}

    def read(image: Image) -> Picture:
        report(numbers[image], len(numbers))
        return dataset.picture(image)

    def clips(video: Video) -> Clips:
        count = len(video.frames)
        edges = [0, *find_cuts(map(read, video.frames), count), count]
        return [
            (f"{video.name}__{min(b, count - 1)}", video.frames[a:b]) for a, b in pairwise(edges)
        ]

    return _regrouped(dataset, clips)


def find_cuts(pictures: Iterable[Picture], count: int) -> list[int]:
    """The paper's detector. Like its script, it takes RGB for BGR and lets hue not wrap."""
    cuts: list[int] = []
    frames = (cv2.cvtColor(picture, cv2.COLOR_BGR2HSV) for picture in pictures)
    for index, (before, now) in enumerate(pairwise(frames), 1):
        has_room = (
            index - (cuts[-1] if cuts else 0) >= MIN_LENGTH and count - 1 - index > MIN_LENGTH
        )
        if has_room and (before.shape != now.shape or cv2.absdiff(before, now).mean() >= THRESHOLD):
            cuts.append(index)
    return cuts


def _uncut(name: str) -> str:
    return name.rpartition("__")[0] or name


def _regrouped(dataset: Dataset, clips: Callable[[Video], Clips]) -> Dataset:
    """Identities hold within a video, so each clip's objects are new ones."""
    if not dataset.videos:
        raise InputError(f"{dataset.path}: has no videos to cut")
    found = (clip for video in dataset.videos for clip in clips(video))
    videos = [Video(id, name, frames) for id, (name, frames) in enumerate(found, 1)]
    return replace(dataset, videos=videos, images=[f for video in videos for f in video.frames])
