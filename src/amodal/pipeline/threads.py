"""Overlapping work with bounded queues."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from amodal.errors import DamagedInputError

Item = TypeVar("Item")
Result = TypeVar("Result")


def ordered_map(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int, ahead: int = 2
) -> Generator[Result, None, None]:
    """A lazy `map` on threads. Damage in `items` is raised after the results before it."""
    pool = ThreadPoolExecutor(workers)
    pending: deque[Future[Result]] = deque()
    damage = None
    try:
        try:
            for item in items:
                pending.append(pool.submit(function, item))
                if len(pending) >= workers + ahead:
                    yield pending.popleft().result()
        except DamagedInputError as error:
            damage = error
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
    if damage:
        raise damage
