"""Ways to run a model's stages. A runtime knows no particular model."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from amodal.errors import InputError

Stage = Callable[..., tuple[Tensor, ...]]
RUNTIMES = {"cpu": ("openvino", "eager"), "cuda": ("cuda-graph", "eager")}  # the default first


@dataclass(frozen=True)
class Runtime:
    name: str
    device: str

    @classmethod
    def choose(cls, name: str = "auto", device: str = "auto") -> "Runtime":
        """The fastest that fits what was asked for. What is absent is an error."""
        if device == "auto":
            on_gpu = name == "cuda-graph" or (name != "openvino" and torch.cuda.is_available())
            device = "cuda" if on_gpu else "cpu"
        if device not in RUNTIMES:
            raise InputError(f"device {device}: choose auto, cpu or cuda")
        if name not in ("auto", *RUNTIMES[device]):
            choices = " or ".join(RUNTIMES[device])
            raise InputError(f"runtime {name}: not available on {device}; choose {choices}")
        if device == "cuda" and not torch.cuda.is_available():
            raise InputError("device cuda: PyTorch finds no NVIDIA GPU on this machine")
        return cls(RUNTIMES[device][0] if name == "auto" else name, device)

    @property
    def workers(self) -> int:
        """How many threads should share the compiled stages, for the most frames per second."""
        return {"openvino": min(max(torch.get_num_threads() // 4, 2), 4), "cuda-graph": 2}.get(
            self.name, 1
        )

    def compile(self, module: nn.Module, key: str, workers: int = 1) -> Stage:
        """`module` as a function that `workers` threads may call at once.

        `key` names the stage and its weights, for a compiled form that is kept on disk.
        """
        if self.name == "openvino":
            from amodal.runtime.openvino import OpenVinoStage

            return OpenVinoStage(module, key, workers)
        if self.name == "cuda-graph":
            from amodal.runtime.cuda_graph import CudaGraphStage

            return CudaGraphStage(module)
        return self._eager(module)

    def _eager(self, module: nn.Module) -> Stage:
        module.to(self.device).eval()

        @torch.no_grad()
        def run(*inputs: Tensor) -> tuple[Tensor, ...]:
            return tuple(module(*(x.to(self.device) for x in inputs)))

        return run
