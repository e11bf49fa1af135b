"""The commands on tables. A case list in a table's place is measured first."""

import inspect
from pathlib import Path
from typing import Any

import voxlearn as vl
from voxlearn.cli.commands import command
from voxlearn.cli.flags import flag
from voxlearn.cli.running import Run, Workers, check_model_output
from voxlearn.io.reading import Reading
from voxlearn.io.spreadsheets.formats import check_table_output
from voxlearn.io.spreadsheets.table_reading import TableReading
from voxlearn.runtime.errors import InputError


@command("find_clusters", first=["method", "clusters", "label", "columns", "distances", "save"])
def cluster(
    table: Path,
    /,
    *,
    output: Path,
    probabilities: bool = False,
    save: Path | None = None,
    tables: TableReading = TableReading(),
    where: Workers = Workers(),
    run: Run = Run(),
    **options: Any,
) -> int:
    """Find groups among a table's rows, or in a matrix of dissimilarities.

    Example: `voxlearn cluster features.csv -o clusters.csv --label diagnosis --report clusters.html`

    Parameters
    ----------
    table
        Measurements with a row for each case, a case list, or with --distances a matrix.
    output
        The table to write: the id columns and `cluster`, from 1. Noise is 0.
    probabilities
        gmm: also write each cluster's probability.
    save
        Also write a .vxl model, with which `voxlearn predict` places new rows.
    """
    from voxlearn.exploration.clustering import check_savable

    check_table_output(output)
    if save:
        check_model_output(save)
        check_savable(options.get("embed"))
    if probabilities and options.get("method") != "gmm":
        raise InputError("--probabilities needs --method gmm, the only one that has them.")
    with run.start(inputs=[table, tables.join], outputs=[output, save]) as running:
        with where.connect(output) as client:
            result = vl.find_clusters(table, tables=tables, client=client, **options)
        if save:
            model = result.model.anonymised() if run.anonymous else result.model
            model.save(save)
        vl.write_table(result.table.join(result.probabilities) if probabilities else result.table, output)
        return running.finish(result)


@command("embed_table", first=["method", "components", "label", "columns", "distances"])
def embed(
    table: Path,
    /,
    *,
    output: Path,
    tables: TableReading = TableReading(),
    where: Workers = Workers(),
    run: Run = Run(),
    **options: Any,
) -> int:
    """Map a table's rows, or a matrix of dissimilarities, in a few dimensions.

    Example: `voxlearn embed features.csv -o map.csv --label diagnosis --report map.html`

    Parameters
    ----------
    table
        Measurements with a row for each case, a case list, or with --distances a matrix.
    output
        The table to write: the id columns and `component_1`, `component_2`, ...
    """
    check_table_output(output)
    with run.start(inputs=[table, tables.join], outputs=[output]) as running:
        with where.connect(output) as client:
            result = vl.embed_table(table, tables=tables, client=client, **options)
        vl.write_table(result.table, output)
        return running.finish(result)


@command("train", first=["event", "patient", "positive", "site", "columns", "drop", "model", "test"])
def train(
    table: Path,
    /,
    *,
    output: Path,
    test: Path | None = None,
    export: Path | None = None,
    tables: TableReading = TableReading(),
    where: Workers = Workers(),
    run: Run = Run(),
    **options: Any,
) -> int:
    """Train a model on images or on a table, with a nested cross-validated estimate.

    Example: `voxlearn train cases.csv --target label -o model.vxl --report study.html`

    Parameters
    ----------
    table
        A table of features, or a case list whose images and masks are measured first.
    output
        The model file. The out-of-fold predictions are written beside it.
    export
        Write figures for print, coefficients and the methods paragraph to this folder.
    """
    check_model_output(output)
    out_of_fold, tested = output.with_suffix(".out-of-fold.csv"), test and output.with_suffix(".test.csv")
    outputs = [output, out_of_fold, tested, export]
    with run.start(inputs=[table, test, tables.join], outputs=outputs) as running:
        if export:
            from voxlearn.report.training_plots import check_export, export_study

            check_export(export, [table, test, tables.join])
        with where.connect(output) as client:
            study = vl.train(table, test=test, tables=tables, client=client, **options)
            study = study.save(output)
        vl.write_table(study.predictions, out_of_fold)
        if tested and study.holdout:
            vl.write_table(study.holdout.predictions, tested)
        if export:
            export_study(study, export, overwrite=run.overwrite)
        if not run.json:
            print(study.headline())
        return running.finish(study)


@command("predict", first=["explain"])
def predict(
    model: Path,
    table: Path,
    /,
    *,
    output: Path,
    tables: TableReading = TableReading(),
    where: Workers = Workers(),
    run: Run = Run(),
    **options: Any,
) -> int:
    """Apply a saved model to a table or to the images of a case list.

    Example: `voxlearn predict model.vxl new.csv -o predictions.csv`

    Parameters
    ----------
    model
        A .vxl file from `train` or `cluster --save`.
    table
        The new cases. Columns are matched by name.
    output
        The table to write: ids, `prediction`, and `probability_<class>` for each class. For survival: ids,
        `risk`, `survival_at_<horizon>` and `risk_group`.
    """
    check_table_output(output)
    with run.start(inputs=[model, table, tables.join], outputs=[output]) as running:
        with where.connect(output) as client:
            result = vl.predict(model, table, tables=tables, client=client, **options)
        vl.write_table(result.predictions, output)
        return running.finish(result)


@command("evaluate", first=["target", "score", "prediction", "event", "positive", "patient", "by"])
def evaluate(
    table: Path,
    cases: Path | None = None,
    /,
    *,
    target: str | None = None,
    reference: Path | None = None,
    tables: TableReading = TableReading(),
    reading: Reading = Reading(),
    run: Run = Run(),
    **options: Any,
) -> int:
    """Measure any model's predictions, with 95% intervals, plots and pitfall checks.

    Examples: `voxlearn evaluate results.csv --target outcome --score risk --positive poor` or
    `voxlearn evaluate model.vxl new.csv --report validation.html`

    Parameters
    ----------
    table
        One row per case, with the truth and the model's output. Or a .vxl model from `train`.
    cases
        After a model: the table or case list that it is to predict, with the truth.
    target
        The column of true classes, quantities or times. After a model, by default the one that it learnt.
    """
    if (table.suffix.lower() == ".vxl") != (cases is not None):
        raise InputError("Give one table of predictions, or a .vxl model and then the cases to score it on.")
    with run.start(inputs=[table, cases, reference, tables.join]) as running:
        if cases is None:
            if target is None:
                raise InputError("Name the column that holds the truth with --target.")
            return running.finish(
                vl.evaluate(table, target=target, reference=reference, tables=tables, **options)
            )
        accepted = inspect.signature(vl.evaluate_model).parameters
        given = ["reference"] * bool(reference) + [name for name in options if name not in accepted]
        if given:
            raise InputError(f"{flag(given[0])} does not go with a model, which is scored as it was trained.")
        result = vl.evaluate_model(table, cases, target=target, tables=tables, reading=reading, **options)
        return running.finish(result)
