"""Seconds spent in each stage."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import TypeVar

Item = TypeVar("Item")


class Stopwatch:
    """Stages overlap and may run on several threads, so their sum can exceed the total."""

    def __init__(self) -> None:
        self._started = perf_counter()
        self._seconds: dict[str, float] = defaultdict(float)
        self._lock = threading.Lock()

    @contextmanager
    def __call__(self, stage: str) -> Iterator[None]:
        start = perf_counter()
        yield
        with self._lock:
            self._seconds[stage] += perf_counter() - start

    def each(self, stage: str, items: Iterable[Item]) -> Iterator[Item]:
        """Count the time that it takes to produce each item."""
        iterator = iter(items)
        while True:
            with self(stage):
                item = next(iterator, None)
            if item is None:
                return
            yield item

    def seconds(self) -> dict[str, float]:
        seconds = self._seconds | {"total": perf_counter() - self._started}
        return {stage: round(value, 3) for stage, value in seconds.items()}
