"""How well whole shapes, and their hidden regions alone, are drawn."""

from statistics import fmean

import numpy as np
from hotcoco import mask as coco

from amodal.data.rle import Rle
from amodal.evaluation.overlaps import Pairs
from amodal.evaluation.precision import Figures
from amodal.evaluation.tables import Columns, Table

NAMES = ["mIoU", "mIoU_hidden"]


def mean_ious(
    results: Table, truths: Table, pairs: Pairs, found: Columns, true: Columns
) -> Figures:
    """Pair objects one to one, the best amodal IoU first. An object without a pair counts as 0."""
    scored = ~(truths.crowd | truths.ignored)
    partners: dict[int, tuple[int, float]] = {}
    used = set()
    order = np.argsort(-pairs.iou, kind="stable")
    for result, truth, iou in zip(*(column[order].tolist() for column in pairs), strict=True):
        if scored[truth] and truth not in partners and result not in used:
            partners[truth] = result, iou
            used.add(result)
    whole, hidden = [], []
    can_split = found.has["visible"].any() or not len(results)
    for truth in np.flatnonzero(scored).tolist():
        result, iou = partners.get(truth, (None, 0.0))
        whole.append(iou)
        row = truths.row[truth]
        if can_split and true.pixels["visible"][row] < true.pixels["amodal"][row]:
            theirs = _masks(true, row)
            hidden.append(
                0 if result is None else _hidden_iou(_masks(found, results.row[result]), theirs)
            )
    means = (100 * fmean(values) if values else None for values in (whole, hidden))
    return dict(zip(NAMES, means, strict=True))


def _masks(columns: Columns, row: int) -> list[Rle]:
    """The amodal mask, then the visible one if there is any."""
    image = columns.layout.images[columns.unit[row]]
    return [image.rle(code) for kind in ("amodal", "visible") if (code := columns.codes[kind][row])]


def _hidden_iou(ours: list[Rle], theirs: list[Rle]) -> float:
    def beyond(whole: Rle, shown: list[Rle]) -> int:
        """The area of `whole` outside all of `shown`."""
        if not shown:
            return coco.area(whole)
        return int(coco.area(coco.merge([whole, *shown]))) - int(coco.area(coco.merge(shown)))

    shared = beyond(coco.merge([ours[0], theirs[0]], intersect=True), ours[1:] + theirs[1:])
    return shared / max(beyond(ours[0], ours[1:]) + beyond(theirs[0], theirs[1:]) - shared, 1)
