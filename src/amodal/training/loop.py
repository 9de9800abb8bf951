"""The training loop: any model's losses, on accelerate, resumable at any checkpoint."""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from torch import Tensor, nn

from amodal.errors import InputError
from amodal.models.folder import read_tensors, write_tensors

Batch = Mapping[str, Tensor]
CHECKPOINT, LOG = "checkpoint.safetensors", "losses.jsonl"


@dataclass(frozen=True)
class Schedule:
    steps: int
    rate: float
    weight_decay: float = 0.05
    checkpoint_every: int = 100

    def rate_at(self, step: int) -> float:
        """A linear warm-up, then a cosine."""
        warm_up = min((step + 1) / (0.02 * self.steps), 1)
        return self.rate * warm_up * (1 + math.cos(math.pi * step / self.steps)) / 2


class _Losses(nn.Module):
    """Distributed training synchronises gradients only for what goes through `forward`."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module: Any = module

    def forward(self, batch: Batch) -> Any:
        return self.module.losses(batch)


def fit(
    module: nn.Module,
    batch_at: Callable[[int], Batch],
    schedule: Schedule,
    folder: Path,
    accelerator: Accelerator,
    report: Callable[[int, float], None],
) -> None:
    """Train `module`, which has a `losses(batch)` method, from `folder`'s checkpoint if any.

    A batch depends on its step alone, so a resumed run ends as an unbroken one does.
    """
    module.to(accelerator.device).train()
    weights = list(module.parameters())
    groups = [
        {"params": [w for w in weights if w.ndim > 1], "weight_decay": schedule.weight_decay},
        {"params": [w for w in weights if w.ndim <= 1], "weight_decay": 0.0},
    ]
    adam = torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)
    start = _restore(folder / CHECKPOINT, module, adam) if (folder / CHECKPOINT).exists() else 0
    losses_of, optimiser = accelerator.prepare(_Losses(module), adam)
    recent: list[dict[str, float]] = []
    for step in range(start, schedule.steps):
        for group in optimiser.param_groups:
            group["lr"] = schedule.rate_at(step)
        losses = losses_of(batch_at(step))
        total = torch.stack(list(losses.values())).sum()
        if not accelerator.reduce(total.detach()).isfinite():
            raise InputError(
                f"{folder}: the loss is not finite at step {step}; the last checkpoint is kept"
            )
        accelerator.backward(total)
        accelerator.clip_grad_norm_(weights, 2.0)
        optimiser.step()
        optimiser.zero_grad()
        recent.append({name: loss.item() for name, loss in losses.items()})
        done = step + 1
        if done % schedule.checkpoint_every == 0 or done == schedule.steps:
            if accelerator.is_main_process:
                _save(folder / CHECKPOINT, module, adam, done)
                _log(folder / LOG, done, recent)
            recent = []
        report(done, total.item())
    module.eval()


def _save(path: Path, module: nn.Module, optimiser: torch.optim.Optimizer, step: int) -> None:
    tensors = {f"model/{name}": value for name, value in module.state_dict().items()}
    for index, state in optimiser.state_dict()["state"].items():
        tensors |= {f"optimiser/{index}/{name}": value for name, value in state.items()}
    write_tensors(path, tensors | {"step": torch.tensor(step)})


def _restore(path: Path, module: nn.Module, optimiser: torch.optim.Optimizer) -> int:
    tensors = read_tensors(path)
    module.load_state_dict({name: tensors[f"model/{name}"] for name in module.state_dict()})
    weights = [weight for group in optimiser.param_groups for weight in group["params"]]
    for key, value in tensors.items():
        if key.startswith("optimiser/"):
            _, index, name = key.split("/")
            weight = weights[int(index)]
            # The fused optimiser needs its moments in the memory layout of their weights.
            placed = torch.empty_like(weight).copy_(value) if value.ndim else value.clone()
            optimiser.state[weight][name] = placed.to(weight.device)
    return int(tensors["step"])


def _log(path: Path, step: int, recent: list[dict[str, float]]) -> None:
    means = {name: round(sum(r[name] for r in recent) / len(recent), 5) for name in recent[0]}
    with path.open("a", encoding="utf-8") as log:
        log.write(json.dumps({"step": step, **means}) + "\n")
