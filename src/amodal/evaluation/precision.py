"""Average precision and recall, of objects in images or of tracks in videos."""

import numpy as np

from amodal.evaluation.matching import HIT, MISS, match
from amodal.evaluation.overlaps import Pairs, grouped, groups, ranks
from amodal.evaluation.protocols import MAX_RESULTS, OCCLUSIONS, RECALLS, SIZES, THRESHOLDS
from amodal.evaluation.tables import Column, Table

Figures = dict[str, float | None]

# A setting is a range and a threshold. Occlusion ranges are scored at an IoU of 0.5 alone.
RANGES = ["all", *SIZES, *OCCLUSIONS]
_RANGE = np.array([*np.repeat(range(1 + len(SIZES)), 10), *range(1 + len(SIZES), len(RANGES))])
_THRESHOLD = np.array([*np.tile(THRESHOLDS, 1 + len(SIZES)), *[0.5] * len(OCCLUSIONS)])
_LIMITS = 1, 10, MAX_RESULTS


def _settings(name: str, threshold: float | None = None) -> Column:
    in_range = np.equal(_RANGE, RANGES.index(name))
    return in_range if threshold is None else in_range & np.isclose(_THRESHOLD, threshold)


PRECISIONS = {"AP": _settings("all"), "AP50": _settings("all", 0.5), "AP75": _settings("all", 0.75)}
PRECISIONS |= {f"AP_{name}": _settings(name) for name in SIZES}
PRECISIONS |= {f"AP50_{name}": _settings(name, 0.5) for name in (*SIZES, *OCCLUSIONS)}
RECALL_FIGURES = {f"AR{limit}": (n, _settings("all")) for n, limit in enumerate(_LIMITS)}
RECALL_FIGURES |= {f"AR_{name}": (-1, _settings(name)) for name in SIZES}
NAMES = [*PRECISIONS, *RECALL_FIGURES]


def score(results: Table, truths: Table, pairs: Pairs) -> tuple[Figures, dict[int, Figures]]:
    """Percentages over all classes that have truth, and for each of them."""
    keys = groups(results)
    rank = ranks(keys, np.lexsort((-results.score, keys)))
    wanted = _in_sizes(truths.area) + [
        (truths.occlusion >= low) & (truths.occlusion <= high) for low, high in OCCLUSIONS.values()
    ]
    counted = (np.transpose(wanted) & ~(truths.crowd | truths.ignored)[:, None])[:, _RANGE]
    early = rank[pairs.result] < MAX_RESULTS
    pairs = Pairs(*(column[early] for column in pairs))
    candidates, outcomes = match(pairs, rank, _THRESHOLD, ~counted, truths.crowd)
    slot = np.full(len(results), -1)
    slot[candidates] = range(len(candidates))
    # An unmatched result is an error in its own size range, and in every occlusion range.
    blamed = np.transpose(_in_sizes(results.area) + [np.ones(len(results), bool)] * len(OCCLUSIONS))

    order = np.lexsort((results.unit, -results.score))
    order = order[rank[order] < MAX_RESULTS]
    classes = np.unique(truths.category)
    precision = np.full((len(classes), len(_RANGE)), np.nan)
    recall = np.full((len(classes), len(_LIMITS), len(_RANGE)), np.nan)
    members = grouped(results.category[order], classes), grouped(truths.category, classes)
    for index, (ours, theirs) in enumerate(zip(*members, strict=True)):
        rows, totals = order[ours], counted[theirs].sum(0)
        places = np.flatnonzero(slot[rows] >= 0)
        outcome, blame = outcomes[slot[rows[places]]], blamed[rows]
        # Errors so far: all that can be blamed, less those among them that matched something.
        cleared = (blame[places][:, _RANGE] & (outcome != MISS)).cumsum(0)
        errors = blame.cumsum(0)[places][:, _RANGE] - cleared
        hits = outcome == HIT
        for setting in np.flatnonzero(totals):
            found, total = hits[:, setting], totals[setting]
            precision[index, setting] = _average_precision(errors[found, setting], total)
            recall[index, :, setting] = (rank[rows[places[found]], None] < _LIMITS).sum(0) / total

    def figures(chosen: Column) -> Figures:
        values = {name: precision[chosen][:, where] for name, where in PRECISIONS.items()}
        values |= {name: recall[chosen, n][:, where] for name, (n, where) in RECALL_FIGURES.items()}
        known = {name: x[~np.isnan(x)] for name, x in values.items()}
        return {name: 100 * float(x.mean()) if x.size else None for name, x in known.items()}

    by_class = {int(id): figures(classes == id) for id in classes}
    return figures(np.ones(len(classes), bool)), by_class


def _in_sizes(area: Column) -> list[Column]:
    return [
        np.ones(len(area), bool),
        *((area >= low) & (area <= high) for low, high in SIZES.values()),
    ]


def _average_precision(errors: Column, total: int) -> float:
    """From the number of errors before each hit: the best precision at or past each recall."""
    hits = np.arange(1, len(errors) + 1)
    best = np.maximum.accumulate((hits / (hits + errors))[::-1])[::-1]
    return float(np.append(best, 0)[np.searchsorted(hits / total, RECALLS)].mean())
