"""Express a single tree's splits as conditions on input columns, through any preprocessing.

Each split is evaluated on a grid of its source column, and bisection locates where its direction
changes. This accounts for scalers, encoders and imputers without code for each.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from xplain_cli.data.columns import SECONDS_PER_DAY, Bools, Column, Floats, Ints
from xplain_cli.data.dataset import Dataset
from xplain_cli.exceptions import InputError
from xplain_cli.models.model import Model
from xplain_cli.results.conditions import Condition, find_shortest_decimal
from xplain_cli.results.rules import Branch, traverse_tree
from xplain_cli.stats.weights import fill_weights
from xplain_cli.trees.forest import TreeEnsemble

_BISECTION_STEPS, _MIN_GRID_SIZE, _MAX_GRID_SIZE = 36, 128, 2000
_POSITIVE_GRID = 10.0 ** np.linspace(-10, 15, 101)
_FLOAT32_TOLERANCE = 3e-7
"""Trees compare in float32, so a threshold is significant only to this relative precision."""


def extract_tree(model: Model, ensemble: TreeEnsemble, observed_rows: Floats) -> Branch:
    """Convert the tree to input units. Rounding moves no threshold past `observed_rows`."""
    assert model.capabilities.margin is not None
    forest = ensemble.forests[0]
    conditions = _infer_conditions(_SplitEvaluator(model, ensemble), observed_rows)
    margins = np.column_stack(
        [output_forest.value + output_forest.offset for output_forest in ensemble.forests]
    )
    if margins.shape[1] < len(model.labels):  # a binary booster scores only the second class
        margins = np.hstack([-margins, margins])
    coverages = (forest.cover / forest.cover[0]).tolist()
    branches = list(map(Branch, model.capabilities.margin.link(margins), coverages, strict=True))
    breadth_first_nodes = [0]
    for node in breadth_first_nodes:
        breadth_first_nodes += [forest.left[node], forest.right[node]] if node in conditions else []
    for node in filter(conditions.__contains__, reversed(breadth_first_nodes)):
        branch = branches[node]
        branch.condition = conditions[node]
        branch.children = branches[forest.left[node]], branches[forest.right[node]]
        _average_children(branch)
    return branches[0]


def measure_coverage(root: Branch, rows: Dataset) -> None:
    """Set each node's coverage to its weighted fraction of `rows`, and update the averages."""
    weights = fill_weights(rows.weights, len(rows))
    for branch, _, row_indices in reversed(list(traverse_tree(root, rows.feature_matrix))):
        branch.coverage = float(weights[row_indices].sum() / weights.sum())
        if branch.children:
            _average_children(branch)


def _average_children(branch: Branch) -> None:
    weights = [child.coverage + 1e-300 for child in branch.children]  # both can be 0
    branch.prediction = np.average([child.prediction for child in branch.children], 0, weights)


@dataclass(frozen=True)
class _SplitEvaluator:
    """Evaluates splits in NumPy, since importing numba would take longer than the extraction."""

    model: Model
    ensemble: TreeEnsemble

    def evaluate_paired(self, nodes: Ints, values: Floats) -> Bools:
        """Return whether `nodes[i]` sends `values[i]` left."""
        return self._apply_splits(
            nodes,
            self._transform_values(self.get_source_columns(nodes), values, nodes, paired=True),
        )

    def evaluate_grid(self, nodes: Ints, values: Floats) -> Bools | None:
        """Evaluate the nodes of one source column on all `values`, giving shape (values, nodes).

        Return None if the pipeline rejects any value.
        """
        try:
            transformed = self._transform_values(
                self.get_source_columns(nodes[:1]), values, nodes, paired=False
            )
        except InputError:
            return None
        return self._apply_splits(nodes, transformed)

    def estimate_rounding_error(self, nodes: Ints, low: Floats, high: Floats) -> Floats:
        """Bound the error of a threshold in [low, high] from rounding the transformed value."""
        first, last = (
            self._transform_values(self.get_source_columns(nodes), values, nodes, paired=True)
            for values in (low, high)
        )
        magnitudes = np.minimum(np.abs(first), np.abs(last)) / np.abs(last - first) * (high - low)
        return _FLOAT32_TOLERANCE * np.nan_to_num(magnitudes)

    def get_source_columns(self, nodes: Ints) -> Ints:
        assert self.model.capabilities.source_column_indices is not None
        return self.model.capabilities.source_column_indices[self.ensemble.forests[0].column[nodes]]

    def _transform_values(self, columns: Ints, values: Floats, nodes: Ints, paired: bool) -> Floats:
        row_indices = np.arange(len(values))
        rows = np.tile(self.model.validation_rows[0], (len(values), 1))
        rows[row_indices, columns] = values
        used_columns, inverse = np.unique(
            self.ensemble.forests[0].column[nodes], return_inverse=True
        )
        inputs = self.ensemble.encode_inputs(self.model.transform(rows), used_columns)
        return inputs[row_indices, inverse] if paired else inputs[:, inverse]

    def _apply_splits(self, nodes: Ints, values: Floats) -> Bools:
        forest = self.ensemble.forests[0]
        threshold, start = forest.threshold[nodes], forest.categories_start[nodes]
        goes_left = values <= threshold
        if (start >= 0).any():
            category = np.where((values >= 0) & (values < threshold), values, threshold)
            indices = np.where(start >= 0, start + category, 0).astype(np.intp)
            goes_left = np.where(start >= 0, forest.left_categories[indices], goes_left)
        return np.where(np.isnan(values), forest.missing_left[nodes], goes_left)


