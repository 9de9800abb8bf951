import json
import subprocess
import sys

import numpy as np
import pytest
import scripted
from PIL import Image
from skimage import data

from amodal.media.writer import video_writer


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AMODAL_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def command():
    """Run `amodal` in a process of its own."""

    def run(*arguments, **options):
        words = [sys.executable, "-m", "amodal", *map(str, arguments)]
        return subprocess.run(words, capture_output=True, text=True, **options)

    return run


@pytest.fixture
def amodal_here(monkeypatch, capsys):
    """Run `amodal` in this process, which spares importing torch again."""
    from amodal.cli import main

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["amodal", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit:
            main()
        return subprocess.CompletedProcess(arguments, exit.value.code, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    """Six frames of a cup of coffee, panning."""
    path = tmp_path_factory.mktemp("clip") / "coffee.mp4"
    with video_writer(path, (400, 560), 25) as write:
        for n in range(6):
            write(np.ascontiguousarray(data.coffee()[:, 4 * n : 4 * n + 560]), n / 25)
    return path


@pytest.fixture(scope="session")
def labelled(tmp_path_factory):
    """A COCO file of two photographs, with rough model-labelled outlines and sparse ids."""
    folder = tmp_path_factory.mktemp("labelled")
    outlines = {
        "astronaut": (
            7,
            [20, 510, 30, 270, 160, 200, 160, 30, 290, 30, 290, 220, 365, 300, 300, 510],
        ),
        "coffee": (31, [170, 100, 290, 18, 410, 100, 380, 250, 290, 305, 195, 290]),
    }
    images, annotations = [], []
    for id, (name, (category, polygon)) in zip((40, 900), outlines.items(), strict=True):
        picture = Image.fromarray(getattr(data, name)())
        picture.save(folder / f"{name}.png")
        size = {"width": picture.width, "height": picture.height}
        images.append({"id": id, "file_name": f"{name}.png", **size})
        annotation = {"id": id, "image_id": id, "category_id": category, "segmentation": [polygon]}
        annotations.append(annotation | {"iscrowd": 0, "area": 50_000})
    categories = [{"id": 7, "name": "Person"}, {"id": 31, "name": "cup"}]
    document = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "labels.json").write_text(json.dumps(document))
    return folder / "labels.json"


@pytest.fixture
def balls(monkeypatch):
    """Every model is the scripted one, in this process."""
    monkeypatch.setattr("amodal.models.build", scripted.build)
