"""Run folders under failure, batches, and reading runs back."""

import csv
import io
import json
import os
import pickle
import resource
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
import scripted
from PIL import Image
from scripted import contents, has_lines, picture, record, wait_for, write_clip

import amodal
from amodal import Frame, Mask, TrackedObject
from amodal.data.tracks import to_line
from amodal.media.opening import open_source
from amodal.pipeline import replacement

pytestmark = pytest.mark.usefixtures("balls")


@pytest.fixture
def earlier(amodal_here, tmp_path):
    """A finished run, and a longer video with the same stem."""
    clip = write_clip(tmp_path / "clip.mp4")
    assert amodal_here("track", clip, "-o", tmp_path / "runs").returncode == 0
    return tmp_path / "runs" / "clip", write_clip(tmp_path / "new" / "clip.mp4", 400)


def looks_complete(folder):
    return any(json.loads(path.read_text())["complete"] for path in folder.rglob("run.json"))


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill"])
def test_a_replacement_that_is_cut_short_harms_nothing(ending, earlier, amodal_here):
    run, longer = earlier
    before, words = contents(run), ("track", longer, "-o", run.parent, "--overwrite")
    with scripted.start(*words, env=os.environ | {"BALLS_SECONDS": "0.1"}) as process:
        try:
            wait_for(has_lines(run / ".draft"), process)
            assert "another process" in amodal_here(*words).stderr
        finally:
            process.send_signal(ending)
    assert contents(run) == before and not looks_complete(run / ".draft")
    assert amodal_here(*words).returncode == 0
    assert record(run)["frames"] == 400 and {p.name for p in run.iterdir()} == set(before)


def test_a_killed_run_is_not_complete_and_is_redone(earlier, amodal_here, tmp_path):
    words, run = ("track", earlier[1], "-o", tmp_path / "out"), tmp_path / "out" / "clip"
    with scripted.start(*words, env=os.environ | {"BALLS_SECONDS": "0.05"}) as process:
        wait_for(has_lines(run), process)
        process.kill()
    assert not amodal.read_run(run).complete and not (run / "overlay.mp4").exists()
    assert amodal_here(*words).returncode == 0
    assert len(list(amodal.read_run(run))) == 400 and len(list(run.iterdir())) == 4


@pytest.mark.parametrize("room", [0, 3000, 40_000])
def test_a_full_disk_harms_nothing_and_leaves_nothing_complete(room, earlier, amodal_here):
    """A limit on the size of files fails a write part-way, as a full disk does."""
    run, longer = earlier
    before, limits = contents(run), resource.getrlimit(resource.RLIMIT_FSIZE)
    for output, *more in ((run.parent, "--overwrite"), (run.parent / "fresh",)):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            done = amodal_here("track", longer, "-o", output, *more)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert (done.returncode, done.stderr) == (2, f"amodal: {output}/clip: File too large\n")
    assert contents(run) == before
    assert not looks_complete(run / ".draft") and not looks_complete(run.parent / "fresh")


@pytest.mark.parametrize("steps", range(8))
def test_a_crash_at_any_step_of_replacing_is_made_good(steps, tmp_path, monkeypatch):
    names = "run.json", "tracks.jsonl", "tracks.csv", "overlay.mp4"
    (tmp_path / ".draft").mkdir()
    for name in names:
        (tmp_path / name).write_text("old")
        (tmp_path / ".draft" / name).write_text("new")
    fuse = iter(range(steps))

    def failing(action):
        def act(*arguments, **options):
            if next(fuse, None) is None:
                raise KeyboardInterrupt
            return action(*arguments, **options)

        return act

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "unlink", failing(Path.unlink))
        patch.setattr(Path, "replace", failing(Path.replace))
        replacement.accept_draft(tmp_path)
    left = contents(tmp_path)
    assert "run.json" not in left or left == dict.fromkeys(names, b"old")
    with replacement.holding(tmp_path):
        assert contents(tmp_path) == dict.fromkeys(names, b"new")


def test_a_batch_loads_the_model_once(amodal_here, tmp_path, monkeypatch):
    monkeypatch.setenv("BALLS_LOG", str(tmp_path / "log"))
    clips = [write_clip(tmp_path / f"{name}.mp4", 3) for name in "abc"]
    assert amodal_here("track", *clips, "-o", tmp_path).returncode == 0
    assert (tmp_path / "log").read_text().count("loaded") == 1


def test_folders_called_images_are_named_after_their_clips(amodal_here, tmp_path):
    folders = [tmp_path / clip / "images" for clip in ("bank", "heist")]
    for n, folder in enumerate(folders):
        folder.mkdir(parents=True)
        Image.fromarray(picture(50 + n)).save(folder / "0.bmp")
    assert amodal_here("track", *folders, "-o", tmp_path / "both").returncode == 0
    assert "heist: already done" in amodal_here("track", folders[1], "-o", tmp_path / "both").stdout
    assert {path.name for path in (tmp_path / "both").iterdir()} == {"bank", "heist"}
    assert amodal_here("track", folders[0], "-o", tmp_path / "lone").returncode == 0
    assert record(tmp_path / "lone" / "images")["complete"]


