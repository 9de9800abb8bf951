"""Reading and downloading checkpoints in the forms that their frameworks save."""

import pickle
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import observing
import pytest
import torch

from amodal import InputError, models
from amodal.models import checkpoints
from amodal.models.design import Checkpoint

WEIGHTS = {"a.weight": torch.arange(6.0).view(2, 3)}


def as_mmcv(path):
    state = {
        "module.a.weight": WEIGHTS["a.weight"],
        "mu0": torch.ones(1),
        "a.num_batches_tracked": torch.tensor(3),
    }
    torch.save({"meta": {"best": np.float64(0.3)}, "state_dict": state, "optimizer": {}}, path)


def as_zip(path):
    as_mmcv(inner := path.with_suffix(""))
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(inner, "inner.pth")


def as_zoo(path):
    arrays = {"a.weight": WEIGHTS["a.weight"].numpy(), "pixel_mean": np.ones(3)}
    path.write_bytes(pickle.dumps({"model": arrays, "__author__": "x"}, protocol=2))


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("mmcv.pth", as_mmcv),
        ("mmcv.pth.zip", as_zip),
        ("zoo.pkl", as_zoo),
        ("d2.pth", lambda path: torch.save({"model": WEIGHTS, "iteration": 3}, path)),
        ("old.pth", lambda path: torch.save(WEIGHTS, path, _use_new_zipfile_serialization=False)),
    ],
)
def test_every_container(tmp_path, name, save):
    save(tmp_path / name)
    torch.testing.assert_close(checkpoints.read_checkpoint(tmp_path / name), WEIGHTS)
    content = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: len(content) // 2])
    with pytest.raises(InputError, match=name):
        checkpoints.read_checkpoint(tmp_path / name)


@pytest.mark.parametrize("name", ["weights.pth", "weights.pkl"])
def test_pickled_code_is_not_run(tmp_path, name):
    class Maker:
        def __reduce__(self):
            return open, (str(tmp_path / "made"), "w")

    with (tmp_path / name).open("wb") as file:
        (torch.save if name.endswith("pth") else pickle.dump)({"model": Maker()}, file)
    with pytest.raises(InputError, match="could run code"):
        checkpoints.read_checkpoint(tmp_path / name)
    assert not (tmp_path / "made").exists()


@pytest.fixture
def shrink(monkeypatch):
    """Make a name stand for the small form of its system."""

    def shrink(name, categories=None, **changes):
        model = observing.small(name, categories)
        monkeypatch.setitem(type(model).designs, name, replace(model.design, **changes))
        return model

    return shrink


def test_a_wrong_file_lists_its_keys_and_a_missing_one_says_where_it_is(shrink, tmp_path):
    shrink("vatrack-qd")
    torch.save(shrink("qdtrack").published_weights(), tmp_path / "qdtrack.pth")
    with pytest.raises(InputError, match=r"12 missing \(roi_head.amodal_mask_head.convs"):
        models.build("vatrack-qd", tmp_path / "qdtrack.pth")
    for weights in (None, tmp_path / "absent.pth"):
        with pytest.raises(InputError, match=r"QDbasedVATrack/.* https://drive.google.com/"):
            models.build("vatrack-qd", weights)
    with pytest.raises(InputError, match="amodal train maskjoint"):
        models.build("maskjoint")


def test_other_spellings_and_class_counts(shrink, tmp_path):
    model = shrink("yolact-edge", {"a": 1, "b": 2})
    weights = {
        k.replace("fpn.lat", "fpn_phase_1.lat"): x for k, x in model.published_weights().items()
    }
    torch.save(weights | {"backbone.layer1.0.conv1.weight": torch.ones(1)}, tmp_path / "edge.pth")
    loaded = models.build("yolact-edge", tmp_path / "edge.pth")
    torch.testing.assert_close(loaded.state_dict(), model.state_dict())
    assert loaded.labels == ["class 1", "class 2"]
    folder = observing.saved(model, tmp_path / "own")
    assert models.build("yolact-edge", folder / "weights.safetensors").labels == ["a", "b"]
    with pytest.raises(InputError, match="of yolact-edge, not of yolact-700"):
        models.build("yolact-700", folder / "weights.safetensors")


def test_a_download_shows_its_terms_is_cached_and_is_kept_only_whole(tmp_path, capsys, monkeypatch):
    as_mmcv(tmp_path / "served.pth")
    content, asked = (tmp_path / "served.pth").read_bytes(), []
    answers = [content[:300], b"<html>Sign in</html>", content]

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            asked.append(self.path)
            self.wfile.write(answers[len(asked) - 1])

    monkeypatch.setenv("AMODAL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/w.pth"
        source = Checkpoint("w.pth", url, terms="for non-commercial use only")
        for _ in range(2):
            with pytest.raises(InputError, match=f"cannot be downloaded.*{url}"):
                checkpoints.fetch("some-model", source)
            assert not any((tmp_path / "cache" / "checkpoints").iterdir())
        capsys.readouterr()
        paths = [checkpoints.fetch("some-model", source) for _ in range(2)]
        server.shutdown()
    assert paths[0].read_bytes() == content and paths[0] == paths[1] and len(asked) == 3
    assert capsys.readouterr().err.count("non-commercial") == 1


def test_training_starts_from_the_coco_weights_where_they_fit(shrink, tmp_path):
    from amodal.training.start import starting_point

    coco = shrink("mask-rcnn-x101")
    shrink("vatrack-qd")
    torch.save({"state_dict": coco.published_weights()}, tmp_path / "coco.pth")
    model = starting_point("vatrack-qd", str(tmp_path / "coco.pth"), {"a": 3, "b": 9}, {}, seed=0)
    assert torch.equal(model.amodal_box.hidden[0].weight, coco.visible_box.hidden[0].weight)
    assert torch.equal(model.visible_mask.upsample.weight, coco.visible_mask.upsample.weight)
    assert not torch.equal(model.amodal_mask.upsample.weight, coco.visible_mask.upsample.weight)
    assert model.amodal_box.classes.out_features == 3 and not model.random
    with pytest.raises(InputError, match="missing"):
        models.build("vatrack-qd", tmp_path / "coco.pth")
