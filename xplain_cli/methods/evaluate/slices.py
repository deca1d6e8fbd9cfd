"""Error slices: proposed on a random half of the rows, and tested and measured on the other."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtr

from xplain_cli.data.column_values import ColumnValues
from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.methods.evaluate.binning import bin_column
from xplain_cli.methods.evaluate.result import ErrorSlice
from xplain_cli.methods.evaluate.slice_search import SliceSearch
from xplain_cli.metrics.estimates import to_estimate
from xplain_cli.results.conditions import Condition, format_condition, format_rule
from xplain_cli.results.estimate import Estimate
from xplain_cli.stats.measurement import measure_mean, measure_ratio
from xplain_cli.stats.weights import (
    compute_effective_size,
    compute_mean,
    compute_std,
    fill_weights,
    select_weights,
)

_MIN_LOSS_RATIO = 1.1
_MIN_ROWS_PER_HALF = 15
MIN_SEARCHABLE_ROWS = 4 * _MIN_ROWS_PER_HALF
_MAX_SEARCH_ROWS = 100_000
_FALSE_DISCOVERY_PROBABILITY = 0.01
"""The probability of reporting any slice of a model whose expected loss is the same everywhere."""
_MAX_JACCARD_SIMILARITY = 0.5
_MIN_NESTED_LOSS_FRACTION, _MIN_NESTED_RATIO = 0.8, 2.0
_MIN_SEARCH_SCORE = 10.0
_CLIPPED_ROW_COUNT = 5
_RELATIVE_RESOLUTION = 1e-6
"""Of the mean loss. A smaller excess may be rounding."""


@dataclass(frozen=True)
class RowLosses:
    """Vectors with one entry per row."""

    losses: Floats
    baseline_losses: Floats | None
    weights: Floats | None

    def select_rows(self, indices: Ints) -> RowLosses:
        baseline_losses = None if self.baseline_losses is None else self.baseline_losses[indices]
        return RowLosses(
            self.losses[indices], baseline_losses, select_weights(self.weights, indices)
        )

    def compute_excess(self) -> Floats:
        """Return each row's loss minus the mean loss, or minus the baseline's.

        If the model is worse overall, the baseline's losses are scaled up to match, so that a slice
        must be worse than the model is in general.
        """
        mean = compute_mean(self.losses, self.weights)
        if self.baseline_losses is None:
            excess = self.losses - mean
        else:
            baseline_mean = compute_mean(self.baseline_losses, self.weights)
            factor = max(mean / baseline_mean, 1) if baseline_mean > 0 else 1
            excess = self.losses - factor * self.baseline_losses
        return np.where(np.abs(excess) > _RELATIVE_RESOLUTION * mean, excess, 0.0)

    def measure_loss_ratio(self, mask: Bools) -> tuple[Estimate, float, float]:
        """Return the ratio, the mean loss of the rows in `mask`, and that of their reference."""
        weights = fill_weights(self.weights, len(mask))
        loss = measure_mean(self.losses, weights * mask)
        if self.baseline_losses is None:
            reference = measure_mean(self.losses, weights)
        else:
            reference = measure_mean(self.baseline_losses, weights * mask)
        if loss.value == reference.value == 0:
            return Estimate(1.0, 1.0, 1.0), 0.0, 0.0
        # A baseline without any error in the slice would give an infinite ratio, which JSON lacks.
        denominator = max(reference.value, _RELATIVE_RESOLUTION * loss.value)
        ratio = measure_ratio(loss, replace(reference, value=denominator))
        return to_estimate(replace(ratio, scale="log")), loss.value, reference.value


def find_error_slices(
    columns: Sequence[ColumnValues],
    row_losses: RowLosses,
    max_count: int,
    seed: int,
    ratio_limit: float = math.inf,
) -> list[ErrorSlice]:
    """Return the confirmed slices, worst first. There are at least MIN_SEARCHABLE_ROWS rows.

    If a confirmed slice has a loss ratio above `ratio_limit`, so does one of those returned.
    """
    row_count = len(row_losses.losses)
    order = np.random.default_rng(seed).permutation(row_count)
    search_rows, test_rows = map(np.sort, np.split(order, [min(row_count // 2, _MAX_SEARCH_ROWS)]))
    proposals = _propose_slices(
        columns, search_rows, row_losses.select_rows(search_rows), max_count
    )
    test_losses = row_losses.select_rows(test_rows)
    residuals = test_losses.compute_excess()
    slices: list[ErrorSlice] = []
    kept_masks: list[Bools] = []
    for conditions in proposals:
        mask = np.logical_and.reduce(
            [entry.evaluate_rows(columns[entry.column_index].values) for entry in conditions]
        )
        test_mask = mask[test_rows]
        if test_mask.sum() < _MIN_ROWS_PER_HALF:
            continue
        p_value = _compute_p_value(residuals, test_mask, test_losses.weights)
        if p_value * len(proposals) > _FALSE_DISCOVERY_PROBABILITY:  # Bonferroni's correction
            continue
        entry = _measure_slice(columns, conditions, int(mask.sum()), test_losses, test_mask)
        ratio = entry.loss_ratio.value
        is_duplicate = any(
            _is_near_duplicate(test_losses, test_mask, kept_mask, ratio, kept.loss_ratio.value)
            and not kept.loss_ratio.value <= ratio_limit < ratio
            for kept, kept_mask in zip(slices, kept_masks, strict=True)
        )
        if ratio >= min(_MIN_LOSS_RATIO, ratio_limit) and not is_duplicate:
            slices.append(entry)
            kept_masks.append(test_mask)
            _subtract_mean(residuals, test_mask, test_losses.weights)
    return sorted(slices, key=lambda entry: -entry.loss_ratio.value)


def _propose_slices(
    columns: Sequence[ColumnValues], rows: Ints, row_losses: RowLosses, max_count: int
) -> list[list[Condition]]:
    """Find the best slice, remove its mean excess, and repeat, so that each adds something new."""
    binned = [bin_column(entry.column, entry.values[rows], _MIN_ROWS_PER_HALF) for entry in columns]
    weights = row_losses.weights
    if weights is not None:
        weights = weights / np.sqrt(np.mean(np.square(weights)))
    search, excess = SliceSearch(binned, weights, _MIN_ROWS_PER_HALF), row_losses.compute_excess()
    # Unclipped, a single outlier would make any small slice around it the best.
    excess = np.clip(excess, *np.sort(excess)[[_CLIPPED_ROW_COUNT, -_CLIPPED_ROW_COUNT - 1]])
    proposals: list[list[Condition]] = []
    scale = compute_std(excess, weights)
    while scale > 0 and len(proposals) < max_count:
        score, conjunction = search.find_best_slice(excess / scale)
        if score < _MIN_SEARCH_SCORE:
            break
        proposals.append([binned[j].make_condition(j, conjunction[j]) for j in sorted(conjunction)])
        _subtract_mean(excess, search.select_rows(conjunction), weights)
    return proposals


def _is_near_duplicate(
    row_losses: RowLosses, mask: Bools, kept_mask: Bools, ratio: float, kept_ratio: float
) -> bool:
    """Whether a slice has about the rows of a kept one, or is merely the worse part of it."""
    shared_count = np.count_nonzero(mask & kept_mask)
    if shared_count > _MAX_JACCARD_SIMILARITY * np.count_nonzero(mask | kept_mask):
        return True
    losses = row_losses.losses * fill_weights(row_losses.weights, len(mask))
    is_nested = losses[mask & kept_mask].sum() > _MIN_NESTED_LOSS_FRACTION * losses[mask].sum()
    # A nested slice is a finding of its own if it stands out from its parent more than that does.
    return bool(is_nested and ratio / kept_ratio < max(kept_ratio, _MIN_NESTED_RATIO))


def _subtract_mean(values: Floats, rows: Bools | Ints, weights: Floats | None) -> None:
    values[rows] -= compute_mean(values[rows], select_weights(weights, rows))


def _compute_p_value(excess: Floats, mask: Bools, weights: Floats | None) -> float:
    """A one-sided t-test that the slice's mean excess is 0.

    The standard error is at least that of a random slice of this size, because a small sample of a
    skewed loss often underestimates its variance.
    """
    slice_weights = select_weights(weights, mask)
    mean = measure_mean(excess[mask], slice_weights)
    size = compute_effective_size(int(mask.sum()), slice_weights)
    error = max(
        mean.standard_error, compute_std(excess, weights) * np.sqrt((1 - mask.mean()) / size)
    )
    return float(stdtr(max(size - 1, 1), -mean.value / error)) if error > 0 else 1.0


def _measure_slice(
    columns: Sequence[ColumnValues],
    conditions: list[Condition],
    row_count: int,
    row_losses: RowLosses,
    mask: Bools,
) -> ErrorSlice:
    ratio, loss, reference_loss = row_losses.measure_loss_ratio(mask)
    clauses = [
        format_condition(condition, entry.column, bool(np.isnan(entry.values).any()))
        for condition in conditions
        for entry in [columns[condition.column_index]]
    ]
    return ErrorSlice(
        features=[clause.feature for clause in clauses],
        text=format_rule([clause.text for clause in clauses]),
        row_count=row_count,
        loss_ratio=ratio,
        loss=loss,
        reference_loss=reference_loss,
        confirmation_row_count=int(mask.sum()),
        conditions=clauses,
    )
