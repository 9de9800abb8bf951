"""From an open container to what a player would show, and when. Files and streams share this."""

from collections.abc import Callable, Iterator
from contextlib import suppress

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from amodal.errors import InputError, reason
from amodal.media.frames import DEFAULT_RATE
from amodal.media.pictures import MAX_PIXELS, check_size, resized
from amodal.structures import Picture, Size

NOT_VIDEO = {"tty", "bin", "xbin", "adf", "idf"}  # FFmpeg would draw these text files
EXACT_LENGTH = {"mov", "matroska", "avi"}  # other containers only estimate theirs
LIMITS = {"max_pixels": str(2 * MAX_PIXELS)}  # FFmpeg decodes a little while it opens a container


class Decoder:
    """The video of a container, which is called `name` in messages."""

    def __init__(self, container: InputContainer, name: str) -> None:
        cover_art = av.stream.Disposition.attached_pic
        streams = [s for s in container.streams.video if not s.disposition & cover_art]
        if not streams or container.format.name in NOT_VIDEO:
            raise InputError(f"{name}: holds no video")
        self.container, self.stream = container, streams[0]
        codec = self.stream.codec_context
        if codec is None:
            raise InputError(f"{name}: its video codec is not supported")
        self.aspect = float(self.stream.sample_aspect_ratio or 1)
        check_size((codec.height, round(codec.width * max(self.aspect, 1))), name)
        codec.thread_type, codec.options = "AUTO", dict(LIMITS)
        self.rate = float(self.stream.average_rate or self.stream.guessed_rate or DEFAULT_RATE)
        self.seconds = (container.duration or 0) / av.time_base
        self.length = self.stream.frames or round(self.seconds * self.rate) or None

    def frames(
        self, complain: Callable[[str], None], go_on: Callable[[], bool] = lambda: True
    ) -> Iterator[av.VideoFrame]:
        """Decode past damage, and `complain` of it. `go_on` is asked at each packet."""
        reached = 0.0
        try:
            for packet in self.container.demux():
                if not go_on():
                    return complain("no more pictures came")
                stamp = packet.dts if packet.pts is None else packet.pts
                if stamp is not None and packet.time_base:
                    end = (stamp + (packet.duration or 0)) * packet.time_base
                    reached = max(reached, float(end))
                if packet.stream is not self.stream:
                    continue
                try:
                    frames = self.stream.decode(packet)
                except av.FFmpegError as error:
                    complain(reason(error))
                    continue
                if any(frame.is_corrupt for frame in frames):
                    complain("a frame is corrupt")
                yield from frames
        except av.FFmpegError as error:
            complain(reason(error))
            with suppress(av.FFmpegError):
                yield from self.stream.decode(None)  # the frames that the decoder still holds
        is_exact = self.container.format.name.split(",")[0] in EXACT_LENGTH
        if is_exact and self.seconds - reached > max(2.5 / self.rate, 0.1):
            complain(f"it ends at {reached:.1f} s of {self.seconds:.1f} s")


class Clock:
    """Turns timestamps into seconds that begin at `start` and only go forward."""

    def __init__(self, rate: float, start: float = 0.0) -> None:
        self._step, self._expected = 1 / rate, start
        self._last: float | None = None
        self._offset = 0.0

    def time(self, stamp: float | None) -> float:
        if stamp is None:
            time = self._expected
        elif self._last is not None and stamp + self._offset > self._last:
            time = stamp + self._offset
        else:  # the first frame, or a clock that starts again in joined recordings
            time, self._offset = self._expected, self._expected - stamp
        self._last, self._expected = time, time + self._step
        return time


class Converter:
    """Turns frames into upright RGB pictures with square pixels, all of the first one's size."""

    def __init__(self) -> None:
        self._reformatter = VideoReformatter()
        self._size: Size | None = None

    def __call__(self, frame: av.VideoFrame, aspect: float) -> Picture:
        width = max(round(frame.width * aspect), 1)
        rgb = self._reformatter.reformat(frame, width, frame.height, "rgb24", threads=1)
        picture = _upright(rgb.to_ndarray(), frame)
        self._size = self._size or (picture.shape[0], picture.shape[1])
        return resized(picture, self._size)


def _upright(picture: Picture, frame: av.VideoFrame) -> Picture:
    """Apply the quarter turns and mirroring that a phone records in the display matrix."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is not None:
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        if abs(b) > abs(a):
            picture, a, d = picture.swapaxes(0, 1), c, b
        picture = picture[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
    return np.ascontiguousarray(picture)
