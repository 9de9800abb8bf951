"""Which results overlap which truths, and by how much: in images, and over whole tracks."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from hotcoco.primitives import bbox_iou, mask_iou

from amodal.evaluation.tables import Column, Layout, Table


class Pairs(NamedTuple):
    result: Column  # rows of the two tables
    truth: Column
    iou: Column


def groups(table: Table) -> Column:
    """A number for each class in each image or video."""
    return (table.unit.astype(np.int64) << 32) + table.category


def grouped(keys: Column, wanted: Column) -> Iterator[Column]:
    """The rows that have each wanted key, in their own order."""
    order = np.argsort(keys, kind="stable")
    starts, ends = (
        np.searchsorted(keys[order], wanted, side).tolist() for side in ("left", "right")
    )
    return (order[start:end] for start, end in zip(starts, ends, strict=True))


def ranks(groups: Column, order: Column) -> Column:
    """Each row's place in its group, given an `order` that is sorted by group."""
    rank = np.empty(len(groups), np.int64)
    rank[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return rank


def iou_matrix(
    results: Table, truths: Table, ours: Column, theirs: Column, layout: Layout
) -> Column:
    """Against a crowd, it is the share of the result that lies inside."""
    crowd = truths.crowd[theirs]
    if results.shape.ndim == 2:
        return bbox_iou(results.shape[ours], truths.shape[theirs], crowd)
    found = layout.rles(results.unit[ours], results.shape[ours])
    return mask_iou(found, layout.rles(truths.unit[theirs], truths.shape[theirs]), crowd)


def image_pairs(results: Table, truths: Table, layout: Layout) -> Pairs:
    """Every overlapping pair of one class in one image."""
    keys = groups(results), groups(truths)
    shared = np.intersect1d(*keys)
    found = [(np.zeros(0, int), np.zeros(0, int), np.zeros(0))]
    for ours, theirs in zip(grouped(keys[0], shared), grouped(keys[1], shared), strict=True):
        iou = iou_matrix(results, truths, ours, theirs, layout)
        rows, columns = iou.nonzero()
        found.append((ours[rows], theirs[columns], iou[rows, columns]))
    return Pairs(*map(np.concatenate, zip(*found, strict=True)))


def track_pairs(
    results: Table, truths: Table, layout: Layout, pairs: Pairs
) -> tuple[Table, Table, Pairs]:
    """Tracks, whose IoU is the sum of their intersections over the sum of their unions."""
    (found, of_result), (true, of_truth) = _tracks(results, layout), _tracks(truths, layout)
    relabelled = [
        replace(table, category=tracks.category[index], crowd=np.zeros(len(table), bool))
        for table, tracks, index in ((results, found, of_result), (truths, true, of_truth))
    ]
    is_steady = (relabelled[0].category == results.category).all()
    if truths.crowd.any() or not is_steady or (relabelled[1].category != truths.category).any():
        pairs = image_pairs(relabelled[0], relabelled[1], layout)
    shared = (
        (results.extent[pairs.result] + truths.extent[pairs.truth]) * pairs.iou / (1 + pairs.iou)
    )
    shared = shared.round(0 if results.shape.ndim == 1 else 9)
    keys = of_result[pairs.result] * len(true) + of_truth[pairs.truth]
    keys, index = np.unique(keys, return_inverse=True)
    ours, theirs = np.divmod(keys, max(len(true), 1))
    shared = np.bincount(index, shared, len(keys))
    union = found.extent[ours] + true.extent[theirs] - shared
    return found, true, Pairs(ours, theirs, shared / union)


def _tracks(table: Table, layout: Layout) -> tuple[Table, Column]:
    """A row for each track, and for each row of `table` its track's."""
    by_time = np.argsort(layout.frame[table.unit], kind="stable")
    _, firsts = np.unique(table.track[by_time], return_index=True)
    tracks = table[by_time[firsts]]  # a track has the class of its first frame
    index = np.searchsorted(tracks.track, table.track)

    def mean(values: Column, counted: Column, otherwise: float) -> Column:
        total = np.bincount(index, np.where(counted, values, 0), len(tracks))
        count = np.bincount(index, counted, len(tracks))
        return np.where(count > 0, total / count.clip(1), otherwise)

    # Its occlusion is the mean over the more occluded half of its frames.
    rated = np.bincount(index, ~np.isnan(table.occlusion), len(tracks))
    rank = ranks(index, np.lexsort((-table.occlusion, index)))
    # Summing in another order must not move a score that is the same in every frame.
    first = tracks.score[index]
    return replace(
        tracks,
        unit=layout.video[tracks.unit],
        score=tracks.score + mean(table.score - first, np.ones(len(table), bool), 0),
        area=mean(table.extent, table.extent > 0, 0),
        occlusion=mean(table.occlusion, rank < np.ceil(rated / 2)[index], np.nan),
        extent=np.bincount(index, table.extent, len(tracks)),
    ), index
