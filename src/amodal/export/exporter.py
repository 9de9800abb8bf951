"""From a model to a folder of checked graphs, which is itself a model."""

import hashlib
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from skimage import data as photographs

from amodal.data.dataset import Dataset
from amodal.errors import InputError
from amodal.export import examples as checks
from amodal.export.graphs import GRAPHS
from amodal.export.int8 import Block, blocks_of, fewest_kept
from amodal.files import write_json
from amodal.models import folder as model_folder
from amodal.models.base import Export, Model, Selection
from amodal.pipeline.scoring import figures_of, mask_ap
from amodal.pipeline.segmenter import Segmenter
from amodal.runtime import Runtime
from amodal.structures import Picture

TOLERANCE = {"fp32": 1e-3, "fp16": 0.03, "int8": 0.5}  # of a stage's relative error
CALIBRATION, CHECKED = 100, 3  # pictures
Report = Callable[[str], None]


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
    """Write the folder, whole or not at all, and return what its card says of the export."""
    card = model.card()
    _check_request(model, folder, format, precision, data, overwrite)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".partial-", dir=folder.parent) as scratch:
        job = _Job(model, Path(scratch) / "new", format, precision, data, report)
        facts: dict[str, Any] = {"format": format, "precision": precision}
        if precision == "int8":
            facts["accuracy"] = job.quantise(max_loss)
        else:
            job.write_floats()
        facts |= {"stages": job.stages, "source_hash": model.weights_hash, "hash": job.digest()}
        facts["random_weights"] = model.random
        write_json(
            job.folder / model_folder.CARD, {"format": model_folder.FORMAT, **card, "export": facts}
        )
        if folder.exists():
            folder.rename(Path(scratch) / "old")
        job.folder.rename(folder)
    return facts


def _check_request(
    model: Model, folder: Path, format: str, precision: str, data: Dataset | None, overwrite: bool
) -> None:
    if model.export:
        raise InputError(f"{model.name}: is already an export; export the model that it came from")
    needs = ["onnx", "onnxruntime"] * (format == "onnx") + ["nncf"] * (precision == "int8")
    if missing := [name for name in needs if not find_spec(name)]:
        raise InputError(f"this export needs {missing[0]}: pip install 'amodal[export]'")
    if precision == "int8" and not data:
        raise InputError("precision int8: needs labelled pictures to calibrate on; add --data")
    if data:
        data.require_pictures()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        ours = {
            model_folder.CARD,
            *(f"{s}.{e}" for s in _exported_stages(folder) for e in ("onnx", "xml", "bin")),
        }
        if not (folder.is_dir() and len(ours) > 1 and {p.name for p in folder.iterdir()} <= ours):
            raise InputError(f"{folder}: holds other files than an export; use a new folder")
        if not overwrite:
            raise InputError(f"{folder}: holds an export; add --overwrite to replace it")


def _exported_stages(folder: Path) -> list[str]:
    if not (folder / model_folder.CARD).is_file():
        return []
    return list(model_folder.read_card(folder).get("export", {}).get("stages", ()))


