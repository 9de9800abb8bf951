"""Ways to run a model's stages. A runtime knows no particular model."""

import platform
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor, nn

from amodal.errors import InputError
from amodal.runtime.cache import Converted

Stage = Callable[..., tuple[Tensor, ...]]
RUNTIMES = {  # the default first
    "cpu": ("openvino", "eager", "onnx"),
    "cuda": ("cuda-graph", "eager", "onnx", "tensorrt"),
}


@dataclass(frozen=True)
class Runtime:
    name: str
    device: str

    @classmethod
    def choose(cls, name: str = "auto", device: str = "auto") -> "Runtime":
        """The fastest that fits what was asked for. What is absent is an error."""
        if name in ("onnx", "tensorrt") and not find_spec("onnxruntime"):
            raise InputError(f"runtime {name}: needs ONNX Runtime: pip install 'amodal[export]'")
        if device == "auto":
            has_gpu = torch.cuda.is_available() and (
                name != "onnx" or cls(name, "cuda")._is_built()
            )
            needs_gpu = name not in ("auto", *RUNTIMES["cpu"])
            device = "cuda" if needs_gpu or (has_gpu and name != "openvino") else "cpu"
        if device not in RUNTIMES:
            raise InputError(f"device {device}: choose auto, cpu or cuda")
        if name not in ("auto", *RUNTIMES[device]):
            choices = " or ".join(RUNTIMES[device])
            raise InputError(f"runtime {name}: not available on {device}; choose {choices}")
        if device == "cuda" and not torch.cuda.is_available():
            asked = "device cuda" if name == "auto" else f"runtime {name} on cuda"
            raise InputError(f"{asked}: PyTorch finds no NVIDIA GPU on this machine")
        chosen = cls(RUNTIMES[device][0] if name == "auto" else name, device)
        if name in ("onnx", "tensorrt") and not chosen._is_built():
            raise InputError(f"runtime {name} on cuda: needs onnxruntime-gpu, not onnxruntime")
        return chosen

    @property
    def workers(self) -> int:
        """How many threads should share the compiled stages, for the most frames per second."""
        return {"openvino": min(max(torch.get_num_threads() // 4, 2), 4), "cuda-graph": 2}.get(
            self.name, 1
        )

    @property
    def remembers_sizes(self) -> bool:
        """Whether a stage's speed and rounding depend on the sizes that it has met."""
        return self.name == "openvino"

    @property
    def favours_int8(self) -> bool:
        return self.name == "openvino" and platform.machine().lower() in ("x86_64", "amd64")

    def precision(self, stored: str | None = None) -> str:
        """What it computes in: for a module, or for a graph that was exported as `stored`."""
        if self.name == "openvino" and stored in (None, "fp16"):
            from amodal.runtime.openvino import native_precision

            return native_precision()
        return stored or ("fp16" if self.name in ("cuda-graph", "tensorrt") else "fp32")

    def compile(
        self, module: nn.Module, key: str, workers: int = 1, any_size: bool = False
    ) -> Stage:
        """`module` as a function that `workers` threads may call at once.

        `key` names the stage and its weights, for a compiled form that is kept on disk.
        `any_size` says that the sizes of its inputs will vary.
        """
        if self.name == "eager":
            return self._eager(module)
        if self.name == "cuda-graph":
            from amodal.runtime.cuda_graph import CudaGraphStage

            return CudaGraphStage(module)
        return self.open(Converted(module, key), workers=workers, any_size=any_size)

    def open(
        self,
        graph: Path | Converted,
        stored: str | None = None,
        workers: int = 1,
        any_size: bool = False,
    ) -> Stage:
        """`compile`, for an exported graph whose precision is `stored`."""
        if self.name == "openvino":
            from amodal.runtime.openvino import OpenVinoStage

            return OpenVinoStage(graph, workers, exact=stored == "fp32", any_size=any_size)
        from amodal.runtime.onnx import OnnxStage

        return OnnxStage(graph, self._provider, stored)

    @property
    def _provider(self) -> str:
        kind = "Tensorrt" if self.name == "tensorrt" else self.device.upper()
        return f"{kind}ExecutionProvider"

    def _is_built(self) -> bool:
        from amodal.runtime.onnx import ort

        return self._provider in ort.get_available_providers()

    def _eager(self, module: nn.Module) -> Stage:
        device = torch.empty(0, device=self.device).device  # by number, for other threads
        module.to(device).eval()

        @torch.no_grad()
        def run(*inputs: Tensor) -> tuple[Tensor, ...]:
            return tuple(module(*(x.to(device) for x in inputs)))

        return run
