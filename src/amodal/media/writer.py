"""H.264 in MP4, in the form that every browser plays."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import cv2
from av.video.reformatter import ColorRange

from amodal.errors import InputError
from amodal.files import replacing
from amodal.structures import Picture, Size

MAX_SIDE = 16_384
TICK = Fraction(1, 90_000)
BT601, BT709 = 6, 1  # as H.273 numbers them


@contextmanager
def video_writer(path: Path, size: Size, rate: float) -> Iterator[Callable[[Picture, float], None]]:
    """Give a function that adds a frame at a time in seconds. `path` appears once it is whole."""
    height, width = size
    if max(size) > MAX_SIDE:
        raise InputError(f"{path}: H.264 holds {MAX_SIDE} pixels a side; add --no-overlay")
    with (
        replacing(path) as partial,
        av.open(f"file:{partial}", "w", "mp4", {"movflags": "+faststart"}) as container,
    ):
        options = {"preset": "superfast", "crf": "22", "bf": "0"}
        stream = container.add_stream("libx264", Fraction(rate).limit_denominator(1001), options)
        stream.height, stream.width = height + height % 2, width + width % 2
        stream.pix_fmt = "yuv420p"
        codec = stream.codec_context
        codec.time_base, codec.thread_type = TICK, "AUTO"
        codec.colorspace, codec.color_range = BT601, ColorRange.MPEG  # as OpenCV converts
        codec.color_primaries = codec.color_trc = BT709
        last = -1

        def mux(frame: av.VideoFrame | None) -> None:
            for packet in stream.encode(frame):
                packet.duration = round(1 / rate / TICK)  # it matters for the last frame alone
                container.mux(packet)

        def write(rgb: Picture, time: float) -> None:
            nonlocal last
            even = cv2.copyMakeBorder(rgb, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
            planes: Picture = cv2.cvtColor(even, cv2.COLOR_RGB2YUV_I420)
            frame = av.VideoFrame.from_ndarray(planes, "yuv420p")
            last = max(round(time / TICK), last + 1)
            frame.pts, frame.time_base = last, TICK
            mux(frame)

        container.start_encoding()
        yield write
        mux(None)
