"""Seeded labels and results, made with pycocotools alone."""

import json

import numpy as np
from pycocotools import mask as coco

SIZE = 150, 200
CLASSES = [{"id": 3, "name": "person"}, {"id": 18, "name": "car"}, {"id": 90, "name": "unseen"}]


def save(path, document):
    path.write_text(json.dumps(document))
    return path


def pixels(box):
    x, y, width, height = map(int, box)
    frame = np.zeros(SIZE, bool)
    frame[max(y, 0) : max(y + height, 0), max(x, 0) : max(x + width, 0)] = True
    return frame


def code(frame):
    encoded = coco.encode(np.asfortranarray(frame, np.uint8))
    return {"size": encoded["size"], "counts": encoded["counts"].decode()}


def bbox(frame):
    return coco.toBbox(code(frame)).tolist()


def random_box(rng):
    """On a coarse grid, so that overlaps tie and areas fall on the ranges' ends."""
    return np.array([*rng.integers(0, 6, 2) * 16, *rng.choice([8, 16, 32, 32, 48, 96, 112], 2)])


def coco_job(seed):
    """Truth and results with crowds, ties, empty images and more than 100 results in a group."""
    rng = np.random.default_rng(seed)
    ids = rng.permutation(50)[:6].tolist()
    images = [{"id": i, "file_name": f"{i}.jpg", "height": SIZE[0], "width": SIZE[1]} for i in ids]
    truths, results = [], []
    for image in ids[1:]:
        boxes = [random_box(rng) for _ in range(rng.integers(0, 9))]
        for x, y, w, h in (box.tolist() for box in boxes):
            frame, crowd = pixels((x, y, w, h)), int(rng.random() < 0.15)
            polygon = [[x, y, x + w, y, x + w, y + h, x, y + h]]
            truths.append(
                {
                    "id": len(truths) + 1,
                    "image_id": image,
                    "category_id": int(rng.choice([3, 3, 18])),
                    "segmentation": code(frame) if crowd else polygon,
                    "bbox": [x, y, w, h],
                    "area": int(frame.sum()) * rng.choice([1, 1, 0.9]),
                    "iscrowd": crowd,
                }
            )
        for _ in range(rng.choice([0, 5, 20, 260])):
            near = boxes and rng.random() < 0.7
            box = boxes[rng.integers(len(boxes))] + rng.integers(-1, 2, 4) * 4 if near else None
            frame = pixels(random_box(rng) if box is None else box)
            frame[::2] &= rng.random() < 0.8
            result = {"image_id": image, "category_id": int(rng.choice([3, 3, 3, 18, 90]))}
            result |= {"score": int(rng.integers(1, 9)) / 8, "segmentation": code(frame)}
            results.append(result | ({"bbox": bbox(frame)} if seed % 2 else {}))
    rng.shuffle(results)
    return {"info": {}, "images": images, "annotations": truths, "categories": CLASSES}, results


def occluded_clips(seed, clips=4, frames=9):
    """Per object and frame: video, frame, track, class, and the amodal and visible pixels."""
    rng = np.random.default_rng(seed)
    for video in range(1, clips + 1):
        starts, steps = [random_box(rng) for _ in range(7)], rng.integers(-5, 6, (7, 2))
        for frame in range(frames):
            taken = np.zeros(SIZE, bool)
            for n, (start, step) in enumerate(zip(starts, steps, strict=True)):
                whole = pixels(start + frame * np.append(step, (0, 0)))
                if whole.any():
                    yield video, frame, 10 * video + n, (3, 18)[n % 2], whole, whole & ~taken
                taken |= whole


def sailvos(form, seed=0, clips=4, frames=9):
    """The same clips in any of SAIL-VOS's forms, or in either of KINS's."""
    size = {"height": SIZE[0], "width": SIZE[1]}
    videos = [{"id": v, "name": f"clip{v}", "num_frames": frames} for v in range(1, clips + 1)]
    images = [
        {"id": 100 * v + f, "video_id": v, "frame_id": f, "file_name": f"clip{v}/images/{f:06}.png"}
        for v in range(1, clips + 1)
        for f in range(frames)
    ]
    annotations = []
    for video, frame, track, category, whole, shown in occluded_clips(seed, clips, frames):
        a, v = ((code(x), bbox(x), int(x.sum())) for x in (whole, shown))
        seen = dict(zip(("visible_mask", "bbox_visible", "area_visible"), v, strict=True))
        first = dict(zip(("segmentation", "bbox", "area"), a, strict=True))
        joint = seen | {"segmentation": [a[0], v[0]], "amodal_mask": a[0], "area_amodal": a[2]}
        keys = "segmentation bbox area amodal_mask bbox_amodal area_amodal"
        kins = "i_segm i_bbox i_area a_segm a_bbox a_area"
        shapes = {
            "raw": seen | first,
            "amodal": seen | first,
            "visible": seen | dict(zip(keys.split(), v + a, strict=True)),
            "joint": joint | {"bbox": a[1]},
            "both": joint | {"bbox": [a[1], v[1]], "bbox_amodal": a[1]},
            "kins": dict(zip(kins.split(), v + a, strict=True)),
            "kins-2019": first | {"inmodal_seg": v[0], "inmodal_bbox": v[1]},
        }[form]
        identity = {"obj_id": track % 10} if form == "raw" else {"instance_id": track}
        facts = {"id": len(annotations) + 1, "image_id": 100 * video + frame, "iscrowd": 0}
        facts |= {"category_id": category, "occlude_rate": 1 - v[2] / a[2]}
        annotations.append(facts | identity | shapes)
    if form == "raw":
        videos = [{"id": 0, "vid_name": video["name"]} for video in videos]
        images = [{k: v for k, v in image.items() if k != "video_id"} for image in images]
    images = [image | size for image in images]
    return {"categories": CLASSES, "videos": videos, "images": images, "annotations": annotations}


def predictions(seed=0, noise=3):
    """COCO results with `track_id` for `sailvos(seed)`: shifted, some missed, some ids changed."""
    rng, results = np.random.default_rng(seed + 1), []
    for video, frame, track, category, whole, shown in occluded_clips(seed):
        shift = rng.integers(-noise, noise + 1, 2)
        whole, shown = (np.roll(x, shift, (0, 1)) for x in (whole, shown))
        if not noise or rng.random() < 0.9:
            id = track + 1000 * bool(noise and track % 3 == 0 and frame > 5)
            result = {"image_id": 100 * video + frame, "category_id": category, "track_id": id}
            result |= {"score": rng.random(), "segmentation": code(shown), "bbox": bbox(shown)}
            results.append(
                result | {"amodal_segmentation": code(whole), "amodal_bbox": bbox(whole)}
            )
    return results


def write_runs(folder, results, frames=9, clips=4):
    names = {entry["id"]: entry["name"] for entry in CLASSES}
    for video in range(1, clips + 1):
        lines = []
        for frame in range(frames):
            objects = [
                {
                    "id": r["track_id"],
                    "label": names[r["category_id"]],
                    "score": r["score"],
                    "state": "visible" if r["bbox"][2] else "hidden",
                    "box": r["amodal_bbox"],
                    "amodal": r["amodal_segmentation"],
                    "visible": r["segmentation"],
                }
                for r in results
                if r["image_id"] == 100 * video + frame
            ]
            lines.append(json.dumps({"frame": frame, "time": frame / 25, "objects": objects}))
        (folder / f"clip{video}").mkdir(parents=True)
        (folder / f"clip{video}" / "tracks.jsonl").write_text("\n".join(lines) + "\n")
    return folder
