import logging
import signal
import traceback
from itertools import islice
from urllib.error import HTTPError
from urllib.request import urlopen

import av
import av.logging
import numpy as np
import pytest
import scripted
from cameras import PASSWORD, TOKEN, USER, Camera, number_shown
from scripted import has_lines, record, wait_for, write_clip

import amodal
from amodal.media import addresses, connection, feed
from amodal.media.opening import open_source

pytestmark = pytest.mark.usefixtures("balls")
both_protocols = pytest.mark.parametrize("scheme", ["rtsp", "http"])


def assert_no_secret(*texts):
    for text in texts:
        text = text if isinstance(text, bytes) else text.encode()
        assert not any(secret.encode() in text for secret in (USER, PASSWORD, TOKEN))


@both_protocols
def test_a_slow_model_is_given_the_newest_frame_and_never_a_backlog(scheme, monkeypatch):
    """While the model works on one frame, 30 more arrive. It gets one of the last, each time."""
    with Camera(scheme) as camera:
        seen = []

        def slowly(rgb, find=scripted.find_balls):
            target = camera.sent + 30
            wait_for(lambda: camera.sent >= target)
            seen.append((number_shown(rgb), target))
            return find(rgb)

        monkeypatch.setattr(scripted, "find_balls", slowly)
        frames = amodal.track(camera.url)
        first = list(islice(frames, 4))
        frames.close()
    shown, sent = np.array(seen).T
    assert len(seen) == 4 and ((sent[:-1] - shown[1:]) % 200 < 15).all()
    assert [frame.index for frame in first] == list((shown - shown[0]) % 200)
    assert [number_shown(frame.picture) for frame in first] == list(shown)
    if scheme == "rtsp":  # MJPEG carries no times
        assert [f.time for f in first] == pytest.approx([f.index / 25 for f in first], abs=1e-3)


@both_protocols
def test_a_dropped_stream_reconnects_and_no_secret_is_kept(scheme, amodal_here, tmp_path, caplog):
    av.logging.set_level(av.logging.DEBUG)  # as a program around amodal might
    caplog.set_level(logging.DEBUG)
    try:
        with Camera(scheme, spells=(40, 40)) as camera:
            done = amodal_here("track", camera.url, "-o", tmp_path, "--reconnect", 2)
    finally:
        av.logging.set_level(None)
    run = amodal.read_run(tmp_path / "door")
    frames = list(run)
    assert done.returncode == 3 and f"{camera.public}: lost after 80 frames" in done.stderr
    assert caplog.text.count("trying again") == 2
    assert run.record["source"] == camera.public and run.record["settings"]["live"]
    assert frames[-1].objects[0].box[0] + 16 == pytest.approx(30 + 79, abs=2)
    assert (np.diff([(f.index, f.time) for f in frames], axis=0) > 0).all()
    assert frames[-1].time > frames[-1].index / 25 + 0.3 or scheme == "http"  # the outage counts
    times = [still.time for still in open_source(run.folder / "overlay.mp4").read()]
    assert times == pytest.approx([frame.time for frame in frames], abs=1e-3)
    assert_no_secret(done.stdout, done.stderr, caplog.text, *scripted.contents(run.folder).values())


def test_a_stream_that_stays_open_without_pictures_is_lost(monkeypatch):
    monkeypatch.setattr(feed, "MAX_WAIT", 1)
    with Camera("http") as camera, pytest.raises(amodal.DamagedInputError, match="lost"):
        for _ in amodal.track(camera.url, reconnect=0):
            camera.junk = True


@both_protocols
def test_a_wrong_password_is_refused_in_one_line_without_it(scheme, amodal_here, tmp_path):
    with Camera(scheme) as camera:
        url = camera.url.replace(PASSWORD, f"x{PASSWORD}")
        done = amodal_here("track", url, "-o", tmp_path)
        with pytest.raises(amodal.InputError, match="401") as refusal:
            amodal.track(url)
    assert done.returncode == 2 and done.stderr.count("\n") == 1 and not any(tmp_path.iterdir())
    assert refusal.value.__context__ is None
    assert_no_secret(done.stderr, *traceback.format_exception(refusal.value))


