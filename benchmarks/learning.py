"""Do the published systems learn? Small versions of each, trained and scored through the command.

    python benchmarks/learning.py {pictures,clips,comparison} COCO WORK [MODEL...]

COCO is a folder with train.json and val.json. Run it again to resume.
"""

import argparse
import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

SMALL = ["--width", 64, "--optimiser", "adamw", "--batch", 2, "--resume"]
RESNET, SCRATCH = ["--backbone", "resnet18"], ["--weights", "random"]
# The start, steps and rate of each.
SEGMENTERS = {
    "yolact-700": (RESNET, 1000, 1e-3),
    "yolact-edge": (RESNET, 1000, 1e-3),
    "yolact-edge-video": (RESNET, 1000, 1e-3),
    "mask-rcnn-r101": (RESNET, 400, 1e-3),
    "solov2-light": (RESNET, 400, 1e-3),
    "blendmask-dla34": (SCRATCH, 500, 1e-3),
    "centermask-lite": (SCRATCH, 600, 3e-4),
    "sotr-r101": (RESNET, 300, 1e-3),
    "dual-swin-l": ([*SCRATCH, "--backbone", "swin-t"], 300, 4e-4),
}
COMPARED = "vatrack-qd", "vatrack-mt", "amodaltrack-qd", "qdtrack"


def amodal(*arguments):
    words = [sys.executable, "-m", "amodal", *map(str, arguments)]
    subprocess.run(words, check=True, stdout=subprocess.DEVNULL)


def figures(truth, results, *options):
    report = results.with_suffix(".score.json")
    amodal("evaluate", truth, results, "--json", report, *options)
    return json.loads(report.read_text())


def show(title, report, names):
    for kind in ("amodal", "visible"):
        known = [f"{n} {report[kind][n]:.1f}" for n in names if report[kind].get(n) is not None]
        if known:
            print(f"{title}, {kind}: {', '.join(known)}", flush=True)


def pictures(coco, work, names):
    """Four pictures of two to five large objects each, at 192 pixels."""
    labels, by_image = json.loads((coco / "train.json").read_text()), defaultdict(list)
    for one in labels["annotations"]:
        by_image[one["image_id"]].append(one)
    fit = (i for i in labels["images"] if 2 <= len(by_image[i["id"]]) <= 5)
    images = [i for i in fit if all(a["area"] > 64**2 for a in by_image[i["id"]])][:4]
    objects = [one for image in images for one in by_image[image["id"]]]
    classes = [c for c in labels["categories"] if c["id"] in {a["category_id"] for a in objects}]
    few = work / "few.json"
    few.write_text(json.dumps({"images": images, "annotations": objects, "categories": classes}))
    for name in names or SEGMENTERS:
        (start, steps, rate), model = SEGMENTERS[name], work / "pictures" / name
        recipe = "--size", 192, "--steps", steps, "--rate", rate
        amodal("train", name, "--data", few, "--images", coco, "-o", model, *SMALL, *start, *recipe)
        amodal("segment", few, "--images", coco, "--model", model, "-o", model / "results.json")
        show(name, figures(few, model / "results.json"), ["AP", "AP50"])


def clips(coco, work, names):
    """Four clips, scored after training on them."""
    labels = synthesize(coco / "train.json", coco, work / "four", clips=4)
    for name in names or COMPARED[:2]:
        model = train(name, labels, work / "clips" / name, steps=600)
        for protocol in ("sailvos", "strict"):
            report = figures(labels, track(model, labels, "auto", 0.01), "--protocol", protocol)
            show(f"{name}, {protocol}", report, ["AP", "AP50", "vAP", "vAP50"])


def comparison(coco, work, names):
    """Clips of people and other things; those scored are made from pictures not trained on."""
    sets = {}
    for split, count in (("train", 300), ("val", 40)):
        labels = json.loads((coco / f"{split}.json").read_text())
        labels["categories"] = [{"id": 1, "name": "person"}, {"id": 2, "name": "thing"}]
        for one in labels["annotations"]:
            one["category_id"] = min(one["category_id"], 2)
        (work / f"{split}.json").write_text(json.dumps(labels))
        sets[split] = synthesize(work / f"{split}.json", coco, work / split, count)
    for name in names or COMPARED:
        model, truth = train(name, sets["train"], work / "comparison" / name, 2400), sets["val"]
        report = figures(truth, track(model, truth, "auto", 0.01), "--protocol", "sailvos")
        show(name, report, ["AP", "AP50", "AP50_partial", "AP50_heavy", "vAP", "vAP50"])
        for tracker in ("qd", "amodal") if name == "vatrack-qd" else ():
            report = figures(truth, track(model, truth, tracker, 0.5))
            show(f"{name}, {tracker} at 0.5, strict", report, ["AP50", "AP50_hidden", "vAP50"])


def synthesize(source, images, folder, clips):
    if not (folder / "labels.json").exists():
        shape = "--clips", clips, "--frames", 24, "--width", 320, "--height", 192
        amodal("data", "synthesize", source, "--images", images, "-o", folder, *shape)
    return folder / "labels.json"


def train(name, labels, folder, steps):
    recipe = "--size", 200, "--steps", steps, "--rate", 1e-3
    amodal("train", name, "--data", labels, "-o", folder, *SMALL, *RESNET, *recipe)
    return folder


def track(model, labels, tracker, score):
    runs, sources = model / f"{tracker}-runs", sorted(labels.parent.glob("clip-*"))
    settings = "--tracker", tracker, "--min-score", score, "--every-frame", "--no-overlay"
    amodal("track", *sources, "--model", model, "-o", runs, *settings)
    return runs


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (pictures, clips, comparison)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("coco", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("models", nargs="*")
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    jobs[given.job](given.coco, given.work, given.models)
