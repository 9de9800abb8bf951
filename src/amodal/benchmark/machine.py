"""The machine, as a benchmark records it."""

import platform
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from time import perf_counter

import psutil
import torch

from amodal.benchmark.results import Machine
from amodal.runtime.openvino import processor


def describe(device: str, name: str | None) -> Machine:
    return Machine(
        processor=processor(),
        threads=torch.get_num_threads(),
        memory_gb=round(psutil.virtual_memory().total / 2**30),
        system=f"{platform.system()} {platform.machine()}",
        gpu=torch.cuda.get_device_name() if device == "cuda" else None,
        name=name,
    )


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in ("amodal", "torch", "openvino", "onnxruntime", "onnxruntime-gpu"):
        with suppress(PackageNotFoundError):
            found[package] = version(package)
    return found


def measure_gflops(device: str) -> float:
    """The best fp32 rate of a large matrix product, which is near a device's nominal peak."""
    side, best = 8192 if device == "cuda" else 1536, 0.0
    matrix = torch.rand(side, side, device=device)
    for _ in range(8):
        start = perf_counter()
        (matrix @ matrix)[0, 0].item()
        best = max(best, 2 * side**3 / (perf_counter() - start) / 1e9)
    return round(best, 1)
