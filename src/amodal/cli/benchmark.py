from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from amodal.cli import options, terminal
from amodal.errors import InputError
from amodal.models import DEFAULT, MODELS, find

if TYPE_CHECKING:
    from amodal.benchmark.results import Row


def benchmark(
    output: Annotated[Path, Option("--output", "-o", metavar="DIR")] = Path("benchmark"),
    model: Annotated[
        list[str] | None, Option(metavar="NAME|DIR|all", help="Give it once for each model.")
    ] = None,
    data: Annotated[Path | None, Option(metavar="LABELS", help="In any known format.")] = None,
    images: options.Images = None,
    runs: Annotated[int, Option(min=1, help="Timed runs of each model.")] = 10,
    limit: Annotated[
        int | None, Option(min=1, metavar="IMAGES", help="Use the first only.")
    ] = None,
    timed: Annotated[int, Option(min=1, metavar="IMAGES", help="Pictures in each run.")] = 10,
    weights: options.Weights = None,
    device: options.Device = "auto",
    runtime: Annotated[
        list[str] | None, Option(metavar="NAME", help="Give it once for each; by default the best.")
    ] = None,
    target_fps: Annotated[float, Option(min=0.001, help="What counts as real time.")] = 30,
    published: Annotated[bool, Option("--published", help="Show the paper's figures too.")] = False,
    no_pictures: Annotated[bool, Option("--no-pictures", help="Keep your pictures out.")] = False,
    name: Annotated[str | None, Option(help="A name for this machine.")] = None,
    gflops: Annotated[float | None, Option(min=0.001, help="Its fp32 peak; else measured.")] = None,
    merge: Annotated[bool, Option("--merge", help="Join the benchmarks that follow.")] = False,
    merged: Annotated[list[Path] | None, Argument(metavar="[A B]...", hidden=True)] = None,
    allow_differences: Annotated[
        bool, Option("--allow-differences", help="Merge other data or weights, and say so.")
    ] = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Measure accuracy against speed. Running it again adds to DIR, and skips what is done."""
    from amodal.benchmark import report, runner, tables
    from amodal.benchmark import results as stored

    status = 0
    if merge != bool(merged) or merge == bool(data):
        raise InputError("benchmark needs either --data LABELS, or --merge A B")
    if merged:
        results = stored.merge(merged, allow_differences)
        runner.claim(output, overwrite)
    elif data:
        from amodal.benchmark import machine
        from amodal.data.reading import read_dataset
        from amodal.pipeline.scoring import first_pictures

        dataset = first_pictures(read_dataset(data, images), limit)
        dataset.require_pictures()
        names, runtimes = _checked_models(model or [DEFAULT]), runtime or ["auto"]
        chosen = _one_device(runtimes, device)
        job = runner.Job(
            weights=weights,
            device=chosen,
            machine=machine.describe(chosen, name),
            gflops=gflops,
            data=str(data),
            images=str(images) if images else None,
            limit=limit,
            timed=timed,
            runs=runs,
            pictures=not no_pictures,
        )
        results = runner.start(
            output, runner.method_of(dataset, timed, runs), job.machine, overwrite
        )
        try:
            for row in runner.run(job, names, runtimes, results, output):
                _summarise(row)
        except KeyboardInterrupt:
            terminal.warn("interrupted; the same command, without --overwrite, goes on")
            status = terminal.INTERRUPTED
    if no_pictures:
        for row in results.rows:
            row.pictures = []
    if results.rows:
        results.write(output)
        report.write(results, output, target_fps, published)
        for line in [*tables.verdicts(results, target_fps), f"-> {output / 'report.html'}"]:
            terminal.say(line)
    raise Exit(status or (0 if any(row.speed for row in results.rows) else terminal.REFUSED))


def _checked_models(given: list[str]) -> list[str]:
    names = [name for one in given for name in (MODELS if one == "all" else [one])]
    for name in names:
        if not name.startswith("hf:"):
            find(name)
    return list(dict.fromkeys(names))


def _one_device(runtimes: list[str], device: str) -> str:
    from amodal.runtime import Runtime

    devices = {Runtime.choose(name, device).device for name in runtimes}
    if len(devices) > 1:
        raise InputError(
            "these runtimes are for different devices; --merge can join two benchmarks"
        )
    return devices.pop()


def _summarise(row: "Row") -> None:
    if not row.speed:
        terminal.warn(f"{row.label}: {row.failure}")
        return
    scores = (
        f", {k} AP {ap:.1f}" for k in ("visible", "amodal") if (ap := row.figure(k)) is not None
    )
    random = ", RANDOM WEIGHTS" * row.random_weights
    terminal.say(f"{row.label}: {row.speed.fps['mean']:.2f} FPS{''.join(scores)}{random}")
