"""A video's sound as one unbroken run of samples that begins with its first picture."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache

import av
import numpy as np
from av.container import InputContainer

from amodal.structures import Floats

Samples = Floats  # 1 or 2 channels x N, float32
RATE = 48_000
# In samples:
SLACK = RATE // 50  # timestamps are rounded, so a smaller gap or overlap is none
RESTART = RATE // 4  # a larger step back is a new clock, as in joined recordings


def read_sound(container: InputContainer, start: float) -> Iterator[Samples]:
    """From `start` seconds on the container's clock. Gaps and damage become silence."""
    given, offset = 0, -round(start * RATE)
    for time, samples in _decoded(container):
        gap = 0 if time is None else round(time * RATE) + offset - given
        if given and gap < -RESTART:
            offset, gap = offset - gap, 0
        if given and abs(gap) < SLACK:
            gap = 0
        for done in range(0, gap, RATE):
            yield np.zeros((len(samples), min(gap - done, RATE)), np.float32)
        samples = samples[:, max(-gap, 0) :]
        given += max(gap, 0) + samples.shape[1]
        if samples.size:
            yield samples


def _decoded(container: InputContainer) -> Iterator[tuple[float | None, Samples]]:
    streams = [stream for stream in container.streams.audio if stream.codec_context]
    if not streams:
        return
    stream = max(streams, key=lambda s: bool(s.disposition & av.stream.Disposition.default))
    layout = "mono" if stream.codec_context.channels == 1 else "stereo"

    @cache
    def resampler(*form: object) -> av.AudioResampler:  # a broadcast may change its form
        return av.AudioResampler("fltp", layout, RATE)

    with suppress(av.FFmpegError):  # reading the pictures reports a damaged container
        for packet in container.demux(stream):
            with suppress(av.FFmpegError):
                for frame in packet.decode():
                    form = frame.format.name, frame.layout.name, frame.sample_rate
                    for even in resampler(*form).resample(frame):
                        yield frame.time, np.nan_to_num(even.to_ndarray())
