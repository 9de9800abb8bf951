"""Names for the arrays and tuples that appear everywhere."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Picture = NDArray[Any]  # H x W x 3, uint8, RGB
Bits = NDArray[np.bool_]
Floats = NDArray[Any]
Size = tuple[int, int]  # height, width
Box = tuple[float, float, float, float]  # x, y, width, height
