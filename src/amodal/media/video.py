"""A video file as a source: what a player would show, and when."""

from collections.abc import Generator, Iterator
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from amodal.errors import DamagedInputError, InputError, reason
from amodal.media.frames import DEFAULT_RATE
from amodal.media.pictures import MAX_PIXELS, resized
from amodal.media.source import Source, Still
from amodal.structures import Picture

NOT_VIDEO = {"tty", "bin", "xbin", "adf", "idf"}  # FFmpeg would draw these text files
EXACT_LENGTH = {"mov", "matroska", "avi"}  # other containers only estimate theirs


class Video(Source):
    def __init__(self, path: Path) -> None:
        self.path = path
        with self._open() as container:
            stream = self._stream(container)
            self.rate = float(stream.average_rate or stream.guessed_rate or DEFAULT_RATE)
            seconds = (container.duration or 0) / av.time_base
            self.length = stream.frames or round(seconds * self.rate) or None
        self.size = self._first_size()

    def files(self) -> list[Path]:
        return [self.path]

    def read(self) -> Generator[Still, None, None]:
        faults: list[str] = []
        count, time, offset, size = 0, 0.0, 0.0, None
        converter = VideoReformatter()
        with self._open() as container:
            stream = self._stream(container)
            for frame in self._decode(container, stream, faults):
                expected = time + 1 / self.rate if count else 0.0
                if frame.pts is None:
                    time = expected
                elif count and frame.time + offset > time:
                    time = frame.time + offset
                else:  # the first frame, or a clock that starts again in joined recordings
                    time, offset = expected, expected - frame.time
                width = round(frame.width * (stream.sample_aspect_ratio or 1))
                rgb = converter.reformat(frame, width, frame.height, "rgb24", threads=1)
                picture = _upright(rgb.to_ndarray(), frame)
                size = size or (picture.shape[0], picture.shape[1])
                yield Still(count, time, resized(picture, size))
                count += 1
        if not count:
            raise InputError(f"{self.path}: has no readable frame")
        if faults:
            raise DamagedInputError(f"{self.path}: damaged: {faults[0]}; {count} frames were read")

    def _open(self) -> InputContainer:
        try:
            # A playlist must not lead to the network, nor a name be taken for an address.
            return av.open(
                f"file:{self.path}",
                options={"protocol_whitelist": "file"},
                metadata_errors="ignore",
            )
        except av.FFmpegError as error:
            raise InputError(f"{self.path}: not a readable video: {reason(error)}") from error

    def _stream(self, container: InputContainer) -> av.VideoStream:
        cover_art = av.stream.Disposition.attached_pic
        streams = [s for s in container.streams.video if not s.disposition & cover_art]
        if not streams or container.format.name in NOT_VIDEO:
            raise InputError(f"{self.path}: holds no video")
        if streams[0].codec_context is None:
            raise InputError(f"{self.path}: its video codec is not supported")
        if streams[0].width * streams[0].height > MAX_PIXELS:
            raise InputError(f"{self.path}: larger than {MAX_PIXELS // 10**6} megapixels")
        return streams[0]

    def _decode(
        self, container: InputContainer, stream: av.VideoStream, faults: list[str]
    ) -> Iterator[av.VideoFrame]:
        """Decode past damage, and note it in `faults`."""
        stream.thread_type = "AUTO"
        reached = 0.0
        try:
            for packet in container.demux():
                stamp = packet.dts if packet.pts is None else packet.pts
                if stamp is not None and packet.time_base:
                    end = (stamp + (packet.duration or 0)) * packet.time_base
                    reached = max(reached, float(end))
                if packet.stream is not stream:
                    continue
                try:
                    frames = stream.decode(packet)
                except av.FFmpegError as error:
                    faults.append(reason(error))
                    continue
                if any(frame.is_corrupt for frame in frames):
                    faults.append("a frame is corrupt")
                yield from frames
        except av.FFmpegError as error:
            faults.append(reason(error))
        declared = (container.duration or 0) / av.time_base
        is_exact = container.format.name.split(",")[0] in EXACT_LENGTH
        if is_exact and declared - reached > max(2.5 / self.rate, 0.1):
            faults.insert(0, f"it ends at {reached:.1f} s of {declared:.1f} s")


def _upright(picture: Picture, frame: av.VideoFrame) -> Picture:
    """Apply the quarter turns and mirroring that a phone records in the display matrix."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is not None:
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        if abs(b) > abs(a):
            picture, a, d = picture.swapaxes(0, 1), c, b
        picture = picture[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
    return np.ascontiguousarray(picture)
