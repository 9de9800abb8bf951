"""A camera or a URL as a source. It can be read once."""

import hashlib
import threading
import weakref
from collections.abc import Generator
from contextlib import closing

from amodal.errors import InputError
from amodal.media.decoding import Converter
from amodal.media.feed import Feed
from amodal.media.pictures import check_size
from amodal.media.source import Source, Still

PATIENCE = 30.0  # seconds for which a lost signal is waited for


class Stream(Source):
    def __init__(self, address: str, patience: float = PATIENCE) -> None:
        if not patience >= 0:
            raise InputError(f"reconnect {patience}: must be 0 or more seconds")
        self._feed = feed = Feed(address, patience)
        weakref.finalize(self, feed.close)
        first = feed.peek()
        assert first  # or else the feed has raised its fault
        self.location, self.is_live = feed.name, feed.is_live
        self.rate, self.length = feed.rate, feed.length
        check_size((first.frame.height, round(first.frame.width * first.aspect)), feed.name)
        self._convert = Converter()
        rgb = self._convert(first.frame, first.aspect)
        self.size = rgb.shape[:2]
        self._hash = hashlib.sha256(f"{feed.name} {feed.length}".encode() + rgb.tobytes())

    def fingerprint(self) -> str:
        """By the first picture. A hash of the whole address would let its password be guessed."""
        return self._hash.hexdigest()

    def read(self) -> Generator[Still, None, None]:
        return self.read_until(threading.Event())

    def read_until(self, stop: threading.Event) -> Generator[Still, None, None]:
        """Numbers and times count from the first frame read, and include dropped frames."""
        origin = None
        with closing(self):
            while not stop.is_set():
                had_ended = self._feed.has_ended
                if arrival := self._feed.take(timeout=0.1):
                    number, time, frame, aspect = arrival
                    origin = origin or (number, time)
                    yield Still(number - origin[0], time - origin[1], self._convert(frame, aspect))
                elif had_ended:
                    return

    def close(self) -> None:
        self._feed.close()
