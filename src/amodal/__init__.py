"""See through occlusion in video: every object, its identity and its whole shape."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from amodal.errors import DamagedInputError, InputError
    from amodal.evaluation.evaluator import evaluate
    from amodal.pipeline.reading import Run, read_run
    from amodal.pipeline.segmenter import load
    from amodal.pipeline.video import track
    from amodal.structures import Frame, Instances, Mask, TrackedObject
    from amodal.tracking import Tracker

__all__ = [
    "DamagedInputError",
    "Frame",
    "InputError",
    "Instances",
    "Mask",
    "Run",
    "TrackedObject",
    "Tracker",
    "evaluate",
    "load",
    "read_run",
    "track",
]

# Names are imported on first use, so that what runs no network starts without torch.
_HOMES = {
    "errors": ("DamagedInputError", "InputError"),
    "evaluation.evaluator": ("evaluate",),
    "pipeline.reading": ("Run", "read_run"),
    "pipeline.segmenter": ("load",),
    "pipeline.video": ("track",),
    "structures": ("Frame", "Instances", "Mask", "TrackedObject"),
    "tracking": ("Tracker",),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"amodal.{home}"), name)
    raise AttributeError(f"module 'amodal' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
