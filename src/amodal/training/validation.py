"""Scoring a model while it trains."""

from collections.abc import Callable

from accelerate import Accelerator
from accelerate.utils import gather_object

from amodal.data.dataset import Dataset
from amodal.data.formats import coco
from amodal.data.results import Results
from amodal.errors import InputError
from amodal.evaluation.evaluator import score
from amodal.models.base import Model, Selection
from amodal.pipeline.pictures import category_ids
from amodal.runtime import Runtime


def validator(model: Model, dataset: Dataset, accelerator: Accelerator) -> Callable[[], float]:
    """A function that gives the model's amodal mask AP, or failing that its visible mask AP."""
    dataset.require_pictures()
    ids, count = category_ids(dataset, model.categories), accelerator.num_processes

    def validate() -> float:
        runtime, wanted = (
            Runtime("eager", accelerator.device.type),
            Selection(model.published_min_score),
        )
        stages = {name: runtime.compile(stage, name) for name, stage in model.stages().items()}
        ours = {}
        for n in range(accelerator.process_index, len(dataset.images), count):
            image = dataset.images[n]
            ours[n] = coco.annotations(
                image, model.predict(dataset.picture(image), stages, wanted), ids
            )
        found = {dataset.images[n]: part for n, part in gather_object(list(ours.items()))}
        figures = score(dataset, Results(found))
        known = [x for kind in ("amodal", "visible") if (x := figures[kind]["AP"]) is not None]
        if not known:
            raise InputError(f"{dataset.path}: has no masks of the kind that {model.name} predicts")
        return known[0]

    return validate
