"""fp16 CUDA graphs: a stage's kernels are recorded once for each input size, then replayed."""

import copy
import threading
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

MAX_GRAPHS = 16
_ONE_AT_A_TIME = threading.Lock()  # recording must not meet other work, and replays share buffers


class CudaGraphStage:
    def __init__(self, module: nn.Module) -> None:
        self.device = torch.cuda.current_device()  # other threads would default to the first
        self.module = copy.deepcopy(module).eval().to("cuda")
        self.pool = torch.cuda.graph_pool_handle()  # sizes share memory, as outputs are copied
        for layer in self.module.modules():
            if isinstance(layer, nn.Conv2d):
                layer.to(torch.half, memory_format=torch.channels_last)  # type: ignore[call-overload]
            elif isinstance(layer, nn.Linear):
                layer.half()
        self.graphs: OrderedDict[tuple[torch.Size, ...], _Graph] = OrderedDict()

    @torch.no_grad()
    def __call__(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        shapes = tuple(x.shape for x in inputs)
        with _ONE_AT_A_TIME, torch.cuda.device(self.device):
            graph = self.graphs.pop(shapes, None) or _Graph(self.module, inputs, self.pool)
            self.graphs[shapes] = graph
            if len(self.graphs) > MAX_GRAPHS:
                self.graphs.popitem(last=False)
            return graph.replay(inputs)


class _Graph:
    def __init__(self, module: nn.Module, example: Sequence[Tensor], pool: Any) -> None:
        self.inputs = [x.to("cuda", copy=True) for x in example]
        self.graph = torch.cuda.CUDAGraph()
        # Autocast keeps normalisation and sampling coordinates in fp32.
        with torch.autocast("cuda", torch.half, cache_enabled=False):
            side = torch.cuda.Stream()
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                for _ in range(3):  # libraries choose kernels and allocate on their first calls
                    module(*self.inputs)
            torch.cuda.current_stream().wait_stream(side)
            with torch.cuda.graph(self.graph, pool, capture_error_mode="thread_local"):
                self.outputs = module(*self.inputs)

    def replay(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        for buffer, x in zip(self.inputs, inputs, strict=True):
            buffer.copy_(x)
        self.graph.replay()
        return tuple(x.clone() for x in self.outputs)
