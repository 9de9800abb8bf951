"""COCO, and the formats that are COCO with other keys: KINS and every form of SAIL-VOS."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from amodal.data import rle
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
from amodal.structures import Floats, Instances, Mask

# Where each dialect keeps the mask, box and area: of the visible part, then of the whole.
PLAIN = ("segmentation", "bbox", "area", "amodal_segmentation", "amodal_bbox", "amodal_area")
KINS = ("i_segm", "i_bbox", "i_area", "a_segm", "a_bbox", "a_area")
KINS_2019 = ("inmodal_seg", "inmodal_bbox", "", "segmentation", "bbox", "area")
AMODAL_FIRST = ("visible_mask", "bbox_visible", "area_visible", "segmentation", "bbox", "area")
VISIBLE_FIRST = ("segmentation", "bbox", "area", "amodal_mask", "bbox_amodal", "area_amodal")
JOINT = ("visible_mask", "bbox_visible", "area_visible", "amodal_mask", "bbox", "area_amodal")
FORMAT_OF: dict[tuple[str, ...], str] = {PLAIN: "coco", KINS: "kins", KINS_2019: "kins"}


def dialect(entry: Json) -> tuple[str, ...]:
    """The keys of an annotation or a result. A joint one's pairs are unpacked in place."""
    masks = entry.get("segmentation")
    if type(masks) is list and len(masks) == 2 and isinstance(masks[0], dict):
        entry["amodal_mask"], entry["visible_mask"] = masks
        if len(entry.get("bbox") or ()) == 2:
            entry["bbox"], entry["bbox_visible"] = entry["bbox"]
        return JOINT
    if "a_segm" in entry:
        return KINS
    if "inmodal_seg" in entry:
        return KINS_2019
    if "amodal_mask" in entry:
        return VISIBLE_FIRST
    return AMODAL_FIRST if "visible_mask" in entry else PLAIN


def read_shapes(entry: Json, keys: tuple[str, ...], image: Image, category: int) -> Annotation:
    """What annotations and results have in common."""
    get = entry.get
    return Annotation(
        category,
        read_code(get(keys[0]), image),
        read_box(get(keys[1])),
        read_code(get(keys[3]), image),
        read_box(get(keys[4])),
        get("score"),
        get("instance_id", get("track_id", get("obj_id"))),
        box_score=get("bbox_score"),
    )


def read(document: Json, entries: Iterable[Json], path: Path, complain: Complain) -> Dataset:
    images = read_images(document, complain)
    categories = read_categories(document.get("categories"))
    dataset = Dataset(path, path.parent, "coco", list(images.values()), categories)
    dataset.videos = _read_videos(document, images)
    plain, dialects = [], set()
    for number, entry in enumerate(entries):
        try:
            if (image := images.get(entry["image_id"])) is None:
                raise ValueError(f"names unknown image {entry['image_id']!r}")
            if int(entry["category_id"]) not in categories:
                raise ValueError(f"names unknown class {entry['category_id']!r}")
            keys = dialect(entry)
            annotation = read_shapes(entry, keys, image, int(entry["category_id"]))
            annotation.id = number + 1 if entry.get("id") is None else read_id(entry["id"])
            annotation.track = None if annotation.track is None else read_id(annotation.track)
            annotation.crowd = bool(int(entry.get("iscrowd") or 0))
            annotation.ignored = bool(entry.get("distractor"))
            annotation.area, annotation.amodal_area, annotation.occlusion = (
                None if entry.get(key) is None else float(entry[key])
                for key in (keys[2], keys[5], "occlude_rate")
            )
            annotation.depth = entry.get("occlu_depth", entry.get("ico_id"))
        except MALFORMED as error:
            name = entry.get("id", number + 1) if isinstance(entry, dict) else number + 1
            complain(f"annotation {name}: {describe(error)}")
            continue
        image.annotations.append(annotation)
        dialects.add(keys)
        plain += [annotation] * (keys is PLAIN)
    if AMODAL_FIRST in dialects:  # such files leave out the visible mask of what is not occluded
        for one in plain:
            one.amodal, one.amodal_box, one.amodal_area = one.visible, one.box, one.area
    for keys in dialects - {PLAIN}:
        dataset.format = FORMAT_OF.get(keys, "sailvos" if dataset.videos else "coco")
    return dataset


def read_images(document: Json, complain: Complain) -> dict[Id, Image]:
    images: dict[Id, Image] = {}
    for entry in document["images"]:
        id = read_id(entry["id"])
        name = entry.get("file_name", f"image {id}").replace("\\", "/")
        if id in images:
            complain(f"image id {id} is used twice")
        else:
            images[id] = Image(id, name, read_size(entry))
    return images


