"""What the results of all jobs have in common."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

from voxlearn.runtime.messages import Messages, gather_messages, private_name
from voxlearn.runtime.options import with_option_groups

if TYPE_CHECKING:
    import pandas as pd

Row = dict[str, Any]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Result:
    """Plain data, which `voxlearn.report.pages.<kind>` draws. Declare subclasses with the same decorator."""

    kind: ClassVar[str]

    settings: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    marked: Mapping[str, str] = field(default_factory=dict)
    """Those of its messages and settings that hold file names or ids, with these marked."""

    def rows(self) -> list[Row]:
        """The result's main table, without pandas."""
        return []

    def tables(self) -> list[list[Row]]:
        """What a command prints."""
        return [self.rows()]

    def summary(self) -> dict[str, Any]:
        """What `--json` prints besides the settings, notes and warnings."""
        return {"table": self.rows()}

    @property
    def table(self) -> "pd.DataFrame":
        """The result's main table."""
        import pandas as pd

        return pd.DataFrame(self.rows())

    def with_messages(self, messages: Messages) -> Self:
        """A copy that also carries `messages`."""
        files = {text for text in self.settings.values() if isinstance(text, str) and text in messages.files}
        return replace(
            self,
            notes=tuple(dict.fromkeys([*messages.notes, *self.notes])),
            warnings=tuple(dict.fromkeys([*messages.warnings, *self.warnings])),
            marked={**self.marked, **messages.marked, **{text: private_name(text) for text in files}},
        )

    def anonymised(self) -> Self:
        """A copy whose pictures will show no ids. A report's text is dealt with by `private_name`."""
        return self

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in self.settings.items())
        return f"{type(self).__name__}({settings})"

    def _repr_html_(self) -> str:
        from voxlearn.report.write import render_inline

        return render_inline(self)


AnyResult = TypeVar("AnyResult", bound=Result)


def job(function: Callable[..., AnyResult]) -> Callable[..., AnyResult]:
    """Let a function take its option groups as keywords, and give its result the messages that it made."""

    @wraps(function)
    def run(*args: Any, **kwargs: Any) -> AnyResult:
        with gather_messages() as messages:
            return function(*args, **kwargs).with_messages(messages)

    return with_option_groups(run)
