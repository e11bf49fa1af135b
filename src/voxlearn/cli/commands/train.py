"""`voxlearn train`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import voxlearn as vl
from voxlearn.cli.cohort_options import HERE, Cluster
from voxlearn.cli.feature_options import DEFAULTS, FeatureOptions
from voxlearn.cli.options import Output, ReadingOptions, Run, Seed
from voxlearn.cli.table_options import TableOptions
from voxlearn.cli.threshold_options import NO_RULE, ThresholdOptions
from voxlearn.io.reading import Reading
from voxlearn.io.spreadsheets.table_reading import TableReading
from voxlearn.metrics.class_labels import Task
from voxlearn.runtime.errors import OutputError


@Parameter(name="*", show_default=False, group="Columns")
@dataclass(frozen=True)
class Columns:
    """Which columns are used, and for what.

    Parameters
    ----------
    patient
        The column that says whose row it is: by default `patient`. `none` makes each row a patient.
    positive
        The positive class. It is inferred for 1 against 0, true, yes, positive and malignant.
    task
        By default this is told from the target's values.
    features
        Use only these features. A star stands for any text, as in `'morph_*'`.
    columns
        Add these clinical columns, and compare clinical, image and combined models.
    drop
        Leave these columns out.
    allow
        Use these features although they give the target away.
    """

    patient: str | None = None
    positive: str | None = None
    task: Task | None = None
    features: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    allow: tuple[str, ...] = ()


@Parameter(name="*", show_default=False, group="Learning, inside each fold")
@dataclass(frozen=True)
class Learning:
    """What is fitted.

    Parameters
    ----------
    model
        Any of logistic, linear, lasso, lda, qda, bayes, neighbours, svm and forest, or all.
        By default a ridge model and a forest.
    balance
        How classes are balanced: by default with weights.
    scale
        Scale features to normal scores of their ranks, or to z-scores. By default this is tuned.
    select
        Keep this many features, or tune among several numbers. By default all, 64, 16 or 4.
    """

    model: tuple[str, ...] = ()
    balance: Literal["none", "weights", "over", "under", "smote"] | None = None
    scale: Literal["rank", "zscore"] | None = None
    select: tuple[int, ...] = ()


@Parameter(name="*", show_default=False, group="Validation")
@dataclass(frozen=True)
class Validating:
    """How the model is estimated.

    Parameters
    ----------
    folds
        The number of folds, by default 5; `loo` leaves one patient out.
    repeats
        How often the folds are drawn: by default 3 times, and once past 1,000 rows.
    site
        Hold out each value of this column in turn.
    per_patient
        Give one result per patient: that of the largest lesion, the mean or the highest.
    size
        The column that says which lesion is largest. By default a volume or an area.
    split_duplicates
        Do not keep near-duplicate rows together.
    by
        Give results for each value of these columns.
    """

    folds: int | Literal["loo"] | None = None
    repeats: int | None = None
    site: str | None = None
    per_patient: Literal["largest", "mean", "max"] | None = None
    size: str | None = None
    split_duplicates: bool = False
    by: tuple[str, ...] = ()


_COLUMNS, _LEARNING, _VALIDATING = Columns(), Learning(), Validating()


def train(
    table: Path,
    /,
    *,
    target: str,
    output: Output,
    test: Annotated[Path | None, Parameter(group="Validation")] = None,
    export: Path | None = None,
    seed: Seed = 0,
    columns: Columns = _COLUMNS,
    learning: Learning = _LEARNING,
    validating: Validating = _VALIDATING,
    rule: ThresholdOptions = NO_RULE,
    as_scanned: Annotated[bool, Parameter(group="Measuring")] = False,
    measuring: FeatureOptions = DEFAULTS,
    tables: TableOptions = TableReading(),
    reading: ReadingOptions = Reading(),
    cluster: Cluster = HERE,
    run: Run = Run(),
) -> int:
    """Train a model on images or on a table, with a nested cross-validated estimate.

    Example: `voxlearn train cases.csv --target label -o model.vxl --report study.html`

    Parameters
    ----------
    table
        A table of features, or a case list whose images and masks are measured first.
    target
        The column to predict: classes or a quantity.
    output
        The model file. The out-of-fold predictions are written beside it.
    test
        A hold-out table or case list, scored once with the final model.
    export
        Write figures for print, coefficients and the methods paragraph to this folder.
    as_scanned
        Do not resample to the median spacing or normalise, unless told to.
    """
    if output.suffix.lower() != ".vxl" or output.is_dir():
        raise OutputError(f"Cannot write a model as {output}. Name a file that ends in .vxl.")
    out_of_fold, tested = output.with_suffix(".out-of-fold.csv"), test and output.with_suffix(".test.csv")
    with run.start(
        inputs=[table, test, tables.join], outputs=[output, out_of_fold, tested, export]
    ) as running:
        with cluster.connect(output) as client:
            study = vl.train(
                tables.table(table),
                target=target,
                test=test and tables.table(test),
                feature_settings=measuring,
                as_scanned=as_scanned,
                reading=reading,
                client=client,
                seed=seed,
                **(vars(columns) | vars(learning) | vars(validating) | vars(rule)),
            ).save(output)
        vl.write_table(study.predictions, out_of_fold)
        if tested and study.holdout:
            vl.write_table(study.holdout.predictions, tested)
        if export:
            from voxlearn.report.training_plots import export_study

            export_study(study, export)
        if not run.json:
            print(study.headline())
        running.finish(study)
    return 1 if study.failures else 0
