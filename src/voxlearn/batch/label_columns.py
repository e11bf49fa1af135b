"""Which columns of a case list hold the labels that `compare` and `refine` work on."""

from dataclasses import replace
from typing import TYPE_CHECKING

from voxlearn.batch.job_types import Options
from voxlearn.cases.case_lists import Case, column_paths, holds_paths, looks_like_labels, read_cases
from voxlearn.io.reading import Reading
from voxlearn.runtime.errors import InputError, VoxlearnError
from voxlearn.runtime.messages import gather_messages, note
from voxlearn.segmentation.probability_maps import is_probability_map
from voxlearn.tables.origin import table_name

if TYPE_CHECKING:
    import pandas as pd

_FOUND = ("prediction", "predictions", "predicted", "pred", "segmentation", "seg")
_TRUE = ("truth", "ground_truth", "reference", "gt")
_MOST_TRIED = 5


def paired_cases(
    table: "pd.DataFrame", options: Options, *, columns: tuple[str, str] | None = None
) -> list[Case]:
    """Cases whose image is the segmentation, each with its truth. Any other `mask` limits both.

    Parameters
    ----------
    columns
        A case list's columns of segmentations and of the truth, if not `labels` and `truth`.
    """
    from voxlearn.tables.columns import require_column

    if options["truth"] is not None:
        raise InputError("A case list holds its own truth. To choose its column, use `columns=`.")
    if columns is not None and len(columns) != 2:
        raise InputError(f"`columns=` takes two names, of the segmentations and of the truth; got {columns}.")
    chosen = columns or _guess_columns(table, options["reading"])
    found, true = (require_column(table, name, "`columns=`") for name in chosen)
    note(f"Column {found!r} was scored against column {true!r}.")
    roles = {name.strip().lower(): name for name in table}
    named = read_cases(table if "image" in roles else table.assign(image=table[found]))
    cases, images, truths = [], column_paths(table, found, ""), column_paths(table, true, "")
    for case, image, truth in zip(named, images, truths, strict=True):
        problem = case.problem if image and truth else f"Its column {true if image else found!r} is empty."
        own, mask = (image,) if image else (), None if case.mask in (image, truth) else case.mask
        cases.append(
            replace(case, images=own, channels=(found,), inputs={"truth": truth}, mask=mask, problem=problem)
        )
    if any(case.mask for case in cases):
        note("Only the voxels inside each case's mask were scored.")
    return cases


def labelled_cases(table: "pd.DataFrame", options: Options) -> list[Case]:
    """Cases whose `labels` are those of the list, or else its predictions or masks, or else its images."""
    files = _file_columns(table)
    column = next((files[role] for role in ("labels", *_FOUND, "mask") if role in files), None)
    if column is None and "image" in files and _images_are_labels(table, options["reading"]):
        column = files["image"]
    if column is None:
        raise InputError(f"{table_name(table)} needs a column `labels` that names the label images.")
    note(f"The labels of column {column!r} were used.")
    cases = read_cases(table if "image" in files else table.assign(image=table[column]), all_channels=False)
    return [
        replace(case, labels=path, problem=case.problem if path else f"Its column {column!r} is empty.")
        for case, path in zip(cases, column_paths(table, column, ""), strict=True)
    ]


def _file_columns(table: "pd.DataFrame") -> dict[str, str]:
    """The columns that name files, by their names in lower case."""
    return {name.strip().lower(): name for name in table if holds_paths(table, name)}


def _guess_columns(table: "pd.DataFrame", reading: Reading) -> tuple[str, str]:
    """Columns whose names tell come first; then `image` if it holds labels; then `labels` and `mask`."""
    files = _file_columns(table)
    plain = [files[role] for role in ("labels", "mask") if role in files]
    found = next((files[role] for role in _FOUND if role in files), None)
    true = next((files[role] for role in _TRUE if role in files), None)
    if not found and not (true and plain) and "image" in files and _images_are_labels(table, reading):
        found = files["image"]
    true = true or (plain.pop(0) if plain else None)
    found = found or (plain.pop(0) if plain else None)
    if found and true:
        return found, true
    raise InputError(
        f"{table_name(table)} needs a column of segmentations and one of true labels, such as `labels` and "
        f"`truth`. Its columns of files are: {', '.join(files.values()) or 'none'}. To choose two, add "
        "`columns=`."
    )


def _images_are_labels(table: "pd.DataFrame", reading: Reading) -> bool:
    """Whether the `image` column names segmentations rather than scans, going by the first that opens."""
    for case in read_cases(table)[:_MOST_TRIED]:
        try:
            with gather_messages(private=True):
                image = case.scan(reading)[0]
                return is_probability_map(image) or looks_like_labels(image)
        except VoxlearnError:
            continue
    return True  # each case will say what is wrong with it
