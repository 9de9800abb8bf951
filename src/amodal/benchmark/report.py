"""Writing a benchmark as one self-contained page, and as CSV and Markdown."""

import base64
import csv
import re
from html import escape
from pathlib import Path

from amodal.benchmark import tables
from amodal.benchmark.plots import plots
from amodal.benchmark.results import Results
from amodal.benchmark.tables import Cell, Table
from amodal.files import replacing
from amodal.pipeline.summary import inert

HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>amodal benchmark</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; max-width: 76rem; margin: 2rem auto; padding: 0 1rem }
img { max-width: 100% } .scroll { overflow-x: auto } figure { margin: 0; flex: 0 0 22rem }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .55rem; border-bottom: 1px solid #ddd; text-align: left }
td:first-child { white-space: nowrap } .number { text-align: right }
.verdict { font-size: 1.15rem; font-weight: 600 } .caveat { color: #a40000 }
.pictures { display: flex; gap: .6rem; margin-bottom: 1rem; overflow-x: auto }
</style>
<h1>amodal benchmark</h1>"""


def write(results: Results, folder: Path, target: float, with_published: bool) -> None:
    drawn, listed = plots(results, target, with_published), tables.tables(results, with_published)
    verdicts, method = tables.verdicts(results, target), _method(results)
    page = [
        HEAD,
        *(f'<p class="verdict">{escape(line)}</p>' for line in verdicts),
        *(f'<p class="caveat">Not like for like: {escape(line)}.</p>' for line in results.caveats),
        *(
            f"<h2>{title}</h2>{_image(_base64(svg), 'svg+xml', title)}"
            for title, svg in drawn.items()
        ),
        *map(_html, listed),
        _side_by_side(results),
        *(_html(table) for table in [tables.by_class(results)] if table.rows),
        "<h2>Method</h2>",
        *(f"<p>{escape(line)}</p>" for line in method),
    ]
    lines = [*verdicts, *(f"Not like for like: {line}." for line in results.caveats), *method]
    text = ["# amodal benchmark", *map(_plain, lines), *map(_markdown, listed)]
    files = {"report.html": "\n".join(page), "results.md": "\n\n".join(text)}
    (folder / "speed-accuracy.svg").unlink(missing_ok=True)
    if "Speed and accuracy" in drawn:
        files["speed-accuracy.svg"] = drawn["Speed and accuracy"]
    for name, content in files.items():
        with replacing(folder / name) as partial:
            partial.write_text(content + "\n", encoding="utf-8")
    _write_csv(folder / "results.csv", tables.everything(results))
    _write_csv(folder / "classes.csv", tables.by_class(results))


def _method(results: Results) -> list[str]:
    method = results.method
    lines = [
        f"AP is on {method.pictures} pictures of {method.data}. Speed is of {method.runs} runs "
        f"over the first {method.timed_pictures}, at batch 1, after two warm-up runs, from a "
        "decoded picture to full-size masks. SD is the sample form. FLOPs are those of "
        "convolutions and matrix products, two for each multiply-add."
    ]
    for machine in results.machines:
        row = max(
            (r for r in results.rows if r.machine == machine), key=lambda r: r.device_gflops or 0
        )
        parts = [
            machine.gpu,
            machine.processor,
            f"{machine.threads} threads",
            f"{machine.memory_gb} GB",
            machine.system,
        ]
        parts += [(row.device_gflops and f"{row.device_gflops:.0f} fp32 GFLOPS") or None]
        parts += [f"{name} {version}" for name, version in row.versions.items()]
        lines.append(f"{machine.name or 'Machine'}: {', '.join(filter(None, parts))}.")
    return lines


def _text(cell: Cell) -> str:
    if isinstance(cell, float):
        return f"{cell:.{0 if cell >= 100 else 1 if cell >= 10 else 2}f}"
    return "" if cell is None else str(cell)


def _html(table: Table) -> str:
    numeric = [
        any(isinstance(row[n], int | float) for row in table.rows)
        for n in range(len(table.columns))
    ]

    def line(tag: str, cells: list[Cell]) -> str:
        styles = (' class="number"' * is_number for is_number in numeric)
        pairs = zip(styles, cells, strict=True)
        return "<tr>" + "".join(f"<{tag}{s}>{escape(_text(c))}</{tag}>" for s, c in pairs) + "</tr>"

    body = "\n".join([line("th", [*table.columns]), *(line("td", [*row]) for row in table.rows)])
    note = f"<p>{escape(table.note)}</p>" * bool(table.note)
    return f'<h2>{escape(table.title)}</h2>{note}<div class="scroll"><table>{body}</table></div>'


def _side_by_side(results: Results) -> str:
    rows = [row for row in results.rows if row.pictures]
    strips = (
        "".join(
            f"<figure>{_image(picture, 'jpeg', row.label)}"
            f"<figcaption>{escape(tables.label(results, row))}</figcaption></figure>"
            for row, picture in zip(rows, pictures, strict=True)
        )
        for pictures in zip(*(row.pictures for row in rows), strict=False)
    )
    return "<h2>Masks</h2>" * bool(rows) + "".join(
        f'<div class="pictures">{x}</div>' for x in strips
    )


def _image(data: str, kind: str, title: str) -> str:
    return f'<img alt="{escape(title)}" src="data:image/{kind};base64,{escape(data)}">'


def _base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def _plain(text: str) -> str:
    """As Markdown that shows it as it is."""
    return re.sub(r"[\\`*_\[\]<>&|~$]", r"\\\g<0>", " ".join(text.split()))


def _markdown(table: Table) -> str:
    lines = [table.columns, ["---"] * len(table.columns), *table.rows]
    body = "\n".join(
        "| " + " | ".join(_plain(_text(cell)) for cell in line) + " |" for line in lines
    )
    return "\n\n".join(filter(None, [f"## {table.title}", _plain(table.note), body]))


def _write_csv(path: Path, table: Table) -> None:
    with replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        for line in (table.columns, *table.rows):
            cells = (inert(c) if isinstance(c, str) else c and round(c, 4) for c in line)
            csv.writer(file).writerow(cells)
