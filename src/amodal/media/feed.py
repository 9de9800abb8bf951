"""A thread that keeps up with a camera or a stream, and connects again when it drops."""

import logging
import threading
from collections import deque
from time import monotonic
from typing import NamedTuple

import av
import av.logging
from av.container import InputContainer

from amodal.errors import DamagedInputError, InputError
from amodal.media.addresses import public
from amodal.media.connection import connect
from amodal.media.decoding import Clock, Decoder

RETRY = 0.5  # seconds between attempts to connect
MAX_WAIT = 30.0  # seconds for a picture; a camera may send a whole one only every ten or so
MAX_THREADS = 4  # each decoding thread holds a frame back
UNTIMED = {"mpjpeg", "mjpeg", "jpeg_pipe", "h264", "hevc"}  # FFmpeg makes up their timestamps
SEGMENTED = {"hls", "dash"}  # they arrive some seconds at a time

log = logging.getLogger("amodal")


class Arrival(NamedTuple):
    number: int
    time: float
    frame: av.VideoFrame
    aspect: float


class Feed:
    """Holds one frame. A live source replaces it with each newer one; a recording waits."""

    rate: float
    length: int | None
    is_live = True

    def __init__(self, address: str, patience: float) -> None:
        self.name, self._address, self._patience = public(address), address, patience
        self._changed, self._closed = threading.Condition(), threading.Event()
        self._held: Arrival | None = None
        self._error: Exception | None = None
        self._count, self._time, self._heard = 0, 0.0, monotonic()
        self.has_ended = False
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def peek(self, timeout: float | None = None) -> Arrival | None:
        """The held frame, if one comes in time. After the last, a fault is raised."""
        with self._changed:
            self._changed.wait_for(lambda: self._held or self.has_ended, timeout)
            if self._error and not self._held:
                raise self._error
            return self._held

    def take(self, timeout: float) -> Arrival | None:
        with self._changed:
            arrival, self._held = self.peek(timeout), None
            self._changed.notify_all()
            return arrival

    def close(self) -> None:
        with self._changed:
            self._closed.set()
            self._changed.notify_all()
        if threading.current_thread() is not self._thread:
            self._thread.join()

    def _run(self) -> None:
        try:
            # A program may have turned FFmpeg's log on, and that quotes the whole address.
            with av.logging.Capture() as self._ffmpeg_log:
                self._follow()
        except Exception as error:
            self._error = error
        with self._changed:
            self.has_ended = True
            self._changed.notify_all()

    def _follow(self) -> None:
        fault = self._receive()
        if not self._count:
            raise InputError(f"{self.name}: has no readable frame")
        if fault and not self.is_live:
            raise DamagedInputError(
                f"{self.name}: damaged: {fault}; {self._count} frames were read"
            )
        while self.is_live and not self._closed.is_set():
            self._reconnect()

    def _reconnect(self) -> None:
        """Return once frames have come, and stopped, again."""
        log.warning("%s: the signal is lost; trying again for %g s", self.name, self._patience)
        count, deadline, cause = self._count, monotonic() + self._patience, "it ended"
        while self._count == count and not self._closed.wait(RETRY):
            if monotonic() > deadline:
                raise DamagedInputError(f"{self.name}: lost after {count} frames: {cause}")
            try:
                self._receive()
            except InputError as error:
                cause = str(error).removeprefix(f"{self.name}: ")
            self._ffmpeg_log.clear()

    def _receive(self) -> str | None:
        """Pass on the frames of one connection, and return its last fault."""
        faults: deque[str] = deque(maxlen=1)
        with connect(self._address) as container:
            decoder, format = Decoder(container, self.name), container.format.name
            decoder.stream.codec_context.thread_count = MAX_THREADS
            if not self._count:
                self.rate, self.is_live = decoder.rate, not _is_recording(container)
                self.length = None if self.is_live else decoder.length
            clock, zero, began = None, 0.0, monotonic()

            def go_on() -> bool:  # sound may keep coming after the pictures have stopped
                self._ffmpeg_log.clear()
                silence = monotonic() - max(self._heard, began)
                return silence < MAX_WAIT and not self._closed.is_set()

            for frame in decoder.frames(faults.append, go_on):
                now = monotonic()
                if clock is None:  # the time without a signal has passed, too
                    start = self._time + now - self._heard if self._count else 0.0
                    clock, zero = Clock(self.rate, start), now - start
                self._time = clock.time(now if self.is_live and format in UNTIMED else frame.time)
                if self.is_live and format in SEGMENTED:
                    self._closed.wait(min(zero + self._time - now, 1))
                self._offer(Arrival(self._count, self._time, frame, decoder.aspect))
                self._count, self._heard = self._count + 1, monotonic()
        return faults[0] if faults else None

    def _offer(self, arrival: Arrival) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self.is_live or not self._held or self._closed.is_set())
            self._held = arrival
            self._changed.notify_all()


def _is_recording(container: InputContainer) -> bool:
    """Whether the server says where it ends, as a web server does of a file."""
    if container.format.name in {*SEGMENTED, "rtsp"}:
        return bool(container.duration)
    return (container.size or 0) > 0
