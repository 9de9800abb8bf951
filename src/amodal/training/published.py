"""Training a published system, by its authors' recipe unless told otherwise."""

import math
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any, Literal

import torch
from torch import nn

from amodal.data.dataset import Dataset
from amodal.errors import InputError
from amodal.models.design import Recipe
from amodal.training.frames import Frames
from amodal.training.loop import Schedule
from amodal.training.run import Run
from amodal.training.start import starting_point

EPOCHS, MIN_STEPS, MAX_BATCH = 12, 500, 4
ADAMW_RATE = 3e-4


def train(
    run: Run,
    model: str,
    weights: str | None,
    settings: Mapping[str, Any],
    batch: int | None = None,
    rate: float | None = None,
    optimiser: Literal["sgd", "adamw"] | None = None,
) -> int:
    """Make the run's folder a model of the data's classes, and return its number of steps.

    `batch` is for each process.
    """
    accelerator = run.accelerator
    with accelerator.main_process_first():  # it may download
        network = starting_point(model, weights, _categories(run.data), settings, run.seed)
    recipe, processes = network.design.recipe, accelerator.num_processes
    batch = batch or math.ceil(min(recipe.batch, MAX_BATCH) / processes)
    frames = Frames(run.data, network, batch, run.seed)
    steps = run.steps or max(EPOCHS * math.ceil(len(frames.keys) / (batch * processes)), MIN_STEPS)
    schedule = _schedule(recipe, steps, batch * processes, optimiser or recipe.optimiser)
    schedule = replace(schedule, rate=rate or schedule.rate)
    facts = asdict(schedule) | {"settings": network.design.settings(), "batch": [processes, batch]}
    del facts["steps"]
    if plan := run.claim(network, steps, ["rate"] * bool(rate), **facts):
        if processes > 1 and accelerator.device.type == "cuda":
            nn.SyncBatchNorm.convert_sync_batchnorm(network)
        network.to(memory_format=torch.channels_last)
        place = accelerator.process_index, processes, accelerator.device
        run.fit(network, network, lambda step: frames.batch(step, *place), schedule)
        run.finish(network, plan, network.published_weights())
    return steps


def _schedule(
    recipe: Recipe, steps: int, batch: int, optimiser: Literal["sgd", "adamw"]
) -> Schedule:
    if optimiser == "adamw" and recipe.optimiser != "adamw":
        return Schedule(steps, ADAMW_RATE, warm_up=steps / 10)
    if optimiser != recipe.optimiser:
        raise InputError("optimiser sgd: this model trains with adamw")
    rate = recipe.rate * (batch / recipe.batch if optimiser == "sgd" else 1)
    warm_up = min(recipe.warm_up, steps / 10)
    return Schedule(steps, rate, optimiser, recipe.weight_decay, warm_up, recipe.drops, recipe.clip)


def _categories(dataset: Dataset) -> dict[str, int]:
    names = list(dataset.categories.values())
    if len(dataset.ids_by_name()) < len(names):
        raise InputError(f"{dataset.path}: two of its classes have one name")
    if not names:
        raise InputError(f"{dataset.path}: has no classes")
    return {name.strip(): id for id, name in sorted(dataset.categories.items())}
