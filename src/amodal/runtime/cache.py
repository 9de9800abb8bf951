"""Converted stages, kept on disk so that each is converted once."""

import hashlib
import inspect
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from torch import Tensor, nn
from torch.jit._trace import TracerWarning

from amodal.files import cache_folder, flush_to_disk

MAX_CACHED = 6 * 2**30  # bytes, for each format
MAX_COMPILED = 4  # forms of each graph
Example = tuple[Tensor, ...]
# `catch_warnings` does not hold around a trace: a thread that reads pictures can undo it.
warnings.filterwarnings("ignore", r"`torch\.jit\.|You are using the legacy TorchScript")
warnings.filterwarnings("ignore", category=TracerWarning, module=r"amodal\.")


@dataclass(frozen=True)
class Format:
    name: str
    version: str  # of the converter
    suffixes: tuple[str, ...]  # the first is that of the file to open
    write: Callable[[nn.Module, Example, Path], None]


@dataclass(frozen=True)
class Converted:
    """A module that becomes a graph when its first inputs are known."""

    module: nn.Module
    key: str
    stand_in: Callable[[], nn.Module] | None = None  # made only if the graph is not on disk

    def digest(self, version: str) -> str:
        """Changes with the weights, the code and tables behind the module, and the converter."""
        digest = hashlib.sha256(f"{self.key} {version} {self.module!r}".encode())
        kinds = {type(part) for part in self.module.modules()}
        files = (inspect.getfile(k) for k in kinds if not k.__module__.startswith("torch"))
        folders = {Path(file).parent for file in files}
        patterns = "*.py", "*/*.safetensors"
        for source in sorted(path for f in folders for p in patterns for path in f.glob(p)):
            digest.update(source.read_bytes())
        return digest.hexdigest()[:32]


@contextmanager
def on_disk(graph: Path | Converted, format: Format, example: Example) -> Iterator[Path]:
    """The graph's file, which no other process removes during the block."""
    if isinstance(graph, Path):
        yield graph
        return
    folder = cache_folder(format.name)
    folder.mkdir(parents=True, exist_ok=True)
    finished = folder / f"{graph.digest(format.version)}.done"  # it marks the others as whole
    files = [finished.with_suffix(suffix) for suffix in format.suffixes]
    with FileLock(folder / "converting.lock"):
        if not all(path.exists() for path in (finished, *files)):
            finished.unlink(missing_ok=True)
            format.write(graph.stand_in() if graph.stand_in else graph.module, example, files[0])
        finished.touch()
        _prune(folder)
        yield files[0]


@contextmanager
def compiled_folder(graph: Path, processor: str) -> Iterator[Path]:
    """Where OpenVINO may keep what it compiles from a cached graph, for each size of input."""
    # Machines may share a cache, and what is compiled for one processor fails on another.
    folder = graph.with_suffix(f".{hashlib.sha256(processor.encode()).hexdigest()[:8]}.compiled")
    # It would run a file that a power cut left with a hole.
    _remove(blob for blob in folder.glob("*.blob") if not blob.with_suffix(".whole").exists())
    yield folder
    for age, blob in enumerate(_newest_first(folder.glob("*.blob"))):
        mark = blob.with_suffix(".whole")
        if age >= MAX_COMPILED:
            _remove([mark, blob])
        elif not mark.exists():
            blob.chmod(0o600)  # Windows cannot remove it while it is read-only
            flush_to_disk(blob)
            mark.touch()


def _prune(folder: Path) -> None:
    """Keep the graphs that were used last."""
    total = 0
    for mark in _newest_first(folder.glob("*.done")):
        others = (*folder.glob(f"{mark.stem}.*/*"), *folder.glob(f"{mark.stem}.*"))
        files = [mark, *(path for path in others if path != mark)]
        is_newest, total = not total, total + sum(path.stat().st_size for path in files)
        if total > MAX_CACHED and not is_newest:
            _remove(files)


def _newest_first(paths: Iterable[Path]) -> list[Path]:
    return sorted(paths, key=lambda path: -path.stat().st_mtime)


def _remove(paths: Iterable[Path]) -> None:
    for path in paths:
        with suppress(OSError):  # Windows keeps a graph that another process has open
            path.rmdir() if path.is_dir() else path.unlink()
