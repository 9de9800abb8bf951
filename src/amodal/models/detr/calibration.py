"""Measuring the detector's activations, from which its INT8 form is derived.

python -m amodal.models.detr.calibration LABELS.json levels.safetensors
"""

import sys
from pathlib import Path

from torch import Tensor

from amodal.data.dataset import Dataset
from amodal.data.reading import read_dataset
from amodal.media.pictures import resized
from amodal.models import folder
from amodal.models.detr.detector import Detr
from amodal.models.detr.model import AmodalDetr, input_size, network_input
from amodal.nn.int8 import measure_levels

PICTURES = 48


def calibrate(detector: Detr, data: Dataset) -> dict[str, Tensor]:
    pictures = map(data.picture, data.images[:: max(len(data.images) // PICTURES, 1)])
    inputs = (network_input(resized(rgb, input_size(rgb.shape[:2])))[0] for rgb in pictures)
    levels = measure_levels(detector.backbone, map(detector.normalised, inputs))
    return {name: level.half() for name, level in levels.items()}


if __name__ == "__main__":
    labels, output = map(Path, sys.argv[1:])
    model = AmodalDetr.load(AmodalDetr.name, None, None)
    folder.write_tensors(output, calibrate(model.detector, read_dataset(labels)))
