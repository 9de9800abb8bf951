"""A model, and a runtime that suits it."""

from pathlib import Path

from amodal import models
from amodal.errors import InputError
from amodal.models.base import Model
from amodal.runtime import Runtime


def choose(
    model: str | Path, weights: str | Path | None, runtime: str, device: str
) -> tuple[Runtime, Model]:
    if str(model).startswith("hf:"):  # a trace of one would hold for one size of picture only
        if runtime not in ("auto", "eager"):
            raise InputError(f"runtime {runtime}: {model} runs on eager only")
        runtime = "eager"
    return Runtime.choose(runtime, device), models.build(model, weights)
