"""COCO's greedy matching, for all images, classes, ranges and thresholds at once."""

import numpy as np

from amodal.evaluation.overlaps import Pairs
from amodal.evaluation.tables import Column

MISS, HIT, EXCUSED = 0, 1, 2  # what a result matched: nothing, wanted truth, or ignored truth


def match(
    pairs: Pairs, rank: Column, thresholds: Column, ignored: Column, crowd: Column
) -> tuple[Column, Column]:
    """In the order of `rank`, each result takes the free truth that it overlaps most: an ignored
    one only if there is no other. A crowd is always free.

    There are C settings: C `thresholds`, and truths x C `ignored`. Return the rows of the N
    results that could match anything, and their N x C outcomes.
    """
    result, truth, iou = (column[pairs.iou >= thresholds.min()] for column in pairs)
    order = np.lexsort((truth, iou, result, rank[result]))  # of equals, the later truth wins
    result, truth, iou = result[order], truth[order], iou[order]
    candidates, slot = np.unique(result, return_inverse=True)
    outcome = np.full((len(candidates), len(thresholds)), MISS, np.int8)
    taken = np.zeros(ignored.shape, bool)
    # Results of equal rank are in different groups, so they never want the same truth.
    for turn in np.split(np.arange(len(result)), np.flatnonzero(np.diff(rank[result])) + 1):
        if not len(turn):
            continue
        wanted, count = truth[turn], len(turn)
        allowed = (iou[turn, None] >= thresholds) & ~taken[wanted]
        appeal = np.arange(1, count + 1, dtype=np.int32)[:, None] + ~ignored[wanted] * np.int32(
            count
        )
        starts = np.flatnonzero(np.diff(result[turn], prepend=-1))
        best = np.maximum.reduceat(appeal * allowed, starts)
        outcome[slot[turn[starts]]] = np.where(best > count, HIT, (best > 0) * EXCUSED)
        rows, settings = best.nonzero()
        chosen = wanted[(best[rows, settings] - 1) % count]
        taken[chosen, settings] = ~crowd[chosen]
    return candidates, outcome
