"""From a truth and results to every figure."""

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from amodal.data.dataset import Dataset
from amodal.data.reading import read_dataset
from amodal.data.results import Results, read_results
from amodal.errors import InputError
from amodal.evaluation import precision, shapes
from amodal.evaluation.overlaps import Pairs, image_pairs, track_pairs
from amodal.evaluation.precision import Figures
from amodal.evaluation.protocols import PROTOCOLS, Protocol
from amodal.evaluation.tables import Column, Columns, Layout, Table, first_known

KINDS = "amodal", "visible", "box"


def evaluate(
    truth: str | os.PathLike[str],
    results: str | os.PathLike[str],
    protocol: str = "strict",
    *,
    masks: str = "visible",
    class_agnostic: bool = False,
    hota: bool = False,
) -> dict[str, Any]:
    """Percentages under "amodal", "visible" and "box"; `None` where one cannot be computed.

    `masks="amodal"` is for results whose only mask and box are those of the whole object.
    """
    if protocol not in PROTOCOLS or masks not in ("visible", "amodal"):
        raise InputError(f"protocol is {' or '.join(PROTOCOLS)}, and masks is visible or amodal")
    if hota:
        from amodal.evaluation import identities

        identities.metrics()
    dataset = read_dataset(truth)
    if dataset.format == "run":
        raise InputError(f"{truth}: is a run; the truth comes first, results second")
    read = read_results(results, dataset, class_agnostic)
    if masks == "amodal":
        _take_as_amodal(read)
    return score(dataset, read, protocol, class_agnostic=class_agnostic, hota=hota)


def score(
    dataset: Dataset,
    read: Results,
    protocol: str = "strict",
    *,
    class_agnostic: bool = False,
    hota: bool = False,
) -> dict[str, Any]:
    """`evaluate`, for what is already in memory."""
    layout = Layout(dataset)
    true = Columns({image: image.annotations for image in dataset.images}, layout)
    job = _Job(Columns(read.by_image, layout), true, layout, PROTOCOLS[protocol], hota)
    if class_agnostic:
        job.found.category[:] = true.category[:] = 0
    names = {0: "object"} if class_agnostic else dataset.categories

    report: dict[str, Any] = {}
    by_class = {}
    for kind in KINDS:
        report[kind], classes = job.score(kind)
        by_class[kind] = {names[id]: figures for id, figures in classes.items()}
    notes = read.notes
    if true.has["amodal"].any() and job.found.rows and not job.found.has["amodal"].any():
        notes.append("the results have no amodal masks; if their masks are, add --masks amodal")
    facts = {"protocol": protocol, "boxes": job.box_kinds()[1], "notes": notes}
    return report | {"per_class": by_class} | facts


def _take_as_amodal(results: Results) -> None:
    for one in (one for found in results.by_image.values() for one in found):
        if not (one.amodal or one.amodal_box):
            one.amodal, one.amodal_box, one.visible, one.box = one.visible, one.box, None, None


@dataclass
class _Job:
    found: Columns
    true: Columns
    layout: Layout
    protocol: Protocol
    hota: bool

    def score(self, kind: str) -> tuple[Figures, dict[int, Figures]]:
        figures: Figures = dict.fromkeys([*precision.NAMES, *(f"v{n}" for n in precision.NAMES)])
        figures |= dict.fromkeys(shapes.NAMES if kind == "amodal" else [])
        if (tables := self._tables(kind)) is None:
            return figures, {}
        results, truths = tables
        pairs = image_pairs(results, truths, self.layout)
        overall, by_class = precision.score(results, truths, pairs)
        figures |= overall
        if kind == "amodal":
            figures |= shapes.mean_ious(results, truths, pairs, self.found, self.true)
        if (truths.track >= 0).all() and (results.track >= 0).all():
            figures |= self._score_videos(results, truths, pairs, by_class)
        return figures, by_class

    def _score_videos(
        self, results: Table, truths: Table, pairs: Pairs, by_class: dict[int, Figures]
    ) -> Figures:
        overall, classes = precision.score(*track_pairs(results, truths, self.layout, pairs))
        for id, figures in classes.items():
            by_class[id] |= {f"v{name}": value for name, value in figures.items()}
        figures = {f"v{name}": value for name, value in overall.items()}
        if self.hota:
            from amodal.evaluation import identities

            figures |= identities.score(results, truths, self.layout)
        return figures

    def box_kinds(self) -> tuple[str, str]:
        """Of the results and of the truth: whole boxes if both have them, else like with like."""
        ours, theirs = (
            [k for k in KINDS[:2] if side.has[k].any() or not np.isnan(side.stated_boxes[k]).all()]
            for side in (self.found, self.true)
        )
        shared = [kind for kind in theirs if kind in ours or not ours]
        return (
            (shared[0], shared[0]) if shared else ([*ours, "visible"][0], [*theirs, "visible"][0])
        )

    def _tables(self, kind: str) -> tuple[Table, Table] | None:
        """Results and truths, or `None` if either side does not have this kind of shape."""
        found, true, protocol = self.found, self.true, self.protocol
        ours, theirs = self.box_kinds() if kind == "box" else (kind, kind)
        our_shape, our_extent = _shapes(found, ours, as_boxes=kind == "box")
        their_shape, their_extent = _shapes(true, theirs, as_boxes=kind == "box")
        if np.isnan(their_extent).all() or (found.rows and np.isnan(our_extent).all()):
            return None

        # As in pycocotools, truth is sized as its file states, and a result by its box if any.
        stated = true.numbers("area" if theirs == "visible" else "amodal_area")
        their_area = first_known(stated, true.pixels[theirs], their_extent)
        box_kinds = [ours, "amodal"] if protocol.shares_boxes else [ours]
        box_areas = (found.stated_boxes[part][:, 2:].prod(1) for part in box_kinds)
        our_area = first_known(*box_areas, found.pixels[ours], our_extent)

        wanted = ~(true.occlusion > protocol.max_occlusion)
        offered = np.ones(len(found.rows), bool)
        if theirs == "visible":  # what is wholly hidden has no visible part to find
            wanted &= ~true.is_hidden
            if protocol.credits_hidden and true.has["amodal"].any():
                offered &= ~found.is_hidden
        results = found.table(our_shape, our_extent, our_area, offered)
        if kind == "box":
            scores = first_known(found.numbers("box_score")[results.row], results.score)
            results = replace(results, score=scores)
        return results, true.table(their_shape, their_extent, their_area, wanted)


def _shapes(columns: Columns, kind: str, as_boxes: bool) -> tuple[Column, Column]:
    """Masks or boxes, and their areas, which are NaN where there is none."""
    if not as_boxes:
        return columns.codes[kind], columns.pixels[kind]
    boxes = columns.boxes(kind)
    return boxes, boxes[:, 2:].prod(1)
