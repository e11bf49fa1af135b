"""The one thread pool.

Work is cut into blocks whose bounds never depend on the number of threads, and results come back in
order, so sums are the same bytes on any machine size. Keep a block well under a second: Ctrl-C and
a cancelled `Watch` are heard between blocks.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any, TypeVar

from voxlearn.runtime.errors import InputError
from voxlearn.runtime.progress import stop_if_cancelled

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_MOST_THREADS = 256
_limit: ContextVar[int | None] = ContextVar("thread_limit", default=None)


def thread_count() -> int:
    """The threads that a job may use: `use_threads`, else `VOXLEARN_THREADS`, else the allowed cores."""
    if limit := _limit.get() or os.environ.get("VOXLEARN_THREADS"):
        return _checked(limit)
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


@contextmanager
def use_threads(count: int | None) -> Iterator[None]:
    """Run the enclosed calls on `count` threads. None changes nothing."""
    token = _limit.set(_limit.get() if count is None else _checked(count))
    try:
        yield
    finally:
        _limit.reset(token)


def blocks(length: int, size: int) -> list[tuple[int, int]]:
    """Cut `range(length)` into (start, stop) pairs of at most `size`."""
    return [(start, min(start + size, length)) for start in range(0, length, size)]


def map_blocks(work: Callable[[int, int], Outcome], length: int, size: int) -> list[Outcome]:
    """Call `work(start, stop)` on each block of `range(length)`, in threads."""
    return map_threads(lambda bounds: work(*bounds), blocks(length, size))


def map_threads(work: Callable[[Item], Outcome], items: Iterable[Item]) -> list[Outcome]:
    """`[work(item) for item in items]`, in threads. Calls made from inside `work` run serially."""

    def run(task: Item) -> Outcome:
        stop_if_cancelled()
        return work(task)

    tasks = list(items)
    helper_count = min(thread_count(), len(tasks)) - 1
    if helper_count < 1:
        return [run(task) for task in tasks]

    outcomes: list[Any] = [None] * len(tasks)
    unclaimed = iter(range(len(tasks)))

    def take_tasks() -> None:
        _limit.set(1)
        try:
            for index in unclaimed:
                outcomes[index] = run(tasks[index])
        finally:
            for _ in unclaimed:  # after an error or Ctrl-C, leave the other threads nothing to start
                pass

    helpers = [_pool().submit(copy_context().run, take_tasks) for _ in range(helper_count)]
    try:
        copy_context().run(take_tasks)
    except KeyboardInterrupt:
        helpers.clear()  # a task may be a whole fold or case, and the user wants to stop now
        raise
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return outcomes


class _SerialBlas:
    """Holds BLAS to one thread for as long as any thread is inside."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._users = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                libraries = _blas_libraries()
                self._counts = [(library, library.num_threads) for library in libraries]
                for library in libraries:
                    _set_threads(library, 1)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                for library, count in self._counts:
                    _set_threads(library, count)


serial_blas = _SerialBlas()
"""`with serial_blas:` around large matrix products, whose rounding would else depend on BLAS's threads."""


@cache
def _blas_libraries() -> Any:
    import scipy.linalg  # noqa: F401  # SciPy brings a BLAS of its own, which is found only once loaded
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_threads(library: Any, count: int) -> None:
    """Set a library's threads from whichever thread this is."""
    if not hasattr(library, "clear_controlling_thread"):
        library.set_num_threads(count)
        return
    # From threadpoolctl 3.8, OpenBLAS obeys one controlling thread. Take that role, and give it up again.
    library.clear_controlling_thread(force=True)
    library.set_num_threads(count)
    library.clear_controlling_thread()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_MOST_THREADS, "voxlearn")  # threads start only when they are needed


def _checked(count: int | str) -> int:
    if not str(count).isdigit() or int(count) < 1:
        raise InputError(f"The number of threads must be a whole number from 1 up; got {count!r}.")
    return min(int(count), _MOST_THREADS)


if sys.platform != "win32":
    # A forked child inherits the pool and the lock, but none of the threads behind them.
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(after_in_child=serial_blas.reset)
