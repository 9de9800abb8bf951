"""Finding faults in labels, and drawing a contact sheet of them."""

from collections import Counter
from collections.abc import Callable, Iterator

import cv2
import numpy as np

from amodal.data.dataset import Annotation, Dataset, Image
from amodal.errors import InputError
from amodal.media import overlay
from amodal.media.pictures import resized
from amodal.media.warp import similarity, warp_mask
from amodal.structures import Mask, Picture, TrackedObject
from amodal.threads import ordered_map

TILE, COLUMNS, TILES = (300, 400), 4, 24
READERS = 4
STRAY = 0.05  # polygons and run-length codes of one outline differ by less than this share


def find_faults(dataset: Dataset, report: Callable[[int, int], None]) -> list[tuple[Image, str]]:
    ids = Counter(one.id for one in dataset.annotations() if one.id is not None)
    in_videos = {frame for video in dataset.videos for frame in video.frames}
    faults = []
    for done, (image, fault) in enumerate(_picture_faults(dataset), 1):
        faults += [(image, fault)] if fault else []
        tracks = Counter(one.track for one in image.annotations if one.track is not None)
        for track, uses in tracks.items():
            if uses > 1 and image in in_videos:
                faults.append((image, f"{image.name}: track id {track} is used {uses} times"))
        for number, one in enumerate(image.annotations, 1):
            name = f"{image.name}, annotation {number if one.id is None else one.id}"
            if one.id is not None and (uses := ids.pop(one.id, 0)) > 1:
                faults.append((image, f"{name}: its id is used {uses} times"))
            faults += [(image, f"{name}: {fault}") for fault in _mask_faults(one, image)]
        report(done, len(dataset.images))
    return faults


def _picture_faults(dataset: Dataset) -> Iterator[tuple[Image, str | None]]:
    """Every picture is decoded, several at a time."""

    def checked(image: Image) -> tuple[Image, str | None]:
        try:
            if dataset.format != "run":
                dataset.picture(image)
        except InputError as error:
            is_missing = not (dataset.root / image.name).exists()
            return image, f"{image.name}: picture is missing" if is_missing else str(error)
        return image, None

    return ordered_map(checked, dataset.images, READERS)


def _mask_faults(one: Annotation, image: Image) -> Iterator[str]:
    try:
        visible, amodal = (image.mask(code) if code else None for code in (one.visible, one.amodal))
    except InputError:
        yield "its mask cannot be decoded"
        return
    whole = visible if amodal is None else amodal  # a hidden object's visible mask is rightly empty
    if whole is not None and not whole:
        yield "its mask is empty"
    elif whole is None and not (one.box or one.amodal_box):
        yield "has neither a mask nor a box"
    elif visible and amodal and (outside := (visible - amodal).area) > STRAY * visible.area:
        yield f"{outside} pixels of its visible mask lie outside its amodal mask"


def contact_sheet(dataset: Dataset, faulty: list[Image]) -> Picture:
    """Faulty pictures first, framed in red; then others, spread over the whole set."""
    first = list(dict.fromkeys(faulty))[: TILES // 2]
    others = dataset.images[:: max(len(dataset.images) // (TILES - len(first)), 1)]
    marked = set(faulty)
    tiles = [_tile(dataset, i, i in marked) for i in list(dict.fromkeys(first + others))[:TILES]]
    tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % COLUMNS)
    return np.vstack([np.hstack(tiles[n : n + COLUMNS]) for n in range(0, len(tiles), COLUMNS)])


def _tile(dataset: Dataset, image: Image, is_faulty: bool) -> Picture:
    try:
        picture = dataset.picture(image)
    except InputError:
        picture = np.broadcast_to(np.uint8(60), (*(image.size or (1080, 1920)), 3))
    scale = min(TILE[0] / picture.shape[0], TILE[1] / picture.shape[1])
    size = max(int(picture.shape[0] * scale), 1), max(int(picture.shape[1] * scale), 1)

    def small(code: str | None) -> Mask:
        try:
            mask = image.mask(code) if code else Mask.empty(size)
        except InputError:
            return Mask.empty(size)
        return warp_mask(mask, similarity(scale=scale), size).clipped()

    objects = []
    tile = np.zeros((*TILE, 3), np.uint8)
    tile[: size[0], : size[1]] = resized(np.ascontiguousarray(picture), size)
    for number, one in enumerate(image.annotations, 1):
        id = one.track if isinstance(one.track, int) else number
        visible = small(one.visible)
        if whole := small(one.amodal) | visible:
            label = dataset.categories[one.category]
            objects.append(TrackedObject(id, label, 1, whole.box, whole, visible))
        elif box := one.amodal_box or one.box:
            cv2.rectangle(tile, [round(scale * value) for value in box], overlay.colour_of(id))
    tile = overlay.draw(tile, objects)
    cv2.rectangle(tile, (0, TILE[0] - 18), TILE[::-1], overlay.BLACK, cv2.FILLED)
    cv2.putText(tile, image.name[-55:], (6, TILE[0] - 5), overlay.FONT, 0.4, overlay.WHITE)
    return cv2.rectangle(tile, (0, 0, *TILE[::-1]), (255 * is_faulty, 0, 0), 3)
