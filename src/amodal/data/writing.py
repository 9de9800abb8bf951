"""Writing a data set in another format, and saying what that format cannot hold."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from amodal.data.dataset import Dataset, Video
from amodal.data.formats import coco, mot, youtube_vis
from amodal.data.formats.fields import Json
from amodal.data.results import fit_runs
from amodal.errors import InputError
from amodal.files import replacing, write_json

FACTS = {  # by the field of `Annotation` that holds them
    "visible": "visible masks",
    "amodal": "amodal masks",
    "amodal_box": "whole boxes",
    "track": "identities",
    "score": "scores",
    "occlusion": "occlusion rates",
    "depth": "depth order",
    "crowd": "crowd regions",
    "ignored": "distractors",
}


@dataclass(frozen=True)
class Target:
    needs: tuple[str, ...] = ()
    loses: tuple[str, ...] = ()
    to_json: Callable[[Dataset], Json] | None = None
    to_lines: Callable[[Video, dict[int, str]], Iterator[str]] | None = None
    classes: tuple[int, ...] = ()  # as MOTS numbers them, if it holds only some


TARGETS = {
    "coco": Target(to_json=coco.write),
    "kins": Target(("amodal",), to_json=partial(coco.write, keys=coco.KINS)),
    "sailvos": Target(("amodal", "track"), to_json=partial(coco.write, keys=coco.JOINT)),
    "youtube-vis": Target(("track",), to_json=youtube_vis.write),
    "mot": Target(
        ("track",), ("visible", "amodal", "depth", "crowd"), to_lines=mot.mot_lines, classes=(2,)
    ),
    "mots": Target(
        ("track", "visible"),
        ("amodal", "amodal_box", "score", "occlusion", "depth", "ignored"),
        to_lines=mot.mots_lines,
        classes=(1, 2),
    ),
}


def write_dataset(
    dataset: Dataset, format: str, output: Path, overwrite: bool = False
) -> list[str]:
    """Write a JSON file, or a folder with a text file for each video. Return what was lost."""
    target = TARGETS[format]
    held = _facts(dataset)
    for fact in target.needs:
        if held and fact not in held:
            raise InputError(f"{dataset.path}: has no {FACTS[fact]}, which {format} needs")
    if "track" in target.needs and not dataset.videos:
        raise InputError(f"{dataset.path}: has no videos, which {format} needs")
    lost = [FACTS[fact] for fact in target.loses if fact in held]
    if "score" in held:
        lost += {"youtube-vis": ["each frame's own score"], "mot": ["occlusion rates"]}.get(
            format, []
        )
    if format == "youtube-vis":
        frames = [(video, frame) for video in dataset.videos for frame in video.frames]
        kinds = {
            (v, one.track, one.category)
            for v, f in frames
            for one in f.annotations
            if one.track is not None
        }
        lost += ["pictures outside videos"] * (len(frames) < len(dataset.images))
        lost += ["a track's changes of class"] * (len({kind[:2] for kind in kinds}) < len(kinds))
        lost += ["image ids"] * any(frame.id != n for n, (_, frame) in enumerate(frames, 1))
    if dataset.format == "run":
        lost += ["frame times", "which objects are in front"]
    if target.to_json:
        _write_json(output, target.to_json(dataset), overwrite)
    if target.to_lines:
        used = sorted({dataset.categories[one.category] for one in dataset.annotations()})
        if others := [name for name in used if mot.class_in_mots(name) not in target.classes]:
            lost.append(f"the classes {', '.join(others)}")
        files = _text_files(dataset.videos, output, overwrite)
        for path, video in files.items():
            with replacing(path) as new, new.open("w", encoding="utf-8", newline="\n") as file:
                file.writelines(target.to_lines(video, dataset.categories))
    return lost


def write_as_results(
    run: Dataset, truth: Dataset, format: str, output: Path, overwrite: bool = False
) -> list[str]:
    """Write runs as a list of results, with the ids of the truth that they are for."""
    if run.format != "run" or format not in ("coco", "youtube-vis"):
        raise InputError(
            f"{run.path}: --truth is for turning runs into coco or youtube-vis results"
        )
    results = fit_runs(run, truth)
    images = {image: replace(image, annotations=found) for image, found in results.by_image.items()}
    videos = [replace(video, frames=[images[f] for f in video.frames]) for video in truth.videos]
    scored = replace(truth, images=list(images.values()), videos=videos)
    if format == "youtube-vis" and not videos:
        raise InputError(f"{truth.path}: has no videos, which {format} needs")
    writer = coco.write if format == "coco" else youtube_vis.write
    _write_json(output, writer(scored)["annotations"], overwrite)
    return results.notes


def _facts(dataset: Dataset) -> set[str]:
    def holds(fact: str) -> bool:
        values = (getattr(one, fact) for one in dataset.annotations())
        return any(value is not None and value is not False for value in values)

    return set(filter(holds, FACTS))


def _write_json(output: Path, document: object, overwrite: bool) -> None:
    _check_free(output, overwrite)
    write_json(output, document, indent=None)


def _text_files(videos: list[Video], output: Path, overwrite: bool) -> dict[Path, Video]:
    if output.suffix == ".txt":
        if len(videos) > 1:
            raise InputError(f"{output}: {len(videos)} videos need a folder, not one file")
        files = {output: videos[0]}
    else:  # a name in a label file must not lead out of the folder
        names = (video.name.replace("/", "_").replace("\\", "_") for video in videos)
        files = {output / f"{name}.txt": video for name, video in zip(names, videos, strict=True)}
    if len(files) < len(videos):
        raise InputError(f"{output}: two videos have one name, and would share a file")
    for path in files:
        _check_free(path, overwrite)
    return files


def _check_free(path: Path, overwrite: bool) -> None:
    if path.exists() and not overwrite:
        raise InputError(f"{path}: exists; add --overwrite to replace it")
