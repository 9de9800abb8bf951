"""A benchmark's tables and conclusions, before they take any format."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from amodal.benchmark.published import MOBILE_GFLOPS, PUBLISHED, SOURCE
from amodal.benchmark.results import Results, Row

Cell = str | float | None
SIZES = "small", "medium", "large"


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""

    def trimmed(self) -> "Table":
        """Without the columns that are empty."""
        kept = [n for n in range(len(self.columns)) if any(row[n] is not None for row in self.rows)]
        rows = [[row[n] for n in kept] for row in self.rows]
        return Table(self.title, [self.columns[n] for n in kept], rows, self.note)


def fps(row: Row) -> float:
    return row.speed.fps["mean"] if row.speed else 0.0


def ranked_kind(results: Results) -> str:
    """The masks by which models are compared: visible ones, unless no row has any."""
    has = {
        kind: any(r.figure(kind) is not None for r in results.rows)
        for kind in ("visible", "amodal")
    }
    return "amodal" if has["amodal"] and not has["visible"] else "visible"


def pareto_front(points: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
    """Those that no other beats in both, from the slowest."""
    front: list[tuple[float, float]] = []
    for point in sorted(points, reverse=True):
        if not front or point[1] > front[-1][1]:
            front.append(point)
    return front[::-1]


def verdicts(results: Results, target: float) -> list[str]:
    lines, kind = [], ranked_kind(results)
    for machine in results.machines:
        scored = [r for r in results.rows if r.machine == machine and r.figure(kind) is not None]
        fast = [row for row in scored if fps(row) >= target]
        if not scored:
            lines.append(f"On {machine.label}, no model has a measured AP, so none is recommended.")
            continue
        best = (
            max(fast, key=lambda row: (row.figure(kind), fps(row)))
            if fast
            else max(scored, key=fps)
        )
        claim = (
            f"the most accurate at {target:g} FPS"
            if fast
            else f"no scored model reaches {target:g} FPS; the fastest"
        )
        figures = f"{kind} mask AP {best.figure(kind):.1f} at {fps(best):.1f} FPS"
        lines.append(f"On {machine.label}, {claim} is {best.label}: {figures}.")
    return lines


def _speed(group: str, name: str | None = None) -> Callable[[Row], Any]:
    return lambda row: (
        row.speed and (getattr(row.speed, group)[name] if name else getattr(row.speed, group))
    )


def _figure(kind: str, name: str) -> Callable[[Row], Any]:
    return lambda row: row.figure(kind, name)


WHO: dict[str, Callable[[Row], Any]] = {
    "model": lambda row: row.name,
    "runtime": lambda row: row.runtime,
    "weights": lambda row: "random" if row.random_weights else row.weights_hash and "trained",
}
ACCURACY = {
    f"{title} {name.replace('_', ' ')}": _figure(kind, name)
    for kind, title in (("visible", "mask"), ("box", "box"), ("amodal", "amodal"))
    for name in ("AP", *(f"AP_{size}" for size in SIZES), "vAP")
}
SPEED = {
    **{f"FPS {name}": _speed("fps", name) for name in ("mean", "sd", "min", "max", "median")},
    **{f"{name} ms": _speed("latency_ms", name) for name in ("p50", "p95", "p99")},
    **{
        f"{name} ms": _speed("split_ms", name)
        for name in ("preprocessing", "network", "postprocessing")
    },
    "failure": lambda row: row.failure,
}
COST: dict[str, Callable[[Row], Any]] = {
    "precision": lambda row: row.precision,
    "input": lambda row: row.input_size and f"{row.input_size[1]}x{row.input_size[0]}",
    "detections": _speed("detections"),
    "parameters M": lambda row: row.parameters and row.parameters / 1e6,
    "GFLOPs": lambda row: row.gflops,
    "memory MB": _speed("peak_memory_mb"),
    "GPU memory MB": _speed("peak_gpu_memory_mb"),
    "weights hash": lambda row: row.weights_hash and row.weights_hash[:12],
}


def table_of(
    title: str, results: Results, rows: Sequence[Row], columns: dict[str, Any], note: str = ""
) -> Table:
    where = {"machine": lambda row: row.machine.label} if len(results.machines) > 1 else {}
    columns = WHO | where | columns
    return Table(
        title, list(columns), [[get(row) for get in columns.values()] for row in rows], note
    )


def everything(results: Results) -> Table:
    return table_of("Results", results, results.rows, ACCURACY | SPEED | COST)


def by_class(results: Results) -> Table:
    kind = ranked_kind(results)
    scored = [row for row in results.rows if row.accuracy]
    figures = [(row.accuracy or {})["per_class"][kind] for row in scored]
    names = dict.fromkeys(name for classes in figures for name in classes)
    rows = [[name, *(classes.get(name, {}).get("AP") for classes in figures)] for name in names]
    return Table(
        f"AP of {kind} masks by class", ["class", *(label(results, row) for row in scored)], rows
    )


def label(results: Results, row: Row) -> str:
    return f"{row.label}, {row.machine.label}" if len(results.machines) > 1 else row.label


def tables(results: Results, with_published: bool) -> list[Table]:
    random = (
        "Rows with random weights are timings only: they have no AP, and at most 30 detections."
    )
    found = [
        table_of("Accuracy", results, [row for row in results.rows if row.accuracy], ACCURACY),
        table_of(
            "Speed",
            results,
            results.rows,
            SPEED,
            random * any(r.random_weights for r in results.rows),
        ),
        table_of("Size and cost", results, [row for row in results.rows if row.speed], COST),
    ]
    if len(results.machines) > 1:
        found += [_relative(results), _mobile(results)]
    if with_published:
        columns = (
            "mask AP",
            "box AP",
            *(f"mask AP {s}" for s in SIZES),
            "FPS, RTX 3090",
            "FPS, GTX 1080 Ti",
        )
        rows = [[name, *figures] for name, figures in PUBLISHED.items()]
        note = f"Published by {SOURCE}, on COCO val2017. Not measured here."
        found.append(Table("Published figures", ["model", *columns], rows, note))
    return [table.trimmed() for table in found if table.rows]


def fastest_by_machine(results: Results) -> dict[str, list[Row | None]]:
    """For each model, its fastest row on each machine."""
    timed = sorted((row for row in results.rows if row.speed), key=fps)
    best = {(_subject(row), row.machine): row for row in timed}
    models = dict.fromkeys(_subject(row) for row in results.rows if row.speed)
    return {model: [best.get((model, machine)) for machine in results.machines] for model in models}


def _subject(row: Row) -> str:
    return row.name + ", random weights" * row.random_weights


def _relative(results: Results) -> Table:
    first, *others = (machine.label for machine in results.machines)
    rows: list[list[Cell]] = [
        [
            model,
            fps(base) if base else None,
            *(100 * fps(row) / fps(base) if row and base else None for row in rest),
        ]
        for model, (base, *rest) in fastest_by_machine(results).items()
    ]
    columns = ["model", f"FPS on {first}", *(f"% on {name}" for name in others)]
    return Table(
        "Relative performance", columns, rows, "Each model's fastest runtime on each machine."
    )


def _mobile(results: Results) -> Table:
    rows: list[list[Cell]] = []
    for model, measured in fastest_by_machine(results).items():
        known = {row.device_gflops: row for row in measured if row and row.device_gflops}
        if known:
            gflops = min(known, key=lambda x: abs(math.log(x / max(MOBILE_GFLOPS.values()))))
            row = known[gflops]
            basis = f"{fps(row):.1f} FPS on {row.machine.label} at {gflops:.0f} GFLOPS"
            rows.append(
                [model, *(fps(row) * chip / gflops for chip in MOBILE_GFLOPS.values()), basis]
            )
    note = (
        "Estimates, not measurements: the FPS of the machine nearest in GFLOPS, scaled by each "
        f"chip's nominal fp32 GFLOPS. They are rough: {SOURCE} found that 3.1 times the GFLOPS "
        "gave 1.4 to 2.4 times the speed."
    )
    return Table("Estimated FPS on mobile chips", ["model", *MOBILE_GFLOPS, "basis"], rows, note)