@pytest.mark.parametrize(
    ("address", "public", "name"),
    [
        ("rtsp://me:p@ss@cam:554/a/main.sdp?k=v#f", "rtsp://cam:554/a/main.sdp", "main"),
        ("rtsp://me:p/s#s@cam/main", "rtsp://...", "stream"),
        ("http://cam/v?user=me@work&password=x", "http://...", "stream"),
        ("rtsp://cam/user=me_password=x_channel=1.sdp", "rtsp://cam/user", "user"),
        ("https://me:x@[::1]:8443", "https://[::1]:8443", "1-8443"),
        ("http://cam/..", "http://cam/..", "stream"),
        ("2", "camera 2", "camera-2"),
    ],
)
def test_addresses_are_named_without_their_secrets(address, public, name):
    assert (addresses.public(address), addresses.stem(address)) == (public, name)


@pytest.mark.parametrize("start", ["rtsp:/", "", "ftp://"])
def test_a_mistyped_address_is_not_repeated(start, amodal_here):
    done = amodal_here("track", f"{start}{USER}:{PASSWORD}@127.0.0.1/door")
    assert done.returncode == 2 and "127.0.0.1/door" in done.stderr
    assert_no_secret(done.stderr)


def test_a_file_on_a_web_server_is_tracked_whole_and_once(amodal_here, tmp_path, monkeypatch):
    clip = write_clip(tmp_path / "a.mp4", 60)
    monkeypatch.setenv("BALLS_SECONDS", "0.005")
    with Camera("http", file=clip) as server:
        assert amodal_here("track", server.url, "-o", tmp_path).returncode == 0
        assert "already done" in amodal_here("track", server.url, "-o", tmp_path).stdout
    assert [frame.index for frame in amodal.read_run(tmp_path / "door")] == list(range(60))
    with Camera("http", file=clip, cut=clip.stat().st_size - 500) as server:
        assert amodal_here("track", server.url, "-o", tmp_path / "cut").returncode == 3


def test_a_camera_number_opens_that_device(amodal_here, monkeypatch, tmp_path):
    done = amodal_here("track", "987", "-o", tmp_path)
    assert done.returncode == 2 and "camera 987: " in done.stderr
    pattern = "color=red:size=64x48:rate=25,realtime", "lavfi", {}  # FFmpeg's synthetic device
    monkeypatch.setattr(connection, "_camera", {3: pattern}.get)
    frames = amodal.track(3)
    assert [frame.objects[0].amodal.area for frame in islice(frames, 3)] == [64 * 48] * 3
    frames.close()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill"])
def test_a_live_run_is_previewed_and_outlasts_its_process(
    ending, amodal_here, tmp_path, monkeypatch
):
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("BROWSER", "true")
    run = tmp_path / "door"
    with Camera("rtsp", spells=[10**6] * 2) as camera:
        with scripted.start("track", camera.url, "-o", tmp_path, "--show") as process:
            try:
                page = process.stdout.readline().split()[-1]
                assert page.startswith("http://127.0.0.1:") and b"<img" in urlopen(page).read()
                with pytest.raises(HTTPError, match="404"):
                    urlopen(page.rsplit("/", 2)[0] + "/frames")
                previewed = next(open_source(f"{page}frames").read()).rgb
                wait_for(has_lines(run, 70), process)
            finally:
                process.send_signal(ending)
            assert process.wait() == (130 if ending == signal.SIGINT else -ending)
        before = scripted.contents(run)
        again = amodal_here("track", camera.url, "-o", tmp_path)
    assert previewed.shape[:2] == scripted.SIZE and previewed[..., 2].max() > 170  # drawn on
    assert not record(run)["complete"]
    with av.open(run / "overlay.mp4") as overlay:
        assert sum(1 for _ in overlay.decode(video=0)) >= 25
    assert again.returncode == 2 and "cannot be made again" in again.stderr
    assert scripted.contents(run) == before
