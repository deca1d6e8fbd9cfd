"""Calibration: whether the mean outcome equals the prediction, in bins of the prediction."""

import numpy as np
from msgspec import Struct
from scipy.special import chndtr, chndtrinc

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.metrics.estimates import to_estimate
from xplain_cli.metrics.scored_rows import ScoredRows
from xplain_cli.results.estimate import Estimate
from xplain_cli.stats.intervals import Z_95
from xplain_cli.stats.measurement import measure_mean, measure_proportion
from xplain_cli.stats.weights import compute_effective_size, compute_quantiles, fill_weights

_MAX_BIN_COUNT = 10
_MIN_ROWS_PER_BIN = 20
_MAX_CHI_SQUARE = 1e6
"""Above this, the noise is negligible and scipy's inverse of the noncentral CDF is slow."""


class CalibrationBin(Struct):
    row_count: int
    mean_prediction: float
    mean_outcome: Estimate


class Calibration(Struct):
    error: Estimate
    """The expected calibration error, corrected for the part that sampling noise adds."""
    uncorrected_error: float
    """The weighted mean over `bins` of the absolute difference of their two means."""
    bias: Estimate
    """The mean prediction minus the mean outcome."""
    bins: list[CalibrationBin]
    """Of about equal weight, by ascending prediction."""


def calibrate_scored_rows(scored: ScoredRows) -> Calibration | None:
    """Measure the calibration of a model's probabilities. Return None if it predicts none.

    With several classes, this is the probability of each row's most probable class. The labels of a
    multi-label model are pooled.
    """
    model = scored.model
    is_logistic = model.task == "regression" and model.objective.kind in ("binary", "cross_entropy")
    if model.unit != "probability" and not is_logistic:
        return None
    if model.task == "regression":
        probabilities, outcomes = scored.predictions[:, scored.outputs], scored.target
        if any(values.min() < 0 or values.max() > 1 for values in (probabilities, outcomes)):
            return None
        weights = scored.weights
        weights = None if weights is None else np.repeat(weights, len(scored.outputs))
        return compute_calibration(probabilities.ravel(), outcomes.ravel(), weights)
    if scored.positive_class_index is None:
        probabilities = scored.predictions.max(axis=1)
        is_positive = scored.predictions.argmax(axis=1) == scored.target[:, 0]
    else:
        [(is_positive, probabilities)] = scored.list_binary_problems()
    return compute_calibration(probabilities, 1.0 * is_positive, scored.weights)


def compute_calibration(
    probabilities: Floats, outcomes: Floats, weights: Floats | None
) -> Calibration:
    """Compare the vectors `probabilities` and `outcomes`, both from 0 to 1.

    There must be at least one row, and every weight must be positive.
    """
    is_binary = bool(np.isin(outcomes, (0, 1)).all())
    row_weights = fill_weights(weights, len(outcomes))
    bins, masses, variances = [], [], []
    for indices in split_into_bins(probabilities, weights):
        bin_weights, predicted = row_weights[indices], probabilities[indices]
        fractions = bin_weights / bin_weights.sum()
        outcome = measure_proportion(outcomes[indices], bin_weights)
        bins.append(
            CalibrationBin(len(indices), float(fractions @ predicted), to_estimate(outcome))
        )
        masses.append(bin_weights.sum() / row_weights.sum())
        # The sample variance is 0 in a bin without events, where the predicted one is not.
        predicted_variance = is_binary * fractions**2 @ (predicted * (1 - predicted))
        difference = measure_mean(outcomes[indices] - predicted, bin_weights)
        variances.append(max(difference.standard_error**2, predicted_variance))
    differences = np.array([entry.mean_outcome.value - entry.mean_prediction for entry in bins])
    uncorrected_error = float(np.abs(differences) @ masses)
    return Calibration(
        _correct_error(uncorrected_error, differences, np.array(variances), np.array(masses)),
        uncorrected_error,
        to_estimate(measure_mean(probabilities - outcomes, weights)),
        bins,
    )


def split_into_bins(values: Floats, weights: Floats | None) -> list[Ints]:
    """Return the row indices of up to ten bins of about equal weight. Ties share a bin."""
    size = compute_effective_size(len(values), weights)
    bin_count = int(np.clip(size // _MIN_ROWS_PER_BIN, 1, _MAX_BIN_COUNT))
    if bin_count == 1:
        return [np.arange(len(values))]
    edges = compute_quantiles(values, np.arange(1, bin_count) / bin_count, weights)
    # A value that spans several quantiles gets a bin of its own, apart from the values below it.
    repeated_edges = edges[1:][edges[1:] == edges[:-1]]
    edges = np.union1d(edges, np.nextafter(repeated_edges, -np.inf))
    bin_indices = edges.searchsorted(values)
    return [np.flatnonzero(bin_indices == k) for k in np.flatnonzero(np.bincount(bin_indices))]


def _correct_error(
    error: float, differences: Floats, variances: Floats, masses: Floats
) -> Estimate:
    """Shrink `error` by the fraction of the squared `differences` that their `variances` explain.

    The standardized sum of squares is noncentral chi-square, and its noncentrality is the part that
    is not noise. Inverting it gives bounds that hold near an error of 0. Far from 0, the normal
    bounds are the wider ones.
    """
    half_width = Z_95 * float(np.sqrt(masses**2 @ variances))
    mean_variance, bin_count = float(masses @ variances), len(masses)
    statistic = bin_count * float(masses @ differences**2) / max(mean_variance, 1e-300)
    if not 0 < statistic < _MAX_CHI_SQUARE:
        return Estimate(error, max(error - half_width, 0.0), min(error + half_width, 1.0))
    # Satterthwaite's approximation, for bins whose variances differ.
    degrees = mean_variance**2 / float(np.square(masses * variances).sum())
    statistic *= degrees / bin_count
    central_probability = chndtr(statistic, degrees, 0)
    noncentralities = [statistic - degrees] + [
        chndtrinc(statistic, degrees, level) if central_probability > level else 0
        for level in (0.975, 0.025)
    ]
    value, low, high = (error * np.sqrt(np.maximum(noncentralities, 0) / statistic)).tolist()
    # The correction is too large if every bin is clearly off, so the upper bound has half of it.
    high = max(high, (value + error) / 2 + half_width)
    return Estimate(value, max(min(low, value - half_width), 0.0), min(high, 1.0))
