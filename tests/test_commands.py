import json
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from pycocotools import mask as coco
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from skimage import data, io

import amodal
from amodal.data.tracks import read_tracks, to_line
from amodal.media.opening import open_source
from amodal.media.writer import video_writer


def lines(run):
    return [json.loads(line) for line in (run / "tracks.jsonl").read_text().splitlines()]


def record(run):
    return json.loads((run / "run.json").read_text())


def overlay_length(run):
    return sum(1 for _ in open_source(run / "overlay.mp4").read())


def assert_refused(done, *words):
    assert done.returncode == 2 and len(done.stderr.splitlines()) == 1, done.stderr
    assert all(word in done.stderr for word in words), done.stderr


@pytest.fixture(scope="module")
def finished(command, clip, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    done = command("track", clip, "-o", folder)
    assert (done.returncode, done.stderr) == (0, "") and "6 frames" in done.stdout
    return folder / "coffee"


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "coffee")


def test_a_run_holds_what_the_format_promises(run):
    assert {p.name for p in run.iterdir()} == {
        "run.json",
        "tracks.jsonl",
        "tracks.csv",
        "overlay.mp4",
    }
    expected = {"format": 1, "width": 560, "height": 400, "frames": 6, "complete": True}
    assert record(run).items() >= expected.items() and overlay_length(run) == 6
    assert [(f["frame"], f["time"]) for f in lines(run)] == [(n, n / 25) for n in range(6)]
    cups = [obj for frame in lines(run) for obj in frame["objects"] if obj["label"] == "cup"]
    assert len(cups) == 6 and len({cup["id"] for cup in cups}) == 1
    for cup in cups:
        whole, visible = coco.decode(cup["amodal"]), coco.decode(cup["visible"])
        assert whole.shape == (400, 560) and (whole >= visible).all()
        assert cup["occlusion"] == pytest.approx(1 - visible.sum() / whole.sum(), abs=1e-4)
        assert cup["box"] == pytest.approx(coco.toBbox(cup["amodal"]), abs=15)


def test_the_python_api_gives_what_the_command_wrote(run, clip):
    assert "".join(map(to_line, amodal.track(clip))) == (run / "tracks.jsonl").read_text()


def test_classes_choose_what_is_listed(clip):
    frames = list(amodal.track(clip, classes=["Cup"], live=True))
    assert [[obj.label for obj in frame.objects] for frame in frames] == [["cup"]] * 6
    with pytest.raises(amodal.InputError, match="'mug'"):
        amodal.track(clip, classes="cup,mug")


def test_a_finished_run_is_skipped_and_an_unfinished_one_redone(amodal_here, run, clip):
    before = (run / "tracks.jsonl").read_bytes()
    (run / "overlay.mp4").unlink()
    assert "already done" in amodal_here("track", clip, "-o", run.parent).stdout
    assert overlay_length(run) == 6
    (run / "run.json").write_text(json.dumps(record(run) | {"complete": False}))
    (run / "tracks.jsonl").write_text("")
    assert amodal_here("track", clip, "-o", run.parent).returncode == 0
    assert (run / "tracks.jsonl").read_bytes() == before and record(run)["complete"]


def test_another_result_is_replaced_only_on_request(amodal_here, run, clip, tmp_path):
    before = (run / "tracks.jsonl").read_bytes()
    io.imsave(tmp_path / "coffee.png", data.astronaut())
    assert_refused(amodal_here("track", tmp_path / "coffee.png", "-o", tmp_path), "another source")
    assert_refused(amodal_here("track", clip, "-o", tmp_path, "--live"), "other settings")
    assert_refused(amodal_here("track", clip, tmp_path / "coffee.png"), "share one folder")
    assert (run / "tracks.jsonl").read_bytes() == before
    options = "-o", tmp_path, "--overwrite", "--no-overlay"
    assert amodal_here("track", tmp_path / "coffee.png", *options).returncode == 0
    assert not (run / "overlay.mp4").exists()
    assert [frame["objects"][0]["label"] for frame in lines(run)] == ["person"]


def test_a_bad_source_stops_no_other(amodal_here, clip, tmp_path):
    (tmp_path / "bad\n.mp4").write_text("no video")
    done = amodal_here("track", tmp_path / "bad\n.mp4", clip, "-o", tmp_path / "runs")
    assert_refused(done, "bad\\n.mp4")
    assert [path.name for path in (tmp_path / "runs").iterdir()] == ["coffee"]