def _read_videos(document: Json, images: Mapping[Id, Image]) -> list[Video]:
    listed = document.get("videos") or []
    is_raw = any("vid_name" in entry for entry in listed)  # its video ids are not unique
    names = {entry["id"]: entry.get("name", entry.get("file_name")) for entry in listed}
    videos: dict[Id, Video] = {}
    for entry in sorted(document["images"], key=lambda entry: float(entry.get("frame_id") or 0)):
        image = images[entry["id"]]
        if is_raw or entry.get("video_id") is not None:
            key = image.name.split("/")[0] if is_raw else read_id(entry["video_id"])
            id, name = (len(videos) + 1, key) if is_raw else (key, names.get(key) or key)
            videos.setdefault(key, Video(id, str(name))).frames.append(image)
    return list(videos.values())


def write(dataset: Dataset, keys: tuple[str, ...] = PLAIN) -> Json:
    place = {f: (video, n) for video in dataset.videos for n, f in enumerate(video.frames)}
    images, annotations = [], []
    for image in dataset.images:
        video, frame = place.get(image, (None, None))
        height, width = image.size or (None, None)
        shared = known(video_id=video and video.id)
        images.append(
            known(id=image.id, file_name=image.name, width=width, height=height, frame_id=frame)
            | shared
        )
        annotations += [_entry(one, image, keys) | shared for one in image.annotations]
    ids = [entry.get("id") for entry in annotations]
    if None in ids or len(set(ids)) < len(ids):
        annotations = [entry | {"id": id} for id, entry in enumerate(annotations, 1)]
    tracks: dict[tuple[Any, Any], int] = {}  # other tools want them unique across videos
    for entry in annotations:
        if "instance_id" in entry:
            key = entry.get("video_id"), entry["instance_id"]
            entry["instance_id"] = tracks.setdefault(key, len(tracks) + 1)
    videos = [
        known(
            id=video.id, name=video.name, width=width, height=height, num_frames=len(video.frames)
        )
        for video in dataset.videos
        for height, width in [video.frames[0].size or (None, None)]
    ]
    categories = [{"id": id, "name": name} for id, name in dataset.categories.items()]
    parts = known(categories=categories, videos=videos or None, images=images)
    return {"info": {}, **parts, "annotations": annotations}


def _entry(annotation: Annotation, image: Image, keys: tuple[str, ...]) -> Json:
    if annotation.occlusion == 1 and annotation.amodal and not annotation.visible and image.size:
        annotation = replace(annotation, visible=rle.encode(Mask.empty(image.size))["counts"])
    one = completed(annotation, image)
    visible, amodal = (code and image.rle(code) for code in (one.visible, one.amodal))
    shapes = visible, one.box, one.area, amodal, one.amodal_box, one.amodal_area
    entry = known(
        id=one.id,
        image_id=image.id,
        category_id=one.category,
        iscrowd=int(one.crowd),
        instance_id=one.track,
        score=one.score,
        occlude_rate=one.occlusion,
        occlu_depth=one.depth,
        distractor=one.ignored or None,
        **dict(zip(keys, shapes, strict=True)),
    )
    if keys is JOINT:
        entry["segmentation"] = [amodal, visible]
    if (
        "bbox" not in entry and keys is PLAIN and one.amodal_box and not amodal
    ):  # COCO's tools need a `bbox`
        entry |= {"bbox": one.amodal_box, "area": one.amodal_area}
    return entry


def results(image: Image, found: Instances, categories: Mapping[str, int]) -> Iterator[Json]:
    """One picture's instances as COCO results, leaving out classes that have no id."""
    for index, label in enumerate(found.labels):
        if label not in categories:
            continue
        visible, amodal = (None if m is None else m[index] for m in (found.visible, found.amodal))
        ranks = {"score": found.scores, "bbox_score": found.box_scores}
        yield {
            "image_id": image.id,
            "file_name": image.name,
            "category_id": categories[label],
            **{key: round(float(x[index]), 5) for key, x in ranks.items() if x is not None},
            "bbox": _box(found.boxes, index, visible),
            "segmentation": None if visible is None else rle.encode(visible),
            "amodal_bbox": _box(found.amodal_boxes, index, amodal),
            "amodal_segmentation": None if amodal is None else rle.encode(amodal),
        }


def annotations(image: Image, found: Instances, categories: Mapping[str, int]) -> list[Annotation]:
    """`results`, as reading them back would give them."""
    entries = results(image, found, categories)
    return [read_shapes(entry, PLAIN, image, entry["category_id"]) for entry in entries]


def _box(boxes: Floats | None, index: int, mask: Mask | None) -> list[float] | None:
    """The box that the model regressed, or else the one around its mask."""
    if boxes is not None:
        return [round(float(value), 2) for value in boxes[index]]
    return None if mask is None else list(mask.box)
