"""MOTChallenge text (whole boxes, with commas) and MOTS text (visible masks, with spaces)."""

import re
from collections.abc import Iterator
from pathlib import Path

from amodal.data import rle
from amodal.data.dataset import Annotation, Dataset, Image, Video
from amodal.data.formats.fields import MALFORMED, Complain, describe, read_box, read_code
from amodal.data.measures import completed
from amodal.errors import InputError
from amodal.media.pictures import list_pictures
from amodal.structures import Mask, Size

PERSON, DISTRACTORS = 1, {2, 7, 8, 12}  # riders, still people, dummies, reflections
MOTS_CLASSES, MOTS_IGNORE = {1: "car", 2: "person"}, 10
MAX_FRAMES = 1_000_000
Row = list[str]


def read(files: list[Path], path: Path, root: Path, complain: Complain) -> Dataset:
    """One video for each file."""
    dataset = Dataset(path, root, "", [], {})
    for file in files:
        lines = enumerate(file.read_text(encoding="utf-8-sig").splitlines(), 1)
        rows = {n: re.split(r"\s*,\s*|\s+", line.strip()) for n, line in lines if line.strip()}
        is_mots = any(len(row) == 6 and not _is_number(row[5]) for row in rows.values())
        format = "mots" if is_mots else "mot" if rows else dataset.format
        if dataset.format not in ("", format):
            raise InputError(f"{path}: holds both MOTChallenge and MOTS files; name one of them")
        dataset.format = format
        video, first = _video(file, dataset, list(rows.values()))
        for number, row in rows.items():
            try:
                index = int(float(row[0])) - first
                if not 0 <= index < len(video.frames):
                    raise ValueError(f"frame {row[0]} is not in the video")
                image = video.frames[index]
                image.annotations += _mots_row(row, image) if is_mots else _mot_row(row)
            except MALFORMED as error:
                complain(f"{file.name}, line {number}: {describe(error)}")
        size = next((image.size for image in video.frames if image.size), None)
        for image in video.frames:
            image.size = image.size or size
        dataset.videos.append(video)
        dataset.images += video.frames
    dataset.format = dataset.format or "mot"
    dataset.categories = dict(MOTS_CLASSES) if dataset.format == "mots" else {PERSON: "person"}
    return dataset


def _is_number(text: str) -> bool:
    return re.fullmatch(r"[-+]?[0-9.]+([eE][-+]?[0-9]+)?", text) is not None


def _video(file: Path, dataset: Dataset, rows: list[Row]) -> tuple[Video, int]:
    """The frames that a file labels, and the number of the first."""
    is_nested = file.parent.name == "gt" and file.name == "gt.txt"  # SEQUENCE/gt/gt.txt
    home = file.resolve().parents[1]
    name = home.name if is_nested else re.sub(r"(\.gt|\.mots)?\.\w+$", "", file.name)
    numbers = [int(float(row[0])) for row in rows if _is_number(row[0])]
    folders = [dataset.root / name / "img1", dataset.root / name] + [home / "img1"] * is_nested
    folder = next((f for f in folders if f.is_dir() and any(f.glob("*.[jp][pn]g"))), None)
    pictures = list_pictures(folder) if folder else []

    # Of MOTS sets, KITTI alone has cars, and it alone counts frames from 0.
    has_cars = dataset.format == "mots" and any(row[2:3] == ["1"] for row in rows)
    is_kitti_layout = (
        dataset.format == "mots"
        and folder == dataset.root / name
        and pictures[0].name == "000000.png"
    )
    first = 0 if has_cars or is_kitti_layout or 0 in numbers else 1
    size: Size | None = None
    length = len(pictures) or max(numbers, default=0) + 1 - first
    if is_nested and (home / "seqinfo.ini").is_file():
        text = (home / "seqinfo.ini").read_text(encoding="utf-8-sig")
        info = {key.lower(): int(n) for key, n in re.findall(r"(\w+)\s*=\s*([0-9]+)", text)}
        size = (info["imheight"], info["imwidth"]) if {"imheight", "imwidth"} <= set(info) else None
        length = info.get("seqlength", length)
    if length > MAX_FRAMES:
        raise InputError(f"{file}: names more than {MAX_FRAMES:,} frames")
    names = [p.relative_to(dataset.root) if p.is_relative_to(dataset.root) else p for p in pictures]
    names += [Path(name, "img1", f"{n + first:06}.jpg") for n in range(len(names), max(length, 1))]
    ids = enumerate(names, len(dataset.images) + 1)
    frames = [Image(id, file_name.as_posix(), size) for id, file_name in ids]
    return Video(len(dataset.videos) + 1, name, frames), first


