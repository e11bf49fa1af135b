"""The examples of one scan or of a whole case list."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from voxlearn.cases.case_lists import Case, read_cases, refuse_unused_images
from voxlearn.cases.runner import Executor, attempt, run_cases
from voxlearn.io.spreadsheets.formats import TableLike
from voxlearn.runtime.errors import InputError
from voxlearn.segmentation.teaching.marks import (
    Examples,
    MarkedScan,
    Sampling,
    TeachingOptions,
    choose_recipe,
    with_shared_labels,
)
from voxlearn.segmentation.voxel_recipe import Recipe

CaseReader = Callable[[Case], MarkedScan]


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Each scan's examples, with the subject and the case that they came from."""

    recipe: Recipe
    first: MarkedScan
    examples: Sequence[Examples]
    subjects: Sequence[str] = ("",)
    case_names: Sequence[str] = ()
    failures: dict[str, str] = field(default_factory=dict)

    @property
    def dense(self) -> bool:
        """Whether the scans are labelled in full rather than by strokes."""
        return all(scan.dense for scan in self.examples)


def from_cases(
    source: TableLike, read: CaseReader, options: TeachingOptions, seed: int, client: Executor | None
) -> TrainingSet:
    """The examples of a case list. A case that cannot be used is named in a warning and left out."""
    from voxlearn.io.spreadsheets.table_files import as_table

    table = as_table(source)
    cases = read_cases(table, require=["labels"], channel=options.channel)
    refuse_unused_images(table, cases)
    subjects = _subjects(table, cases)
    first_case, first = _first_readable(cases, read)
    recipe = choose_recipe(first, options, len(set(subjects)), first_case.channels)
    sample = partial(_examples_of_case, Sampling(recipe, options.background, len(cases)), read, seed)

    results = run_cases(sample, cases, "Reading cases", client)
    results.announce(if_none="No case could be used.", if_failed="was left out.")
    used = [case for case in cases if case.name in results.values]
    examples = with_shared_labels(list(results.values.values()))
    if used[0] is not first_case:
        first = read(used[0])
    names = [case.name for case in used]
    return TrainingSet(
        recipe, first, examples, [subjects[case.row] for case in used], names, results.failures
    )


def _examples_of_case(sampling: Sampling, read: CaseReader, seed: int, case: Case) -> Examples:
    return sampling.examples(read(case), seed + case.row)


def _first_readable(cases: list[Case], read: CaseReader) -> tuple[Case, MarkedScan]:
    causes = []
    for case in cases:
        outcome = attempt(read, case)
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
