"""Undoing the drift of one column, to measure what it does to the predictions.

The period's values are moved to the reference's distribution by the smallest change: a number keeps
its rank, and only the surplus rows of a category get another. That reverses a change of unit, a
shift or a renaming exactly. Unlike a change of the mean SHAP value, it also reveals a fault whose
effects cancel on average, such as a column that is replaced by its mean.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from xplain_cli.data.columns import Floats
from xplain_cli.stats.weights import compute_mean
from xplain_cli.workflows.drift.comparison import ColumnComparison
from xplain_cli.workflows.monitor.monitored_rows import MonitoredRows


class ColumnEffect(NamedTuple):
    """The change of the predictions that one column's drift causes."""

    mean_abs: float
    """Over the rows and the monitored outputs."""
    means: Floats
    """The signed mean of each monitored output."""


def measure_effects(
    sample: MonitoredRows, comparisons: Mapping[int, ColumnComparison], seed: int
) -> dict[int, ColumnEffect]:
    """Measure the effect of each of `comparisons`, whose keys are column indices.

    One drift can saturate the predictions, so that restoring another changes nothing. Each column
    is therefore measured twice: with the other columns as they are, and with them restored.
    `mean_abs` is the larger of the two, and `means` is their average.
    """
    current, weights = sample.rows.feature_matrix, sample.rows.weights
    restored = current.copy()
    for index, comparison in comparisons.items():
        restored[:, index] = restore_distribution(comparison, current[:, index], seed + index)

    def predict_with_column(feature_matrix: Floats, source: Floats, index: int) -> Floats:
        mixed = feature_matrix.copy()
        mixed[:, index] = source[:, index]
        return sample.model.predict(mixed)[:, sample.outputs]

    restored_predictions = (
        sample.model.predict(restored)[:, sample.outputs] if len(comparisons) > 1 else None
    )
    effects = {}
    for index in comparisons:
        differences = [sample.monitored_predictions - predict_with_column(current, restored, index)]
        if restored_predictions is not None:
            differences.append(predict_with_column(restored, current, index) - restored_predictions)
        effects[index] = ColumnEffect(
            max(float(compute_mean(np.abs(entry), weights).mean()) for entry in differences),
            compute_mean(np.mean(differences, axis=0), weights),
        )
    return effects


def restore_distribution(comparison: ColumnComparison, values: Floats, seed: int) -> Floats:
    """Map `values`, which are some of the current sample's, to the reference's distribution."""
    reference, current = comparison.reference, comparison.current
    generator, is_missing = np.random.default_rng(seed), np.isnan(values)
    restored = np.full_like(values, np.nan)
    if comparison.has_values:
        restore = _restore_categories if comparison.is_category else _restore_numbers
        restored[~is_missing] = restore(comparison, values[~is_missing], generator)
    surplus, draws = current.missing_rate - reference.missing_rate, generator.random(len(values))
    if surplus > 0:
        is_filled = is_missing & (draws < surplus / current.missing_rate)
        restored[is_filled] = reference.compute_quantiles(generator.random(is_filled.sum()))
    elif surplus < 0:
        restored[draws < -surplus / (1 - current.missing_rate)] = np.nan
    return restored


def _restore_numbers(
    comparison: ColumnComparison, values: Floats, generator: np.random.Generator
) -> Floats:
    """Map quantile to quantile. Tied values get random ranks within their tie."""
    current = comparison.current
    offsets = current.compute_fractions(values) * generator.random(len(values))
    return comparison.reference.compute_quantiles(current.compute_cdf(values, "left") + offsets)


def _restore_categories(
    comparison: ColumnComparison, codes: Floats, generator: np.random.Generator
) -> Floats:
    """Move the surplus of each bin to the reference's categories in the bins with a deficit."""
    bins, reference = comparison.category_bins, comparison.reference
    surplus = bins.fractions - bins.reference_fractions
    row_bins, reference_bins = bins.find_bins(codes), bins.find_bins(reference.values)
    is_moved = generator.random(len(codes)) * bins.fractions[row_bins] < surplus[row_bins]
    bin_totals = np.bincount(reference_bins, reference.fractions)[reference_bins]
    deficits = np.maximum(-surplus[reference_bins], 0) * reference.fractions / bin_totals
    probabilities = deficits if deficits.any() else reference.fractions
    restored = codes.copy()
    restored[is_moved] = generator.choice(
        reference.values, is_moved.sum(), p=probabilities / probabilities.sum()
    )
    return restored