def test_damage_exits_3_with_everything_readable_written(amodal_here, tmp_path):
    (tmp_path / "frames").mkdir()
    for n in (0, 2):
        io.imsave(tmp_path / "frames" / f"{n}.png", data.coffee())
    (tmp_path / "frames" / "1.png").write_text("")
    done = amodal_here("track", tmp_path / "frames", "-o", tmp_path / "runs")
    run = tmp_path / "runs" / "frames"
    assert done.returncode == 3 and "1.png" in done.stderr
    assert len(lines(run)) == overlay_length(run) == 2 and not record(run)["complete"]


def test_ctrl_c_leaves_valid_files(tmp_path):
    still = np.ascontiguousarray(data.coffee()[::2, ::2])
    with video_writer(tmp_path / "long.mp4", (200, 300), 2) as write:
        for n in range(400):
            write(still, n / 2)
    run, words = tmp_path / "long", ["-m", "amodal", "track", tmp_path / "long.mp4", "-o", tmp_path]
    with subprocess.Popen([sys.executable, *words], stderr=subprocess.PIPE, text=True) as process:
        tracks = run / "tracks.jsonl"
        while process.poll() is None and not (tracks.exists() and tracks.stat().st_size):
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130 and "Traceback" not in process.stderr.read()
    assert 0 < len(lines(run)) == overlay_length(run) == record(run)["frames"] < 400
    assert not record(run)["complete"]


def test_render_draws_the_same_overlay_and_checks_its_source(amodal_here, run, tmp_path):
    before = (run / "overlay.mp4").read_bytes()
    (run / "overlay.mp4").unlink()
    assert amodal_here("render", run).returncode == 0
    io.imsave(tmp_path / "other.png", data.astronaut())
    assert_refused(amodal_here("render", run, "--source", tmp_path / "other.png"), "not the source")
    (run / "tracks.jsonl").write_text("{")
    assert_refused(amodal_here("render", run), "line 1")
    assert (run / "overlay.mp4").read_bytes() == before


def test_commands_that_run_no_network_import_no_torch(run):
    for words in (["--help"], ["models"], ["render", run], ["track", "missing.mp4"]):
        command = [sys.executable, "-X", "importtime", "-m", "amodal", *words]
        imported = subprocess.run(command, capture_output=True, text=True).stderr
        assert " amodal.cli\n" in imported and " torch\n" not in imported


def test_segment_writes_results_that_pycocotools_scores(amodal_here, labelled, tmp_path):
    assert amodal_here("segment", labelled, "-o", tmp_path / "r.json").returncode == 0
    results = json.loads((tmp_path / "r.json").read_text())
    assert {r["image_id"] for r in results} == {40, 900}
    assert {r["category_id"] for r in results} == {7, 31}
    assert all(r["amodal_bbox"] == coco.toBbox(r["amodal_segmentation"]).tolist() for r in results)
    truth = COCO(labelled)
    scorer = COCOeval(truth, truth.loadRes(results), "segm")
    scorer.evaluate(), scorer.accumulate(), scorer.summarize()
    assert scorer.stats[1] == pytest.approx(1)


def test_segment_never_replaces_labels_and_goes_past_a_bad_picture(amodal_here, labelled, tmp_path):
    assert_refused(amodal_here("segment", labelled, "-o", labelled), "not an earlier result")
    io.imsave(tmp_path / "b.png", data.coffee())
    (tmp_path / "a.png").write_text("")
    done = amodal_here("segment", tmp_path, "-o", tmp_path / "r.json", "--min-score", 0.5)
    assert done.returncode == 3 and "a.png" in done.stderr
    results = json.loads((tmp_path / "r.json").read_text())
    assert {(r["image_id"], r["file_name"]) for r in results} == {(2, "b.png")}
    assert min(r["score"] for r in results) >= 0.5


def test_models_lists_the_default(amodal_here):
    assert json.loads(amodal_here("models", "--json").stdout)[0]["name"] == "detr-r50"
    assert "Apache-2.0" in amodal_here("models").stdout


def test_the_demo_follows_the_motorcycle_behind_the_astronaut(amodal_here, tmp_path):
    assert amodal_here("demo", "-o", tmp_path).returncode == 0
    frames = list(read_tracks(tmp_path / "amodal-demo" / "tracks.jsonl"))
    bikes = [obj for frame in frames for obj in frame.objects if obj.label == "motorcycle"]
    assert len(bikes) == len(frames) and len({bike.id for bike in bikes}) == 1
    assert sum(bike.state == "hidden" for bike in bikes) >= 3
    middles = [bike.box[0] + bike.box[2] / 2 for bike in bikes]
    assert middles == pytest.approx(854 * np.linspace(0.12, 0.88, len(frames)), abs=35)