def _mot_row(row: Row) -> list[Annotation]:
    """People and distractors. As in the benchmark, other classes and unscored rows are left out."""
    if len(row) < 6:
        raise ValueError("needs a frame, an id and a box")
    _, track, x, y, width, height, *rest = map(float, filter(None, row))
    is_scored = not rest or rest[0] != 0
    kind, visibility = (rest[1], rest[2]) if len(rest) == 3 else (PERSON, -1)
    if not (kind in DISTRACTORS or (kind in (PERSON, -1) and is_scored)):
        return []
    box = read_box((x - 1, y - 1, width, height))  # its pixels count from 1
    one = Annotation(PERSON, amodal_box=box, track=int(track), ignored=kind in DISTRACTORS)
    one.occlusion = 1 - visibility if visibility >= 0 else None
    one.score = rest[0] if len(rest) == 4 and rest[0] not in (1, -1) else None  # as results have
    return [one]


def _mots_row(row: Row, image: Image) -> list[Annotation]:
    track, kind, height, width = (int(float(value)) for value in row[1:5])
    code = read_code({"size": (height, width), "counts": row[5]}, image)
    if kind == MOTS_IGNORE:
        return [Annotation(category, code, crowd=True) for category in MOTS_CLASSES]
    if kind not in MOTS_CLASSES:
        raise ValueError(f"names unknown class {kind}")
    return [Annotation(kind, code, track=track)]


def class_in_mots(name: str) -> int | None:
    return {"car": 1, "person": 2, "pedestrian": 2}.get(name.strip().casefold())


def mot_lines(video: Video, categories: dict[int, str]) -> Iterator[str]:
    """Results as the benchmark takes them; labels as it gives them."""
    ids: dict[object, int] = {}
    for frame, image in enumerate(video.frames, 1):
        for one in (completed(annotation, image) for annotation in image.annotations):
            box = one.amodal_box or one.box
            if box and not one.crowd and class_in_mots(categories[one.category]) == 2:
                id = (
                    one.track
                    if isinstance(one.track, int)
                    else ids.setdefault(one.track, len(ids) + 1)
                )
                visibility = -1 if one.occlusion is None else 1 - one.occlusion
                label = (0, 8, visibility) if one.ignored else (1, PERSON, visibility)
                rest = label if one.score is None else (one.score, -1, -1, -1)
                values = frame, id, box[0] + 1, box[1] + 1, *box[2:], *rest
                yield ",".join(f"{value:.10g}" for value in values) + "\n"


def mots_lines(video: Video, categories: dict[int, str]) -> Iterator[str]:
    """Frames count as `_video` expects. Where masks overlap, the higher score keeps a pixel."""
    ids: dict[object, int] = {}
    kinds = (
        class_in_mots(categories[one.category])
        for image in video.frames
        for one in image.annotations
        if one.visible and not one.crowd and image.mask(one.visible)
    )
    for frame, image in enumerate(video.frames, 0 if 1 in kinds else 1):
        taken = Mask.empty(image.size or (0, 0))
        for one in sorted(image.annotations, key=lambda one: (one.crowd, -(one.score or 0))):
            kind = class_in_mots(categories[one.category])
            if kind and one.visible and (mask := image.mask(one.visible) - taken):
                taken |= mask
                number = 0 if one.crowd else ids.setdefault(one.track, len(ids) + 1)
                if number > 999:
                    raise InputError(f"{video.name}: MOTS holds at most 999 objects in a video")
                kind = MOTS_IGNORE if one.crowd else kind
                values = frame, 1000 * kind + number, kind, *mask.size, rle.encode(mask)["counts"]
                yield " ".join(map(str, values)) + "\n"
