"""A stage as an ONNX or an OpenVINO graph, in any precision."""

import io
import logging
import warnings
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from torch import nn

from amodal.runtime.cache import Example
from amodal.runtime.quiet import without_telemetry


def load_nncf() -> Any:
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)  # it looks for CUDA
    with without_telemetry():
        import nncf
    nncf.set_log_level(logging.ERROR)
    return nncf


class Layer(NamedTuple):
    name: str
    kind: str


class Graph(ABC):
    suffix: str
    model: Any  # in fp32

    @abstractmethod
    def __init__(self, module: nn.Module, example: Example) -> None: ...

    @abstractmethod
    def layers(self) -> list[Layer]:
        """In the order in which they run."""

    @abstractmethod
    def write(self, path: Path, half: bool = False) -> None: ...

    def write_int8(self, path: Path, calibration: Sequence[Example], kept: Collection[str]) -> None:
        """Quantise all layers but those named in `kept`."""
        nncf = load_nncf()
        with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
            quantised = nncf.quantize(
                self.model,
                nncf.Dataset(calibration, self._feed),
                preset=nncf.QuantizationPreset.MIXED,
                subset_size=len(calibration),
                # OpenVINO crashes on compiling a lookup in a quantised table.
                ignored_scope=nncf.IgnoredScope(list(kept), types=["Gather"], validate=False),
            )
        self._save(quantised, path)

    @abstractmethod
    def _feed(self, example: Example) -> object: ...

    @abstractmethod
    def _save(self, model: Any, path: Path) -> None: ...


class OpenVinoGraph(Graph):
    suffix = ".xml"

    def __init__(self, module: nn.Module, example: Example) -> None:
        from amodal.runtime import openvino

        self.model, self.save = openvino.convert(module, example), openvino.save
        for number, entry in enumerate(self.model.inputs):
            entry.get_tensor().add_names({f"input{number}"})

    def layers(self) -> list[Layer]:
        return [
            Layer(x.get_friendly_name(), x.get_type_name()) for x in self.model.get_ordered_ops()
        ]

    def write(self, path: Path, half: bool = False) -> None:
        self.save(self.model, path, half)

    def _feed(self, example: Example) -> object:
        return [x.numpy() for x in example]

    def _save(self, model: Any, path: Path) -> None:
        self.save(model, path)


class OnnxGraph(Graph):
    suffix = ".onnx"

    def __init__(self, module: nn.Module, example: Example) -> None:
        import onnx

        from amodal.runtime.onnx import write

        with TemporaryDirectory() as folder:
            write(module, example, Path(folder) / "graph.onnx")
            self.model = onnx.load(Path(folder) / "graph.onnx")

    def layers(self) -> list[Layer]:
        return [Layer(node.name, node.op_type) for node in self.model.graph.node]

    def write(self, path: Path, half: bool = False) -> None:
        if not half:
            self._save(self.model, path)
            return
        from onnxruntime.transformers.float16 import convert_float_to_float16
        from onnxruntime.transformers.onnx_model import OnnxModel

        # Only layers with weights: positions and their arithmetic need every bit.
        others = {kind for _, kind in self.layers()} - {"Conv", "Gemm", "MatMul", "Relu", "MaxPool"}
        model = OnnxModel(
            convert_float_to_float16(self.model, keep_io_types=True, op_block_list=others)
        )
        model.topological_sort()
        self._save(model.model, path)

    def _feed(self, example: Example) -> object:
        from amodal.runtime.onnx import feed

        return feed(self.model.graph.input, example)

    def _save(self, model: Any, path: Path) -> None:
        path.write_bytes(model.SerializeToString())


GRAPHS: dict[str, type[Graph]] = {"openvino": OpenVinoGraph, "onnx": OnnxGraph}
