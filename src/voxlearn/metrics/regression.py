"""How close predicted quantities come to the true ones."""

import numpy as np
from numpy.typing import ArrayLike

from voxlearn.algorithms.arrays import Floats
from voxlearn.metrics.bootstrap import Bootstrap
from voxlearn.metrics.inputs import as_numbers, as_patients, as_weights, check_quantities, flatten
from voxlearn.metrics.intervals import Estimate

_AGREEMENT = 1.96  # standard deviations, as Bland and Altman have it (The Lancet 327, 1986)
_TINY = 1e-300  # keeps the resamples that have no error at all


def regression_metrics(
    truth: ArrayLike,
    prediction: ArrayLike,
    *,
    patient: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    seed: int = 0,
) -> dict[str, Estimate]:
    """Compute MAE, MSE, RMSE, MAPE, R², bias and limits of agreement, with 95% intervals.

    An error is the prediction minus the truth. MAPE is a fraction, not a percentage.

    Parameters
    ----------
    truth
        The true quantities.
    prediction
        The predicted quantities.
    patient
        The patient of each row. The intervals allow for the correlation between a patient's rows.
    sample_weight
        How much each case counts.
    seed
        The random seed of the bootstrap.

    Returns
    -------
    dict of str to Estimate
        Each metric by its name.

    References
    ----------
    Bland and Altman, The Lancet 327, 1986.

    Examples
    --------
    >>> regression_metrics([1, 2, 3, 4], [2, 2, 3, 3])["mae"].value
    0.5
    """
    true, predicted, patients, weights = flatten(truth, prediction, patient, sample_weight)
    true = as_numbers(true, "true values").astype(np.float64)
    errors = as_numbers(predicted, "predictions") - true
    check_quantities(np.r_[true, errors], "the quantities")
    bootstrap = Bootstrap(len(true), as_patients(patients), seed, as_weights(weights))
    mse = bootstrap.mean_loss(np.square(errors))
    mape = (
        bootstrap.mean_loss(np.abs(errors / true)) if true.all() else Estimate.undefined("a true value is 0")
    )
    return {
        "mae": bootstrap.mean_loss(np.abs(errors)),
        "mse": mse,
        "rmse": mse.transformed(np.sqrt),
        "mape": mape,
        "r2": _r_squared(bootstrap, true, errors),
        "bias": _limit(bootstrap, errors, 0),
        "lower_agreement_limit": _limit(bootstrap, errors, -_AGREEMENT),
        "upper_agreement_limit": _limit(bootstrap, errors, _AGREEMENT),
    }


def _r_squared(bootstrap: Bootstrap, true: Floats, errors: Floats) -> Estimate:
    if not np.ptp(true if bootstrap.weights is None else true[bootstrap.weights > 0]):
        return Estimate.undefined("all true values are equal")
    if not errors.any():
        return Estimate(1.0, 1.0, 1.0, "bootstrap")
    centred = true - true.mean()
    unexplained = bootstrap.studentised(
        lambda error, mean, square: np.log(error / (square - mean**2) + _TINY), errors**2, centred, centred**2
    )
    return unexplained.transformed(lambda logarithm: 1 - np.exp(logarithm))


def _limit(bootstrap: Bootstrap, errors: Floats, deviations: float) -> Estimate:
    """The mean error plus so many of its standard deviations."""
    middle = errors.mean()
    if not (deviations and np.ptp(errors)):
        return bootstrap.studentised(lambda mean: middle + mean, errors - middle)
    reach = deviations * np.sqrt(len(errors) / (len(errors) - 1))
    return bootstrap.studentised(
        lambda mean, square: middle + mean + reach * np.sqrt(square - mean**2),
        errors - middle,
        np.square(errors - middle),
    )
