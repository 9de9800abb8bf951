"""A stored source's pictures by number, decoded only when they are asked for."""

import threading
from collections.abc import Generator

from amodal.errors import InputError
from amodal.media.source import Still, Stored
from amodal.structures import Picture


class Replay:
    """Going forward is cheap; going back decodes from the start."""

    def __init__(self, source: Stored) -> None:
        self._source, self._lock = source, threading.Lock()
        self._stills: Generator[Still, None, None] = source.read()
        self._last: Still | None = None

    def picture(self, number: int) -> Picture:
        with self._lock:
            if self._last and self._last.number > number:
                self._stills, self._last = self._source.read(), None
            while self._last is None or self._last.number < number:
                if (still := next(self._stills, None)) is None:
                    raise InputError(f"{self._source.path}: has no frame {number}")
                self._last = still
            return self._last.rgb

    def close(self) -> None:
        self._stills.close()
