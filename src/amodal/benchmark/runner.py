"""Running a benchmark: each model in its own process, and the results saved after each."""

import hashlib
import io
import signal
import subprocess
import sys
from collections.abc import Iterable, Iterator
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from amodal.benchmark.results import RESULTS, Machine, Method, Results, Row
from amodal.data.dataset import Dataset
from amodal.errors import InputError

WORKER = sys.executable, "-m", "amodal.benchmark.worker"
OUTPUTS = RESULTS, "report.html", "results.csv", "classes.csv", "results.md", "speed-accuracy.svg"


class Job(Struct, kw_only=True):
    model: str = ""
    weights: str | None
    runtime: str = "auto"
    device: str
    machine: Machine
    gflops: float | None
    data: str
    images: str | None
    limit: int | None
    timed: int
    runs: int
    pictures: bool
    earlier: list[Row] = []  # of this model, to be reused if they still hold

    def row(self, failure: str | None = None) -> Row:
        is_random = self.weights == "random"
        row = Row(
            self.model, self.runtime, self.machine, failure, None if is_random else self.weights
        )
        return replace(row, random_weights=is_random)


def method_of(data: Dataset, timed: int, runs: int) -> Method:
    """The hash is of the labels themselves, so that it survives a move to another machine."""
    content = msgspec.json.encode([data.categories, [(i.name, i.annotations) for i in data.images]])
    count = len(data.images)
    return Method(
        data.path.name, hashlib.sha256(content).hexdigest(), count, min(timed, count), runs
    )


def claim(folder: Path, overwrite: bool) -> None:
    if not overwrite and (taken := [name for name in OUTPUTS if (folder / name).exists()]):
        raise InputError(f"{folder / taken[0]}: exists; add --overwrite, or use a new folder")


def start(folder: Path, method: Method, machine: Machine, overwrite: bool) -> Results:
    """The results to add to: those in `folder`, if they are of this method and machine."""
    if overwrite or not (folder / RESULTS).exists():
        claim(folder, overwrite)
        return Results(method, [])
    results = Results.read(folder)
    if replace(results.method, data=method.data) != method or set(results.machines) - {machine}:
        raise InputError(
            f"{folder}: holds a benchmark of other data, settings or hardware; "
            "add --overwrite, or use a new folder"
        )
    return results


def run(
    template: Job, models: Iterable[str], runtimes: Iterable[str], results: Results, folder: Path
) -> Iterator[Row]:
    for job in (replace(template, model=m, runtime=r) for m, r in product(models, runtimes)):
        own = [row for row in results.rows if row.name == job.row().name]
        row = _isolated(replace(job, earlier=[row for row in own if not row.failure]))
        # A failure takes the place of a failure only, never of a measurement.
        stale = [
            r
            for r in own
            if (r.key == job.row().key if r.failure else r.key == row.key and row.speed)
        ]
        place = results.rows.index(stale[0]) if stale else len(results.rows)
        results.rows = [other for other in results.rows if other not in stale]
        results.rows.insert(place, row)
        results.write(folder)
        yield row


def _isolated(job: Job) -> Row:
    with TemporaryDirectory() as scratch:
        question, answer = Path(scratch) / "job.json", Path(scratch) / "row.json"
        question.write_bytes(msgspec.json.encode(job))
        # Its messages are passed on as they come: a download's terms and progress are among them.
        with subprocess.Popen([*WORKER, question, answer], stderr=subprocess.PIPE) as process:
            assert process.stderr
            last = ""
            for line in io.TextIOWrapper(process.stderr, errors="replace"):
                last = line.strip() or last
                print(line, end="", file=sys.stderr)
        if answer.exists() and not process.returncode:
            return msgspec.json.decode(answer.read_bytes(), type=Row)
    if process.returncode == -9:
        return job.row("was killed, most likely for running out of memory")
    cause = signal.strsignal(-process.returncode) if process.returncode < 0 else last
    return job.row(f"crashed: {cause}")
