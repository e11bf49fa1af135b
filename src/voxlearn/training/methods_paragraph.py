"""How a model was made, in sentences that could go into a paper."""

from collections.abc import Sequence

import numpy as np

from voxlearn.datasets.comparable_scans import spacing_text
from voxlearn.datasets.dataset import Dataset
from voxlearn.datasets.measured_scans import Measuring
from voxlearn.features.settings import DEFAULT_BIN_COUNT, FeatureSettings
from voxlearn.metrics.thresholds import ThresholdRule
from voxlearn.runtime.formatting import to_text
from voxlearn.training.outer_folds import Design
from voxlearn.training.search_space import SearchSpace
from voxlearn.training.trained_model import TrainedModel
from voxlearn.training.tuning import inner_fold_count

_SCALINGS = {"rank": "normal scores of their ranks", "zscore": "z-scores"}
_NORMALISING = {
    "zscore": "z-score normalisation of each scan",
    "reference": "normalisation of each scan to a reference tissue",
}
_BALANCING = {
    "weights": "Cases were weighted inversely to their class's frequency, in the models that take weights.",
    "over": "Classes were balanced by random over-sampling.",
    "under": "Classes were balanced by random under-sampling.",
    "smote": "Classes were balanced by SMOTE.",
}
_POOLING = {
    "largest": "that of their largest lesion",
    "mean": "the mean over their lesions",
    "max": "the highest among their lesions",
}


def describe_methods(model: TrainedModel, dataset: Dataset, design: Design, space: SearchSpace) -> list[str]:
    """The data, the validation, the preparation of the features and the models, in that order."""
    sentences = [
        *_data(model, dataset),
        *_validation(dataset, design),
        *_preparation(model, dataset, space),
        *_models(model, space),
    ]
    return [sentence for sentence in sentences if sentence]


def _data(model: TrainedModel, dataset: Dataset) -> list[str]:
    schema, measuring = model.schema, model.measuring
    return [
        f"The data were {len(dataset.samples):,} rows from {dataset.patient_count:,} patients, "
        f"with the outcome {schema.outcome.describe(dataset.samples.y)} "
        f"and {len(schema.features.names):,} candidate features.",
        _measuring(measuring) if measuring else "",
        f"Each patient's prediction was {_POOLING[schema.pooling]}." if schema.pooling else "",
    ]


def _measuring(measuring: Measuring) -> str:
    settings = FeatureSettings.from_dict(measuring.settings)
    if settings.params:
        return f"Image features were measured as PyRadiomics 3.1 does, with {to_text(settings.params)}."
    own = settings.per_channel or {}
    steps = [f"{_preprocessing(settings.of_channel(name))} for the channel '{name}'" for name in own]
    if not own:
        steps = [_preprocessing(settings)]
    elif len(own) < len(measuring.units.names):
        steps.append(f"{_preprocessing(settings)} for the others")
    further = [
        measuring.units.describe() and f" The scans' values were in {measuring.units.describe()}.",
        settings.filters
        and f" Intensity and texture were also measured, in {settings.bin_count or DEFAULT_BIN_COUNT} "
        f"bins, after IBSI's filters {'; '.join(settings.filters)}.",
        settings.ring and f" A ring of {settings.ring:g} mm round each region was measured too.",
    ]
    return (
        f"Image features (as defined by IBSI, apart from any margin features; definitions version "
        f"{measuring.version}) were measured after {'; and after '.join(steps)}."
    ) + "".join(text for text in further if text)


def _preprocessing(settings: FeatureSettings) -> str:
    binning = f"{settings.bin_count or DEFAULT_BIN_COUNT} bins"
    if settings.bin_width:
        binning = f"bins of width {settings.bin_width:g}"
        if settings.bin_min is not None:
            binning += f" from {settings.bin_min:g}"
    steps = [
        settings.normalise and _NORMALISING[settings.normalise],
        settings.resample and f"{settings.interpolation} resampling to {spacing_text(settings.resample)}",
        settings.range and "re-segmentation to the range from {:g} to {:g}".format(*settings.range),
        settings.outliers and f"removal of outliers beyond {settings.outliers:g} standard deviations",
        f"discretisation into {binning}",
    ]
    return _series([step for step in steps if step])


def _validation(dataset: Dataset, design: Design) -> list[str]:
    samples = dataset.samples
    copies = ", and near-duplicate rows," if samples.groups.max() < samples.patients.max() else ""
    inner = sorted({inner_fold_count(dataset.outcome, samples.take(split.train)) for split in design.splits})
    return [
        f"Performance was estimated by {design.description}, "
        f"with all rows of a patient{copies} kept in the same fold.",
        "Every step that follows was fitted to the training part of each fold, and all tuning used an inner "
        f"{' or '.join(map(str, inner))}-fold cross-validation of that part.",
    ]


def _preparation(model: TrainedModel, dataset: Dataset, space: SearchSpace) -> list[str]:
    samples = dataset.samples
    variants = [
        variant for learner in space.learners for variant in space.variants(learner, samples.x.shape[1])
    ]
    scalings = " or ".join(dict.fromkeys(_SCALINGS[scaling] for scaling, _ in variants))
    counts = sorted({count for _, count in variants if count})
    ranking = model.outcome.strength_name
    or_all = ", or all," if any(count is None for _, count in variants) else ""
    return [
        _harmonising(model),
        "Missing values were replaced by medians." if np.isnan(samples.x).any() else "",
        "Categories were one-hot encoded." if model.schema.features.text else "",
        f"Features were converted to {scalings}.",
        space.screening.describe(),
        f"The {_series(counts, 'or')} features of highest {ranking}{or_all} were kept." if counts else "",
        _BALANCING.get(space.balance, ""),
    ]


def _harmonising(model: TrainedModel) -> str:
    if not (step := model.harmonising):
        return ""
    labels = model.schema.features.labels()
    covariates = [labels[column] for column in step.protected]
    protected = f", protecting {_series(covariates)}" if covariates else ""
    return (
        f"Sites were harmonised by parametric ComBat{protected}; a site outside the training part was "
        "adjusted from its own rows, without their outcomes."
    )


def _models(model: TrainedModel, space: SearchSpace) -> list[str]:
    members, aim = model.members, model.outcome.loss_name
    titles = {learner.name: learner.title for learner in space.learners}
    names = _series(list(titles.values()))
    final = _series([f"{titles[member.name]} ({to_text(member.settings)})" for member in members])
    return [
        f"The candidate models were {names}. They were tuned for {aim}. Their predictions were averaged, "
        "unless a subset was better by more than two standard errors."
        if len(titles) > 1
        else f"The model, {names}, was tuned for {aim}.",
        f"Refitted to all rows, this gave {'the average of ' if len(members) > 1 else ''}{final}.",
        _threshold(space.rule, model.outcome.threshold),
    ]


def _threshold(rule: ThresholdRule | None, threshold: float | None) -> str:
    if threshold is None:
        return ""
    if rule is None:
        how = "at the prevalence of the positive class"
    elif rule.is_fixed:
        how = "in advance"
    else:
        how = f"by {rule}"
    return f"The threshold was set {how}, and is {threshold:.3g} in the final model."


def _series(items: Sequence[object], last: str = "and") -> str:
    *others, final = map(str, items)
    return f"{', '.join(others)} {last} {final}" if others else final
