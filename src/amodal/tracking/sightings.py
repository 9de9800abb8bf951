"""One frame's instances, made ready for tracking."""

from dataclasses import dataclass

import numpy as np

from amodal.errors import InputError
from amodal.structures import Floats, Instances, Mask, Picture
from amodal.tracking.crowd import Crowd
from amodal.tracking.looks import look_of

MAX_OBJECTS = 1000  # in one frame


@dataclass(frozen=True, eq=False)
class Sighting:
    visible: Mask
    guess: Mask | None  # the segmenter's own idea of the hidden part, if it has an amodal head
    box: Floats  # of the visible part
    label: str
    score: float
    look: Floats  # a unit vector
    is_whole: bool = False  # whether `visible` stands in for a mask that the model lacks


def sightings_of(rgb: Picture, instances: Instances) -> list[Sighting]:
    """The strongest first, without those that repeat stronger ones."""
    if len(instances) > MAX_OBJECTS:
        raise InputError(
            f"{len(instances)} objects in one frame: {MAX_OBJECTS} is the most that can be tracked"
        )
    kept: dict[int, Sighting] = {}
    crowd = Crowd(dict(enumerate(instances.masks)))
    for index in np.argsort(-instances.scores, kind="stable").tolist():
        visible, label = instances.masks[index], instances.labels[index]
        whole = None if instances.amodal is None else instances.amodal[index]
        for mask in (visible, visible if whole is None else whole):
            if mask.size != rgb.shape[:2]:
                raise InputError(f"a mask is {mask.size} but its picture is {rgb.shape[:2]}")
        stronger = [kept[other] for other in crowd.near(visible.box) if other in kept]
        if not visible or _is_repeat(visible, label, stronger):
            continue
        embeddings = instances.embeddings
        look = look_of(rgb, visible, None if embeddings is None else embeddings[index])
        guess = None if whole is None else whole - visible
        score = float(instances.scores[index])
        box = np.array(visible.box, float) if instances.boxes is None else instances.boxes[index]
        kept[index] = Sighting(visible, guess, box, label, score, look, instances.visible is None)
    return list(kept.values())


def _is_repeat(mask: Mask, label: str, stronger: list[Sighting]) -> bool:
    """The same thing under any label, or a part or group of things with the same label."""
    claimed = 0
    for other in stronger:
        shared = mask.overlap(other.visible)
        if shared > 0.6 * (mask.area + other.visible.area - shared):
            return True
        claimed += shared * (other.label == label)
    return claimed > 0.55 * mask.area
