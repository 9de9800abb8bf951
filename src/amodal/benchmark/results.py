"""`results.json`: what was measured, on which machines and on what."""

from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from amodal.errors import InputError
from amodal.files import read_versioned, write_json

FORMAT, RESULTS = 1, "results.json"


class Machine(Struct, frozen=True):
    processor: str
    threads: int
    memory_gb: int
    system: str
    gpu: str | None = None  # if it is the device that was measured
    name: str | None = None  # the user's own

    @property
    def label(self) -> str:
        return self.name or self.gpu or f"{self.processor}, {self.threads} threads"


class Method(Struct):
    """What rows must share to be compared."""

    data: str
    data_hash: str
    pictures: int  # scored
    timed_pictures: int  # in each run
    runs: int


class Speed(Struct):
    fps: dict[str, float]  # mean, sd, min, max and median of the runs
    latency_ms: dict[str, float]  # p50, p95 and p99 of all pictures
    split_ms: dict[str, float]  # preprocessing, network and postprocessing, for each picture
    detections: float
    peak_memory_mb: int
    peak_gpu_memory_mb: int | None = None


class Row(Struct):
    model: str  # as it was asked for
    runtime: str
    machine: Machine
    failure: str | None = None
    weights: str | None = None  # the file that was asked for, if any
    variant: str | None = None
    weights_hash: str | None = None
    random_weights: bool = False
    precision: str | None = None
    input_size: tuple[int, int] | None = None  # the first timed picture's, as the network takes it
    parameters: int | None = None
    gflops: float | None = None  # for each picture
    device_gflops: float | None = None
    versions: dict[str, str] = {}
    speed: Speed | None = None
    accuracy: dict[str, Any] | None = None  # as `amodal evaluate --json` writes it
    pictures: list[str] = []  # JPEG, in base 64

    @property
    def name(self) -> str:
        return f"{self.model}, {self.weights}" if self.weights else self.model

    @property
    def key(self) -> tuple[str, str, bool]:
        return self.name, self.runtime, self.random_weights

    @property
    def label(self) -> str:
        return f"{self.name} ({self.runtime})"

    def figure(self, kind: str, name: str = "AP") -> float | None:
        return (self.accuracy or {}).get(kind, {}).get(name)


class Results(Struct):
    method: Method
    rows: list[Row]
    caveats: list[str] = []
    format: int = FORMAT

    @property
    def machines(self) -> list[Machine]:
        return list(dict.fromkeys(row.machine for row in self.rows))

    @classmethod
    def read(cls, place: Path) -> "Results":
        path = place if place.is_file() else place / RESULTS
        try:
            return msgspec.convert(read_versioned(path, FORMAT, "benchmark"), cls)
        except msgspec.ValidationError as error:
            raise InputError(f"{path}: is not a benchmark's results: {error}") from error

    def write(self, folder: Path) -> None:
        write_json(folder / RESULTS, msgspec.to_builtins(self))


def merge(places: list[Path], allow_differences: bool = False) -> Results:
    """Join several machines' results. Other data or weights are refused, or else stated."""
    parts = [Results.read(place) for place in places]
    first, caveats = parts[0].method, [caveat for part in parts for caveat in part.caveats]
    differences, rows = [], dict[tuple[Machine, tuple[str, str, bool]], Row]()
    weights: dict[str, str | None] = {}
    for place, part in zip(places, parts, strict=True):
        if any(
            getattr(part.method, n) != getattr(first, n)
            for n in ("data_hash", "pictures", "timed_pictures")
        ):
            differences.append(f"{place} was measured on other pictures than {places[0]}")
        for row in part.rows:
            if rows.setdefault((row.machine, row.key), row) is not row:
                raise InputError(
                    f"{place}: also has {row.label} on {row.machine.label}; "
                    "--name tells like machines apart when they are measured"
                )
            is_trained = row.speed and not row.random_weights
            if is_trained and weights.setdefault(row.name, row.weights_hash) != row.weights_hash:
                differences.append(f"{place} has other weights for {row.name}")
    if differences and not allow_differences:
        raise InputError(f"{differences[0]}; add --allow-differences to merge, with that stated")
    return Results(first, list(rows.values()), list(dict.fromkeys(caveats + differences)))
