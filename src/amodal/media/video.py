"""A video file as a source."""

from collections import deque
from collections.abc import Generator
from pathlib import Path

import av
from av.container import InputContainer

from amodal.errors import DamagedInputError, InputError, reason
from amodal.media.decoding import LIMITS, Clock, Converter, Decoder
from amodal.media.sound import Samples, read_sound
from amodal.media.source import Still, Stored


class Video(Stored):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with self._open() as container:
            decoder = Decoder(container, str(path))
            self.rate, self.length = decoder.rate, decoder.length
            first = next(decoder.frames(lambda fault: None), None)
            if first is None:
                raise InputError(f"{path}: has no readable frame")
            self.size = Converter()(first, decoder.aspect).shape[:2]
            self._start = first.time or 0.0

    def files(self) -> list[Path]:
        return [self.path]

    def read(self) -> Generator[Still, None, None]:
        faults: deque[str] = deque(maxlen=1)
        count, clock, convert = 0, Clock(self.rate), Converter()
        with self._open() as container:
            decoder = Decoder(container, str(self.path))
            for frame in decoder.frames(faults.append):
                yield Still(count, clock.time(frame.time), convert(frame, decoder.aspect))
                count += 1
        if faults:
            raise DamagedInputError(f"{self.path}: damaged: {faults[0]}; {count} frames were read")

    def sound(self) -> Generator[Samples, None, None]:
        with self._open() as container:
            yield from read_sound(container, self._start)

    def _open(self) -> InputContainer:
        try:
            # A playlist must not lead to the network, nor a name be taken for an address.
            options = {"protocol_whitelist": "file", **LIMITS}
            return av.open(f"file:{self.location}", options=options)
        except av.FFmpegError as error:
            raise InputError(f"{self.path}: not a readable video: {reason(error)}") from error
