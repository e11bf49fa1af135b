"""Running jobs for a window, whose own thread must stay free."""

import time
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any

from voxlearn.runtime.messages import Messages, gather_messages
from voxlearn.runtime.progress import Watch, stop_if_cancelled, watched

_PATIENCE_SECONDS = 0.5


class BackgroundJob:
    """`work` on a thread of `executor`. The window polls `watch` and `future`, and then reads `messages`."""

    def __init__(self, work: Callable[[], Any], executor: Executor) -> None:
        self.watch, self.messages = Watch(), Messages()
        self._start = time.monotonic()
        self.future = executor.submit(self._run, work)

    @property
    def is_long(self) -> bool:
        """Whether it is worth showing its progress. For a quick job that would only flicker."""
        return time.monotonic() - self._start > _PATIENCE_SECONDS

    def _run(self, work: Callable[[], Any]) -> Any:
        with watched(self.watch), gather_messages(private=True) as self.messages:
            stop_if_cancelled()
            return work()
