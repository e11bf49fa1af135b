"""Running many independent tasks, here or on a cluster, with the same outcome."""

import gc
import os
import re
import sys
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

from voxlearn.cases.checkpoints import Shelf, code_version, next_shelf
from voxlearn.runtime.errors import InputError, VoxlearnError
from voxlearn.runtime.formatting import listed
from voxlearn.runtime.messages import Messages, gather_messages, note, private_name, warn
from voxlearn.runtime.progress import track
from voxlearn.runtime.threads import serial_blas, thread_count, use_threads

Item = TypeVar("Item")
Value = TypeVar("Value")

_MOST_AT_ONCE = 8
_MEMORY_FOR_A_CASE = 4e9
_MOST_NAMED = 3
_FIGURES = re.compile(r"\S*\d\S*")
_DIED = "Its worker died each time that it was tried, most likely for lack of memory."


class ClusterError(VoxlearnError):
    """The cluster cannot be reached, was lost, or cannot do the work."""


class Executor(Protocol):
    """Where tasks run: a Dask `Client` or a `concurrent.futures` executor. Jobs call it `client`."""

    def submit(self, work: Callable[..., Any], /, *arguments: Any) -> Any: ...


@dataclass(frozen=True)
class Attempt(Generic[Value]):
    """What came of one case: a value or the cause of its failure, and the messages made on the way."""

    value: Value | None
    failure: str | None
    messages: Messages
    resumed: bool = False
    """The value was kept by an earlier run."""


def check_client(client: object) -> None:
    if client is not None and not hasattr(client, "submit"):
        raise InputError(f"client takes a Dask Client, as from distributed.Client(address); got {client!r}.")


def run_tasks(
    work: Callable[[Item], Value],
    items: Sequence[Item],
    description: str,
    client: Executor | None = None,
    *,
    memory: float | None = None,
    fatal: Value | None = None,
) -> Iterator[Value]:
    """Yield `work(item)` for each item, in order, with progress. For a client, both must be picklable.

    Without a client, several run at once if the `memory` that each needs is given, in bytes. With one, a task
    that keeps killing its worker gives `fatal`, or else an error.
    """
    check_client(client)
    if client is not None:
        values = _submitted(partial(_run_on_worker, code_version(), work), items, client, fatal)
    else:
        values = _in_threads(work, items, memory) if memory else map(work, items)
    return track(values, description, len(items))


def run_cases(
    work: Callable[[Item], Value],
    cases: Sequence[Item],
    description: str,
    client: Executor | None = None,
    *,
    restore: Callable[[Any], Value] | None = None,
) -> Iterator[Attempt[Value]]:
    """As `run_tasks`, but a bad case does not stop the others.

    With `restore`, which rebuilds a value from its JSON, cases are kept and resumed inside `resuming`.
    """
    shelf = None if restore is None else next_shelf(work, restore)
    task: Callable[[Item], Attempt[Value]] = partial(attempt, work, shelf=shelf)
    died: Attempt[Value] = Attempt(None, _DIED, Messages())
    return run_tasks(task, cases, description, client, memory=_MEMORY_FOR_A_CASE, fatal=died)


def pass_on_messages(made: Mapping[str, Messages]) -> None:
    """Repeat the messages of named cases. Those that differ only in their figures are made once."""
    for kind, say in (("notes", note), ("warnings", warn)):
        alike: dict[str, dict[str, str]] = defaultdict(dict)
        for name, messages in made.items():
            for message in getattr(messages, kind):
                # A case's second message of one pattern, as for another channel, is kept apart.
                pattern = _FIGURES.sub("", message)
                alike[message if name in alike[pattern] else pattern][name] = message
        for by_case in alike.values():
            (first, message), *others = by_case.items()
            if len(set(by_case.values())) > 1:
                say(f"{first}: {message} Likewise {listed([name for name, _ in others], _MOST_NAMED, str)}.")
            elif len(by_case) < len(made):
                say(f"{listed([*by_case], _MOST_NAMED, str)}: {message}")
            else:
                say(message)
    for name, messages in made.items():
        for quoted in (name, *messages.private_names):
            private_name(quoted)


def attempt(work: Callable[[Item], Value], case: Item, shelf: Shelf | None = None) -> Attempt[Value]:
    """Run one case, keeping its messages and any failure to itself."""
    with gather_messages(private=True) as messages:
        try:
            if shelf is None:
                return Attempt(work(case), None, messages)
            key = shelf.key(case)
            if kept := shelf.fetch(case, key):
                return Attempt(kept[0], None, kept[1], resumed=True)
            value = work(case)
            shelf.keep(case, key, value, messages)
            return Attempt(value, None, messages)
        except VoxlearnError as error:
            return Attempt(None, str(error), messages)
        except Exception as error:  # one odd scan must not cost a night's run
            return Attempt(None, f"{type(error).__name__}: {error}", messages)


def _in_threads(work: Callable[[Item], Value], items: Sequence[Item], memory: float) -> Iterator[Value]:
    """Reading and writing use one core, so only several items at once keep all cores busy."""
    import psutil

    room = int(psutil.virtual_memory().available / memory)
    count = min(thread_count(), len(items), room, _MOST_AT_ONCE)
    if count < 2:
        yield from map(work, items)
        return
    pool = ThreadPoolExecutor(count, "voxlearn-task")
    try:
        yield from _submitted(partial(_with_threads, thread_count() // count, work), items, pool)
    finally:
        pool.shutdown(wait=not isinstance(sys.exception(), KeyboardInterrupt), cancel_futures=True)


def _with_threads(threads: int, work: Callable[[Item], Value], item: Item) -> Value:
    with use_threads(threads):
        return work(item)


def _run_on_worker(version: str, work: Callable[[Item], Value], item: Item) -> Value:
    """A worker's slot stands for one core, unless its VOXLEARN_THREADS says more."""
    if version != code_version():
        raise ClusterError(
            f"A worker runs voxlearn {code_version()}, but this is {version}. Install the same on both, "
            "and restart the workers."
        )
    with use_threads(None if os.environ.get("VOXLEARN_THREADS") else 1), serial_blas:
        return work(item)


def _submitted(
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
                raise ClusterError(f"A task could not be run. {_DIED}")
            return fatal
        return future.result()

    slots, counted = os.cpu_count() or 1, 0.0
    try:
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
        if isinstance(error, CancelledError | BrokenExecutor) or (is_dask and client.status != "running"):
            raise ClusterError("The cluster was lost. Run this again to do what is left.") from error
        raise
    finally:
        if not is_dask:  # Dask drops a task with its future
            for _, future in pending:
                future.cancel()


def _killed_worker(future: Any) -> bool:
    from distributed import KilledWorker

    return isinstance(future.exception(), KilledWorker)
