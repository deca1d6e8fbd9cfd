"""An additive model of the neighborhood, with one effect per bin, used as a control variate.

Its contribution to a row's weights is known exactly, so only its residuals are estimated from the
samples. This leaves the expected weights unchanged, and reduces their variance.
"""

from dataclasses import dataclass

import numpy as np

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.methods.lime.discretizer import UNSEEN_BIN
from xplain_cli.methods.lime.neighborhood import Neighborhood

_BACKFITTING_ITERATIONS = 4
_MIN_BIN_SAMPLES = 10


@dataclass(frozen=True)
class BinTable:
    """The bins of all groups, concatenated. Each group ends with an empty bin for unseen values."""

    offsets: Ints
    unseen_indices: Ints
    group_indices: Ints
    probabilities: Floats

    @classmethod
    def from_neighborhood(cls, neighborhood: Neighborhood) -> BinTable:
        bin_counts = np.array(
            [len(discretizer.probabilities) + 1 for discretizer in neighborhood.discretizers]
        )
        probabilities = np.concatenate(
            [np.r_[discretizer.probabilities, 0.0] for discretizer in neighborhood.discretizers]
        )
        ends = np.cumsum(bin_counts)
        return cls(
            ends - bin_counts,
            ends - 1,
            np.repeat(np.arange(len(bin_counts)), bin_counts),
            probabilities,
        )

    def get_flat_indices(self, bins: Ints) -> Ints:
        """Convert `bins`, of shape (rows, groups), to indices into this table."""
        return np.where(bins == UNSEEN_BIN, self.unseen_indices, self.offsets + bins)

    def sum_by_group(self, values: Floats) -> Floats:
        """Return, for each bin, the sum of `values` over all bins of its group."""
        return np.add.reduceat(values, self.offsets)[self.group_indices]


@dataclass(frozen=True)
class AdditiveFit:
    """The result of `fit_additive`."""

    intercept: float
    effects: Floats
    """One per bin. Each group's effects have zero mean over the background."""
    fitted: Floats
    """For each sample, the sum of its effects."""
    residuals: Floats
    sampling_variances: Floats
    """Per bin, the sampling variance of the mean residual inside it minus that outside it."""


def fit_additive(neighborhood: Neighborhood, bin_table: BinTable, output: int) -> AdditiveFit:
    """Fit one output's predictions by backfitting."""
    sample_count, predictions = len(neighborhood), neighborhood.predictions[:, output]
    spans = [
        slice(start, end + 1)
        for start, end in zip(bin_table.offsets, bin_table.unseen_indices, strict=True)
    ]

    def sum_by_bin(values: Floats | None) -> Floats:
        pairs = zip(neighborhood.bins, spans, strict=True)
        return np.concatenate(
            [np.bincount(bins, values, span.stop - span.start) for bins, span in pairs]
        )

    bin_sizes = sum_by_bin(None)
    # Skipping small bins keeps the number of effects below half the number of samples.
    is_fitted = bin_sizes >= max(_MIN_BIN_SAMPLES, 2 * len(spans))
    inverse_sizes = is_fitted / bin_sizes.clip(min=1)
    intercept = float(predictions[0] + np.mean(predictions - predictions[0]))
    effects, residuals = np.zeros(len(bin_sizes)), predictions - intercept
    for _ in range(_BACKFITTING_ITERATIONS):
        for bins, span in zip(neighborhood.bins, spans, strict=True):
            change = np.bincount(bins, residuals, span.stop - span.start) * inverse_sizes[span]
            effects[span] += change
            residuals -= change.take(bins)
    means = bin_table.sum_by_group(effects * bin_table.probabilities)
    effects -= means
    intercept += float(means[bin_table.offsets].sum())

    squares_inside = sum_by_bin(residuals**2)
    squares_outside = (residuals @ residuals - squares_inside).clip(min=0)
    variances = (
        squares_inside / bin_sizes.clip(min=1) ** 2
        + squares_outside / (sample_count - bin_sizes).clip(min=1) ** 2
    )
    degrees_of_freedom = max(0, int(is_fitted.sum()) - len(spans))
    variances *= (sample_count / (sample_count - degrees_of_freedom)) ** 2
    return AdditiveFit(
        intercept, effects, predictions - intercept - residuals, residuals, variances
    )
