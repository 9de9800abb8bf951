"""Sizes, clocks and sound, from the source to the run."""

from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image
from scripted import picture
from skimage import data
from stage import Actor, follow, perform

import amodal
from amodal import InputError, Instances, Mask
from amodal.media.opening import open_source
from amodal.media.pictures import resized

MS = Fraction(1, 1000)


def write(path, stamps, tick=MS, codec=None, rate=44_100, heard=(), beeps=()):
    """A ball, and sound during the spans in `heard` that beeps at `beeps`, all in seconds."""
    with av.open(path, "w") as container:
        video = container.add_stream("libx264", 25, {"bf": "0", "preset": "ultrafast"})
        encoder = video.codec_context
        encoder.height, encoder.width, encoder.time_base = 48, 64, tick
        audio = container.add_stream(codec, rate) if codec else None
        for stamp in stamps:
            frame = av.VideoFrame.from_ndarray(picture(30, (48, 64)), "rgb24")
            frame.pts, frame.time_base = stamp, tick
            container.mux(video.encode(frame))
        container.mux(video.encode(None))
        for begin, end in heard:
            for first in range(round(begin * rate), round(end * rate), 960):
                time = (first + np.arange(960)) / rate
                is_on = sum((time >= beep) & (time < beep + 0.1) for beep in beeps)
                wave = np.float32(0.5 * is_on * np.sin(2 * np.pi * 1000 * time))
                frame = av.AudioFrame.from_ndarray(wave[None], "fltp", "mono")
                frame.pts, frame.time_base, frame.sample_rate = first, Fraction(1, rate), rate
                container.mux(audio.encode(frame))
        container.mux(audio.encode(None) if audio else [])
    return path


def beeps_in(path):
    """When each begins, and when the sound ends, in seconds from the first picture."""
    with av.open(path) as container:
        start = next(container.decode(video=0)).time
    with av.open(path) as container:
        assert container.streams.audio[0].codec_context.name == "aac"
        frames = list(container.decode(audio=0))
    times = np.concatenate([f.time + np.arange(f.samples) / f.sample_rate for f in frames]) - start
    loud = times[np.abs(np.concatenate([f.to_ndarray()[0] for f in frames])) > 0.15]
    return loud[np.diff(loud, prepend=-1) > 0.05].tolist(), times[-1]


@pytest.mark.parametrize(
    ("name", "codec", "rate", "heard"),
    [
        ("a.mp4", "aac", 44_100, [(9, 14)]),  # it begins before the pictures, and outlasts them
        ("a.mkv", "pcm_s16le", 8000, [(10.3, 11), (12, 13)]),  # it begins late, and has a gap
        ("a.ts", "mp2", 48_000, [(10, 13)]),
        ("a.mkv", "libopus", 48_000, [(10, 13)]),
    ],
)
def test_the_overlay_keeps_timing_and_sound(name, codec, rate, heard, amodal_here, balls, tmp_path):
    times = np.array([0, 33, 67, 400, 410, 1500, 1533, 2900, 2960])
    clip = write(tmp_path / name, (10_000 + times).tolist(), MS, codec, rate, heard, [10.5, 12.5])
    assert amodal_here("track", clip, "-o", tmp_path).returncode == 0
    with av.open(tmp_path / "a" / "overlay.mp4") as overlay:
        assert [f.time for f in overlay.decode(video=0)] == pytest.approx(times / 1000, abs=1e-4)
    beeps, end = beeps_in(tmp_path / "a" / "overlay.mp4")
    assert beeps == pytest.approx([0.5, 2.5], abs=0.015) and 2.9 < end < 3.4


def test_sound_runs_on_through_joined_recordings(amodal_here, balls, tmp_path):
    clip = write(tmp_path / "a.ts", range(1000, 3000, 40), MS, "mp2", 48_000, [(1, 3)], [1.5])
    clip.write_bytes(clip.read_bytes() * 2)
    assert amodal_here("track", clip, "-o", tmp_path).returncode in (0, 3)
    assert beeps_in(tmp_path / "a" / "overlay.mp4")[0] == pytest.approx([0.5, 2.5], abs=0.04)


def test_nothing_drifts_against_an_ntsc_clock(amodal_here, balls, tmp_path):
    """Three hours, of which every 1000th frame is kept."""
    numbers = np.arange(0, 324_000, 1000)
    clip = write(tmp_path / "a.mp4", (1001 * numbers).tolist(), Fraction(1, 30_000))
    assert amodal_here("track", clip, "-o", tmp_path).returncode == 0
    true = pytest.approx(numbers * 1001 / 30_000, abs=2e-5, rel=0)
    assert [frame.time for frame in amodal.read_run(tmp_path / "a")] == true
    with av.open(tmp_path / "a" / "overlay.mp4") as overlay:
        assert [frame.time for frame in overlay.decode(video=0)] == true


