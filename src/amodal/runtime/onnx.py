"""ONNX Runtime, on a CPU, on CUDA, or through its TensorRT provider."""

import hashlib
import threading
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from amodal.errors import InputError, reason
from amodal.files import cache_folder
from amodal.runtime.cache import Converted, Example, Format, on_disk
from amodal.runtime.quiet import without_telemetry

with without_telemetry():
    import onnxruntime as ort

ort.disable_telemetry_events()  # Windows' own tracing ignores the variable
__all__ = ["OnnxStage", "feed", "ort", "write"]
OPSET = 18


def write(module: nn.Module, example: Example, path: Path) -> None:
    """Every axis of every input may vary."""
    axes = {f"input{n}": {a: f"input{n}_{a}" for a in range(x.ndim)} for n, x in enumerate(example)}
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            module.cpu().eval(),
            tuple(x.cpu() for x in example),
            path,
            input_names=list(axes),
            dynamic_axes=axes,
            opset_version=OPSET,
            dynamo=False,
        )


def feed(entries: Iterable[Any], inputs: Example) -> dict[str, Any]:
    """A graph leaves out the inputs that it does not use."""
    return {e.name: inputs[int(e.name.removeprefix("input"))].cpu().numpy() for e in entries}


FORMAT = Format("onnx", f"{torch.__version__} {OPSET}", (".onnx",), write)


class OnnxStage:
    def __init__(self, graph: Path | Converted, provider: str, stored: str | None = None) -> None:
        self.graph, self.provider, self.stored = graph, provider, stored
        self.session: Any = None
        self.lock = threading.Lock()

    def __call__(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        with self.lock:
            if self.session is None:
                with on_disk(self.graph, FORMAT, inputs) as path:
                    self.session = self._start(path)
        outputs = self.session.run(None, feed(self.session.get_inputs(), inputs))
        return tuple(map(torch.from_numpy, outputs))

    def _start(self, path: Path) -> Any:
        options, providers = ort.SessionOptions(), list[Any]([self.provider])
        options.log_severity_level, options.intra_op_num_threads = 3, torch.get_num_threads()
        # Idle threads of one stage would otherwise take the cores from the next.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        if self.provider.startswith("Tensorrt"):
            providers = [(self.provider, self._engine_settings(path)), "CUDAExecutionProvider"]
        try:
            session = ort.InferenceSession(path, options, providers, enable_fallback=False)
        except Exception as error:  # its errors have no common base
            raise InputError(f"{path}: ONNX Runtime cannot load it: {reason(error)}") from error
        if session.get_providers()[0] != self.provider:
            raise InputError(f"{self.provider}: ONNX Runtime could not load its libraries")
        return session

    def _engine_settings(self, path: Path) -> dict[str, object]:
        """Engines are cached by a graph's content, as TensorRT's own key leaves weights out."""
        with path.open("rb") as file:
            folder = cache_folder("tensorrt") / hashlib.file_digest(file, "sha256").hexdigest()[:32]
        folder.mkdir(parents=True, exist_ok=True)
        return {
            "trt_engine_cache_enable": True,
            "trt_engine_cache_path": str(folder),
            "trt_fp16_enable": self.stored != "fp32",
            "trt_int8_enable": self.stored == "int8",
        }
