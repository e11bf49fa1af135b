"""A study in words that could go into a paper."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import TYPE_CHECKING

import numpy as np

from voxlearn.datasets.scans import Measuring
from voxlearn.datasets.survey import spacing_text
from voxlearn.evaluation.result import metric_label
from voxlearn.features.settings import DEFAULT_BIN_COUNT, FeatureSettings
from voxlearn.runtime.formatting import to_text
from voxlearn.training.learning.search import inner_fold_count

if TYPE_CHECKING:
    from voxlearn.training.result import Study

_SCALINGS = {"rank": "normal scores of their ranks", "zscore": "z-scores"}
_NORMALISING = {
    "zscore": "z-score normalisation of each scan",
    "reference": "normalisation of each scan to a reference tissue",
}
_BALANCING = {
    "weights": "Classes were weighted equally in the models that take weights.",
    "over": "Classes were balanced by random over-sampling.",
    "under": "Classes were balanced by random under-sampling.",
    "smote": "Classes were balanced by SMOTE.",
}
_POOLING = {
    "largest": "that of their largest lesion",
    "mean": "the mean over their lesions",
    "max": "the highest among their lesions",
}


def methods_paragraph(study: "Study") -> str:
    parts = [_data(study), _validation(study), _preparation(study), _models(study), _results(study)]
    software = f"voxlearn {version('voxlearn')} and scikit-learn {version('scikit-learn')}"
    parts.append([f"The analysis used {software}, with seed {study.settings['seed']}."])
    return " ".join(sentence for part in parts for sentence in part if sentence)


def _data(study: "Study") -> list[str]:
    dataset, layout, measuring = study.dataset, study.model.layout, study.model.measuring
    target, samples = layout.target, dataset.samples
    counts = zip(target.classes, np.bincount(samples.y) if target.labels else (), strict=True)
    classes = f" ({', '.join(f'{name}: {count:,}' for name, count in counts)})" if target.labels else ""
    return [
        f"The data were {len(samples.y):,} rows from {dataset.patient_count:,} patients, with the outcome "
        f"'{target.name}'{classes} and {len(layout.inputs.names):,} candidate features.",
        _measuring(measuring) if measuring else "",
        f"Each patient's prediction was {_POOLING[layout.pooling]}." if layout.pooling else "",
    ]


def _measuring(measuring: Measuring) -> str:
    settings = FeatureSettings.from_dict(measuring.settings)
    steps = [
        settings.normalise and _NORMALISING[settings.normalise],
        settings.resample and f"{settings.interpolation} resampling to {spacing_text(settings.resample)}",
        settings.range and f"re-segmentation to the range {to_text(settings.range)}",
        settings.outliers and f"removal of outliers beyond {settings.outliers:g} standard deviations",
        f"discretisation into bins of width {settings.bin_width:g}"
        if settings.bin_width
        else f"discretisation into {settings.bin_count or DEFAULT_BIN_COUNT} bins",
    ]
    return (
        f"Image features (IBSI's, and any of the margin; definitions version {measuring.version}) were "
        f"measured after {_series([step for step in steps if step])}."
    )


def _validation(study: "Study") -> list[str]:
    samples = study.dataset.samples
    copies = ", and near-duplicate rows," if samples.groups.max() < samples.patients.max() else ""
    inner = sorted({inner_fold_count(samples.take(split.train)) for split in study.design.splits})
    return [
        f"Performance was estimated by {study.design.description}, "
        f"with all rows of a patient{copies} on one side of every split.",
        "Every step that follows was fitted to the training part of each fold, and all tuning used an inner "
        f"{' or '.join(map(str, inner))}-fold cross-validation of that part.",
    ]


def _preparation(study: "Study") -> list[str]:
    recipe, samples = study.recipe, study.dataset.samples
    variants = [
        variant for learner in recipe.learners for variant in recipe.variants(learner, samples.x.shape[1])
    ]
    scalings = " or ".join(dict.fromkeys(_SCALINGS[scaling] for scaling, _ in variants))
    counts = sorted({count for _, count in variants if count})
    ranking = "ANOVA F statistic" if samples.class_count else "correlation with the outcome"
    or_all = ", or all," if any(count is None for _, count in variants) else ""
    return [
        "Missing values were replaced by medians." if np.isnan(samples.x).any() else "",
        "Categories were one-hot encoded." if study.model.layout.inputs.text else "",
        f"Features were converted to {scalings}.",
        f"The {_series(counts, 'or')} features of highest {ranking}{or_all} were kept." if counts else "",
        _BALANCING.get(recipe.balance, ""),
    ]


def _models(study: "Study") -> list[str]:
    members, has_classes = study.model.ensemble.members, bool(study.model.layout.target.labels)
    titles = {learner.name: learner.title for learner in study.recipe.learners}
    names = _series(list(titles.values()))
    aim = "class-balanced cross-entropy and calibrated by Platt scaling" if has_classes else "squared error"
    final = _series([f"{titles[member.name]} ({to_text(member.settings)})" for member in members])
    return [
        f"The candidates, {names}, were tuned for {aim}, and averaged "
        "unless a subset was better by more than two standard errors."
        if len(titles) > 1
        else f"The model, {names}, was tuned for {aim}.",
        f"Refitted to all rows, this gave {'the average of ' if len(members) > 1 else ''}{final}.",
        _threshold(study),
    ]


def _threshold(study: "Study") -> str:
    recipe, threshold = study.recipe, study.model.ensemble.threshold
    if threshold is None:
        return ""
    how = "at the share of positives" if recipe.cuts_at_prevalence else f"by {recipe.rule}"
    if recipe.rule.is_fixed:
        how = "in advance"
    return f"The threshold was set {how}, and is {threshold:.3g} in the final model."


def _results(study: "Study") -> list[str]:
    name = study.main_metric
    repeats = " and averaged over the repeats" if len(study.design.repeats) > 1 else ""
    sentences = [
        f"Metrics were computed from the pooled out-of-fold predictions{repeats}. Their 95% intervals take "
        f"patients as units, and were widened {study.validation.widening:.2f} times for the dependence "
        "between folds.",
        f"The cross-validated {metric_label(name)} was {study.metrics[name]}.",
    ]
    if (plain := study.validation.auc_of_probabilities()) is not None:
        sentences.append(
            "It ranks cases by their log-odds against their fold's prior, scaled to one spread in every "
            f"fold; the probabilities themselves, pooled across folds, give {plain:.3f}."
        )
    if holdout := study.holdout:
        times = "once" if holdout.times_scored == 1 else f"{holdout.times_scored} times during development"
        sentences.append(
            f"On a hold-out set of {holdout.row_count:,} rows from {holdout.patient_count:,} other patients, "
            f"which was scored {times}, the {metric_label(name)} was {holdout.metrics[name]}."
        )
    return sentences


def _series(items: Sequence[object], last: str = "and") -> str:
    *others, final = map(str, items)
    return f"{', '.join(others)} {last} {final}" if others else final
