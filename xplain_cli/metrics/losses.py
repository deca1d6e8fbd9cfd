"""Losses of single rows.

`predictions` and each result are variants × rows × outputs, and `target` is rows × outputs.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import xlogy

from xplain_cli.data.columns import Floats

# XGBoost's lower bound on the predictions of a squared log error model.
_MIN_LOG1P_ARGUMENT = -1 + 1e-6


def compute_squared_errors(predictions: Floats, target: Floats) -> Floats:
    """Return the squared residuals."""
    return np.square(predictions - target)


def compute_absolute_errors(predictions: Floats, target: Floats) -> Floats:
    """Return the absolute residuals."""
    return np.abs(predictions - target)


def compute_squared_log_errors(predictions: Floats, target: Floats) -> Floats:
    """Return the squared differences of log(1 + x), with the predictions clipped above -1."""
    return np.square(np.log1p(np.maximum(predictions, _MIN_LOG1P_ARGUMENT)) - np.log1p(target))


def compute_pinball_losses(levels: Floats | float, predictions: Floats, target: Floats) -> Floats:
    """Return the quantile losses. `levels` has the quantile level of each output."""
    residuals = target - predictions
    return (levels - (residuals < 0)) * residuals


def compute_expectile_losses(levels: Floats, predictions: Floats, target: Floats) -> Floats:
    """Return the asymmetric squared errors. `levels` has the expectile level of each output."""
    residuals = target - predictions
    return np.abs(levels - (residuals < 0)) * np.square(residuals)


def compute_tweedie_deviances(power: float, predictions: Floats, target: Floats) -> Floats:
    """`power` 1 is Poisson and 2 is gamma. `predictions` must be positive."""
    if power == 1:
        return 2 * (xlogy(target, target / predictions) - target + predictions)
    if power == 2:
        return 2 * (np.log(predictions / target) + target / predictions - 1)
    return 2 * (
        np.maximum(target, 0) ** (2 - power) / ((1 - power) * (2 - power))
        - target * predictions ** (1 - power) / (1 - power)
        + predictions ** (2 - power) / (2 - power)
    )


def compute_binary_log_losses(
    min_probability: float, predictions: Floats, target: Floats
) -> Floats:
    """Each output against its own column of `target`, which is from 0 to 1."""
    positive = np.log(np.maximum(predictions, min_probability))
    negative = np.log(np.maximum(1 - predictions, min_probability))
    return -(target * positive + (1 - target) * negative)


def compute_class_log_losses(
    outputs: Sequence[int], min_probability: float, predictions: Floats, target: Floats
) -> Floats:
    """Overall, then for each class against the rest. `target` holds class indices."""
    labels = target[:, 0].astype(np.intp)
    likelihoods = [
        np.where(labels == k, predictions[..., k], 1 - predictions[..., k]) for k in outputs
    ]
    if len(outputs) > 1:
        likelihoods.insert(0, predictions[:, np.arange(len(labels)), labels])
    # Rows stay contiguous in memory, so that their sums are fast.
    return np.moveaxis(-np.log(np.maximum(likelihoods, min_probability)), 0, -1)


def compute_brier_scores(outputs: Sequence[int], predictions: Floats, target: Floats) -> Floats:
    """Overall, which is the sum over the classes, then for each. `target` holds class indices."""
    scores = compute_squared_errors(predictions[..., outputs], 1.0 * (target == outputs))
    if len(outputs) == 1:
        return scores
    return np.concatenate([scores.sum(axis=-1, keepdims=True), scores], axis=-1)
