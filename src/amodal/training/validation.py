"""Scoring a model while it trains."""

from collections.abc import Callable

from accelerate import Accelerator
from accelerate.utils import gather_object

from amodal.data.dataset import Dataset
from amodal.data.results import Results
from amodal.errors import InputError
from amodal.evaluation.evaluator import score
from amodal.models.base import Model, Selection
from amodal.pipeline.pictures import category_ids
from amodal.pipeline.scoring import annotate, mask_ap
from amodal.pipeline.segmenter import Segmenter
from amodal.runtime import Runtime


def validator(model: Model, dataset: Dataset, accelerator: Accelerator) -> Callable[[], float]:
    """A function that gives the model's mask AP. The processes share the pictures."""
    dataset.require_pictures()
    category_ids(dataset, model.categories)
    share = range(accelerator.process_index, len(dataset.images), accelerator.num_processes)
    runtime, wanted = (
        Runtime("eager", accelerator.device.type),
        Selection(model.published_min_score),
    )

    def validate() -> float:
        ours = annotate(
            Segmenter(model, runtime, wanted), dataset, (dataset.images[n] for n in share)
        )
        everyone = gather_object(list(zip(share, ours, strict=True)))
        figures = score(dataset, Results({dataset.images[n]: found for n, found in everyone}))
        if (ap := mask_ap(figures)) is None:
            raise InputError(f"{dataset.path}: has no masks of the kind that {model.name} predicts")
        return ap

    return validate
