"""Estimation of additive Shapley values and standard errors from sampled contributions."""

from dataclasses import dataclass

import numpy as np

from xplain_cli.data.columns import Bools, Floats
from xplain_cli.shapley.sampling.strata import Strata

_MIN_VARIANCE = float(np.finfo(np.float32).tiny) ** 2
_MIN_RARE_EFFECT_FRACTION = 0.25


@dataclass(frozen=True)
class ShapleyEstimate:
    """The estimate for one output. `values` and `errors` have shape (..., players)."""

    values: Floats
    errors: Floats
    stratum_errors: Floats
    """The standard error that each stratum contributes."""
    has_variance: Bools
    """The mask of the players whose contributions differ between draws."""


def estimate_values(
    strata: Strata,
    contributions: Floats,
    effects: Floats | None,
    total: Floats | float,
    is_smooth: bool = False,
) -> ShapleyEstimate:
    """Estimate values that sum to `total`, from `contributions` (..., rounds, strata, players).

    `effects`, in the same shape, are the centered main effects of the sampled background rows. They
    serve as control variates. Any leading axes, which `total` shares, index independent estimates.
    `is_smooth` states that the contributions have no rare effects.
    """
    values, deviations = _compute_stratified_mean(contributions, strata)
    unobserved_variance = np.zeros_like(values)
    if effects is not None:
        control_mean, control_deviations = _compute_stratified_mean(effects, strata)
        # In an additive model, the control variate's slope is 1. The estimate shrinks toward that
        # prior, and its variance grows, to the extent that the sampled effects do not vary.
        prior_variance = control_mean**2 / deviations.shape[-1] + _MIN_VARIANCE
        control_variance = np.vecdot(control_deviations, control_deviations)
        covariance = np.vecdot(deviations, control_deviations)
        slope = (prior_variance - covariance) / (control_variance + prior_variance)
        deviations += slope[..., None] * control_deviations
        values, deviations, excess_variance = _enforce_efficiency(
            values + slope * control_mean, deviations, total
        )
        unobserved_variance = (
            control_mean**2 * prior_variance / (control_variance + prior_variance) + excess_variance
        )
    squared_deviations = deviations**2
    largest = squared_deviations.max(axis=-1)
    overall_largest = largest.max(axis=-1, keepdims=True)
    has_variance = largest > 1e-6 * overall_largest
    unobserved_variance += (
        largest if is_smooth else _estimate_rare_variance(strata, contributions, overall_largest)
    )
    draw_variances = squared_deviations.sum(axis=-2).reshape(contributions.shape[:-1])
    errors = np.sqrt(squared_deviations.sum(axis=-1) + unobserved_variance)
    return ShapleyEstimate(values, errors, np.sqrt(draw_variances.sum(axis=-2)), has_variance)


def _estimate_rare_variance(strata: Strata, contributions: Floats, max_square: Floats) -> Floats:
    """Return the variance, shape (..., 1), of one more draw that hits an effect not yet observed.

    An effect that is expected in a few draws is often in none, and a player's own draws then say
    nothing of its size. It is taken to be the largest deviation of any player, whose square is
    `max_square`, and at least a fraction of the largest contribution.
    """
    by_stratum = np.abs(contributions).max(axis=-3) * strata.weights[:, None]
    largest = by_stratum.max(axis=(-2, -1))[..., None] / contributions.shape[-3]
    return np.maximum(max_square, (_MIN_RARE_EFFECT_FRACTION * largest) ** 2)


def _compute_stratified_mean(draws: Floats, strata: Strata) -> tuple[Floats, Floats]:
    """Return the mean, and the deviations (..., players, draws) whose squares sum to its variance.

    numpy is several times faster with the long axis of the draws last.
    """
    rounds, means = draws.shape[-3], draws.mean(axis=-3, keepdims=True)
    centered = (draws - means).reshape(*draws.shape[:-3], -1, draws.shape[-1])
    scales = np.tile(strata.weights / np.sqrt(rounds * (rounds - 1)), rounds)
    return strata.weights @ means[..., 0, :, :], np.multiply(centered.mT, scales, order="C")


def _enforce_efficiency(
    values: Floats, deviations: Floats, total: Floats | float
) -> tuple[Floats, Floats, Floats]:
    """Use `total` as a further control variate, assigning the residual by covariance.

    Any residual beyond the sampling error is assigned by magnitude, and returned as a variance of
    shape (..., 1).
    """
    residual = (total - values.sum(axis=-1))[..., None]
    total_deviations = deviations.sum(axis=-2, keepdims=True)
    total_variance = np.vecdot(total_deviations, total_deviations)
    excess_variance = np.maximum(0.0, residual**2 - 9 * total_variance)
    magnitudes = np.where(values.any(axis=-1, keepdims=True), np.abs(values), 1.0)
    magnitudes /= magnitudes.sum(axis=-1, keepdims=True)
    residual_weights = np.vecdot(deviations, total_deviations)
    residual_weights += (excess_variance + _MIN_VARIANCE) * magnitudes
    residual_weights /= residual_weights.sum(axis=-1, keepdims=True)
    adjusted_deviations = deviations - residual_weights[..., None] * total_deviations
    return values + residual_weights * residual, adjusted_deviations, excess_variance
