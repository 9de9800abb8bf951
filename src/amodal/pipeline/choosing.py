"""A model, and a runtime that suits it."""

from pathlib import Path

from amodal import models
from amodal.errors import InputError
from amodal.models.base import Model
from amodal.runtime import Runtime

READERS = {"onnx": ("onnx", "openvino", "tensorrt"), "openvino": ("openvino",)}  # the default first


def choose(
    model: str | Path, weights: str | Path | None, runtime: str, device: str
) -> tuple[Runtime, Model]:
    Runtime.choose(runtime, device)  # before anything is downloaded
    built = models.build(model, weights)
    possible = READERS[built.export.format] if built.export else built.runtimes
    if possible and runtime not in ("auto", *possible):
        raise InputError(f"runtime {runtime}: {model} runs on {' or '.join(possible)} only")
    return Runtime.choose(possible[0] if possible and runtime == "auto" else runtime, device), built
