"""The one runner: many independent tasks or cases, here or on a cluster, with the same outcome."""

import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

from voxlearn.cases.checkpoints import Checkpoint, code_version, fingerprint
from voxlearn.cases.submission import WORKER_DIED, run_on_worker, submitted
from voxlearn.runtime.errors import InputError, VoxlearnError
from voxlearn.runtime.formatting import listed
from voxlearn.runtime.messages import Messages, gather_messages, note, private_detail, private_name, warn
from voxlearn.runtime.outputs import remove_unfinished
from voxlearn.runtime.progress import track
from voxlearn.runtime.threads import thread_count, use_threads

Item = TypeVar("Item")
Value = TypeVar("Value")

_MOST_AT_ONCE = 8
_MEMORY_FOR_A_CASE = 4e9
_MOST_NAMED = 3
_FIGURES = re.compile(r"\S*\d\S*")


class Client(Protocol):
    """A Dask `Client` or a `concurrent.futures` executor."""

    def submit(self, work: Callable[..., Any], /, *arguments: Any) -> Any: ...


@dataclass(frozen=True)
class Runner:
    """Where work runs, and where finished cases are kept. By default in this process, and nowhere."""

    client: Client | None = None
    checkpoint: Checkpoint | None = None

    def step(self, name: str) -> "Runner":
        """The runner for one part of a job, whose cases are kept apart from those of the other parts."""
        return replace(self, checkpoint=self.checkpoint and self.checkpoint.step(name))


Executor = Client | Runner
"""What a job takes as `client`. A command passes a `Runner`, so that its cases are resumed."""


def as_runner(client: Executor | None) -> Runner:
    if isinstance(client, Runner):
        return client
    if client is not None and not hasattr(client, "submit"):
        raise InputError(f"client takes a Dask Client, as from distributed.Client(address); got {client!r}.")
    return Runner(client)


@dataclass(frozen=True)
class Attempt(Generic[Value]):
    """What came of one case: a value or the cause of its failure, and the messages made on the way."""

    value: Value | None
    failure: str | None
    messages: Messages
    resumed: bool = False


@dataclass
class CaseResults(Generic[Value]):
    """What came of all cases, by their names and in their order."""

    values: dict[str, Value] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    messages: dict[str, Messages] = field(default_factory=dict)
    resumed: int = 0
    """How many of the values an earlier run had kept."""

    def announce(self, *, if_none: str | None, if_failed: str) -> None:
        """Pass on the cases' messages and warn of each failure. If none finished, `if_none` is an error."""
        if if_none and not self.values:
            causes = [f"{name}: {cause}" for name, cause in self.failures.items()]
            raise InputError("\n".join([if_none, *causes[:_MOST_NAMED]]))
        _pass_on({name: self.messages[name] for name in self.values})
        for name, cause in self.failures.items():
            warn(f"{private_name(name)} {if_failed} {private_detail(cause)}")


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
    if (cluster := as_runner(client).client) is not None:
        values = submitted(partial(run_on_worker, code_version(), work), items, cluster, fatal)
    elif memory:
        values = _in_threads(work, items, memory)
    else:
        values = map(work, items)
    return track(values, description, len(items))


def run_cases(
    work: Callable[[Any], Value],
    cases: Sequence[Any],
    description: str,
    client: Executor | None = None,
    *,
    restore: Callable[[Any], Value] | None = None,
    shrink: Callable[[Value], Value] = lambda value: value,
) -> CaseResults[Value]:
    """Run `work` on each case, and gather the values, failures and messages. A bad case stops no other.

    Parameters
    ----------
    cases
        Each has a unique `name` and the `paths` that it reads, and may have `outputs`, which it writes.
    restore
        Rebuilds a value from its record. With this and a runner's checkpoint, cases are kept and resumed.
    shrink
        Applied to each value as it arrives, so that a long list fits in memory.
    """
    checkpoint = as_runner(client).step(description).checkpoint
    task = partial(attempt, work)
    if checkpoint and restore:
        task = partial(_resume, work, checkpoint, fingerprint([code_version(), work]), restore)
    died: Attempt[Value] = Attempt(None, WORKER_DIED, Messages())
    attempts = run_tasks(task, cases, description, client, memory=_MEMORY_FOR_A_CASE, fatal=died)
    results: CaseResults[Value] = CaseResults()
    for case, tried in zip(cases, attempts, strict=True):
        results.messages[case.name] = tried.messages
        results.resumed += tried.resumed
        if tried.value is None:
            results.failures[case.name] = str(tried.failure)
        else:
            results.values[case.name] = shrink(tried.value)
    if checkpoint:
        remove_unfinished(checkpoint.folder)
    return results


def attempt(work: Callable[[Item], Value], case: Item) -> Attempt[Value]:
    """Run one case, keeping its messages and any failure to itself."""
    with gather_messages(private=True) as messages:
        try:
            return Attempt(work(case), None, messages)
        except VoxlearnError as error:
            return Attempt(None, str(error), messages)
        except Exception as error:  # one odd scan must not cost a night's run
            return Attempt(None, f"{type(error).__name__}: {error}", messages)
        finally:
            messages.files.clear()  # its messages are marked by now, and a DICOM folder has hundreds


def _resume(
    work: Callable[[Any], Value],
    checkpoint: Checkpoint,
    settings: str,
    restore: Callable[[Any], Value],
    case: Any,
) -> Attempt[Value]:
    """As `attempt`, but from the case's record if it has one that still holds."""
    key, written = fingerprint([settings, case]), partial(fingerprint, getattr(case, "outputs", ()))
    with suppress(TypeError, KeyError, ValueError):  # no record, or a damaged one
        value, messages = checkpoint.fetch(case.name, key, written)
        return Attempt(restore(value), None, Messages(**messages | {"files": set()}), resumed=True)

    def work_and_keep(case: Any) -> Value:
        with gather_messages() as messages:
            value = work(case)
        checkpoint.keep(case.name, key, written(), [value, vars(messages) | {"files": []}])
        return value

    return attempt(work_and_keep, case)


def _pass_on(made: Mapping[str, Messages]) -> None:
    """Repeat the messages of named cases. Those that differ only in their figures are made once."""
    for kind, say in (("notes", note), ("warnings", warn)):
        alike: dict[str, dict[str, str]] = defaultdict(dict)
        for name, messages in made.items():
            for plain in getattr(messages, kind):
                message = messages.marked.get(plain, plain)
                # A case's second message of one pattern, as for another channel, is kept apart.
                pattern = _FIGURES.sub("", plain)
                alike[message if name in alike[pattern] else pattern][name] = message
        for by_case in alike.values():
            (first, message), *others = by_case.items()
            if len(set(by_case.values())) > 1:
                likewise = listed([name for name, _ in others], _MOST_NAMED, private_name)
                say(f"{private_name(first)}: {message} Likewise {likewise}.")
            elif len(by_case) < len(made):
                say(f"{listed([*by_case], _MOST_NAMED, private_name)}: {message}")
            else:
                say(message)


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
        yield from submitted(partial(_with_threads, thread_count() // count, work), items, pool)
    finally:
        pool.shutdown(wait=not isinstance(sys.exception(), KeyboardInterrupt), cancel_futures=True)


def _with_threads(threads: int, work: Callable[[Item], Value], item: Item) -> Value:
    with use_threads(threads):
        return work(item)
