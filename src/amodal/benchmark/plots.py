"""A benchmark's plots, as SVG."""

import io
import warnings

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from amodal.benchmark.published import PUBLISHED
from amodal.benchmark.results import Results
from amodal.benchmark.tables import SIZES, fastest_by_machine, fps, label, pareto_front, ranked_kind

STYLE = {
    "text.parse_math": False,  # a name with dollar signs is still a name
    "svg.fonttype": "none",
    "svg.hashsalt": "amodal",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def plots(results: Results, target: float, with_published: bool) -> dict[str, str]:
    """By title; those that have anything to show."""
    found = {}
    with matplotlib.rc_context(STYLE), warnings.catch_warnings(action="ignore"):  # type: ignore[arg-type]
        for title, draw in {
            "Speed and accuracy": lambda axes: _trade_off(axes, results, target, with_published),
            "Frames per second": lambda axes: _speeds(axes, results, target),
            "AP by object size": lambda axes: _sizes(axes, results),
            "Speed against device GFLOPS": lambda axes: _devices(axes, results),
        }.items():
            figure, text = Figure(figsize=(8.5, 4.5), layout="constrained"), io.StringIO()
            if draw(figure.subplots()):  # type: ignore[no-untyped-call]
                figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
                found[title] = text.getvalue()
    return found


def _rate_axis(axes: Axes, target: float | None, name: str = "frames per second") -> None:
    axes.set(xscale="log", xlabel=name)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    if target:
        axes.axvline(target, color="C3", linestyle=":", label=f"real time, {target:g} FPS")


def _trade_off(axes: Axes, results: Results, target: float, with_published: bool) -> bool:
    kind, names, handles = ranked_kind(results), [], []
    scored = [(row, ap) for row in results.rows if (ap := row.figure(kind)) is not None]
    borrowed = [
        (row, PUBLISHED[row.model].mask_ap)
        for row in results.rows
        if with_published and row.speed and row.random_weights and row.model in PUBLISHED
    ]
    for number, (row, ap) in enumerate(scored + borrowed):
        style = {"color": f"C{number}", "marker": "osD^v"[number // 10 % 5], "linestyle": "none"}
        hollow = {"markerfacecolor": "none"} if row.random_weights else {}
        handles += axes.plot(fps(row), ap, markersize=8, **style, **hollow)  # type: ignore[arg-type]
        names.append(label(results, row) + ", published AP" * row.random_weights)
    for machine in results.machines if scored else ():
        front = pareto_front([(fps(row), ap) for row, ap in scored if row.machine == machine])
        axes.step(
            [x for x, _ in front],
            [y for _, y in front],
            color="0.5",
            zorder=1,
            label="Pareto front",
        )
    _rate_axis(axes, target)
    axes.set(ylabel=f"{kind} mask AP")
    lines = dict(zip(*axes.get_legend_handles_labels()[::-1], strict=True))
    axes.legend(
        [*handles, *lines.values()],
        [*names, *lines],
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
    )
    return bool(names)


def _speeds(axes: Axes, results: Results, target: float) -> bool:
    rows = sorted((row for row in results.rows if row.speed), key=fps)
    colours = ["0.7" if row.random_weights else "C0" for row in rows]
    bars = axes.barh(range(len(rows)), [fps(row) for row in rows], color=colours)
    axes.bar_label(bars, fmt="{:.3g}", padding=2)
    names = [label(results, row) + ", random weights" * row.random_weights for row in rows]
    axes.set_yticks(range(len(rows)), names)
    _rate_axis(axes, target)
    axes.legend(loc="lower right")
    axes.figure.set_size_inches(8.5, 1.2 + 0.22 * len(rows))  # type: ignore[union-attr]
    return bool(rows)


def _sizes(axes: Axes, results: Results) -> bool:
    kind = ranked_kind(results)
    rows = [row for row in results.rows if row.figure(kind) is not None]
    for n, size in enumerate(SIZES):
        values = [row.figure(kind, f"AP_{size}") or 0 for row in rows]
        axes.barh([place + 0.27 * (n - 1) for place in range(len(rows))], values, 0.27, label=size)
    axes.set_yticks(range(len(rows)), [label(results, row) for row in rows])
    axes.set(xlabel=f"{kind} mask AP")
    axes.invert_yaxis()
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    axes.figure.set_size_inches(8.5, 1.2 + 0.45 * len(rows))  # type: ignore[union-attr]
    return bool(rows)


def _devices(axes: Axes, results: Results) -> bool:
    by_model, lines = fastest_by_machine(results), []
    for rows in by_model.values():
        points = sorted((row.device_gflops, fps(row)) for row in rows if row and row.device_gflops)
        lines += axes.plot([x for x, _ in points], [y for _, y in points], "o-")
    _rate_axis(axes, None, "device fp32 GFLOPS")
    axes.set(ylabel="frames per second")
    axes.legend(lines, by_model, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return len(results.machines) > 1 and bool(lines)