@pytest.fixture(scope="module")
def segment():
    return amodal.load(runtime="eager", min_score=0.5)


@pytest.fixture(scope="module")
def astronaut(segment):
    return person(segment, data.astronaut()).visible


def person(segment, rgb):
    objects = amodal.Tracker().update(rgb, segment(rgb)).objects
    return max((o for o in objects if o.label == "person"), key=lambda o: o.visible.area)


@pytest.mark.parametrize(
    ("size", "side", "corner"),
    [
        ((1920, 1080), 900, (100, 950)),
        ((600, 3600), 600, (2700, 0)),
        ((2160, 3840), 1800, (1900, 300)),
    ],
    ids=["portrait", "very wide", "4K"],
)
def test_masks_lie_on_their_objects_in_pictures_of_any_shape(
    segment, astronaut, size, side, corner
):
    """The astronaut is pasted at a known place and scale; her mask must follow."""
    (x, y), rgb = corner, np.full((*size, 3), 128, np.uint8)
    rgb[y : y + side, x : x + side] = resized(data.astronaut(), (side, side))
    alone = Image.fromarray(np.asarray(astronaut)).resize((side, side))
    expected, found = Mask.from_crop(np.array(alone), x, y, size), person(segment, rgb)
    assert found.visible.size == size and found.visible.iou(expected) > 0.8
    centres = [
        np.argwhere(m.crop).mean(0) + np.array([m.y, m.x]) for m in (found.visible, expected)
    ]
    assert centres[0] == pytest.approx(centres[1], abs=0.04 * side)


@pytest.mark.parametrize("live", [True, False], ids=["live", "hindsight"])
def test_a_mask_that_a_pole_splits_keeps_both_pieces(live):
    pole = Actor(lambda n: (160, 90), (16, 200), (40, 40, 220), None, oval=False)
    scene = list(perform([Actor(lambda n: (70 + 3 * n, 90), (80, 60)), pole], 45))
    frames, truths = follow(scene, live)
    (obj,) = frames[30].objects
    assert obj.visible == truths[30][0] - truths[30][1] and obj.amodal.iou(truths[30][0]) > 0.9
    assert obj.visible.holds(np.array([[140, 90], [160, 90], [180, 90]])).tolist() == [1, 0, 1]


def test_the_default_model_keeps_both_pieces_too(segment):
    rgb = data.astronaut().copy()
    rgb[:, 190:215] = 90, 90, 90
    found = segment(rgb)
    assert (
        found.visible[found.labels.index("person")].holds(np.array([[120, 330], [260, 330]])).all()
    )


@pytest.mark.parametrize("live", [True, False], ids=["live", "hindsight"])
def test_a_box_does_not_stall_at_the_occluders_edge(live):
    wall = Actor(lambda n: (160, 90), (90, 200), (40, 40, 220), None, oval=False)
    frames, _ = follow(perform([Actor(lambda n: (50 + 3 * n, 90)), wall], 72), live)
    boxes = np.array([frame.objects[0].box for frame in frames])
    assert boxes[:, 0] + boxes[:, 2] == pytest.approx(70 + 3 * np.arange(72), abs=7)


def test_what_is_past_the_limits_is_refused_before_any_work(amodal_here, balls, tmp_path):
    (tmp_path / "huge.y4m").write_bytes(b"YUV4MPEG2 W15000 H12000 F25:1 C420\nFRAME\n")
    (tmp_path / "huge.pgm").write_bytes(b"P5 20000 20000 255\n")
    for name in ("huge.y4m", "huge.pgm"):
        with pytest.raises(InputError, match="larger than 150 megapixels"):
            open_source(tmp_path / name)
    Image.new("RGB", (17_000, 8)).save(tmp_path / "strip.png")
    done = amodal_here("track", tmp_path / "strip.png", "-o", tmp_path)
    assert "--no-overlay" in done.stderr and not (tmp_path / "strip").exists()
    dots = [Mask(np.ones((1, 1), bool), n % 200, n // 200, (96, 256)) for n in range(1001)]
    with pytest.raises(InputError, match="1001 objects in one frame: 1000"):
        amodal.Tracker().update(picture(), Instances.from_masks(dots, "a" * 1001, [1] * 1001))
