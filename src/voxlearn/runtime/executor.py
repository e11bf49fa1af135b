"""Running many independent tasks, here or on a cluster, with the same outcome."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

from voxlearn.runtime.errors import VoxlearnError
from voxlearn.runtime.progress import track
from voxlearn.runtime.remarks import Remarks, gather_remarks

Item = TypeVar("Item")
Value = TypeVar("Value")

_MOST_PENDING = 4096


class Executor(Protocol):
    """Where tasks run: a Dask `Client` or a `concurrent.futures` executor. Jobs call it `client`."""

    def submit(self, work: Callable[..., Any], /, *arguments: Any) -> Any: ...


@dataclass(frozen=True)
class Attempt(Generic[Value]):
    """What came of one case: a value or the cause of its failure, and the remarks made on the way."""

    value: Value | None
    failure: str | None
    remarks: Remarks


def run_tasks(
    work: Callable[[Item], Value], items: Sequence[Item], description: str, client: Executor | None = None
) -> Iterator[Value]:
    """Yield `work(item)` for each item, in order, with progress. For a client, both must be picklable."""
    values = map(work, items) if client is None else _submitted(work, items, client)
    return track(values, description, len(items))


def run_cases(
    work: Callable[[Item], Value], cases: Sequence[Item], description: str, client: Executor | None = None
) -> Iterator[Attempt[Value]]:
    """As `run_tasks`, but a bad case does not stop the others."""
    return run_tasks(partial(attempt, work), cases, description, client)


def attempt(work: Callable[[Item], Value], case: Item) -> Attempt[Value]:
    """Run one case, keeping its remarks and any failure to itself."""
    with gather_remarks(private=True) as remarks:
        try:
            return Attempt(work(case), None, remarks)
        except VoxlearnError as error:
            return Attempt(None, str(error), remarks)
        except Exception as error:  # one odd scan must not cost a night's run
            return Attempt(None, f"{type(error).__name__}: {error}", remarks)


def _submitted(work: Callable[[Item], Value], items: Iterable[Item], client: Executor) -> Iterator[Value]:
    pending: deque[Any] = deque()
    for item in items:
        pending.append(client.submit(work, item))
        if len(pending) >= _MOST_PENDING:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()
