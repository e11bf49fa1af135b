"""The examples of one scan or of a whole case list."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from voxlearn.images.reading import Reading
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.executor import Executor, attempt, pass_on_remarks, run_cases
from voxlearn.runtime.remarks import private_name, warn
from voxlearn.segmentation.teaching.examples import Examples
from voxlearn.segmentation.teaching.lesson import Lesson, Marked, Wishes
from voxlearn.segmentation.teaching.recipe import Recipe
from voxlearn.tables.cases import Case, read_cases
from voxlearn.tables.formats import TableLike

_MOST_SAMPLES = 250_000
_FEWEST_PER_SCAN = 500


@dataclass(frozen=True, eq=False)
class Course:
    """Examples, with the subject and the case that each scan's came from."""

    recipe: Recipe
    first: Marked
    examples: Sequence[Examples]
    subjects: Sequence[str] = ("",)
    case_names: Sequence[str] = ()
    failures: dict[str, str] = field(default_factory=dict)


def course_of_scan(marked: Marked, wishes: Wishes, seed: int) -> Course:
    recipe = wishes.recipe(marked, subjects=1)
    return Course(recipe, marked, [Lesson(recipe, wishes.background, _MOST_SAMPLES, seed).examples(marked)])


def course_of_cases(
    source: TableLike, mask: Any, wishes: Wishes, seed: int, reading: Reading, client: Executor | None
) -> Course:
    """A case that cannot be used is named in a warning and left out."""
    from voxlearn.tables.files import as_table

    table = as_table(source)
    cases = read_cases(table, require=["labels"])
    subjects = _subjects(table, cases)
    leader, first = _first_readable(cases, reading, mask)
    recipe = wishes.recipe(first, len(set(subjects)), leader.channels)
    lesson = Lesson(recipe, wishes.background, max(_MOST_SAMPLES // len(cases), _FEWEST_PER_SCAN), seed)
    attempts = run_cases(partial(lesson.of_case, reading=reading, mask=mask), cases, "Reading cases", client)

    used, examples, failures, remarks = [], [], {}, {}
    for case, outcome in zip(cases, attempts, strict=True):
        name = private_name(case.name)
        for path in case.paths:
            private_name(path.name)
        if outcome.value is None:
            failures[name] = str(outcome.failure)
            continue
        used.append(case)
        examples.append(outcome.value)
        remarks[name] = outcome.remarks
    if not used:
        raise InputError(f"No case could be used. {leader.name}: {failures[leader.name]}")
    for name, cause in failures.items():
        warn(f"{name} was left out. {cause}")
    pass_on_remarks(remarks)
    if used[0] is not leader:
        first = Marked.of_case(used[0], reading, mask)
    names = [case.name for case in used]
    return Course(recipe, first, examples, [subjects[case.row] for case in used], names, failures)


def _first_readable(cases: list[Case], reading: Reading, mask: Any) -> tuple[Case, Marked]:
    causes = []
    for case in cases:
        outcome = attempt(partial(Marked.of_case, reading=reading, mask=mask), case)
        if outcome.value is not None:
            return case, outcome.value
        causes.append(outcome.failure)
    raise InputError(f"No case could be read. {cases[0].name}: {causes[0]}")


def _subjects(table: Any, cases: list[Case]) -> list[str]:
    """Each case's patient. Rows that name none are one subject if they share their image."""
    from voxlearn.tables.columns import person_columns

    column = next(iter(person_columns(table)), "")
    people = [case.columns.get(column) for case in cases]
    first_row = {case.images: case.row for case in reversed(cases)}
    return [
        f"row {first_row[case.images]}" if person is None else f"patient {person}"
        for case, person in zip(cases, people, strict=True)
    ]
