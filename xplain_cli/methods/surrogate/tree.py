"""A regression tree with splits on sets of categories and a direction for missing values.

scikit-learn's trees would need one-hot columns, and one level of depth per category in a set.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from xplain_cli import parallel
from xplain_cli.data.columns import Column, Floats, Ints
from xplain_cli.methods.surrogate.sample import SurrogateSample
from xplain_cli.results.conditions import Condition, find_shortest_decimal
from xplain_cli.results.rules import Branch
from xplain_cli.stats.weights import compute_mean, compute_std, scale_rows, select_weights

_MIN_GAIN = 1e-5
"""The smallest gain that justifies a split, relative to the variance of the predictions."""
_MAX_UNPOOLED_CATEGORIES, _MIN_CATEGORY_ROWS = 32, 5
_VALUES_PER_SCAN = 200_000


def fit_tree(sample: SurrogateSample, depth: int) -> Branch:
    """Fit a tree greedily to the training rows, so that pruning it gives the shallower trees."""
    feature_matrix = sample.feature_matrix[~sample.is_held_out]
    predictions = sample.predictions[~sample.is_held_out]
    targets = (predictions / sample.scales)[:, sample.outputs]
    weights = sample.get_weights(~sample.is_held_out)
    splitter = _Splitter(
        columns=sample.columns,
        column_values=np.ascontiguousarray(feature_matrix.T),
        targets=targets,
        weights=weights,
        min_leaf_rows=min(5, 1 + len(feature_matrix) // 100),
        # The second term prevents splits on the rounding errors of a constant.
        min_gain=_MIN_GAIN * len(feature_matrix) * np.square(compute_std(targets, weights)).sum()
        + 1e-24 * np.square(targets).sum(),
    )

    def build_branch(rows: Ints, remaining_depth: int) -> Branch:
        row_weights = select_weights(weights, rows)
        branch = Branch(
            compute_mean(predictions[rows], row_weights), len(rows) / len(feature_matrix)
        )
        branch.condition = splitter.find_best_split(rows) if remaining_depth else None
        if branch.condition:
            passes = branch.condition.evaluate_rows(
                feature_matrix[rows, branch.condition.column_index]
            )
            branch.children = [
                build_branch(rows[side], remaining_depth - 1) for side in (passes, ~passes)
            ]
        return branch

    return build_branch(np.arange(len(feature_matrix)), depth)


def prune_tree(branch: Branch, depth: int) -> Branch:
    """Return a copy of `branch` truncated to `depth`."""
    if depth == 0:
        return Branch(branch.prediction, branch.coverage)
    children = [prune_tree(child, depth - 1) for child in branch.children]
    return Branch(branch.prediction, branch.coverage, branch.condition, children)


@dataclass(frozen=True)
class _Splitter:
    columns: Sequence[Column]
    column_values: Floats
    """Shape (columns, rows)."""
    targets: Floats
    weights: Floats | None
    min_leaf_rows: int
    min_gain: float

    def find_best_split(self, rows: Ints) -> Condition | None:
        """Return the condition that most reduces the squared error of `rows`, if any."""
        weights = select_weights(self.weights, rows)
        residuals = self.targets[rows] - compute_mean(self.targets[rows], weights)
        targets = scale_rows(residuals, weights)
        error = (targets * residuals).sum()
        if len(rows) < 2 * self.min_leaf_rows or error <= self.min_gain:
            return None
        keys = self.column_values.take(rows, axis=1)
        ranks, degrees_of_freedom = {}, np.zeros(len(keys))
        for j, column in enumerate(self.columns):
            if column.kind == "category":
                codes = np.nan_to_num(keys[j], nan=len(column.categories)).astype(np.intp)
                ranks[j], category_count = _rank_categories(
                    codes, len(column.categories) + 1, targets, weights
                )
                keys[j], degrees_of_freedom[j] = ranks[j][codes], max(category_count - 2, 0)
        chunk_size = max(1, _VALUES_PER_SCAN // targets.size)
        scans = parallel.map_in_threads(
            lambda column_slice: _scan_splits(
                keys[column_slice], targets, weights, self.min_leaf_rows
            ),
            len(keys),
            chunk_size,
        )
        gains, lows, highs, missing_left = np.concatenate(scans, axis=1)
        # Subtract the gain that sorting many categories by their means achieves on noise.
        gains -= (
            degrees_of_freedom * (error - gains) / np.maximum(len(rows) - degrees_of_freedom - 2, 1)
        )
        j = int(gains.argmax())
        if gains[j] <= self.min_gain:
            return None
        if j in ranks:
            is_left = ranks[j] <= lows[j]
            return Condition.from_categories(j, is_left[:-1], bool(is_left[-1]))
        low, high = float(lows[j]), float(highs[j])
        if np.isnan(keys[j]).any():
            return self._make_threshold_condition(j, low, high, bool(missing_left[j]))
        # No missing values were seen, so send them to the side with more weight.
        return self._make_threshold_condition(
            j, low, high, bool(compute_mean(keys[j] <= low, weights) >= 0.5)
        )

    def _make_threshold_condition(
        self, j: int, low: float, high: float, missing_left: bool
    ) -> Condition:
        if np.isnan(high):
            return Condition(j, np.array([True]), includes_missing=False)
        if np.isinf(low) or np.isinf(high):
            threshold = _select_finite_threshold(low, high)
        else:
            threshold = low if self.columns[j].kind == "date" else find_shortest_decimal(low, high)
        return Condition(j, np.array([True, False]), missing_left, np.array([threshold]))


def _select_finite_threshold(low: float, high: float) -> float:
    """Select a finite threshold in [low, high), where at least one bound is infinite."""
    if np.isfinite(low):
        return find_shortest_decimal(low, low + 2 * abs(low) + 1)
    return find_shortest_decimal(high - 2 * abs(high) - 1, high) if np.isfinite(high) else 0.0


def _rank_categories(
    codes: Ints, category_count: int, targets: Floats, weights: Floats | None
) -> tuple[Floats, int]:
    """Score each category so that the best subset is a threshold; also count distinct scores.

    For one output the score is the category's mean (Fisher 1958). For several it is the mean's
    projection on the first principal component, a heuristic. `targets` are already multiplied by
    `weights`.
    """
    row_counts = np.bincount(codes, minlength=category_count)
    min_rows = 1 if np.count_nonzero(row_counts) <= _MAX_UNPOOLED_CATEGORIES else _MIN_CATEGORY_ROWS
    # Pool rare categories. Absent ones join that pool, or else the most frequent category.
    is_rare = row_counts < min_rows
    rare_pool = np.flatnonzero(is_rare)[0] if row_counts[is_rare].any() else row_counts.argmax()
    pools = np.where(is_rare, rare_pool, np.arange(category_count))
    totals = np.bincount(pools[codes], weights, category_count)
    sums = np.column_stack(
        [np.bincount(pools[codes], output, category_count) for output in targets.T]
    )
    means = sums / np.where(totals > 0, totals, 1)[:, None]
    direction = np.linalg.eigh(means.T @ sums)[1][:, -1]
    return (means @ direction)[pools], int(np.count_nonzero(totals))


def _scan_splits(
    keys: Floats, targets: Floats, weights: Floats | None, min_leaf_rows: int
) -> Floats:
    """Find the best threshold of each column of `keys`, which has shape (columns, rows).

    The result has shape (4, columns): the gain, the values on both sides of the threshold, and
    whether missing values go left. `targets` are centered and multiplied by `weights`.
    """
    row_count, column_indices = len(targets), np.arange(len(keys))
    order = keys.argsort(axis=1)  # NaN sorts last
    keys = np.take_along_axis(keys, order, axis=1)
    sums = targets[order].cumsum(axis=1)
    is_boundary = (keys[:, :-1] != keys[:, 1:]) & ~np.isnan(keys[:, :-1])
    left_counts = np.arange(1, row_count)

    total_weight = row_count if weights is None else weights.sum()
    if weights is None:
        weights_below = np.arange(1.0, row_count + 1)[None]
    else:
        weights_below = weights[order].cumsum(axis=1)

    def find_best_thresholds(
        sums: Floats, row_counts: Ints, left_weights: Floats, is_boundary: np.ndarray
    ) -> tuple[Floats, Ints]:
        products = left_weights * (total_weight - left_weights)
        is_allowed = (
            (row_counts >= min_leaf_rows)
            & (row_count - row_counts >= min_leaf_rows)
            & (products > 0)
        )
        factors = is_allowed * total_weight / np.where(is_allowed, products, 1)
        gains = np.einsum("lrk,lrk->lr", sums, sums) * factors * is_boundary
        return gains.max(axis=1), gains.argmax(axis=1)

    gains, positions = find_best_thresholds(
        sums[:, :-1], left_counts, weights_below[:, :-1], is_boundary
    )
    missing_left = np.zeros(len(keys))
    for column in np.flatnonzero(np.isnan(keys[:, -1]) & ~np.isnan(keys[:, 0])):
        missing_count = int(np.isnan(keys[column]).sum())
        sums_with_missing = sums[None, column, :-1] - sums[column, -1 - missing_count]
        cumulative = np.broadcast_to(weights_below, keys.shape)[column]
        left_weights = cumulative[:-1] + total_weight - cumulative[-1 - missing_count]
        (gain,), (position,) = find_best_thresholds(
            sums_with_missing, left_counts + missing_count, left_weights, is_boundary[column]
        )
        if gain > gains[column]:
            gains[column], positions[column], missing_left[column] = gain, position, 1
    return np.array(
        [gains, keys[column_indices, positions], keys[column_indices, positions + 1], missing_left]
    )
