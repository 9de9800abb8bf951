import copy
import json
import re
import subprocess
import sys
from pathlib import Path

import labels
import numpy as np
import pytest
from labels import code, pixels, save
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from amodal import InputError, evaluate

SIZES = "small", "medium", "large"
COCO_FIGURES = ["AP", "AP50", "AP75", *(f"AP_{size}" for size in SIZES)]
COCO_FIGURES += ["AR1", "AR10", "AR100", *(f"AR_{size}" for size in SIZES)]
KINDS = "amodal", "visible", "box"


@pytest.fixture
def truth(tmp_path):
    return save(tmp_path / "truth.json", labels.sailvos("joint"))


def figures(report):
    return {(kind, name): value for kind in KINDS for name, value in report[kind].items()}


@pytest.mark.parametrize("seed", range(30))
def test_every_coco_figure_equals_that_of_pycocotools(tmp_path, seed):
    document, results = labels.coco_job(seed)
    path = save(tmp_path / "truth.json", document)
    report = evaluate(path, save(tmp_path / "results.json", results))
    for kind, theirs in (("visible", "segm"), ("box", "bbox")):
        reference = COCO(path)
        scorer = COCOeval(reference, reference.loadRes(copy.deepcopy(results)), theirs)
        scorer.evaluate(), scorer.accumulate(), scorer.summarize()
        ours = [-1 if report[kind][n] is None else report[kind][n] / 100 for n in COCO_FIGURES]
        assert ours == pytest.approx(scorer.stats, abs=1e-9)
        people = 100 * scorer.eval["precision"][:, :, 0, 0, 2].mean()
        assert report["per_class"][kind]["person"]["AP"] == pytest.approx(people)
    assert set(report["amodal"].values()) == {None} and report["visible"]["vAP"] is None


@pytest.mark.parametrize("seed", [0, 1])
def test_sailvos_equals_the_official_evaluators(tmp_path, seed):
    """The numbers were recorded from the image and video evaluators of ifnspaml/vatrack."""
    recorded = json.loads(Path(__file__).with_name("sailvos_official.json").read_text())[seed]
    truth = save(tmp_path / "truth.json", labels.sailvos("joint", seed))
    report = evaluate(truth, save(tmp_path / "r.json", labels.predictions(seed)), "sailvos")
    for kind, official in recorded.items():
        assert {name: report[kind][name] for name in official} == pytest.approx(official, abs=1e-5)
        assert report[kind]["AP50_hidden"] is None


def test_perfect_results_score_100_even_for_wholly_hidden_objects(truth, tmp_path):
    results = labels.predictions(noise=0)
    assert any(not result["bbox"][2] for result in results)
    report = evaluate(truth, save(tmp_path / "r.json", results), hota=True)
    for kind in KINDS:
        for name in ("AP", "vAP", "HOTA", "IDF1"):
            assert report[kind][name] == pytest.approx(100), (kind, name)
    for name in ("AP50_hidden", "vAP50_hidden", "mIoU", "mIoU_hidden"):
        assert report["amodal"][name] == pytest.approx(100)
    shown = save(tmp_path / "r.json", [r for r in results if r["bbox"][2]])
    report = evaluate(truth, shown)
    assert report["visible"]["AP"] == pytest.approx(100) and report["amodal"]["AP50_hidden"] < 80


def test_mean_ious_equal_those_counted_on_pixels(tmp_path):
    whole, shown = pixels((10, 10, 60, 40)), pixels((10, 10, 30, 40))
    guess, guess_shown = pixels((12, 14, 50, 40)), pixels((12, 14, 34, 40))
    shapes = [(whole, shown), (pixels((100, 100, 20, 20)),) * 2, (guess, guess_shown)]
    entries = [
        {"image_id": 1, "category_id": 3, "amodal_segmentation": code(a), "segmentation": code(v)}
        for a, v in shapes
    ]
    document = {"images": [{"id": 1}], "categories": labels.CLASSES, "annotations": entries[:2]}
    found = save(tmp_path / "r.json", [entries[2] | {"score": 1}])
    report = evaluate(save(tmp_path / "t.json", document), found)["amodal"]
    a, b = whole & ~shown, guess & ~guess_shown
    assert report["mIoU"] == pytest.approx(100 * (whole & guess).sum() / (whole | guess).sum() / 2)
    assert report["mIoU_hidden"] == pytest.approx(100 * (a & b).sum() / (a | b).sum())


def test_runs_and_their_conversions_score_as_the_results_they_hold(amodal_here, truth, tmp_path):
    results = [r | {"score": r["track_id"] % 97 / 100} for r in labels.predictions()]
    expected = figures(evaluate(truth, save(tmp_path / "r.json", results)))
    runs = labels.write_runs(tmp_path / "runs", results)
    assert evaluate(truth, runs)["amodal"] == evaluate(truth, tmp_path / "r.json")["amodal"]
    assert evaluate(truth, runs)["visible"]["vAP"] == pytest.approx(expected["visible", "vAP"])
    for format in ("coco", "youtube-vis"):
        out = tmp_path / f"{format}.json"
        done = amodal_here("data", "convert", runs, "--to", format, "--truth", truth, "-o", out)
        assert done.returncode == 0 and figures(evaluate(truth, out)) == pytest.approx(expected)


