"""Handing tasks to a pool of threads or a Dask cluster, and what can go wrong there."""

import gc
import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError
from functools import partial
from importlib.util import find_spec
from typing import Any, TypeVar

from voxlearn.cases.checkpoints import code_version
from voxlearn.runtime.errors import VoxlearnError
from voxlearn.runtime.threads import serial_blas, use_threads

Item = TypeVar("Item")
Value = TypeVar("Value")

WORKER_DIED = "Its worker died each time that it was tried, most likely for lack of memory."


class ClusterError(VoxlearnError):
    """The cluster cannot be reached, was lost, or cannot do the work."""


def run_on_worker(version: str, work: Callable[[Item], Value], item: Item) -> Value:
    """A worker's slot stands for one core, unless its VOXLEARN_THREADS says more."""
    if version != code_version():
        raise ClusterError(
            f"A worker runs voxlearn {code_version()}, but this is {version}. Install the same on both, "
            "and restart the workers."
        )
    with use_threads(None if os.environ.get("VOXLEARN_THREADS") else 1), serial_blas:
        return work(item)


def submitted(
    work: Callable[[Item], Value], items: Iterable[Item], client: Any, fatal: Value | None = None
) -> Iterator[Value]:
    """Results in order, with a few tasks out for each slot."""
    is_dask = hasattr(client, "scheduler_info")
    # Dask would else answer with what it remembers of an equal task, whose files may have changed since.
    submit = partial(client.submit, work, pure=False) if is_dask else partial(client.submit, work)
    pending: deque[tuple[Item, Any]] = deque()

    def oldest() -> Value:
        item, future = pending.popleft()
        # The second try clears a task that only shared a worker with the one that kills it.
        if is_dask and _killed_worker(future) and _killed_worker(future := submit(item)):
            if fatal is None:
                raise ClusterError(f"A task could not be run. {WORKER_DIED}")
            return fatal
        return future.result()

    slots, counted = os.cpu_count() or 1, 0.0
    try:
        if is_dask:
            _check_installed(client)
        for item in items:
            if is_dask and time.monotonic() > counted + 1:  # workers from a job queue come and go
                slots, counted = sum(client.nthreads().values()), time.monotonic()
                gc.collect(0)  # each task leaves cycles, and commands collect seldom
            pending.append((item, submit(item)))
            while len(pending) > 16 + 4 * slots:
                yield oldest()
        while pending:
            yield oldest()
    except VoxlearnError:
        raise
    except Exception as error:
        if isinstance(error, CancelledError | BrokenExecutor) or (is_dask and _is_lost(client, error)):
            raise ClusterError("The cluster was lost. Run this again to do what is left.") from error
        raise
    finally:
        if not is_dask:  # Dask drops a task with its future
            for _, future in pending:
                future.cancel()


def _check_installed(client: Any) -> None:
    """The scheduler unpacks each task too, so it needs voxlearn as much as the workers do."""
    found = {"The scheduler": client.run_on_scheduler(find_spec, "voxlearn")}
    workers = client.run(find_spec, "voxlearn", on_error="ignore")
    found |= {f"The worker at {address}": module for address, module in workers.items()}
    for place, module in found.items():
        if module is None:
            raise ClusterError(
                f"{place} runs without voxlearn. Install voxlearn {code_version()} for the scheduler and "
                "every worker, and start them again."
            )


def _is_lost(client: Any, error: Exception) -> bool:
    from distributed.comm import CommClosedError

    is_unreachable = isinstance(error, CommClosedError) or isinstance(error.__cause__, CommClosedError)
    return is_unreachable or client.status != "running"


def _killed_worker(future: Any) -> bool:
    from distributed import KilledWorker

    return isinstance(future.exception(), KilledWorker)
