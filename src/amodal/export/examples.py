"""What each stage of a model is really given, and how far a graph's answers are from eager's."""

from collections.abc import Iterable, Sequence
from functools import partial

import torch
from torch import Tensor

from amodal.pipeline.segmenter import Segmenter
from amodal.runtime import Stage
from amodal.runtime.cache import Example
from amodal.structures import Picture

MAX_BYTES = 2**30  # of one stage's examples


def record(eager: Segmenter, pictures: Iterable[Picture]) -> dict[str, list[Example]]:
    examples: dict[str, list[Example]] = {name: [] for name in eager.stages}

    def recording(name: str, *inputs: Tensor) -> tuple[Tensor, ...]:
        stored = sum(x.nbytes for example in examples[name] for x in example)
        if stored < MAX_BYTES or len(examples[name]) < 2:
            examples[name].append(tuple(x.contiguous().clone() for x in inputs))
        return eager.stages[name](*inputs)

    run = {name: partial(recording, name) for name in examples}
    for picture in pictures:
        memory = eager.model.follow(picture, run, eager.wanted, None)[1]
        if eager.model.stateful:  # the next frame takes another path
            eager.model.follow(picture[:, 4:].copy(), run, eager.wanted, memory)
    return examples


def error(stage: Stage, examples: Sequence[Example], answers: Sequence[Example]) -> float:
    """The worst relative error of any output, by its root mean square."""
    errors = [
        (ours - theirs).norm() / theirs.norm().clamp(min=1e-9)
        if ours.shape == theirs.shape
        else torch.inf
        for example, wanted in zip(examples, answers, strict=True)
        for ours, theirs in zip(stage(*example), wanted, strict=True)
    ]
    return float(torch.tensor(errors).nan_to_num(torch.inf).max())
