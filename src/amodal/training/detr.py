"""The recipe for `detr-r50`: run the frozen detector once per view, then train the heads."""

import hashlib
import math
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator

from amodal.data.dataset import Dataset
from amodal.errors import InputError
from amodal.files import read_json, write_json
from amodal.models import folder as model_folder
from amodal.models.detr.examples import (
    Examples,
    concatenate,
    fit_projections,
    make_examples,
    unpack,
)
from amodal.models.detr.model import AmodalDetr
from amodal.pipeline.threads import ordered_map
from amodal.runtime import Runtime
from amodal.training.augmentation import Views
from amodal.training.loop import CHECKPOINT, LOG, Schedule, fit

Report = Callable[[str, int, int], None]  # what is under way, how much is done, of how much
BATCH = 64  # objects per step and process
PAIRS_PER_STEP = 0.6  # each stored pair of views then serves about ten times
MAX_PAIRS = 20_000  # about 40 GB
PLAN, EXAMPLES, START = "training.json", "examples", "start.safetensors"


def train(
    model: AmodalDetr,
    dataset: Dataset,
    folder: Path,
    runtime: Runtime,
    report: Report,
    *,
    steps: int,
    seed: int = 0,
    resume: bool = False,
) -> None:
    """Train `model`'s heads, and make `folder` a model folder."""
    views = Views(dataset, seed)
    accelerator = Accelerator(cpu=runtime.device == "cpu", mixed_precision=_precision(runtime))
    plan = {
        "format": 1,
        "model": model.name,
        "start": "random" if model.random else model.weights_hash,
        "data": _fingerprint(dataset),
        "steps": steps,
        "seed": seed,
    }
    with accelerator.main_process_first():
        _claim(folder, plan, resume or not accelerator.is_main_process)
        if (folder / model_folder.CARD).exists():
            return
        _fix_start(model, views, folder / EXAMPLES / START)

    count = min(math.ceil(steps * PAIRS_PER_STEP), MAX_PAIRS)
    paths = [folder / EXAMPLES / f"{index}.safetensors" for index in range(count)]
    key = f"{model.weights_hash} detect"
    detect = runtime.compile(model.stages()["detect"], key, runtime.workers)

    def prepare(index: int) -> int:
        if not paths[index].exists():
            examples = make_examples(views.pair(index), detect, np.random.default_rng(index))
            model_folder.write_tensors(paths[index], examples)
        return index

    share = range(accelerator.process_index, count, accelerator.num_processes)
    for index in ordered_map(prepare, share, runtime.workers + 1):
        report("Preparing views", index + 1, count)
    accelerator.wait_for_everyone()
    if not any(model_folder.read_tensors(path) for path in paths):
        raise InputError(f"{dataset.path}: the detector finds none of the labelled objects")

    def batch_at(step: int) -> Examples:
        batch = _draw(paths, np.random.default_rng([seed, step, accelerator.process_index]))
        dtype = torch.bfloat16 if accelerator.mixed_precision == "bf16" else torch.float32
        return unpack({name: x.to(accelerator.device) for name, x in batch.items()}, dtype)

    heads = model.heads.to(memory_format=torch.channels_last)
    schedule = Schedule(steps, rate=4e-3 if model.random else 1e-3)
    fit(heads, batch_at, schedule, folder, accelerator, lambda n, _: report("Training", n, steps))
    accelerator.wait_for_everyone()
    if accelerator.is_main_process:
        model_folder.write_folder(folder, model.card() | {"training": plan}, heads)
        shutil.rmtree(folder / EXAMPLES)
        (folder / CHECKPOINT).unlink()


def _fingerprint(dataset: Dataset) -> str:
    if dataset.path.is_file():
        return hashlib.sha256(dataset.path.read_bytes()).hexdigest()
    return hashlib.sha256(repr(dataset.images).encode()).hexdigest()


def _precision(runtime: Runtime) -> str:
    if runtime.device == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "no"
    return "bf16" if torch.cpu._is_avx512_bf16_supported() else "no"


def _claim(folder: Path, plan: dict[str, object], resume: bool) -> None:
    """Start a run in an empty folder, or check that the run in it is this one."""
    if (folder / PLAN).exists():
        if not resume:
            raise InputError(f"{folder}: holds a training run; add --resume, or use a new folder")
        earlier = read_json(folder / PLAN)
        if changed := [key for key in plan if plan[key] != earlier.get(key)]:
            raise InputError(f"{folder}: cannot resume with other {' and '.join(changed)}")
    elif any((folder / name).exists() for name in (*model_folder.FILES, EXAMPLES, CHECKPOINT, LOG)):
        raise InputError(f"{folder}: holds files that training would replace; use a new folder")
    else:
        write_json(folder / PLAN, plan)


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
