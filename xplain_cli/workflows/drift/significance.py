"""Two-sample tests. The reference is a finite sample too, and every test allows for that."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import rel_entr


def compute_variance_factor(reference_size: float, size: float) -> float:
    """Return the variance of a difference of two sample means, for values of variance 1."""
    return 1 / reference_size + 1 / _limit_size(size, reference_size)


def compute_proportion_z(
    reference_fractions: ArrayLike,
    reference_size: float,
    fractions: ArrayLike,
    size: float,
    tolerance: float = 0.0,
) -> Any:
    """Return the absolute z-score of each difference of two proportions, beyond `tolerance`.

    It is the root of the likelihood ratio statistic, with a continuity correction. Unlike the
    normal approximation, that stays close to Fisher's exact test for small counts.
    """
    difference = np.subtract(fractions, reference_fractions)
    if min(reference_size, size) <= 0:
        return np.zeros_like(difference)
    correction = tolerance + compute_variance_factor(reference_size, size) / 2
    size = _limit_size(size, reference_size)
    weight = size / (size + reference_size)
    pooled = np.clip(np.add(reference_fractions, weight * difference), 1e-15, 1 - 1e-15)
    difference = np.sign(difference) * np.maximum(np.abs(difference) - correction, 0)

    def compute_divergence(proportions: Any) -> Any:
        proportions = np.clip(proportions, 0, 1)
        return rel_entr(proportions, pooled) + rel_entr(1 - proportions, 1 - pooled)

    statistic = size * compute_divergence(pooled + (1 - weight) * difference)
    statistic += reference_size * compute_divergence(pooled - weight * difference)
    return np.sqrt(2 * np.maximum(statistic, 0))


def compute_p_value(z_score: float, test_count: int = 1) -> float:
    """Return the two-sided p-value of the largest of `test_count` z-scores, by Bonferroni."""
    return min(test_count * math.erfc(abs(z_score) / math.sqrt(2)), 1.0)


def _limit_size(size: float, reference_size: float) -> float:
    """A sample counts as no larger than the reference.

    Every period shares the reference's sampling error. Without this limit, one atypical reference
    would raise a false alarm in every large period.
    """
    return min(size, reference_size)
