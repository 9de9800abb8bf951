from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from amodal import DamagedInputError, InputError, Mask, TrackedObject
from amodal.media import overlay
from amodal.media.opening import open_source
from amodal.media.writer import video_writer

CARD = np.zeros((48, 64, 3), np.uint8)  # no turn or mirror leaves it the same
CARD[:24, :32], CARD[:24, 32:], CARD[24:, :32] = (200, 30, 30), (30, 200, 30), (30, 30, 200)


def write(path, pictures, times=None, rotation=0, mirrored=False, aspect=None, options=None):
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream("libx264", 25, {"crf": "10", "bf": "0"})
        stream.codec_context.height, stream.codec_context.width = pictures[0].shape[:2]
        stream.codec_context.time_base = Fraction(1, 1000)
        if aspect:
            stream.codec_context.sample_aspect_ratio = aspect
        if rotation or mirrored:
            stream.set_display_rotation(rotation, hflip=mirrored)
        for n, picture in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "rgb24")
            frame.pts, frame.time_base = times[n] if times else 40 * n, Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def assert_shows_card(path):
    source = open_source(path)
    assert source.size == CARD.shape[:2]
    assert np.abs(next(source.read()).rgb - CARD.astype(int)).mean() < 6


@pytest.mark.parametrize("turns", range(4))
def test_phone_rotation_is_undone(tmp_path, turns):
    assert_shows_card(write(tmp_path / "a.mp4", [np.rot90(CARD, -turns)], rotation=90 * turns))


def test_mirroring_and_non_square_pixels_are_undone(tmp_path):
    assert_shows_card(write(tmp_path / "a.mp4", [CARD[:, ::-1]], mirrored=True))
    assert_shows_card(write(tmp_path / "b.mp4", [CARD[:, ::2]], aspect=Fraction(2)))


@pytest.mark.parametrize("name", ["a.mkv", "a.avi", "a.mp4"])
def test_tags_that_are_not_utf8_do_no_harm(tmp_path, name):
    path = write(tmp_path / name, [CARD])
    assert b"Lavf" in path.read_bytes()  # the tag that names the muxer
    path.write_bytes(path.read_bytes().replace(b"Lavf", "Café".encode("latin-1")))
    assert_shows_card(path)


def test_exif_rotation_is_undone(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(np.rot90(CARD)).save(tmp_path / "a.JPG", exif=exif, quality=95)
    assert_shows_card(tmp_path / "a.JPG")


def test_sixteen_bit_grey_keeps_its_high_byte(tmp_path):
    Image.fromarray(np.full((4, 4), 0x40FF, np.uint16)).save(tmp_path / "a.png")
    assert (next(open_source(tmp_path / "a.png").read()).rgb == 0x40).all()


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "é 100% %03d: [1].mp4"])
def test_times_are_the_frames_own_from_zero(tmp_path, name):
    write(tmp_path / name, [CARD] * 4, [5000, 5033, 5400, 5410])
    times = [still.time for still in open_source(tmp_path / name).read()]
    assert times == pytest.approx([0, 0.033, 0.4, 0.41], abs=1e-4)


def test_time_runs_on_through_joined_recordings(tmp_path):
    path = write(tmp_path / "a.ts", [CARD] * 3)
    path.write_bytes(path.read_bytes() * 2)
    times = []
    try:
        times.extend(still.time for still in open_source(path).read())
    finally:
        assert times == pytest.approx(np.arange(6) * 0.04)


def test_a_folder_is_read_in_numeric_order_past_stray_and_damaged_files(tmp_path):
    for n in (1, 2, 10):
        Image.new("RGB", (8, 6), (n, n, n)).save(tmp_path / f"frame{n}.png")
    for name in ("._frame1.png", "notes.txt", "frame3.png"):
        (tmp_path / name).write_text("not a picture")
    seen = []
    with pytest.raises(DamagedInputError, match=r"frame3\.png"):
        seen.extend((s.number, s.time, s.rgb.max()) for s in open_source(tmp_path, 10).read())
    assert seen == [(0, 0, 1), (1, 0.1, 2), (2, 0.3, 10)]


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4"])
def test_a_cut_off_video_gives_its_frames_and_then_says_so(tmp_path, name):
    noise = list(np.random.default_rng(0).integers(0, 256, (20, 48, 64, 3), np.uint8))
    path = write(tmp_path / name, noise, options={"movflags": "faststart"} if "4" in name else None)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    seen = []
    with pytest.raises(DamagedInputError, match=name):
        seen.extend(open_source(path).read())
    assert 7 <= len(seen) <= 11


@pytest.mark.parametrize("name", ["a.mp4", "a.jpg", "a.txt", "a"])
@pytest.mark.parametrize("content", ["", "words, not pictures\n" * 99])
def test_what_is_no_picture_is_refused_by_name(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=f"/{name}: "):
        open_source(tmp_path / name)


def test_an_address_is_refused_without_its_password():
    with pytest.raises(InputError) as refusal:
        open_source("rtsp://user:secret@127.0.0.1/stream")
    assert "secret" not in str(refusal.value)


def test_written_video_plays_in_browsers_and_keeps_colours_and_times(tmp_path):
    with video_writer(tmp_path / "a.mp4", (47, 63), 25) as add:
        for time in (0, 0.04, 0.5):
            add(CARD[:47, :63], time)
    with av.open(str(tmp_path / "a.mp4")) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
    content = (tmp_path / "a.mp4").read_bytes()
    assert content.index(b"moov") < content.index(b"mdat")
    assert [s.time for s in open_source(tmp_path / "a.mp4").read()] == pytest.approx([0, 0.04, 0.5])
    assert_shows_card(tmp_path / "a.mp4")


def test_a_failed_video_leaves_the_old_one(tmp_path):
    (tmp_path / "a.mp4").write_text("old")
    with pytest.raises(KeyboardInterrupt), video_writer(tmp_path / "a.mp4", (48, 64), 25) as add:
        add(CARD, 0)
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_what_shows_is_filled_and_what_is_hidden_is_hatched():
    grey = np.full((200, 200, 3), 100, np.uint8)
    amodal = Mask(np.ones((100, 120), bool), 40, 60, (200, 200))
    visible = Mask(np.ones((100, 60), bool), 40, 60, (200, 200))
    drawn = overlay.draw(grey, [TrackedObject(3, "café <b>", 0.9, amodal.box, amodal, visible)])
    changed = (drawn != 100).any(2)
    assert changed[70:150, 50:90].all() and 0.15 < changed[70:150, 110:150].mean() < 0.5
    assert not changed[165:].any() and (grey == 100).all()
    assert len({overlay.colour_of(id) for id in range(1, 101)}) == 100
