import gc
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from amodal.cli import terminal
from amodal.errors import InputError


def evaluate(
    truth: Annotated[Path, Argument(metavar="TRUTH", help="Labels in any known format.")],
    results: Annotated[
        Path, Argument(metavar="RESULTS", help="COCO or YouTube-VIS results, or a folder of runs.")
    ],
    protocol: Annotated[
        Literal["strict", "sailvos"], Option(help="sailvos: the paper's.")
    ] = "strict",
    json: Annotated[Path | None, Option(metavar="FILE", help="Also write every figure.")] = None,
    masks: Annotated[
        Literal["visible", "amodal"], Option(help="What results with only one mask hold.")
    ] = "visible",
    per_class: Annotated[bool, Option("--per-class", help="Also print each class.")] = False,
    class_agnostic: Annotated[bool, Option("--class-agnostic", help="Ignore classes.")] = False,
    hota: Annotated[bool, Option("--hota", help="Add HOTA and IDF1; needs TrackEval.")] = False,
) -> None:
    """Score images and videos: visible masks, amodal masks and boxes."""
    from amodal.evaluation import evaluator
    from amodal.files import write_json

    if json and json.exists() and any(p.exists() and json.samefile(p) for p in (truth, results)):
        raise InputError(f"{json}: is one of the inputs; choose another --json")
    gc.disable()  # millions of objects are made, and none is garbage
    try:
        report = evaluator.evaluate(
            truth, results, protocol, masks=masks, class_agnostic=class_agnostic, hota=hota
        )
    finally:
        gc.enable()
    kinds = [kind for kind in evaluator.KINDS if report["per_class"][kind]]
    titles = [f"{report['boxes']} box" if kind == "box" else kind for kind in kinds]
    names = dict.fromkeys(name for kind in kinds for name in report[kind] if "AR" not in name)
    _print(f"{protocol}, in %", titles, {n: [report[k].get(n) for k in kinds] for n in names})
    if per_class:
        classes = [report["per_class"][kind] for kind in kinds]
        for figure in ("AP", "vAP"):
            rows = {n: [c.get(n, {}).get(figure) for c in classes] for one in classes for n in one}
            _print(f"{figure} by class", titles, rows)
    if not kinds:
        terminal.warn("nothing to score: the truth and the results have no kind of shape in common")
    for note in report["notes"]:
        terminal.warn(note)
    if json:
        write_json(json, report)


def _print(corner: str, titles: list[str], rows: dict[str, list[Any]]) -> None:
    rows = {name: row for name, row in rows.items() if any(value is not None for value in row)}
    if rows:
        width = max(map(len, [corner, *rows]))
        terminal.say(corner.ljust(width) + "".join(title.rjust(13) for title in titles))
        for name, row in rows.items():
            cells = ("-" if value is None else f"{value:.1f}" for value in row)
            terminal.say(name.ljust(width) + "".join(cell.rjust(13) for cell in cells))
        print()