class _Job:
    def __init__(
        self,
        model: Model,
        folder: Path,
        format: str,
        precision: str,
        data: Dataset | None,
        report: Report,
    ) -> None:
        folder.mkdir()
        self.model, self.folder, self.precision, self.data, self.report = (
            model,
            folder,
            precision,
            data,
            report,
        )
        self.runtime, self.wanted = Runtime(format, "cpu"), Selection(model.published_min_score)
        self.eager = Segmenter(model, Runtime("eager", "cpu"), self.wanted)
        self.stages: dict[str, dict[str, Any]] = {}
        report("Running the model")
        self.examples = checks.record(self.eager, self._pictures())
        self.graphs, self.answers = {}, {}
        for name, module in model.stages().items():
            report(f"Converting {name}")
            self.graphs[name] = GRAPHS[format](module, self.examples[name][0])
            self.answers[name] = [
                self.eager.stages[name](*x) for x in self.examples[name][:CHECKED]
            ]

    def _pictures(self) -> Iterator[Picture]:
        """Those that are checked have different shapes, whatever the data."""
        yield from (
            photographs.coffee(),
            photographs.astronaut()[:, :360].copy(),
            photographs.chelsea(),
        )
        if self.data and self.precision == "int8":
            step = max(len(self.data.images) // CALIBRATION, 1)
            yield from map(self.data.picture, self.data.images[::step][:CALIBRATION])

    def path(self, name: str) -> Path:
        return self.folder / f"{name}{self.graphs[name].suffix}"

    def error(self, name: str, precision: str) -> float:
        """fp16 is checked in fp32 arithmetic, so that the file is measured and not this machine."""
        stage = self.runtime.open(self.path(name), "int8" if precision == "int8" else "fp32")
        return checks.error(stage, self.examples[name][:CHECKED], self.answers[name])

    def write_floats(self) -> None:
        for name in self.graphs:
            self.report(f"Checking {name}")
            self.write_float(name, self.precision)

    def write_float(self, name: str, precision: str) -> None:
        """A stage that fp16 harms stays in fp32."""
        for attempt in dict.fromkeys([precision, "fp32"]):
            self.graphs[name].write(self.path(name), half=attempt == "fp16")
            if (error := self.error(name, attempt)) <= TOLERANCE[attempt]:
                self.stages[name] = {"precision": attempt, "error": error}
                return
        raise InputError(
            f"{self.model.name}: stage {name} differs from eager by {error:.2g}; nothing is kept"
        )

    def quantise(self, max_loss: float) -> dict[str, float | None]:
        """Keep the most sensitive blocks in floating point, as few as the loss of AP allows."""
        blocks = [block for name, graph in self.graphs.items() for block in blocks_of(name, graph)]
        harm = {}
        for number, block in enumerate(blocks, 1):
            self.report(f"Trying block {number} of {len(blocks)} in INT8")
            others = [
                layer for b in blocks if b.stage == block.stage and b != block for layer in b.layers
            ]
            self.graphs[block.stage].write_int8(
                self.path(block.stage), self.examples[block.stage][:8], others
            )
            harm[block] = self.error(block.stage, "int8")
        self.report("Scoring in floating point")
        before, after, written = self.score(self.eager), {}, dict[str, list[Block]]()

        def write(kept: list[Block]) -> None:
            for name in self.graphs:
                own = [block for block in kept if block.stage == name]
                if written.get(name) != own:
                    self.write_mixed(name, own, sum(block.stage == name for block in blocks))
                    written[name] = own

        def is_good(kept: list[Block]) -> bool:
            self.report(f"Scoring with {len(blocks) - len(kept)} of {len(blocks)} blocks in INT8")
            write(kept)
            if any(stage["error"] > TOLERANCE["int8"] for stage in self.stages.values()):
                return False
            ap = after[len(kept)] = self.score(self.exported())
            return before is None or before - (ap or 0) <= max_loss

        kept = fewest_kept(sorted(blocks, key=lambda block: -harm[block]), is_good)
        if len(kept) == len(blocks):
            raise InputError(
                f"{self.model.name}: any INT8 costs over {max_loss} AP; see --max-loss"
            )
        write(kept)
        return {"eager_AP": before, "AP": after[len(kept)]}

    def write_mixed(self, name: str, kept: list[Block], blocks: int) -> None:
        if len(kept) == blocks:
            self.write_float(name, "fp16" if self.runtime.name == "openvino" else "fp32")
            return
        layers = [layer for block in kept for layer in block.layers]
        self.graphs[name].write_int8(self.path(name), self.examples[name], layers)
        share = {"blocks": blocks, "int8_blocks": blocks - len(kept)}
        self.stages[name] = {"precision": "int8", "error": self.error(name, "int8"), **share}

    def exported(self) -> Segmenter:
        model = type(self.model).outline(self.model.name, self.model.card())
        graphs = {
            name: (self.path(name), stage["precision"]) for name, stage in self.stages.items()
        }
        model.export, model.weights_hash = Export(self.runtime.name, self.precision, graphs), ""
        return Segmenter(model, self.runtime, self.wanted)

    def score(self, segmenter: Segmenter) -> float | None:
        assert self.data
        if self.model.random:
            return None
        if (ap := mask_ap(figures_of(segmenter, self.data))) is None:
            raise InputError(
                f"{self.data.path}: has no masks of the kind that {self.model.name} predicts"
            )
        return ap

    def digest(self) -> str:
        digest = hashlib.sha256()
        for path in sorted(self.folder.iterdir()):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()
