"""The feature with which another interacts most, estimated from SHAP values alone."""

from collections.abc import Sequence

import numpy as np

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.methods.shap.feature_sample import COARSE_BIN_COUNT, FeatureSample

_MAX_PARTNER_CANDIDATES = 30
_MIN_EXPLAINED_FRACTION = 0.02


def select_partner(
    feature: FeatureSample, values: Floats, ranked_features: Sequence[FeatureSample]
) -> str | None:
    """Name the feature that explains most of the within-bin variance of `feature`'s SHAP `values`.

    Returns None if no candidate explains more than `_MIN_EXPLAINED_FRACTION` of it.
    """
    residuals = (
        values - _compute_bin_means(values, feature.assign_bins(max(4, len(values) // 15)))[0]
    )
    if feature.continuous_column:  # the slope of a smooth curve within a bin is no interaction
        order = np.argsort(feature.values, kind="stable")
        total_variation = np.abs(np.diff(values[order])).sum()
        if total_variation <= 2.5 * np.ptp(values) and len(values) > 20:
            return None
    residual_sum_of_squares = residuals @ residuals
    best_name, best_fraction = None, _MIN_EXPLAINED_FRACTION
    if residual_sum_of_squares <= 1e-10 * (values @ values):
        return None
    for candidate in ranked_features[:_MAX_PARTNER_CANDIDATES]:
        if candidate is not feature:
            means, bin_count = _compute_bin_means(
                residuals, feature.coarse_bins * COARSE_BIN_COUNT + candidate.coarse_bins
            )
            # Penalize the variance that each bin explains by chance.
            fraction = float(means @ means / residual_sum_of_squares) - 2 * bin_count / len(values)
            if fraction > best_fraction:
                best_name, best_fraction = candidate.group.name, fraction
    return best_name


def _compute_bin_means(values: Floats, bins: Ints) -> tuple[Floats, int]:
    """Return the mean of each row's bin, shape (rows,), and the number of non-empty bins."""
    counts = np.bincount(bins)
    return np.bincount(bins, values)[bins] / counts[bins], int(np.count_nonzero(counts))
