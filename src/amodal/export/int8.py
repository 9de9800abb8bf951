"""Choosing the layers that can bear INT8."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

from amodal.data.dataset import Dataset
from amodal.errors import InputError
from amodal.export.draft import TOLERANCE, Draft
from amodal.export.graphs import Graph, Layer
from amodal.pipeline.scoring import average_precisions
from amodal.pipeline.segmenter import Segmenter

CONVOLUTIONS, PRODUCTS = {"Conv", "Convolution", "GroupConvolution"}, {"MatMul", "Gemm"}
LAYERS_PER_BLOCK = 8  # at least


@dataclass(frozen=True)
class Block:
    """Consecutive layers of one stage, which are quantised together or not at all."""

    stage: str
    layers: tuple[str, ...]
    is_dense: bool  # whether it has more matrix products than convolutions


def quantise(draft: Draft, data: Dataset, max_loss: float) -> dict[str, dict[str, float]]:
    """Keep the most sensitive blocks in floating point, as few as the loss of AP allows.

    Returns the AP of boxes and of each kind of mask, in eager and as exported.
    """

    def score(segmenter: Segmenter) -> dict[str, float]:
        return {} if draft.model.random else average_precisions(segmenter, data)

    draft.report("Scoring in floating point")
    before, after = score(draft.eager), {}
    if before and max(before.values()) <= max_loss:
        raise InputError(f"{data.path}: the model scores too little on it for a loss to show")
    blocks = {name: blocks_of(name, graph) for name, graph in draft.graphs.items()}
    ranked, written = _by_harm(draft, blocks), dict[str, list[Block]]()

    def write(kept: list[Block]) -> None:
        for name, own in blocks.items():
            spared = [block for block in own if block in kept]
            if written.get(name) == spared:
                continue
            if spared == own:  # OpenVINO computes an fp16 graph in its fastest floats
                draft.write_float(name, "fp16" if draft.runtime.name == "openvino" else "fp32")
            else:
                draft.write_int8(name, [layer for block in spared for layer in block.layers])
                draft.stages[name] |= {"blocks": len(own), "int8_blocks": len(own) - len(spared)}
            written[name] = spared

    def is_good(kept: list[Block]) -> bool:
        draft.report(f"Scoring with {len(ranked) - len(kept)} of {len(ranked)} blocks in INT8")
        write(kept)
        if any(stage["error"] > TOLERANCE["int8"] for stage in draft.stages.values()):
            return False
        aps = after[len(kept)] = score(draft.segmenter())
        return all(before[kind] - aps[kind] <= max_loss for kind in before)

    if (kept := fewest_kept(ranked, is_good)) == ranked:
        raise InputError(f"{draft.model.name}: any INT8 costs over {max_loss} AP; see --max-loss")
    write(kept)
    return {kind: {"eager_AP": before[kind], "AP": ap} for kind, ap in after[len(kept)].items()}


def _by_harm(draft: Draft, blocks: dict[str, list[Block]]) -> list[Block]:
    """All blocks, from the one that causes the largest error when it alone is quantised.

    Dense ones come first: they regress boxes, in which a small error costs much.
    """
    harm = {}
    for name, own in blocks.items():
        for number, block in enumerate(own, 1):
            draft.report(f"Trying block {number} of {len(own)} of {name} in INT8")
            others = [layer for other in own if other != block for layer in other.layers]
            harm[block] = draft.write_int8(name, others, examples=8)
    return sorted(harm, key=lambda block: (not block.is_dense, -harm[block]))


def blocks_of(stage: str, graph: Graph) -> list[Block]:
    """Convolutions and matrix products are split apart. A long graph's first layers, which see
    the picture, stand alone."""
    layers = graph.layers()
    starts = {0, *_starts(layers, CONVOLUTIONS, 6), *_starts(layers, PRODUCTS, 2)}
    bounds = pairwise([*sorted(starts), len(layers)])
    blocks = []
    for start, stop in bounds:
        names, kinds = zip(*layers[start:stop], strict=True)
        products, convolutions = (
            sum(k in group for k in kinds) for group in (PRODUCTS, CONVOLUTIONS)
        )
        blocks.append(Block(stage, names, is_dense=products > convolutions))
    return blocks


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
