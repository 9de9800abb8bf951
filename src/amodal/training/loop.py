"""The training loop: any model's losses, on accelerate, resumable at any checkpoint."""

import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import Any, Literal

import torch
from accelerate import Accelerator
from accelerate.utils import set_seed
from torch import Tensor, nn

from amodal.errors import InputError
from amodal.models.folder import read_tensors, write_tensors
from amodal.threads import ordered_map
from amodal.training.log import Log

CHECKPOINT, BEST = "checkpoint.safetensors", "best.safetensors"
VALIDATIONS = 12  # in a run: one for each epoch of the usual twelve
MAX_UNSAVED = 600  # seconds


@dataclass(frozen=True)
class Schedule:
    steps: int
    rate: float
    optimiser: Literal["sgd", "adamw"] = "adamw"
    weight_decay: float = 0.05
    warm_up: float | None = None  # steps; by default a fiftieth of them
    drops: tuple[float, ...] = ()  # shares of the run at which the rate falls tenfold
    clip: float | None = 2.0
    checkpoint_every: int = 100

    def rate_at(self, step: int) -> float:
        """A linear warm-up, then the drops, or a cosine if there are none."""
        rate = self.rate * min((step + 1) / (self.warm_up or 0.02 * self.steps), 1)
        if self.drops:
            return rate * 0.1 ** sum(step >= round(share * self.steps) for share in self.drops)
        return rate * (1 + math.cos(math.pi * step / self.steps)) / 2

    def optimiser_for(self, weights: list[nn.Parameter]) -> torch.optim.Optimizer:
        if self.optimiser == "sgd":
            return torch.optim.SGD(weights, momentum=0.9, weight_decay=self.weight_decay)
        groups = [
            {"params": [w for w in weights if w.ndim > 1], "weight_decay": self.weight_decay},
            {"params": [w for w in weights if w.ndim <= 1], "weight_decay": 0.0},
        ]
        return torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)


class _Losses(nn.Module):
    """Distributed training synchronises gradients only for what goes through `forward`."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module: Any = module

    def forward(self, batch: object) -> Any:
        return self.module.losses(batch)


def fit(
    module: nn.Module,
    batch_at: Callable[[int], object],
    schedule: Schedule,
    folder: Path,
    accelerator: Accelerator,
    report: Callable[[int, float], None],
    validate: Callable[[], float] | None = None,
    seed: int = 0,
) -> None:
    """Train `module`, which has a `losses(batch)` method, from `folder`'s checkpoint if any.

    All chance in a step follows from its number, so a resumed run ends as an unbroken one does.
    With `validate`, `module` is left with the weights that scored highest.
    """
    module.to(accelerator.device).train()
    weights = [weight for weight in module.parameters() if weight.requires_grad]
    plain, is_main = schedule.optimiser_for(weights), accelerator.is_main_process
    start = _restore(folder / CHECKPOINT, module, plain) if (folder / CHECKPOINT).exists() else 0
    losses_of, optimiser = accelerator.prepare(_Losses(module), plain)
    log, saved = Log(folder, start), monotonic()
    log_every = max(min(schedule.checkpoint_every, schedule.steps // 4), 1)
    checks = {math.ceil(schedule.steps * n / VALIDATIONS) for n in range(1, VALIDATIONS + 1)}
    loaders = 1 if accelerator.device.type == "cpu" else 4
    with closing(ordered_map(batch_at, range(start, schedule.steps), loaders)) as batches:
        for done, batch in enumerate(batches, start + 1):
            set_seed(hash((seed, done, accelerator.process_index)) % 2**32)
            for group in optimiser.param_groups:
                group["lr"] = schedule.rate_at(done - 1)
            losses = losses_of(batch)
            total = torch.stack(list(losses.values())).sum()
            accelerator.backward(total)
            norm = accelerator.clip_grad_norm_(weights, schedule.clip or math.inf)
            if not accelerator.reduce(total.detach() + norm).isfinite():
                kept = "; the last checkpoint is kept" * (folder / CHECKPOINT).exists()
                raise InputError(
                    f"{folder}: the loss is not finite at step {done - 1}{kept}. "
                    "For a published system, a lower --rate may help, and goes with --resume"
                )
            optimiser.step()
            optimiser.zero_grad()
            log.add({name: loss.item() for name, loss in losses.items()})
            score = None
            if validate and done in checks:
                module.eval()
                score = validate()
                module.train()
            is_last = done == schedule.steps
            if is_main and (done % log_every == 0 or is_last or score is not None):
                if score is not None:
                    _keep_if_best(folder / BEST, module, score)
                log.write(done, score)
            is_due = done % schedule.checkpoint_every == 0 or monotonic() - saved > MAX_UNSAVED
            if is_main and (is_due or is_last):
                _save(folder / CHECKPOINT, module, plain, done)
                log.plot()
                saved = monotonic()
            report(done, total.item())
    accelerator.wait_for_everyone()
    if validate and (folder / BEST).exists():
        _load(read_tensors(folder / BEST), module)
    module.eval()


def _state(module: nn.Module) -> dict[str, Tensor]:
    return {f"model/{name}": value for name, value in module.state_dict().items()}


def _load(tensors: dict[str, Tensor], module: nn.Module) -> None:
    module.load_state_dict({name: tensors[f"model/{name}"] for name in module.state_dict()})


def _keep_if_best(path: Path, module: nn.Module, score: float) -> None:
    if not path.exists() or torch.tensor(score) >= read_tensors(path)["score"]:
        write_tensors(path, _state(module) | {"score": torch.tensor(score)})


def _save(path: Path, module: nn.Module, optimiser: torch.optim.Optimizer, step: int) -> None:
    tensors = _state(module)
    for index, state in optimiser.state_dict()["state"].items():
        tensors |= {f"optimiser/{index}/{name}": value for name, value in state.items()}
    write_tensors(path, tensors | {"step": torch.tensor(step)})


def _restore(path: Path, module: nn.Module, optimiser: torch.optim.Optimizer) -> int:
    tensors = read_tensors(path)
    _load(tensors, module)
    weights = [weight for group in optimiser.param_groups for weight in group["params"]]
    for key, value in tensors.items():
        if key.startswith("optimiser/"):
            _, index, name = key.split("/")
            weight = weights[int(index)]
            # The fused optimiser needs its moments in the memory layout of their weights.
            placed = value.clone() if name == "step" else torch.empty_like(weight).copy_(value)
            optimiser.state[weight][name] = placed.to(weight.device)
    return int(tensors["step"])
