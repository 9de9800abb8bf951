"""A training run: what was asked for, and the folder that becomes its model."""

import hashlib
import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from torch import Tensor, nn

from amodal.data.dataset import Dataset
from amodal.errors import InputError
from amodal.files import read_json, write_json
from amodal.models import folder as model_folder
from amodal.models.base import Model
from amodal.pipeline.scoring import scorable_kinds
from amodal.runtime import Runtime
from amodal.training.log import LOG, PLOT
from amodal.training.loop import BEST, CHECKPOINT, Schedule, fit
from amodal.training.validation import validator

Report = Callable[[str, int, int], None]  # what is under way, how much is done, of how much
PLAN, EXAMPLES = "training.json", "examples"


@dataclass(frozen=True)
class Run:
    data: Dataset
    folder: Path
    runtime: Runtime
    report: Report
    steps: int | None = None
    seed: int = 0
    resume: bool = False
    validation: Dataset | None = None
    mixed_precision: bool = True

    @cached_property
    def accelerator(self) -> Accelerator:
        on_cpu = self.runtime.device == "cpu"
        if on_cpu:
            has_bf16 = torch.cpu._is_avx512_bf16_supported()
        else:
            has_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
        return Accelerator(
            cpu=on_cpu,
            mixed_precision="bf16" if has_bf16 and self.mixed_precision else "no",
            # Some layers are never used, and others not for a frame with no objects.
            kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)],
        )

    def claim(
        self, model: Model, steps: int, free: Collection[str] = (), **more: object
    ) -> dict[str, Any] | None:
        """Start in an empty folder, or check that the run there is this one. Return its plan,
        or `None` if it has finished. The entries named in `free` may change on resuming."""
        if self.validation:
            self.validation.require_pictures()
            scorable_kinds(model, self.validation)
        plan = {
            "format": 1,
            "model": model.name,
            "start": "random" if model.random else model.weights_hash,
            "data": _fingerprint(self.data),
            "steps": steps,
            "seed": self.seed,
            "validation": self.validation and _fingerprint(self.validation),
        }
        plan, folder = json.loads(json.dumps(plan | more)), self.folder
        with self.accelerator.main_process_first():
            if (folder / PLAN).exists():
                if not self.resume and self.accelerator.is_main_process:
                    raise InputError(
                        f"{folder}: holds a training run; add --resume, or use a new folder"
                    )
                earlier = read_json(folder / PLAN)
                if changed := [
                    key for key in plan if key not in free and plan[key] != earlier.get(key)
                ]:
                    raise InputError(f"{folder}: cannot resume with other {' and '.join(changed)}")
            elif any(
                (folder / name).exists()
                for name in (*model_folder.FILES, EXAMPLES, CHECKPOINT, BEST, LOG, PLOT)
            ):
                raise InputError(
                    f"{folder}: holds files that training would replace; use a new folder"
                )
            else:
                write_json(folder / PLAN, plan)
        return None if (folder / model_folder.CARD).exists() else plan

    def fit(
        self, model: Model, module: nn.Module, batch_at: Callable[[int], object], schedule: Schedule
    ) -> None:
        def report(done: int, _: float) -> None:
            self.report("Training", done, schedule.steps)

        validate = validator(model, self.validation, self.accelerator) if self.validation else None
        fit(module, batch_at, schedule, self.folder, self.accelerator, report, validate, self.seed)
        self.accelerator.wait_for_everyone()

    def finish(self, model: Model, plan: dict[str, Any], weights: Mapping[str, Tensor]) -> None:
        if self.accelerator.is_main_process:
            model_folder.write_folder(self.folder, model.card() | {"training": plan}, weights)
            for name in (CHECKPOINT, BEST):
                (self.folder / name).unlink(missing_ok=True)


def _fingerprint(dataset: Dataset) -> str:
    if dataset.path.is_file():
        return hashlib.sha256(dataset.path.read_bytes()).hexdigest()
    return hashlib.sha256(repr(dataset.images).encode()).hexdigest()
