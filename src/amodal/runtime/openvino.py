"""OpenVINO on a CPU: bf16 where the processor has it."""

import threading
import warnings
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from amodal.errors import InputError
from amodal.runtime.cache import Converted, Example, Format, compiled_folder, on_disk
from amodal.runtime.quiet import without_telemetry

with without_telemetry():
    import openvino as ov


def processor() -> str:
    return ov.Core().get_property("CPU", "FULL_DEVICE_NAME").strip()


def native_precision() -> str:
    name = ov.Core().get_property("CPU", "INFERENCE_PRECISION_HINT").get_type_name()
    return {"f32": "fp32", "f16": "fp16"}.get(name, name)


def convert(module: nn.Module, example: Example) -> Any:
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        # Left to itself, it would run the module twice more to check the trace.
        traced = torch.jit.trace(module.eval(), example, check_trace=False)
        return ov.convert_model(traced, example_input=example)


def save(graph: Any, path: Path, half: bool = False) -> None:
    try:
        ov.save_model(graph, path, compress_to_fp16=half)
    except RuntimeError as error:
        raise OSError(f"{path}: cannot be written; is the disk full?") from error


def _write(module: nn.Module, example: Example, path: Path) -> None:
    save(convert(module, example), path)


FORMAT = Format("openvino", ov.__version__, (".xml", ".bin"), _write)


class OpenVinoStage:
    """A graph compiled for the sizes of its first inputs, which is fastest, and for any size
    once it meets a second, or from the start with `any_size`. The two round differently."""

    def __init__(
        self, graph: Path | Converted, workers: int = 1, exact: bool = False, any_size: bool = False
    ) -> None:
        self.graph, self.any_size = graph, any_size
        self.settings: dict[str, Any] = {
            "NUM_STREAMS": workers,
            "INFERENCE_NUM_THREADS": torch.get_num_threads(),  # which OMP_NUM_THREADS limits
            "ENABLE_CPU_PINNING": False,
        }
        self.settings |= {"INFERENCE_PRECISION_HINT": "f32"} if exact else {}
        self.compiled: Any = None
        self.shapes: list[torch.Size] | None = None  # those it is fixed to
        self.idle: list[Any] = []  # requests, each used by one thread at a time
        self.lock = threading.Lock()

    def __call__(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        shapes = [x.shape for x in inputs]
        with self.lock:
            if self.compiled is None or self.shapes not in (None, shapes):
                self._compile(
                    inputs, shapes if self.compiled is None and not self.any_size else None
                )
                # The bindings set themselves up in a first call, and deadlock if two make it.
                return _infer(self.compiled, self.idle, inputs)
            compiled, idle = self.compiled, self.idle
        return _infer(compiled, idle, inputs)

    def _compile(self, example: Example, shapes: list[torch.Size] | None) -> None:
        core = ov.Core()
        with on_disk(self.graph, FORMAT, example) as path:
            try:
                graph = core.read_model(path)
            except RuntimeError as error:
                raise InputError(f"{path}: is not a whole graph") from error
            if shapes:
                graph.reshape(dict(enumerate(map(list, shapes))))
            is_cached = isinstance(self.graph, Converted)
            target = f"{processor()} {native_precision()}"
            with compiled_folder(path, target) if is_cached else nullcontext("") as folder:
                core.set_property({"CACHE_DIR": str(folder)})
                self.compiled = core.compile_model(graph, "CPU", self.settings)
        self.shapes, self.idle = shapes, []


def _infer(compiled: Any, idle: list[Any], inputs: Example) -> tuple[Tensor, ...]:
    try:
        request = idle.pop()
    except IndexError:
        request = compiled.create_infer_request()
    outputs = request.infer([x.numpy() for x in inputs], share_inputs=True)
    idle.append(request)
    return tuple(map(torch.from_numpy, outputs.to_tuple()))
