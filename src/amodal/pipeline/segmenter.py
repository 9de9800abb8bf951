"""A model on a runtime: a function from a picture to instances."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal

from torch import nn

from amodal import models
from amodal.errors import InputError
from amodal.media.cuts import CutDetector
from amodal.media.pictures import check_picture
from amodal.models.base import Model, Selection, Stage
from amodal.pipeline.choosing import choose
from amodal.runtime import Runtime
from amodal.runtime.cache import Converted
from amodal.structures import Instances, Picture, Size

MAX_OVERLAP = 0.8  # the box IoU above which a detection repeats a stronger one


class Segmenter:
    """Call it with an H x W x 3 uint8 RGB picture, from `workers` threads at once."""

    def __init__(self, model: Model, runtime: Runtime, wanted: Selection, workers: int = 1) -> None:
        self.model, self.runtime, self.wanted = model, runtime, wanted
        self.workers = 1 if model.stateful else workers
        self.weights_hash = model.weights_hash
        self.int8_stages = model.int8_stages() if runtime.favours_int8 and not model.export else {}
        self._expected: Size | Literal["any"] | None = None
        self.stages = self._stages()

    def expect(self, size: Size | Literal["any"]) -> None:
        """Say what size the next pictures have. Their results then owe nothing to earlier ones."""
        if self.runtime.remembers_sizes and size != self._expected:
            self._expected = size
            self.stages = self._stages()

    def _stages(self) -> dict[str, Stage]:
        return {name: self._stage(name, module) for name, module in self.model.stages().items()}

    def _stage(self, name: str, module: nn.Module) -> Stage:
        any_size = self._expected is not None and (
            self._expected == "any" or name not in self.model.picture_stages
        )
        if self.model.export:
            return self.runtime.open(*self.model.export.graphs[name], self.workers, any_size)
        key = f"{self.weights_hash} {name}"
        if name in self.int8_stages:
            stand_in = Converted(module, f"{key} int8", self.int8_stages[name])
            return self.runtime.open(stand_in, workers=self.workers, any_size=any_size)
        return self.runtime.compile(module, key, self.workers, any_size)

    def __call__(self, rgb: Picture) -> Instances:
        return self.model.predict(check_picture(rgb), self.stages, self.wanted)

    def for_video(self) -> Callable[[Picture], Instances]:
        """A function of one video's frames, in order. Some models reuse earlier frames' work."""
        if not self.model.stateful:
            return self
        cuts, memory = CutDetector(), None

        def follow(rgb: Picture) -> Instances:
            nonlocal memory
            rgb = check_picture(rgb)
            memory = None if cuts.is_cut(rgb) else memory
            instances, memory = self.model.follow(rgb, self.stages, self.wanted, memory)
            return instances

        return follow


def load(
    model: str | Path = models.DEFAULT,
    *,
    weights: str | Path | None = None,
    device: str = "auto",
    runtime: str = "auto",
    classes: str | Iterable[str] | None = None,
    min_score: float | None = None,
) -> Segmenter:
    """Load a model by name or folder. By default it gives one detection per likely object."""
    chosen, built = choose(model, weights, runtime, device)
    threshold = built.candidate_score if min_score is None else check_score(min_score)
    return Segmenter(
        built, chosen, Selection(threshold, check_classes(classes, built), MAX_OVERLAP)
    )


def load_for_scoring(
    model: str,
    weights: str | None,
    device: str,
    runtime: str,
    classes: str | None,
    min_score: float | None,
) -> Segmenter:
    """Load a model as it is published: with every detection that can add to its AP."""
    chosen, built = choose(model, weights, runtime, device)
    threshold = built.published_min_score if min_score is None else check_score(min_score)
    wanted = Selection(threshold, check_classes(classes, built))
    segmenter = Segmenter(built, chosen, wanted, chosen.workers)
    segmenter.expect("any")
    return segmenter


def check_classes(classes: str | Iterable[str] | None, model: Model) -> list[str] | None:
    """Take names, or one text of names with commas, in any case."""
    if classes is None:
        return None
    known = {name.casefold(): name for name in model.categories}
    names = [name.strip() for name in (classes.split(",") if isinstance(classes, str) else classes)]
    for name in filter(None, names) if any(names) else [""]:
        if name.casefold() not in known:
            raise InputError(
                f"class {name!r}: {model.name} knows only {', '.join(model.categories)}"
            )
    return sorted({known[name.casefold()] for name in names if name})


def check_score(score: float) -> float:
    if not 0 <= score <= 1:
        raise InputError(f"minimum score {score}: must be between 0 and 1")
    return score
