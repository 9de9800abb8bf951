"""Scoring a model while it trains."""

from collections.abc import Callable

from accelerate import Accelerator
from accelerate.utils import gather_object

from amodal.data.dataset import Dataset
from amodal.data.results import Results
from amodal.evaluation.evaluator import score
from amodal.models.base import Model, Selection
from amodal.pipeline.scoring import annotate, scorable_kinds, sequences
from amodal.pipeline.segmenter import Segmenter
from amodal.runtime import Runtime


def validator(model: Model, dataset: Dataset, accelerator: Accelerator) -> Callable[[], float]:
    """A function that gives the model's mask AP. The processes share the videos and pictures."""
    kind, runtime = scorable_kinds(model, dataset)[0], Runtime("eager", accelerator.device.type)
    parts = sequences(dataset)
    share = range(accelerator.process_index, len(parts), accelerator.num_processes)

    def validate() -> float:
        segmenter = Segmenter(model, runtime, Selection(model.published_min_score))
        everyone = gather_object([(n, annotate(segmenter, dataset, parts[n])) for n in share])
        found = {i: a for n, lists in everyone for i, a in zip(parts[n], lists, strict=True)}
        return score(dataset, Results(found))[kind]["AP"] or 0.0

    return validate
