"""The benchmark's arithmetic, its isolation of models, and its report."""

import csv
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import observing
import pytest
from msgspec.structs import replace

import amodal
from amodal.benchmark import report, runner, tables
from amodal.benchmark.results import Machine, Method, Results, Row, Speed, merge
from amodal.benchmark.timing import Timer
from amodal.models.base import Selection
from amodal.pipeline.segmenter import Segmenter
from amodal.runtime import Runtime

HERE, THERE = Machine("slow", 2, 8, "Linux"), Machine("fast", 8, 32, "Linux", gpu="Big GPU")
METHOD = Method("val.json", "abc", 10, 10, 10)


def row(model, fps, ap, machine=HERE, gflops=100.0):
    rates = dict.fromkeys(("mean", "sd", "min", "max", "median"), fps)
    parts = dict.fromkeys(("preprocessing", "network", "postprocessing"), 1.0)
    speed = Speed(rates, dict.fromkeys(("p50", "p95", "p99"), 1.0), parts, 3.0, 100)
    accuracy = {
        "visible": {"AP": ap},
        "per_class": {"visible": {"=1+1": {"AP": ap}, "<b>&": {"AP": 1.0}}},
    }
    return Row(
        model,
        "eager",
        machine,
        weights_hash=model,
        device_gflops=gflops,
        speed=speed,
        accuracy=accuracy,
    )


def test_known_delays_are_reported_where_they_happen():
    now, calls = [0.0], iter(range(10**6))

    class Delayed:
        weights_hash, stateful, export = "", False, None

        def stages(self):
            return {}

        def predict(self, rgb, run, wanted):
            now[0] += 0.002
            for _ in range(2):
                run["network"](rgb)
                now[0] += 0.0015
            return [None] * int(rgb[0, 0, 0])

    def network(rgb):
        now[0] += 9 if next(calls) < 4 else 0.005 * int(rgb[0, 0, 0])  # the first calls compile

    segmenter = Segmenter(Delayed(), Runtime("eager", "cpu"), Selection(0))
    segmenter.stages = {"network": network}
    pictures = [np.full((2, 2, 3), n, np.uint8) for n in (1, 3)]
    speed = Timer(segmenter, lambda: now[0]).measure(pictures, runs=10)
    assert speed.split_ms == pytest.approx({"preprocessing": 2, "network": 20, "postprocessing": 3})
    assert speed.fps == pytest.approx(
        {"mean": 40, "sd": 0, "min": 40, "max": 40, "median": 40}, abs=1e-6
    )
    assert speed.latency_ms == pytest.approx({"p50": 25, "p95": 35, "p99": 35})
    assert speed.detections == 2


def test_the_front_and_the_best_model():
    points = np.random.default_rng(0).integers(20, size=(40, 2)).tolist()
    beaten = [p for p in points if any(q != p and q[0] >= p[0] and q[1] >= p[1] for q in points)]
    assert tables.pareto_front(list(map(tuple, points))) == sorted(
        {tuple(p) for p in points if p not in beaten}
    )
    results = Results(METHOD, [row("a", 10.0, 50.0), row("b", 31.0, 40.0), row("c", 90.0, 30.0)])
    assert "at 30 FPS is b (eager)" in tables.verdicts(results, 30)[0]
    assert "no scored model reaches 100 FPS; the fastest is c" in tables.verdicts(results, 100)[0]


def test_names_stay_text_in_every_format(tmp_path):
    names = "<b>&", "=1+1", "_a|$x^$"
    report.write(Results(METHOD, [row(name, 5.0, 9.0) for name in names]), tmp_path, 30, True)
    tags, texts, parser = set(), set(), HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.add
    parser.feed(page := (tmp_path / "report.html").read_text())
    assert "b" not in tags and texts >= set(names) and "://" not in page
    plotted = set(ElementTree.parse(tmp_path / "speed-accuracy.svg").getroot().itertext())
    assert plotted >= {f"{name} (eager)" for name in names}
    for file in ("results.csv", "classes.csv"):
        cells = [
            cell for line in csv.reader((tmp_path / file).read_text().splitlines()) for cell in line
        ]
        assert {"<b>&", "'=1+1"} <= set(cells) and not any(cell.startswith("=") for cell in cells)
    assert r"| \<b\>\& |" in (tmp_path / "results.md").read_text()


