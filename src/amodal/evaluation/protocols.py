"""What is scored, and in which ranges."""

import math
from dataclasses import dataclass

import numpy as np

THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALLS = np.linspace(0, 1, 101)
MAX_RESULTS = 100  # for each class in each image or video

# All ranges include both their ends.
SIZES = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, math.inf)}
OCCLUSIONS = {"partial": (0, 0.25), "heavy": (0.25, 0.75), "hidden": (math.nextafter(0.75, 1), 1)}


@dataclass(frozen=True)
class Protocol:
    max_occlusion: float = math.inf  # truth above this is deleted, so finding it is an error
    credits_hidden: bool = True  # a result with an empty visible mask is no visible false alarm
    shares_boxes: bool = False  # a result without a visible box is sized by its whole one


PROTOCOLS = {
    "strict": Protocol(),
    "sailvos": Protocol(max_occlusion=0.75, credits_hidden=False, shares_boxes=True),
}
