"""Scripted scenes with exact truth, and a perfect segmenter that has no amodal head."""

from dataclasses import dataclass

import cv2
import numpy as np

from amodal import Instances, Mask, Tracker
from amodal.tracking import Hindsight

SIZE, RATE = (180, 320), 25


def texture(seed, size=SIZE, tint=(128, 128, 128), grain=6):
    noise = np.random.default_rng(seed).normal(0, 35, (size[0] // grain + 1, size[1] // grain + 1))
    noise = cv2.resize(noise, size[::-1], interpolation=cv2.INTER_CUBIC)
    return (noise[..., None] + tint).clip(0, 255).astype(np.uint8)


@dataclass
class Actor:
    place: object  # frame number -> centre
    size: tuple = (40, 60)
    colour: tuple = (220, 40, 40)
    label: object = "ball"  # a name, a function of the frame number, or None for scenery
    oval: bool = True
    missed: tuple = ()  # frames in which the segmenter overlooks it


def perform(actors, frames, camera=lambda n: 0, flat=False):
    """Give each frame's picture, instances and true whole masks. Later actors are in front."""
    world = texture(0, (SIZE[0], 1600))
    y, x = np.indices(SIZE)
    for n in range(frames):
        pan = 600 + round(camera(n))
        rgb = np.full((*SIZE, 3), 128, np.uint8) if flat else world[:, pan : pan + SIZE[1]].copy()
        wholes, visibles = [], []
        for seed, actor in enumerate(actors, 1):
            across, down = np.round(np.subtract(actor.place(n), (camera(n), 0))).astype(int)
            u, v = (x - across) / actor.size[0] * 2, (y - down) / actor.size[1] * 2
            whole = (u**2 + v**2 if actor.oval else np.maximum(abs(u), abs(v))) < 1
            skin = np.roll(texture(seed, tint=actor.colour), (down, across), (0, 1))
            rgb[whole] = actor.colour if flat else skin[whole]
            visibles = [*(mask & ~whole for mask in visibles), whole]
            wholes.append(Mask.from_array(whole))
        found = [
            (mask, actor.label(n) if callable(actor.label) else actor.label)
            for actor, mask in zip(actors, visibles, strict=True)
            if actor.label and n not in actor.missed and mask.sum() > 150
        ]
        masks, labels = [mask for mask, _ in found], [label for _, label in found]
        yield rgb, Instances.from_masks(masks, labels, [0.9] * len(found)), wholes


def follow(scene, live=True, rate=RATE, keep_score=0):
    """The tracked frames, and the true whole masks of each."""
    tracker, frames, truths = Tracker(keep_score=keep_score), [], []
    hindsight = Hindsight(tracker)
    for n, (rgb, instances, wholes) in enumerate(scene):
        time = np.float64(n / rate)
        frames += (
            [tracker.update(rgb, instances, time)]
            if live
            else hindsight.update(rgb, instances, time)
        )
        truths.append(wholes)
    return [*frames, *hindsight.finish()], truths