def test_an_id_switch_halves_idf1_and_a_distractor_is_no_error(tmp_path):
    rows = [f"{n},1,11,11,20,40,1,1,1\n{n},2,101,11,20,40,0,8,1\n" for n in range(1, 9)]
    (tmp_path / "clip1.gt.txt").write_text("".join(rows))
    shapes = [
        {"bbox": box, "amodal_bbox": box, "segmentation": None, "amodal_segmentation": None}
        for box in ([10, 10, 20, 40], [100, 10, 20, 40])
    ]
    results = [
        {"image_id": 100 + n, "category_id": 3, "score": 0.9, "track_id": id} | shape
        for n in range(8)
        for id, shape in zip((1 + n // 4, 7), shapes, strict=True)
    ]
    runs = labels.write_runs(tmp_path / "runs", results, clips=1)
    box = evaluate(tmp_path / "clip1.gt.txt", runs, hota=True)["box"]
    assert (box["AP"], box["IDF1"], box["HOTA"]) == pytest.approx((100, 50, 100 * 0.5**0.5))


def test_results_with_one_mask_are_visible_unless_said_otherwise(truth, tmp_path):
    results = [
        {key: r[key] for key in ("image_id", "category_id", "score")}
        | {"segmentation": r["amodal_segmentation"]}
        for r in labels.predictions(noise=0)
    ]
    path = save(tmp_path / "r.json", results)
    report = evaluate(truth, path)
    assert report["amodal"]["AP"] is None and "--masks amodal" in report["notes"][0]
    report = evaluate(truth, path, masks="amodal", class_agnostic=True)
    assert (report["amodal"]["AP"], report["visible"]["AP"]) == (pytest.approx(100), None)


def test_empty_results_score_0(truth, tmp_path):
    report = evaluate(truth, save(tmp_path / "r.json", []), hota=True)
    assert {report[kind][name] for kind in KINDS for name in ("AP", "vAP", "HOTA")} == {0}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"image_id": 7}, "result 3: names unknown image 7"),
        ({"category_id": 4}, "result 3: names unknown class 4"),
        (
            {"segmentation": {"size": [9, 8], "counts": [72]}},
            "result 3: its mask is 8x9, but clip1",
        ),
        ({"segmentation": {"size": labels.SIZE, "counts": "0oooo1"}}, "clip1.* bad visible mask"),
        ({"score": "high"}, "result 3"),
        ({"bbox": [1, 2]}, "result 3"),
    ],
)
def test_the_first_offender_is_named(truth, tmp_path, change, cause):
    results = labels.predictions()
    results[2] |= change
    results[5] |= change
    with pytest.raises(InputError, match=cause):
        evaluate(truth, save(tmp_path / "r.json", results))


def test_runs_that_do_not_fit_are_refused(truth, tmp_path):
    with pytest.raises(InputError, match="has 5 frames, but its truth has 9"):
        evaluate(truth, labels.write_runs(tmp_path / "short", labels.predictions(), frames=5))
    with pytest.raises(InputError, match="clip5 is not a clip"):
        evaluate(truth, labels.write_runs(tmp_path / "more", labels.predictions(), clips=5))
    with pytest.raises(InputError, match="truth comes first"):
        evaluate(truth, truth)


def test_files_as_windows_and_data_frames_save_them_score_the_same(truth, tmp_path):
    results = save(tmp_path / "r.json", labels.predictions())
    runs = labels.write_runs(tmp_path / "runs", labels.predictions())
    expected = evaluate(truth, results), evaluate(truth, runs)
    for path in (truth, results, *runs.glob("*/tracks.jsonl")):
        text = re.sub(r'(id|"frame)": (\d+)', r'\1": \2.0', path.read_text() + "\n")
        path.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n\r\n").encode())
    assert (evaluate(truth, results), evaluate(truth, runs)) == expected


def test_the_command_prints_a_table_writes_json_and_imports_no_torch(truth, tmp_path):
    results = save(tmp_path / "r.json", labels.predictions())
    words = "evaluate", truth, results, "--per-class", "--json", tmp_path / "out.json"
    command = [sys.executable, "-X", "importtime", "-m", "amodal", *words]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    report = json.loads((tmp_path / "out.json").read_text())
    assert " torch\n" not in done.stderr and report == evaluate(truth, results)
    row = next(line.split() for line in done.stdout.splitlines() if line.startswith("vAP50_heavy"))
    assert np.allclose([report[k]["vAP50_heavy"] for k in KINDS], np.float64(row[1:]), atol=0.05)
