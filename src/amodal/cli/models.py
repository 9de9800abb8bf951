import json
from dataclasses import asdict
from typing import Annotated

from typer import Option

from amodal.models import MODELS


def models(as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False) -> None:
    """List every model: its outputs, tested runtimes, licence and weights."""
    rows = [{k: v for k, v in asdict(entry).items() if k != "code"} for entry in MODELS.values()]
    if as_json:
        print(json.dumps(rows, indent=2))
        return
    from rich.console import Console
    from rich.table import Column, Table

    table = Table(*(Column(title, overflow="fold") for title in rows[0]), box=None)
    table.columns[0].no_wrap = True
    for row in rows:
        table.add_row(*(v if isinstance(v, str) else ", ".join(v) for v in row.values()))
    Console().print(table)
    print("hf:<repository> opens an instance segmenter of transformers.")
