"""Statistics under sample weights.

`weights` holds one non-negative value per row, or is None for equal weights. Only the ratios of
the weights matter, and a row of weight 0 has no influence.
"""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from xplain_cli.data.columns import Bools, Floats, Ints


def select_weights(weights: Floats | None, rows: Bools | Ints | slice) -> Floats | None:
    """Return the weights of `rows`, or None for equal weights."""
    return None if weights is None else weights[rows]


def select_finite(values: Floats, weights: Floats | None) -> tuple[Floats, Floats | None]:
    """Return the finite entries of the vector `values`, and their weights."""
    is_finite = np.isfinite(values)
    return values[is_finite], select_weights(weights, is_finite)


def fill_weights(weights: Floats | None, row_count: int) -> Floats:
    """Return `weights`, with ones in place of None."""
    return np.ones(row_count) if weights is None else weights


def scale_rows(values: Floats, weights: Floats | None) -> Floats:
    """Multiply each row of `values`, shape (..., rows, columns), by its weight."""
    return values if weights is None else values * weights[:, None]


def compute_mean(values: Floats, weights: Floats | None) -> Any:
    """The mean over the first axis of `values`."""
    if weights is None:
        return values.mean(axis=0)
    is_used = weights > 0  # 0 × NaN would be NaN
    return np.average(values[is_used], axis=0, weights=weights[is_used])


def compute_std(values: Floats, weights: Floats | None) -> Any:
    """The population standard deviation over the first axis of `values`."""
    if weights is None:
        return values.std(axis=0)
    return np.sqrt(compute_mean((values - compute_mean(values, weights)) ** 2, weights))


def compute_quantiles(
    values: Floats,
    levels: ArrayLike,
    weights: Floats | None,
    unweighted_method: Literal["inverted_cdf", "nearest", "linear"] = "inverted_cdf",
) -> Any:
    """Compute quantiles of a vector without NaN.

    Weighted quantiles always use the inverted CDF, so each is one of `values`.
    """
    method = unweighted_method if weights is None else "inverted_cdf"
    return np.quantile(values, levels, weights=weights, method=method)  # type: ignore[arg-type, call-overload]


def compute_effective_size(row_count: int, weights: Floats | None) -> float:
    """Kish's effective sample size, for standard errors."""
    return float(row_count if weights is None else weights.sum() ** 2 / (weights**2).sum())


def sample_shuffled_indices(
    row_count: int, weights: Floats | None, sample_size: int, generator: np.random.Generator
) -> Ints:
    """Sample at most `sample_size` row indices in random order, with replacement if weighted."""
    if weights is None:
        return generator.permutation(row_count)[:sample_size]
    return generator.permutation(resample_indices(weights, sample_size, generator))


def resample_indices(weights: Floats, count: int, generator: np.random.Generator) -> Ints:
    """Draw `count` row indices in proportion to `weights`, in ascending order.

    The sampling is systematic: each row appears within one of its expected number of times.
    """
    cumulative = np.cumsum(weights)
    points = (generator.random() + np.arange(count)) * (cumulative[-1] / count)
    return np.minimum(
        np.searchsorted(cumulative, points, side="right"), np.flatnonzero(weights)[-1]
    )
