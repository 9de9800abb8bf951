"""The recipe for `detr-r50`: run the frozen detector once per view, then train the heads."""

import math
import shutil
from pathlib import Path

import numpy as np
import torch

from amodal.errors import InputError
from amodal.models import folder as model_folder
from amodal.models.detr.examples import (
    Examples,
    concatenate,
    fit_projections,
    make_examples,
    unpack,
)
from amodal.models.detr.model import AmodalDetr
from amodal.threads import ordered_map
from amodal.training.augmentation import Views
from amodal.training.loop import Schedule
from amodal.training.run import EXAMPLES, Run

STEPS = 2000
BATCH = 64  # objects per step and process
PAIRS_PER_STEP = 0.6  # each stored pair of views then serves about ten times
MAX_PAIRS = 20_000  # about 40 GB
START = "start.safetensors"


def train(run: Run, model: AmodalDetr) -> int:
    """Train `model`'s heads into the run's folder, and return the number of steps."""
    views, steps, accelerator = Views(run.data, run.seed), run.steps or STEPS, run.accelerator
    if not (plan := run.claim(model, steps)):
        return steps
    with accelerator.main_process_first():
        _fix_start(model, views, run.folder / EXAMPLES / START)
    model.rehash()
    paths = _store_examples(run, model, views, min(math.ceil(steps * PAIRS_PER_STEP), MAX_PAIRS))

    def batch_at(step: int) -> Examples:
        batch = _draw(paths, np.random.default_rng([run.seed, step, accelerator.process_index]))
        dtype = torch.bfloat16 if accelerator.mixed_precision == "bf16" else torch.float32
        return unpack({name: x.to(accelerator.device) for name, x in batch.items()}, dtype)

    heads = model.heads.to(memory_format=torch.channels_last)
    run.fit(model, heads, batch_at, Schedule(steps, rate=4e-3 if model.random else 1e-3))
    run.finish(model, plan, heads.state_dict())
    if accelerator.is_main_process:
        shutil.rmtree(run.folder / EXAMPLES)
    return steps


def _store_examples(run: Run, model: AmodalDetr, views: Views, count: int) -> list[Path]:
    paths = [run.folder / EXAMPLES / f"{index}.safetensors" for index in range(count)]
    key, workers = f"{model.weights_hash} detect", run.runtime.workers
    detect = run.runtime.compile(model.stages()["detect"], key, workers)

    def prepare(index: int) -> int:
        if not paths[index].exists():
            examples = make_examples(views.pair(index), detect, np.random.default_rng(index))
            model_folder.write_tensors(paths[index], examples, lasting=False)
        return index

    share = range(run.accelerator.process_index, count, run.accelerator.num_processes)
    for index in ordered_map(prepare, share, workers + 1):
        run.report("Preparing views", index + 1, count)
    run.accelerator.wait_for_everyone()
    if not any(model_folder.read_tensors(path) for path in paths):
        raise InputError(f"{run.data.path}: the detector finds none of the labelled objects")
    return paths


def _fix_start(model: AmodalDetr, views: Views, path: Path) -> None:
    """Store the starting weights, since stored examples hold only with their projections."""
    if path.exists():
        model_folder.load_weights(model.heads, path)
        return
    if model.random:
        pairs = range(min(len(views.images), 48))
        fit_projections(model, (views.pair(index)[1].picture for index in pairs))
    model_folder.write_tensors(path, model.heads.state_dict())


def _draw(paths: list[Path], rng: np.random.Generator) -> Examples:
    """`BATCH` objects from whole pairs, so that both views of an object meet in the batch."""
    parts: list[Examples] = []
    while sum(len(part["ids"]) for part in parts) < BATCH:
        index = int(rng.integers(len(paths)))
        if part := model_folder.read_tensors(paths[index]):
            parts.append(part | {"ids": part["ids"] + (index << 20)})
    return {name: x[:BATCH] for name, x in concatenate(parts).items()}
