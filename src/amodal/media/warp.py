"""Moving masks and pictures by affine transforms, in coordinates where pixel 0 spans 0 to 1."""

import cv2
import numpy as np

from amodal.structures import Floats, Mask, Picture, Size


def similarity(x: float = 0, y: float = 0, scale: float = 1) -> Floats:
    """The 3 x 3 matrix that scales about the origin and then shifts."""
    return np.array([[scale, 0, x], [0, scale, y], [0, 0, 1]], float)


def box_to_box(source: Floats, target: Floats) -> Floats:
    """The 3 x 3 matrix that lays one box (x, y, width, height) on another."""
    across, down = target[2] / source[2], target[3] / source[3]
    shift = target[0] - across * source[0], target[1] - down * source[1]
    return np.array([[across, 0, shift[0]], [0, down, shift[1]], [0, 0, 1]])


def warp_picture(
    picture: Picture, matrix: Floats, size: Size, border: int = cv2.BORDER_CONSTANT
) -> Picture:
    by_centres = similarity(-0.5, -0.5) @ matrix @ similarity(0.5, 0.5)  # as OpenCV counts
    return cv2.warpAffine(picture, by_centres[:2], size[::-1], borderMode=border)


def coverage(mask: Mask, matrix: Floats, size: Size) -> Picture:
    """The moved mask as an array of `size`, from 0 to 255."""
    if not mask:
        return np.zeros(size, np.uint8)
    return warp_picture(mask.crop * np.uint8(255), matrix @ similarity(mask.x, mask.y), size)


def warp_mask(mask: Mask, matrix: Floats, size: Size | None = None) -> Mask:
    """Move a mask, into a picture of another `size` if given. The result is not clipped."""
    x, y, width, height = mask.box
    corners = matrix[:2] @ [[x, x + width] * 2, [y, y, y + height, y + height], [1] * 4]
    (left, top), (right, bottom) = np.floor(corners.min(1)), np.ceil(corners.max(1))
    extent = max(int(bottom - top), 1), max(int(right - left), 1)
    levels = coverage(mask, similarity(-left, -top) @ matrix, extent)
    return Mask.from_crop(levels > 127, int(left), int(top), size or mask.size)


def draw_mask(probabilities: Floats, window: Floats, size: Size) -> Mask:
    """Stretch a grid of probabilities over a window, and cut it at one half and at `size`."""
    cells = np.array([0, 0, *probabilities.shape[::-1]])
    matrix = box_to_box(cells, window)
    x, y, width, height = cv2.boundingRect((probabilities > 0.5).view(np.uint8))
    corners = matrix[:2] @ [[x - 1, x + width + 1], [y - 1, y + height + 1], [1, 1]]
    left, top = np.floor(corners[:, 0]).clip(0).astype(int)
    right, bottom = np.minimum(np.ceil(corners[:, 1]), size[::-1]).astype(int)
    if not width or right <= left or bottom <= top:
        return Mask.empty(size)
    levels = (255 * probabilities.clip(0, 1)).round().astype(np.uint8)
    levels = warp_picture(levels, similarity(-left, -top) @ matrix, (bottom - top, right - left))
    return Mask.from_crop(levels > 127, left, top, size)
