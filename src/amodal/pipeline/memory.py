"""Keeping the memory of a large video near what it uses."""

import ctypes
import platform

from amodal.structures import Size

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # as glibc's malloc.h numbers them
LARGE = 16 * 2**20  # bytes


def return_large_pictures(size: Size) -> None:
    """Have glibc give freed pictures back at once. It would pool any under 32 MB among the small,
    lasting masks, which for 4K wastes over a gigabyte."""
    if 3 * size[0] * size[1] >= LARGE and platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, LARGE // 2)
        mallopt(M_TRIM_THRESHOLD, 2 * LARGE)
