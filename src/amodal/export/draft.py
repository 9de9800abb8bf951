"""A model's graphs while they are written, and how far their answers are from eager's."""

from collections.abc import Callable, Collection, Iterable, Iterator
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any

import torch
from skimage import data as photographs
from torch import Tensor

from amodal.data.dataset import Dataset
from amodal.errors import InputError
from amodal.export.graphs import GRAPHS
from amodal.models.base import Export, Model, Selection
from amodal.pipeline.segmenter import Segmenter
from amodal.runtime import Runtime
from amodal.runtime.cache import Example
from amodal.structures import Picture

TOLERANCE = {"fp32": 1e-3, "fp16": 0.03, "int8": 0.5}  # of a stage's relative error
CALIBRATION, CHECKED = 100, 4  # pictures
MAX_BYTES = 2**30  # of one stage's examples
Report = Callable[[str], None]


class Draft:
    def __init__(
        self,
        model: Model,
        folder: Path,
        format: str,
        data: Dataset | None,
        report: Report,
        calibrates: bool,
    ) -> None:
        self.model, self.folder, self.report = model, folder, report
        self.runtime = Runtime(format, "cpu")
        self.eager = Segmenter(model, Runtime("eager", "cpu"), Selection(model.published_min_score))
        self.stages: dict[str, dict[str, Any]] = {}  # what is known of each that is written
        self.examples: dict[str, list[Example]] = {name: [] for name in self.eager.stages}
        report("Running the model")
        self._record(model, _pictures(data, CALIBRATION if calibrates else 2))
        if min(map(len, self.examples.values())) < CHECKED:
            lenient = copy(model)  # it finds little in these pictures, so take its best guesses
            lenient.set_random(True)
            self._record(lenient, _pictures(data, 2))
        self.graphs, self.answers = {}, {}
        for name, module in model.stages().items():
            report(f"Converting {name}")
            self.graphs[name] = GRAPHS[format](module, self.examples[name][0])
            self.answers[name] = [
                self.eager.stages[name](*x) for x in self.examples[name][:CHECKED]
            ]

    def _record(self, model: Model, pictures: Iterable[Picture]) -> None:
        """Keep what each stage is really given, unless that is only padding."""

        def recording(name: str, *inputs: Tensor) -> tuple[Tensor, ...]:
            kept = self.examples[name]
            has_room = len(kept) < CHECKED or sum(x.nbytes for e in kept for x in e) < MAX_BYTES
            if has_room and inputs[0].any():
                kept.append(tuple(x.contiguous().clone() for x in inputs))
            return self.eager.stages[name](*inputs)

        run = {name: partial(recording, name) for name in self.examples}
        wanted = Selection(model.published_min_score)
        for picture in pictures:
            memory = model.follow(picture, run, wanted, None)[1]
            if model.stateful:  # the next frame takes another path
                model.follow(picture[:, 4:].copy(), run, wanted, memory)

    def path(self, name: str) -> Path:
        return self.folder / f"{name}{self.graphs[name].suffix}"

    def write_float(self, name: str, precision: str) -> None:
        """A stage that fp16 harms stays in fp32."""
        for attempt in dict.fromkeys([precision, "fp32"]):
            self.graphs[name].write(self.path(name), half=attempt == "fp16")
            # In fp32 arithmetic, so that the file is measured and not this machine.
            if (error := self._error(name, "fp32")) <= TOLERANCE[attempt]:
                self.stages[name] = {"precision": attempt, "error": error}
                return
        raise InputError(
            f"{self.model.name}: stage {name} differs from eager by {error:.2g}; nothing is kept"
        )

    def write_int8(self, name: str, kept: Collection[str], examples: int | None = None) -> float:
        """All layers but those `kept`, calibrated on the first `examples`. Returns the error."""
        self.graphs[name].write_int8(self.path(name), self.examples[name][:examples], kept)
        self.stages[name] = {"precision": "int8", "error": self._error(name, "int8")}
        return self.stages[name]["error"]

    def _error(self, name: str, precision: str) -> float:
        """The worst of any output, by its root mean square."""
        stage = self.runtime.open(self.path(name), precision)
        errors = [
            (ours - theirs).norm() / theirs.norm().clamp(min=1e-9)
            if ours.shape == theirs.shape
            else torch.inf
            for example, wanted in zip(self.examples[name], self.answers[name], strict=False)
            for ours, theirs in zip(stage(*example), wanted, strict=True)
        ]
        return float(torch.tensor(errors).nan_to_num(torch.inf).max())

    def segmenter(self) -> Segmenter:
        """The graphs as they are now written."""
        model = type(self.model).outline(self.model.name, self.model.card())
        graphs = {name: (self.path(name), s["precision"]) for name, s in self.stages.items()}
        model.export, model.weights_hash = Export(self.runtime.name, "mixed", graphs), ""
        return Segmenter(model, self.runtime, self.eager.wanted)


def _pictures(data: Dataset | None, count: int) -> Iterator[Picture]:
    """Two photographs of different shapes, then pictures from all over the data, or two more."""
    yield from (photographs.coffee(), photographs.astronaut()[:, :360].copy())
    if data:
        yield from map(data.picture, data.images[:: max(len(data.images) // count, 1)][:count])
    else:
        yield from (photographs.chelsea(), photographs.rocket())
