"""H.264 and AAC in MP4, in the form that every browser plays."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from av.container import OutputContainer
from av.video.reformatter import ColorRange

from amodal.errors import InputError
from amodal.files import replacing
from amodal.media.sound import RATE, Samples
from amodal.structures import Picture, Size

MAX_SIDE = 16_384
TICK = Fraction(1, 90_000)
BT601, BT709 = 6, 1  # as H.273 numbers them
WHOLE = {"movflags": "+faststart"}
GROWING = {"movflags": "+empty_moov+default_base_moof", "frag_duration": "1000000"}  # 1 s pieces


def check_writable(path: Path, size: Size) -> None:
    if max(size) > MAX_SIDE:
        raise InputError(f"{path}: H.264 holds {MAX_SIDE} pixels a side; add --no-overlay")


@contextmanager
def video_writer(
    path: Path, size: Size, rate: float, sound: Iterable[Samples] = (), growing: bool = False
) -> Iterator[Callable[[Picture, float], None]]:
    """Give a function that adds a frame at a time in seconds. `sound` is cut where they end.

    `path` appears once it is whole, unless it is `growing`: then it plays at any moment.
    """
    check_writable(path, size)
    options = GROWING | {"flush_packets": "1"} if growing else WHOLE
    with (
        nullcontext(path) if growing else replacing(path) as target,
        av.open(f"file:{target}", "w", "mp4", options) as container,
    ):
        pictures, samples = _Pictures(container, size, rate, growing), _Sound(container, sound)

        def write(rgb: Picture, time: float) -> None:
            pictures.add(rgb, time)
            samples.add_until(time + 1 / rate)

        container.start_encoding()
        yield write
        pictures.encode(None)
        samples.finish()


class _Pictures:
    def __init__(self, container: OutputContainer, size: Size, rate: float, prompt: bool) -> None:
        self._container, self._duration, self._last = container, round(1 / rate / TICK), -1
        options = {"preset": "ultrafast", "crf": "22", "x264-params": "deblock=0,0"}
        options |= {"tune": "zerolatency"} if prompt else {}
        self._stream = container.add_stream(
            "libx264", Fraction(rate).limit_denominator(1001), options
        )
        codec = self._stream.codec_context
        codec.height, codec.width = (side + side % 2 for side in size)
        codec.pix_fmt, codec.time_base, codec.thread_type = "yuv420p", TICK, "AUTO"
        codec.colorspace, codec.color_range = BT601, ColorRange.MPEG  # as OpenCV converts
        codec.color_primaries = codec.color_trc = BT709

    def add(self, rgb: Picture, time: float) -> None:
        height, width = rgb.shape[:2]
        even = cv2.copyMakeBorder(rgb, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
        planes: Picture = cv2.cvtColor(even, cv2.COLOR_RGB2YUV_I420)
        frame = av.VideoFrame.from_ndarray(planes, "yuv420p")
        self._last = max(round(time / TICK), self._last + 1)
        frame.pts, frame.time_base = self._last, TICK
        self.encode(frame)

    def encode(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._duration  # it matters for the last frame alone
            self._container.mux(packet)


class _Sound:
    def __init__(self, container: OutputContainer, sound: Iterable[Samples]) -> None:
        self._container, self._sound, self._written = container, iter(sound), 0
        self._next = next(self._sound, None)
        if self._next is not None:
            self._layout = "mono" if len(self._next) == 1 else "stereo"
            self._stream = container.add_stream("aac", RATE, {"aac_coder": "fast"})
            self._stream.codec_context.layout = self._layout

    def add_until(self, time: float) -> None:
        while self._next is not None and (wanted := round(time * RATE) - self._written) > 0:
            samples, rest = np.hsplit(self._next, [wanted])
            self._next = rest if rest.size else next(self._sound, None)
            frame = av.AudioFrame.from_ndarray(samples.copy(), "fltp", self._layout)
            frame.pts, frame.time_base, frame.sample_rate = self._written, Fraction(1, RATE), RATE
            self._container.mux(self._stream.encode(frame))
            self._written += frame.samples

    def finish(self) -> None:
        if self._written:
            self._container.mux(self._stream.encode(None))
