"""Spreading a batch over a Ray cluster, whose machines see the same files at the same paths."""

import logging
import os
import socket
import threading
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from amodal.errors import InputError, reason
from amodal.media.addresses import is_address, public
from amodal.pipeline import runs
from amodal.pipeline.batch import Batch
from amodal.pipeline.recording import Audience, Outcome

try:
    import ray
except ImportError:
    raise InputError("--cluster needs Ray: pip install 'amodal[cluster]'") from None

MAX_CPUS = 4  # for each worker; tracking is Python, so more cores are better spent on more videos
RETRIES = 2  # of a source whose worker died
POLL = 0.2  # seconds


def spread(
    address: str, batch: Batch, jobs: Sequence[tuple[str, Path]], stop: threading.Event
) -> Generator[Outcome | InputError, None, None]:
    """Track each source into its folder, and give the outcomes as they come."""
    for name, _ in jobs:
        if is_address(name):  # Ray records command lines, and would start a lost recording anew
            raise InputError(f"{public(name)}: --cluster takes files and folders only")
    with _connected(address):
        resources = _resources(batch.loading.device)
        # Without max_calls, Ray would end a GPU worker, and its model, after each source.
        task = ray.remote(max_retries=RETRIES, max_calls=0, **resources)(_track)
        batch = batch.from_anywhere()
        pending = {
            task.remote(batch, name and str(Path(name).absolute()), folder.absolute()): name
            for name, folder in jobs
        }
        while pending and not stop.is_set():
            for done in ray.wait(list(pending), timeout=POLL)[0]:
                yield _outcome(done, pending.pop(done))
        for unfinished in pending:
            ray.cancel(unfinished)
        ray.wait(list(pending), num_returns=len(pending), timeout=60)


@contextmanager
def _connected(address: str) -> Iterator[None]:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    try:
        if address != "auto":  # Ray itself would try for many minutes
            parts = urlsplit(f"//{address.removeprefix('ray://')}")
            if not parts.port:
                raise ValueError("give HOST:PORT, or auto, of a cluster that `ray start` began")
            socket.create_connection((parts.hostname, parts.port), timeout=10).close()
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"cluster {address}: {reason(error)}") from error
    try:
        yield
    finally:
        ray.shutdown()


def _resources(device: str) -> dict[str, Any]:
    """A GPU for each worker where there are any, and no more cores than the least machine has."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    with_gpu = [node for node in nodes if node.get("GPU")] if device != "cpu" else []
    if device == "cuda" and not with_gpu:
        raise InputError("device cuda: the cluster has no GPU")
    shares = [n["CPU"] // (n["GPU"] if with_gpu else 1) for n in with_gpu or nodes if n.get("CPU")]
    return {"num_cpus": min([MAX_CPUS, *shares]), "num_gpus": int(bool(with_gpu))}


def _outcome(done: Any, name: str) -> Outcome | InputError:
    try:
        outcome: Outcome | InputError = ray.get(done)
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, InputError):
            raise error.cause from None
        return InputError(f"{name}: failed on its worker: {reason(error.cause)}")
    except ray.exceptions.RayError as error:
        return InputError(f"{name}: its workers kept dying: {reason(error)}")
    if isinstance(outcome, Outcome) and not (outcome.run.folder / runs.RECORD).exists():
        return InputError(f"{outcome.run.folder}: is on a worker's own disk; -o must be shared")
    return outcome


@lru_cache(maxsize=1)
def _first_copy(batch: Batch) -> Batch:
    """Each task brings a copy of the batch. A worker keeps the first, which holds its model."""
    return batch


def _track(batch: Batch, name: str, folder: Path) -> Outcome | InputError:
    """Ray cancels by interrupting this thread, so another does the work and ends it in order."""
    audience = Audience()
    with ThreadPoolExecutor(1) as pool:
        work = pool.submit(_first_copy(batch).run, name, folder, lambda: nullcontext(audience))
        try:
            while not work.done():
                wait([work], POLL)
            return work.result()
        finally:
            audience.stop.set()
