"""95% confidence intervals that have a closed form."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Z_95 = 1.959963984540054  # the 97.5th percentile of the standard normal distribution


def compute_wilson_interval(
    proportion: ArrayLike, sample_size: ArrayLike
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the lower and upper Wilson bounds of each proportion. The arguments broadcast.

    For weighted rows, `sample_size` is the effective sample size. It must be positive.
    """
    proportion = np.asarray(proportion, dtype=np.float64)
    correction = Z_95**2 / np.asarray(sample_size, dtype=np.float64)
    center = (proportion + correction / 2) / (1 + correction)
    half_width = np.sqrt(correction * (proportion * (1 - proportion) + correction / 4))
    half_width /= 1 + correction
    # Rounding must not put a bound on the wrong side of a proportion of 0 or 1.
    return np.clip(center - half_width, 0, proportion), np.clip(center + half_width, proportion, 1)
