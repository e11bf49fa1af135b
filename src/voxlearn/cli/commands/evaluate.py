"""`voxlearn evaluate`."""

from pathlib import Path

import voxlearn as vl
from voxlearn.cli.options import Run, Seed
from voxlearn.cli.table_options import TableOptions
from voxlearn.cli.threshold_options import NO_RULE, ThresholdOptions
from voxlearn.io.spreadsheets.table_reading import TableReading
from voxlearn.metrics.class_labels import Task


def evaluate(
    table: Path,
    /,
    *,
    target: str,
    score: list[str] | None = None,
    prediction: str | None = None,
    positive: str | None = None,
    patient: str | None = None,
    by: list[str] | None = None,
    features: list[str] | None = None,
    reference: Path | None = None,
    task: Task | None = None,
    beta: float = 1,
    seed: Seed = 0,
    rule: ThresholdOptions = NO_RULE,
    tables: TableOptions = TableReading(),
    run: Run = Run(),
) -> None:
    """Measure any model's predictions, with 95% intervals, plots and pitfall checks.

    Example: `voxlearn evaluate results.csv --target outcome --score risk --positive poor --report model.html`

    Parameters
    ----------
    table
        One row per case, with the truth and the model's output.
    target
        The column of true classes or quantities.
    score
        Columns that rise with the positive class; several are compared. For more classes, one for each.
    prediction
        The column of predicted classes or quantities.
    positive
        The positive class. It is inferred for 1 against 0, true, yes, positive and malignant.
    patient
        Whose row it is: by default a column named like `patient`. `none` makes each row a patient.
    by
        Give results for each value of these columns.
    features
        Search these columns, instead of all others, for hidden subclasses and shift; or `none`.
    reference
        Test for a shift from this table, such as the training data.
    task
        By default this is told from the values.
    beta
        How many times more recall counts than precision in the F score.
    """
    with run.start(inputs=[table, reference, tables.join]) as running:
        result = vl.evaluate(
            tables.table(table),
            target=target,
            score=score,
            prediction=prediction,
            positive=positive,
            patient=patient,
            by=by,
            features=features,
            reference=reference and tables.second_table(reference),
            task=task,
            beta=beta,
            seed=seed,
            **vars(rule),
        )
        running.finish(result)
