"""Timing a segmenter: batch 1, warmed up, from a decoded picture to full-size masks."""

import statistics
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from time import perf_counter

import numpy as np
import psutil
import torch
from torch import Tensor

from amodal.benchmark.results import Speed
from amodal.pipeline.segmenter import Segmenter
from amodal.runtime import Stage
from amodal.structures import Picture


class Timer:
    """Takes the place of a segmenter's stages. What comes before the first is preprocessing;
    all else between and after them, such as NMS and pasting, is postprocessing."""

    def __init__(self, segmenter: Segmenter, clock: Callable[[], float] = perf_counter) -> None:
        self.segmenter, self.clock = segmenter, clock
        self.on_gpu = segmenter.runtime.device == "cuda"
        self.spans: list[tuple[float, float]] = []
        self.stages = segmenter.stages
        segmenter.stages = {
            name: partial(self._timed, stage) for name, stage in self.stages.items()
        }

    def now(self) -> float:
        if self.on_gpu:
            torch.cuda.synchronize()
        return self.clock()

    def _timed(self, stage: Stage, *inputs: Tensor) -> tuple[Tensor, ...]:
        start = self.now()
        outputs = stage(*inputs)
        self.spans.append((start, self.now()))
        return outputs

    def run(self, pictures: Sequence[Picture], is_video: bool) -> Sequence[tuple[float, ...]]:
        """For each picture: seconds before, in and after the network, and its detections."""
        segment, rows = self.segmenter.for_video() if is_video else self.segmenter, []
        for picture in pictures:
            self.spans, start = [], self.now()
            count = len(segment(picture))
            total, before = self.now() - start, self.spans[0][0] - start
            network = sum(end - begin for begin, end in self.spans)
            rows.append((before, network, total - before - network, count))
        return rows

    def measure(self, pictures: Sequence[Picture], runs: int, is_video: bool = False) -> Speed:
        self.run(pictures, is_video)  # compiles every shape
        knows_gpu_memory = self.on_gpu and self.segmenter.runtime.name in ("eager", "cuda-graph")
        if knows_gpu_memory:
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()
        with _watching_memory() as sizes:  # the second warm-up, as watching would slow a timed run
            self.run(pictures, is_video)
        table = np.array([self.run(pictures, is_video) for _ in range(runs)])
        seconds = table[..., :3].sum(2)
        rates = (1 / seconds.mean(1)).tolist()
        spread = statistics.stdev(rates) if runs > 1 else 0.0
        fps = {"mean": statistics.fmean(rates), "sd": spread, "min": min(rates), "max": max(rates)}
        parts = zip(
            ("preprocessing", "network", "postprocessing"), table.mean((0, 1)), strict=False
        )
        return Speed(
            fps=fps | {"median": statistics.median(rates)},
            latency_ms={f"p{p}": 1000 * float(np.percentile(seconds, p)) for p in (50, 95, 99)},
            split_ms={name: 1000 * float(value) for name, value in parts},
            detections=float(table[..., 3].mean()),
            peak_memory_mb=max(sizes) >> 20,
            peak_gpu_memory_mb=torch.cuda.max_memory_reserved() >> 20 if knows_gpu_memory else None,
        )


@contextmanager
def _watching_memory() -> Iterator[list[int]]:
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.005):
            sizes.append(process.memory_info().rss)

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield sizes
    finally:
        done.set()
        thread.join()
