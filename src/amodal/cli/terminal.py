"""Progress, messages, exit statuses and Ctrl-C."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

from amodal.errors import DamagedInputError, InputError, reason

REFUSED, DAMAGED, INTERRUPTED = 2, 3, 130
LOG_SECONDS = 30  # between progress lines, where there is no terminal to draw a bar in


def printable(text: str) -> str:
    """A file's name may hold line breaks or terminal codes. Show them; do not obey them."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def say(text: str) -> None:
    print(printable(text), flush=True)


def warn(text: str) -> None:
    print(f"amodal: {printable(text)}", file=sys.stderr, flush=True)


def complain(error: InputError | OSError) -> int:
    """Print one line, and return the exit status for it."""
    name = getattr(error, "filename", None)
    warn(f"{name}: {reason(error)}" if name else str(error))
    return DAMAGED if isinstance(error, DamagedInputError) else REFUSED


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


@contextmanager
def progress(title: str, unit: str = "FPS") -> Iterator[Callable[[int, int | None], None]]:
    """Give a function of how much is done, and of how much. It shows the rate and time left."""
    from rich import progress as bars
    from rich.console import Console

    console, title = Console(stderr=True), printable(title)
    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TextColumn("{task.fields[rate]}"),
        bars.TimeRemainingColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
        refresh_per_second=4,
    ) as bar:
        id, logged = bar.add_task(title, total=None, rate=""), monotonic()
        task = bar.tasks[0]

        def report(done: int, total: int | None) -> None:
            nonlocal logged
            rate = f"{task.speed:.1f} {unit}" if task.speed else ""
            bar.update(id, completed=done, total=total and max(total, done), rate=rate)
            if not console.is_terminal and monotonic() - logged > LOG_SECONDS:
                left = f", {task.time_remaining:.0f} s left" if task.time_remaining else ""
                print(f"{title}: {done}/{total or '?'}, {rate}{left}", file=sys.stderr)
                logged = monotonic()

        yield report


@contextmanager
def gentle_interrupt() -> Iterator[threading.Event]:
    """The first Ctrl-C sets an event, so that work ends in order. A second one stops at once."""
    stop = threading.Event()

    def handle(*_: object) -> None:
        stop.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    earlier = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
