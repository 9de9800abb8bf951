"""The windows around a box in which the heads read features and draw masks."""

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from amodal.media.warp import draw_mask
from amodal.structures import Floats, Mask, Size

# The wide window is twice the box, in WIDE cells a side. The near window is its middle
# NEAR cells, which the visible head draws at ZOOM times the resolution.
WIDE, NEAR, ZOOM = 24, 14, 4
MARGIN = (WIDE - NEAR) // 2
FINE = NEAR * ZOOM
MIN_SIDE = 8  # network pixels; smaller boxes get the window of one this large
STRIDES = 4, 8, 16, 32


def wide_windows(boxes: Floats, size: Size) -> Floats:
    """From N boxes (centre and size) to N windows (x, y, w, h), as shares of a picture."""
    extent = 2 * np.maximum(boxes[:, 2:], MIN_SIDE / np.array(size[::-1]))
    return np.hstack([boxes[:, :2] - extent / 2, extent])


def near_window(wide: Floats) -> Floats:
    cell = wide[..., 2:] / WIDE
    return np.concatenate([wide[..., :2] + MARGIN * cell, NEAR * cell], -1)


def sampling_grids(wide: Floats, size: Size) -> list[Tensor]:
    """Where to sample each of the four feature maps: 1 x NS x S x 2, for `grid_sample`.

    They enter the stage in their final shape: any operation there would round them to bf16.
    """
    plans = (near_window(wide), FINE), (wide, WIDE), (wide, WIDE), (wide, WIDE // 2)
    grids = []
    for (windows, cells), stride in zip(plans, STRIDES, strict=True):
        # A ResNet's cell i is centred on pixel i * stride, not on the middle of its block.
        start = windows[:, :2] + (stride - 1) / 2 / np.array(size[::-1])
        steps = (np.arange(cells) + 0.5) / cells
        x, y = (2 * (start[:, [k]] + windows[:, [k + 2]] * steps) - 1 for k in (0, 1))
        grid = np.empty((len(wide), cells, cells, 2), np.float32)
        grid[..., 0], grid[..., 1] = x[:, None, :], y[:, :, None]
        grids.append(torch.from_numpy(grid.reshape(1, -1, cells, 2)))
    return grids


def pool(features: Tensor, grid: Tensor) -> Tensor:
    """Sample one picture's 1 x C x H x W features to N x C x S x S."""
    pooled = F.grid_sample(features, grid, align_corners=False)
    cells = grid.shape[2]
    return pooled.reshape(features.shape[1], -1, cells, cells).transpose(0, 1)


def draw_masks(visible: Floats, hidden: Floats, wide: Floats, size: Size) -> tuple[Mask, Mask]:
    """One object's probabilities, and its window in pixels, to its visible and amodal masks."""
    shown = draw_mask(visible, near_window(wide), size)
    if hidden.max() < 0.5:
        return shown, shown
    whole: Floats = cv2.resize(hidden, None, fx=ZOOM, fy=ZOOM)
    near = slice(MARGIN * ZOOM, MARGIN * ZOOM + FINE)
    # Where the two parts meet, each is unsure and their sum is not.
    reach = cv2.dilate((whole > 0.5).view(np.uint8), np.ones((2 * ZOOM + 1,) * 2, np.uint8))
    whole[near, near] += visible * reach[near, near]
    return shown, shown | draw_mask(whole, wide, size)