def test_frames_without_detections_keep_their_lines_and_age_tracks(amodal_here, tmp_path):
    """The ball is gone for 0.4 s, and later for 5 s, which is longer than it is remembered."""
    is_there = [True] * 10 + [False] * 10 + [True] * 10 + [False] * 125 + [True] * 10
    write_clip(tmp_path / "a.mp4", len(is_there), lambda n: 100 if is_there[n] else None)
    assert amodal_here("track", tmp_path / "a.mp4", "-o", tmp_path).returncode == 0
    frames = list(amodal.read_run(tmp_path / "a"))
    assert [(f.index, f.time) for f in frames] == [(n, n / 25) for n in range(len(is_there))]
    assert [frames[n].objects[0].id for n in (5, 25, 160)] == [1, 1, 2]
    assert not any(frame.objects for frame in frames[30:155])


def test_a_run_reads_back_as_it_was_tracked(earlier, tmp_path):
    run = amodal.read_run(earlier[0])
    assert run.complete and run.record["frames"] == 20
    for stored, fresh in zip(run, amodal.track(tmp_path / "clip.mp4"), strict=True):
        assert [(o.id, o.amodal) for o in stored.objects] == [
            (o.id, o.amodal) for o in fresh.objects
        ]
    (earlier[0] / "tracks.jsonl").write_text(to_line(fresh) + '{"frame": 2')
    seen = []
    with pytest.raises(amodal.DamagedInputError, match="line 2"):
        seen.extend(run)
    assert len(seen) == 1
    with pytest.raises(amodal.InputError, match="not a run"):
        amodal.read_run(tmp_path)


def test_a_run_of_the_first_release_is_still_skipped_read_and_drawn(earlier, amodal_here, tmp_path):
    run = earlier[0]
    (run / "tracks.csv").unlink()
    first = {key: value for key, value in record(run).items() if key != "live_source"}
    (run / "run.json").write_text(json.dumps(first))
    assert "already done" in amodal_here("track", tmp_path / "clip.mp4", "-o", run.parent).stdout
    assert amodal_here("render", run).returncode == 0
    assert [track.frames for track in amodal.read_run(run).tracks()] == [20]


def test_the_csv_gives_each_tracks_times_and_runs_no_formula(earlier, tmp_path):
    whole, nothing = Mask(np.ones((5, 5), bool), 9, 9, scripted.SIZE), Mask.empty(scripted.SIZE)

    def objects(time):
        yield TrackedObject(1, "=1+1", 0.9, whole.box, whole, nothing if 0.1 <= time < 1 else whole)
        if time >= 0.5:
            yield TrackedObject(2, 'café, "b";@x', 0.9, None, None, whole, None)

    with (earlier[0] / "tracks.csv").open(newline="") as file:
        assert list(csv.reader(file))[1:] == [["1", "ball", "0.000", "0.760", "0.000", "20"]]
    frames = [Frame(n, t, tuple(objects(t))) for n, t in enumerate((0, 0.1, 0.5, 1.25, 1.3))]
    (earlier[0] / "tracks.jsonl").write_text("".join(map(to_line, frames)))
    run = amodal.read_run(earlier[0])
    run.write_csv(tmp_path / "t.csv")
    assert list(run) == frames and all(frame._repr_png_() for frame in run)
    with (tmp_path / "t.csv").open(encoding="utf-8", newline="") as file:
        assert list(csv.reader(file)) == [
            ["id", "class", "first_time", "last_time", "seconds_hidden", "frames"],
            ["1", "'=1+1", "0.000", "1.300", "1.150", "5"],
            ["2", 'café, "b";\'@x', "0.500", "1.300", "", "3"],
        ]


def test_frames_display_as_their_own_pictures(earlier, tmp_path):
    def displayed(frame):
        return np.array(Image.open(io.BytesIO(frame._repr_png_())))

    clip, rgb = tmp_path / "clip.mp4", picture(50)
    stills = list(open_source(clip).read())
    for frames in (list(amodal.track(clip)), list(amodal.read_run(earlier[0]))):
        for n in (15, 2):
            shown, ball = displayed(frames[n]), np.asarray(frames[n].objects[0].amodal)
            assert np.array_equal(frames[n].picture, stills[n].rgb)
            assert (shown != stills[n].rgb).any(2)[ball].all()
            assert np.array_equal(shown[:, 120:], stills[n].rgb[:, 120:])
        assert pickle.loads(pickle.dumps(frames)) == frames
    assert displayed(amodal.Tracker().update(rgb, scripted.find_balls(rgb)))[0, 0, 0] == 120
    shutil.move(clip, tmp_path / "moved.mp4")
    frame = next(iter(amodal.read_run(earlier[0])))
    assert frame.picture is None and displayed(frame).shape == (*scripted.SIZE, 3)
