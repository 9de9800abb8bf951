"""From a model to a folder of checked graphs, which is itself a model."""

from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from amodal.data.dataset import Dataset
from amodal.errors import InputError
from amodal.export.draft import Draft, Report
from amodal.export.int8 import quantise
from amodal.files import flush_to_disk, write_json
from amodal.models.base import Model
from amodal.models.folder import CARD, FORMAT, digest, read_card

SCRATCH = ".partial-"


def export(
    model: Model,
    folder: Path,
    format: str,
    precision: str,
    data: Dataset | None,
    report: Report,
    max_loss: float = 0.5,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write the folder, whose card comes last, and return what that says of the export."""
    card = model.card()
    _check_request(model, format, precision, data)
    earlier = _earlier_files(folder, overwrite)
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=SCRATCH, dir=folder) as scratch:
        draft = Draft(model, Path(scratch), format, data, report, calibrates=precision == "int8")
        facts: dict[str, Any] = {"format": format, "precision": precision}
        if data and precision == "int8":
            facts["accuracy"] = quantise(draft, data, max_loss)
        for name in draft.graphs if precision != "int8" else ():
            report(f"Checking {name}")
            draft.write_float(name, precision)
        files = list(draft.folder.iterdir())
        facts |= {"stages": draft.stages, "hash": digest(files), "source_hash": model.weights_hash}
        facts["random_weights"] = model.random
        for path in files:
            flush_to_disk(path)
        for path in earlier:
            path.unlink()
        for path in files:
            path.rename(folder / path.name)
        write_json(folder / CARD, {"format": FORMAT, **card, "export": facts})
    return facts


def _check_request(model: Model, format: str, precision: str, data: Dataset | None) -> None:
    if model.export:
        raise InputError(f"{model.name}: is already an export; export the model that it came from")
    needs = ["onnx", "onnxruntime"] * (format == "onnx") + ["nncf"] * (precision == "int8")
    if missing := [name for name in needs if not find_spec(name)]:
        raise InputError(f"this export needs {missing[0]}: pip install 'amodal[export]'")
    if precision == "int8" and not data:
        raise InputError("precision int8: needs labelled pictures to calibrate on; add --data")
    if data:
        data.require_pictures()


def _earlier_files(folder: Path, overwrite: bool) -> list[Path]:
    """Those of an export that is to be replaced. Anything else in the folder is refused."""
    files = (
        [p for p in folder.iterdir() if not p.name.startswith(SCRATCH)] if folder.exists() else []
    )
    stages = read_card(folder).get("export", {}).get("stages", ()) if folder / CARD in files else ()
    ours = {f"{stage}{suffix}" for stage in stages for suffix in (".onnx", ".xml", ".bin")}
    if files and not (stages and {path.name for path in files} <= {CARD, *ours}):
        raise InputError(f"{folder}: holds other files than an export; use a new folder")
    if files and not overwrite:
        raise InputError(f"{folder}: holds an export; add --overwrite to replace it")
    return files
