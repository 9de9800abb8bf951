"""The values that cross every boundary. NumPy only."""

from amodal.structures.frame import Frame, TrackedObject
from amodal.structures.instances import Instances
from amodal.structures.mask import Mask
from amodal.structures.types import Bits, Box, Floats, Picture, Size

__all__ = [
    "Bits",
    "Box",
    "Floats",
    "Frame",
    "Instances",
    "Mask",
    "Picture",
    "Size",
    "TrackedObject",
]
