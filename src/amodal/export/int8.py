"""Choosing the layers that can bear INT8."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

from amodal.export.graphs import Graph, Layer

CONVOLUTIONS, PRODUCTS = {"Conv", "Convolution", "GroupConvolution"}, {"MatMul", "Gemm"}
LAYERS_PER_BLOCK = 8  # at least


@dataclass(frozen=True)
class Block:
    """Consecutive layers of one stage, which are quantised together or not at all."""

    stage: str
    layers: tuple[str, ...]


def blocks_of(stage: str, graph: Graph) -> list[Block]:
    """Convolutions and matrix products are split apart. A long graph's first layers, which see
    the picture, stand alone."""
    layers = graph.layers()
    starts = {0, *_starts(layers, CONVOLUTIONS, 6), *_starts(layers, PRODUCTS, 2)}
    bounds = pairwise([*sorted(starts), len(layers)])
    return [Block(stage, tuple(layer.name for layer in layers[a:b])) for a, b in bounds]


def _starts(layers: list[Layer], kinds: set[str], most: int) -> list[int]:
    places = [n for n, layer in enumerate(layers) if layer.kind in kinds]
    count = min(len(places) // LAYERS_PER_BLOCK, most)
    starts = [places[len(places) * n // count] for n in range(count)]
    return [places[1], *starts[1:]] if kinds is CONVOLUTIONS and starts else starts


def fewest_kept(ranked: list[Block], is_good: Callable[[list[Block]], bool]) -> list[Block]:
    """The shortest start of `ranked` that can be kept in floating point, found by bisection."""
    low, high = -1, len(ranked)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if is_good(ranked[:middle]) else (middle, high)
    return ranked[:high]
