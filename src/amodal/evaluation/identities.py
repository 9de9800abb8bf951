"""HOTA and IDF1, computed by TrackEval."""

import io
from contextlib import redirect_stdout
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from amodal.errors import InputError
from amodal.evaluation.overlaps import grouped, iou_matrix
from amodal.evaluation.precision import Figures
from amodal.evaluation.tables import Column, Layout, Table

NAMES = ["HOTA", "IDF1"]


def metrics() -> list[Any]:
    try:
        with redirect_stdout(io.StringIO()):  # it remarks on data sets that we do not use
            from trackeval.metrics import HOTA, Identity
    except ImportError as error:
        raise InputError("HOTA needs TrackEval: pip install --no-deps trackeval") from error
    return [HOTA(), Identity({"PRINT_CONFIG": False})]


def score(results: Table, truths: Table, layout: Layout) -> Figures:
    """Each class is pooled over the videos; then the classes that have truth are averaged."""
    by_class, (hota, identity) = [], metrics()
    for category in np.unique(truths.category[~(truths.crowd | truths.ignored)]):
        found, true = (table[table.category == category] for table in (results, truths))
        of_found, of_true = layout.video[found.unit], layout.video[true.unit]
        videos = np.union1d(of_found, of_true)
        rows = zip(grouped(of_found, videos), grouped(of_true, videos), strict=True)
        clips = [_clip(found[ours], true[theirs], layout) for ours, theirs in rows]
        pooled: dict[str, Any] = {}
        for metric in (hota, identity):
            pooled |= metric.combine_sequences(dict(enumerate(map(metric.eval_sequence, clips))))
        by_class.append([np.mean(pooled[name]) for name in NAMES])
    if not by_class:
        return dict.fromkeys(NAMES)
    return dict(zip(NAMES, (100 * np.mean(by_class, axis=0)).tolist(), strict=True))


def _clip(results: Table, truths: Table, layout: Layout) -> dict[str, Any]:
    """One class in one video, as TrackEval takes it. Both measures ignore the frames' order."""
    units = np.union1d(results.unit, truths.unit)
    ids: dict[str, list[Column]] = {"tracker": [], "gt": []}
    overlaps = []
    for ours, theirs in zip(grouped(results.unit, units), grouped(truths.unit, units), strict=True):
        iou = np.zeros((len(ours), len(theirs)))
        iou = iou_matrix(results, truths, ours, theirs, layout) if iou.size else iou
        crowd, ignored = truths.crowd[theirs], truths.ignored[theirs]
        kept, scored = _unexcused(iou, crowd, ignored), ~(crowd | ignored)
        ids["tracker"].append(results.track[ours[kept]])
        ids["gt"].append(truths.track[theirs[scored]])
        overlaps.append(iou[kept][:, scored].T)
    clip: dict[str, Any] = {"similarity_scores": overlaps, "num_timesteps": len(units)}
    for side, frames in ids.items():
        known = np.unique(np.concatenate(frames))
        clip[f"{side}_ids"] = [np.searchsorted(known, frame) for frame in frames]
        clip[f"num_{side}_ids"], clip[f"num_{side}_dets"] = len(known), sum(map(len, frames))
    return clip


def _unexcused(iou: Column, crowd: Column, ignored: Column) -> Column:
    """As the benchmarks do, drop results that match a distractor, or nothing but a crowd."""
    kept: Column = iou[:, crowd].max(1, initial=0) <= 0.5
    if crowd.any() or ignored.any():
        merit = iou * (iou >= 0.5) * ~crowd
        for row, column in zip(*linear_sum_assignment(merit, maximize=True), strict=True):
            if merit[row, column]:
                kept[row] = not ignored[column]
    return kept