def _infer_conditions(evaluator: _SplitEvaluator, observed_rows: Floats) -> dict[int, Condition]:
    """Return the condition for going left at each split node."""
    splits = np.flatnonzero(evaluator.ensemble.forests[0].left >= 0)
    conditions: dict[int, Condition] = {}
    brackets: list[tuple[Ints, Floats, Floats]] = [(splits[:0], np.zeros(0), np.zeros(0))]
    observed_values = {
        j: np.unique(observed_rows[np.isfinite(observed_rows[:, j]), j])
        for j in set(evaluator.get_source_columns(splits).tolist())
    }
    for j in observed_values:
        nodes = splits[evaluator.get_source_columns(splits) == j]
        column = evaluator.model.columns[j]
        missing = evaluator.evaluate_grid(nodes, np.array([np.nan]))
        missing_left = [False] * len(nodes) if missing is None else missing[0].tolist()
        grid, left = _evaluate_widest_grid(evaluator, nodes, observed_values[j], column)
        make_condition = Condition.from_categories if column.kind == "category" else Condition
        conditions |= dict(
            zip(
                nodes.tolist(),
                map(make_condition, [j] * len(nodes), left.T, missing_left, strict=True),
                strict=True,
            )
        )
        if column.kind != "category":
            node_indices, grid_indices = np.nonzero((left[1:] != left[:-1]).T)
            brackets.append((nodes[node_indices], grid[grid_indices], grid[grid_indices + 1]))
    bracket_nodes, lows, highs = map(np.concatenate, zip(*brackets, strict=True))
    thresholds = _bisect_thresholds(evaluator, bracket_nodes, lows, highs, observed_values)
    for node, condition in conditions.items():
        if evaluator.model.columns[condition.column_index].kind != "category":
            node_thresholds = np.array(thresholds.get(node, []))
            passing_mask = (np.arange(len(node_thresholds) + 1) % 2 == 0) == condition.passing_mask[
                0
            ]
            conditions[node] = Condition(
                condition.column_index, passing_mask, condition.includes_missing, node_thresholds
            )
    for j in observed_values:
        for infinity in np.unique(observed_rows[np.isinf(observed_rows[:, j]), j]).tolist():
            nodes = splits[evaluator.get_source_columns(splits) == j]
            goes_left = evaluator.evaluate_paired(nodes, np.full(len(nodes), infinity))
            for node, passes in zip(nodes.tolist(), goes_left.tolist(), strict=True):
                conditions[node] = _extend_to_infinity(conditions[node], infinity, passes)
    return conditions


def _extend_to_infinity(condition: Condition, infinity: float, passes: bool) -> Condition:
    """Add a threshold at the largest finite magnitude if a split separates `infinity` from it."""
    if condition.evaluate_rows(np.array([infinity]))[0] == passes:
        return condition
    index = 0 if infinity < 0 else len(condition.thresholds)
    return replace(
        condition,
        passing_mask=np.insert(condition.passing_mask, index + (infinity > 0), passes),
        thresholds=np.insert(condition.thresholds, index, math.nextafter(infinity, 0)),
    )


