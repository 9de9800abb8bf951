"""Figures from Jung et al., "Benchmarking Deep Learning Models for Instance Segmentation"
(Applied Sciences 12, 8856, 2022; CC BY 4.0). None of them was measured by this project."""

from typing import NamedTuple

SOURCE = "Jung et al., Applied Sciences 12, 8856 (2022)"


class Published(NamedTuple):
    """On COCO val2017, with the authors' checkpoints."""

    mask_ap: float
    box_ap: float | None
    small: float
    medium: float
    large: float
    fps_rtx_3090: float
    fps_gtx_1080_ti: float


PUBLISHED = {
    "dual-swin-l": Published(51.0, 59.1, 32.2, 54.3, 69.0, 1.9, 0.8),
    "sotr-r101": Published(41.5, None, 20.2, 45.4, 61.7, 8.1, 4.1),
    "mask-rcnn-r101": Published(38.6, 42.9, 19.4, 41.3, 55.3, 23.2, 11.7),
    "centermask-lite": Published(36.7, 40.9, 17.2, 39.8, 53.4, 45.2, 30.8),
    "solov2-light": Published(36.4, None, 13.1, 40.1, 57.8, 37.0, 26.6),
    "blendmask-dla34": Published(36.3, 40.8, 16.0, 39.6, 53.9, 52.2, 37.8),
    "yolact-700": Published(30.9, 33.4, 12.0, 34.3, 48.9, 41.0, 21.5),
    "yolact-edge": Published(29.8, 32.5, 10.1, 32.3, 50.2, 53.5, 32.6),
}
MOBILE_GFLOPS = {  # nominal fp32 peaks of their GPUs
    "Kirin 9000": 2332,
    "Snapdragon 8 Gen 1": 2236,
    "Google Tensor": 1943,
    "Snapdragon 888": 1720,
    "Snapdragon 870": 1418,
    "Exynos 2100": 1360,
}
