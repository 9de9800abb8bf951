"""OpenVINO on a CPU: converted once, cached on disk, bf16 where the processor has it."""

import hashlib
import inspect
import sys
import threading
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from torch import Tensor, nn

from amodal.files import cache_folder

# OpenVINO reports its own import and every conversion. When it cannot import its telemetry
# package it binds a silent stand-in, for this process only.
_telemetry = sys.modules.get("openvino_telemetry")
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
try:
    import openvino as ov
finally:
    del sys.modules["openvino_telemetry"]
    if _telemetry:
        sys.modules["openvino_telemetry"] = _telemetry

MAX_CACHED = 6 * 2**30  # bytes
SUFFIXES = ".done", ".xml", ".bin"  # the first marks the others as whole


class OpenVinoStage:
    """A module compiled for the sizes of its first inputs, which is fastest, and for any size
    once it meets a second."""

    def __init__(self, module: nn.Module, key: str, workers: int = 1) -> None:
        self.module = module.eval()
        self.path = cache_folder("openvino") / f"{_cache_key(module, key)}.xml"
        self.settings = {"NUM_STREAMS": workers, "ENABLE_CPU_PINNING": False}
        self.compiled: Any = None
        self.shapes: list[torch.Size] | None = None  # those it is fixed to
        self.idle: list[Any] = []  # requests, each used by one thread at a time
        self.lock = threading.Lock()

    def __call__(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        shapes = [x.shape for x in inputs]
        with self.lock:
            if self.compiled is None or self.shapes not in (None, shapes):
                self._compile(inputs, shapes if self.compiled is None else None)
                # The bindings set themselves up in a first call, and deadlock if two make it.
                return _infer(self.compiled, self.idle, inputs)
            compiled, idle = self.compiled, self.idle
        return _infer(compiled, idle, inputs)

    def _compile(self, example: tuple[Tensor, ...], shapes: list[torch.Size] | None) -> None:
        core, finished = ov.Core(), self.path.with_suffix(".done")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path.parent / "converting.lock"):
            if not all(self.path.with_suffix(suffix).exists() for suffix in SUFFIXES):
                finished.unlink(missing_ok=True)
                with warnings.catch_warnings(action="ignore"), torch.no_grad():
                    converted = ov.convert_model(self.module, example_input=example)
                try:
                    ov.save_model(converted, self.path, compress_to_fp16=False)
                except RuntimeError as error:
                    raise OSError(f"{self.path}: cannot be written; is the disk full?") from error
            finished.touch()
            _prune(self.path.parent)
            graph = core.read_model(self.path)
        if shapes:
            graph.reshape(dict(enumerate(map(list, shapes))))
        self.compiled = core.compile_model(graph, "CPU", self.settings)
        self.shapes, self.idle = shapes, []


def _infer(compiled: Any, idle: list[Any], inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    try:
        request = idle.pop()
    except IndexError:
        request = compiled.create_infer_request()
    outputs = request.infer([x.numpy() for x in inputs], share_inputs=True)
    idle.append(request)
    return tuple(map(torch.from_numpy, outputs.to_tuple()))


def _prune(folder: Path) -> None:
    """Keep the graphs that were used last."""
    total = 0
    for mark in sorted(folder.glob("*.done"), key=lambda path: -path.stat().st_mtime):
        total += sum(path.stat().st_size for path in folder.glob(f"{mark.stem}.*"))
        for suffix in SUFFIXES if total > MAX_CACHED else ():
            with suppress(OSError):  # Windows keeps a graph that another process has open
                mark.with_suffix(suffix).unlink()


def _cache_key(module: nn.Module, key: str) -> str:
    """Changes with the weights, the code that defines the module, and OpenVINO's version."""
    digest = hashlib.sha256(f"{key} {ov.__version__} {module!r}".encode())
    kinds = {type(part) for part in module.modules()}
    folders = {
        Path(inspect.getfile(k)).parent for k in kinds if not k.__module__.startswith("torch")
    }
    for source in sorted(path for folder in folders for path in folder.glob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:32]