def _evaluate_widest_grid(
    evaluator: _SplitEvaluator, nodes: Ints, observed_values: Floats, column: Column
) -> tuple[Floats, Bools]:
    """Evaluate `nodes` on the widest grid that the pipeline accepts.

    Thresholds can lie outside the observed range, but a step such as a logarithm restricts the
    domain.
    """
    grid_size = max(_MAX_GRID_SIZE // (1 + len(nodes) // 500), _MIN_GRID_SIZE)
    observed_grid = np.union1d(
        observed_values[:: 1 + len(observed_values) // grid_size], observed_values[-1:]
    )
    positive = _POSITIVE_GRID[_POSITIVE_GRID < 5e9] if column.kind == "date" else _POSITIVE_GRID
    grids = [
        np.union1d(observed_grid, extension)
        for extension in (np.r_[-positive, 0, positive], positive, observed_grid)
    ]
    for grid in [np.arange(float(len(column.categories)))] if column.kind == "category" else grids:
        if len(grid) and (goes_left := evaluator.evaluate_grid(nodes, grid)) is not None:
            return grid, goes_left
    raise InputError(
        f"The model rejects some values of {column.name!r}. Check that column in DATA."
    )


def _bisect_thresholds(
    evaluator: _SplitEvaluator,
    nodes: Ints,
    low: Floats,
    high: Floats,
    observed_values: dict[int, Floats],
) -> dict[int, list[float]]:
    """Bisect all brackets [low, high] at once; `nodes[i]` changes direction in bracket i."""
    thresholds: dict[int, list[float]] = defaultdict(list)
    if not len(nodes):
        return thresholds
    low_goes_left = evaluator.evaluate_paired(nodes, low)
    tolerances = evaluator.estimate_rounding_error(nodes, low, high)
    brackets_by_column = {
        j: np.flatnonzero(evaluator.get_source_columns(nodes) == j) for j in observed_values
    }
    for remaining in reversed(range(_BISECTION_STEPS)):
        middle = (low + high) / 2
        if not remaining:  # a bin edge can equal an observed value, so test that value
            for j, brackets in brackets_by_column.items():
                next_observed = np.append(observed_values[j], np.inf)[
                    observed_values[j].searchsorted(low[brackets], "right")
                ]
                middle[brackets] = np.minimum(next_observed, high[brackets])
        is_like_low = evaluator.evaluate_paired(nodes, middle) == low_goes_left
        low, high = np.where(is_like_low, middle, low), np.where(is_like_low, high, middle)
    tolerances += _FLOAT32_TOLERANCE * np.abs(high)
    rounded = np.empty(len(nodes))
    for j, brackets in brackets_by_column.items():
        column = evaluator.model.columns[j]
        rounded[brackets] = [
            *_round_thresholds(
                low[brackets], high[brackets], tolerances[brackets], observed_values[j], column
            )
        ]
    is_on_high_side = evaluator.evaluate_paired(nodes, rounded) != low_goes_left
    for node, j, threshold, is_high in zip(
        nodes.tolist(),
        evaluator.get_source_columns(nodes),
        rounded.tolist(),
        is_on_high_side,
        strict=True,
    ):
        thresholds[node].append(
            _get_threshold_below(threshold, evaluator.model.columns[j]) if is_high else threshold
        )
    return thresholds


def _get_threshold_below(threshold: float, column: Column) -> float:
    """Lower `threshold` for a split that sends this exact value to the high side."""
    if column.is_integer:
        return threshold - 1 if threshold.is_integer() else threshold
    return math.nextafter(threshold, -math.inf)


def _round_thresholds(
    lows: Floats, highs: Floats, tolerances: Floats, observed_values: Floats, column: Column
) -> Iterator[float]:
    """Yield the roundest thresholds that cross no observed value; they may equal one."""
    bounds = np.concatenate([[-np.inf], observed_values, [np.inf]])
    above = bounds.searchsorted(highs)
    resolution = 1 if (observed_values % SECONDS_PER_DAY).any() else SECONDS_PER_DAY
    lower_limits = np.maximum(lows - tolerances, bounds[above - 1])
    upper_limits = np.minimum(highs + tolerances, np.nextafter(bounds[above], np.inf))
    for low, high, bisected, previous_observed in np.column_stack(
        [lower_limits, upper_limits, lows, bounds[above - 1]]
    ).tolist():
        yield (
            max(bisected // resolution * resolution, previous_observed)
            if column.kind == "date"
            else find_shortest_decimal(low, high)
        )