def test_merging_compares_like_with_like(amodal_here, tmp_path):
    places = [tmp_path / name for name in "abcd"]
    fast = row("m", 30.0, 5.0, THERE, 4664.0)
    Results(METHOD, [row("m", 10.0, 5.0)]).write(places[0])
    Results(METHOD, [fast]).write(places[1])
    Results(replace(METHOD, data_hash="other"), [fast]).write(places[2])
    Results(METHOD, [replace(fast, weights_hash="other")]).write(places[3])
    assert amodal_here("benchmark", "--merge", *places[:2], "-o", tmp_path / "both").returncode == 0
    listed = {table.title: table for table in tables.tables(Results.read(tmp_path / "both"), False)}
    assert listed["Relative performance"].rows == [["m", 10, 300]]
    mobile = listed["Estimated FPS on mobile chips"]
    assert (
        mobile.rows[0][1] == 15 and "Big GPU" in mobile.rows[0][-1] and "Estimates" in mobile.note
    )
    assert "device GFLOPS" in (tmp_path / "both" / "report.html").read_text()
    for place, cause in (
        (places[2], "other pictures"),
        (places[3], "other weights"),
        (places[0], "also has"),
    ):
        with pytest.raises(amodal.InputError, match=cause):
            merge([places[0], place])
    assert "other weights" in merge([places[0], places[3]], allow_differences=True).caveats[0]


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("import os; os.kill(os.getpid(), 9)", "out of memory"),
        ("raise ValueError('it broke')", "crashed: ValueError: it broke"),
    ],
)
def test_a_model_that_dies_becomes_a_row(
    script, cause, labelled, amodal_here, tmp_path, monkeypatch
):
    monkeypatch.setattr(runner, "WORKER", (sys.executable, "-c", script))
    done = amodal_here(
        "benchmark",
        "--model",
        "yolact-700",
        "--model",
        "qdtrack",
        "--data",
        labelled,
        "-o",
        tmp_path,
    )
    rows = Results.read(tmp_path).rows
    assert done.returncode == 2 and len(rows) == 2 and all(cause in row.failure for row in rows)
    assert cause in (tmp_path / "report.html").read_text()


def test_other_weights_and_failures_never_replace_a_measurement(tmp_path, monkeypatch):
    measured = row("m", 5.0, 9.0)
    results = Results(METHOD, [measured])
    shape = {"limit": None, "timed": 1, "runs": 1, "pictures": False, "gflops": None}
    job = runner.Job(weights=None, device="cpu", machine=HERE, data="", images=None, **shape)
    monkeypatch.setattr(runner, "_isolated", lambda job: job.row("it broke"))
    list(runner.run(job, ["m", "m"], ["eager"], results, tmp_path))
    monkeypatch.setattr(runner, "_isolated", lambda job: replace(measured, weights=job.weights))
    list(runner.run(replace(job, weights="b.pth"), ["m"], ["eager"], results, tmp_path))
    assert [(r.name, r.failure) for r in results.rows] == [
        ("m", None),
        ("m", "it broke"),
        ("m, b.pth", None),
    ]


def test_a_benchmark_scores_times_and_resumes(labelled, amodal_here, tmp_path):
    shared = "--data", labelled, "-o", tmp_path / "out", "--runs", 3, "--runtime", "eager"
    done = amodal_here("benchmark", "--model", "maskjoint", "--model", "detr-r50", *shared)
    failed, detr = Results.read(tmp_path / "out").rows
    assert done.returncode == 0 and "released no weights" in failed.failure
    amodal_here("segment", labelled, "--runtime", "eager", "-o", tmp_path / "r.json")
    assert detr.figure("visible") == pytest.approx(
        amodal.evaluate(labelled, tmp_path / "r.json")["visible"]["AP"]
    )
    assert 41e6 < detr.parameters < 44e6 and 70 < detr.gflops < 200 and len(detr.pictures) == 2

    model = observing.small("yolact-edge")
    folder = observing.saved(model, tmp_path / "small")
    amodal_here("benchmark", "--model", "detr-r50", *shared)
    amodal_here("benchmark", "--model", folder, "--weights", "random", *shared)
    _, again, random = Results.read(tmp_path / "out").rows
    assert again == detr
    assert random.random_weights and random.accuracy is None and 10 <= random.speed.detections <= 30
    assert random.input_size == (96, 96)
    assert "other data, settings" in amodal_here("benchmark", *shared, "--limit", 1).stderr


def test_video_figures_where_the_data_has_them(labelled, amodal_here, tmp_path):
    shape = "--clips", 1, "--frames", 3, "--width", 160, "--height", 96
    amodal_here("data", "synthesize", labelled, "-o", tmp_path / "clips", *shape)
    folder = observing.saved(observing.small("vatrack-qd", {"person": 1, "cup": 2}), tmp_path / "m")
    amodal_here(
        "benchmark",
        "--model",
        folder,
        "--data",
        tmp_path / "clips" / "labels.json",
        "-o",
        tmp_path,
        "--runs",
        1,
        "--runtime",
        "eager",
    )
    (measured,) = Results.read(tmp_path).rows
    assert None not in [measured.figure(k, n) for k in ("amodal", "visible") for n in ("AP", "vAP")]
