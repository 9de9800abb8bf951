"""What an object looks like: its colours, and the segmenter's embedding if there is one."""

import math

import cv2
import numpy as np

from amodal.structures import Floats, Mask, Picture

SAMPLES = 1500  # pixels of an object, at least, that are counted
COLOUR_SHARE = 2 / 3  # colours outlast a change of pose, and embeddings a change of light
CONTRAST = 2.7
SAME_COLOURS = 0.93  # the cosine that one object's colours mostly pass, and two objects' seldom
FINE, BINS = 16, 7

# Most things are nearly grey, so chroma is stretched around grey.
_LEVELS = np.arange(256)
_CHROMA = 127.5 * (1 + np.tanh((_LEVELS - 128) / 20))
_STRETCH = np.stack([_LEVELS, _CHROMA, _CHROMA], 1)[None].astype(np.uint8)
# Each fine bin is shared between the two nearest coarse ones, so that no edge splits a colour.
_POOL = np.clip(1 - abs(np.linspace(0, BINS - 1, FINE) - np.arange(BINS)[:, None]), 0, 1)


def look_of(rgb: Picture, mask: Mask, embedding: Floats | None) -> Floats:
    """A unit vector."""
    colours = _colours(rgb, mask)
    if embedding is None:
        return colours
    return np.hstack([COLOUR_SHARE**0.5 * colours, (1 - COLOUR_SHARE) ** 0.5 * unit(embedding)])


def likeness(looks: Floats, others: Floats) -> Floats:
    """N x M: about 0.75 for one object at two times, and -0.3 for two passers-by."""
    return 1 - CONTRAST * (1 - np.einsum("nc,mc->nm", looks, others))  # BLAS would wake threads


def still_shows(rgb: Picture, mask: Mask, look: Floats) -> bool:
    """Whether the pixels under a mask have the colours of a look."""
    return bool(mask and _colours(rgb, mask) @ unit(look[: BINS**3]) > SAME_COLOURS)


def unit(vector: Floats) -> Floats:
    return vector / max(float(np.linalg.norm(vector)), 1e-12)


def _colours(rgb: Picture, mask: Mask) -> Floats:
    x, y, width, height = mask.box
    step = max(int(math.sqrt(mask.area / SAMPLES)), 1)
    where = mask.crop[::step, ::step].astype(np.uint8)
    region = np.ascontiguousarray(rgb[y : y + height : step, x : x + width : step])
    region = cv2.LUT(cv2.cvtColor(region, cv2.COLOR_RGB2YCrCb), _STRETCH)
    counts = cv2.calcHist([region], [0, 1, 2], where, [FINE] * 3, [0, 256] * 3)
    pooled = _POOL @ (_POOL @ counts @ _POOL.T).reshape(FINE, -1)
    return unit(np.sqrt(pooled.ravel()))
