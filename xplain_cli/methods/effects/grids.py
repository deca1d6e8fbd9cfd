"""Evaluation grids for a column or a group of columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from xplain_cli.data.columns import Column, Floats, Value
from xplain_cli.data.dataset import Dataset
from xplain_cli.data.factorize import find_unique_rows
from xplain_cli.data.groups import FeatureGroup
from xplain_cli.methods.effects.result import Density, Scale
from xplain_cli.perturbation.generic import build_rows_with_values
from xplain_cli.stats.weighted_rows import get_total_weight
from xplain_cli.stats.weights import compute_mean, compute_quantiles, select_finite, select_weights

_HISTOGRAM_BIN_COUNT = 30
TAIL_FRACTION = 0.01
_MIN_POINTS_WITH_TAILS = 10


@dataclass(frozen=True)
class GridAxis:
    """The values of one feature group at which the model is evaluated."""

    group: FeatureGroup
    all_columns: Sequence[Column]
    scale: Scale
    points: Floats
    """Shape (points, group columns). Every point occurs in the data."""
    missing_fraction: float
    infinity_fractions: dict[float, float] = field(default_factory=dict)
    """The fraction of rows at -inf and at inf, for those that occur. Neither is among `points`."""
    undersampled: bool = False
    """Whether the curve oscillates faster than `points` resolve."""

    @property
    def columns(self) -> list[int]:
        return list(self.group.column_indices)

    @property
    def evaluated_points(self) -> Floats:
        """`points`, followed by a row of NaN if the group has missing values."""
        missing_point = np.full((int(self.missing_fraction > 0), len(self.columns)), np.nan)
        return np.vstack([self.points, missing_point])

    def decode_points(self, points: Floats) -> list[Value]:
        """Convert `points` to the values that appear in results."""
        if len(self.columns) == 1:
            return [self.all_columns[self.columns[0]].decode_value(value) for value in points[:, 0]]
        rows = build_rows_with_values(np.zeros(len(self.all_columns)), self.columns, points)
        return [
            None if np.isnan(point).all() else self.group.format_value(row, self.all_columns)
            for point, row in zip(points, rows, strict=True)
        ]

    def is_missing(self, feature_matrix: Floats) -> np.ndarray:
        return np.all(np.isnan(feature_matrix[:, self.columns]), axis=1)

    def compute_positions(self, feature_matrix: Floats) -> Floats:
        """Compute each row's index into `points`: interpolated for numbers, NaN if it has none."""
        values = feature_matrix[:, self.columns]
        if not len(self.points):
            return np.full(len(feature_matrix), np.nan)
        if self.scale != "category":
            positions = np.interp(values[:, 0], self.points[:, 0], np.arange(len(self.points)))
            return np.where(np.isfinite(values[:, 0]), positions, np.nan)
        distinct, inverse, _ = find_unique_rows(np.vstack([self.points, values]))
        positions = np.full(len(distinct), np.nan)
        positions[inverse[: len(self.points)]] = np.arange(len(self.points))
        return positions[inverse[len(self.points) :]]

    def compute_density(self, dataset: Dataset, range_dataset: Dataset) -> Density:
        """Compute a weighted histogram, or the weighted frequency of each category.

        The histogram's edges depend only on `range_dataset`.
        """
        positions = self.compute_positions(dataset.feature_matrix)
        has_position = ~np.isnan(positions)
        weights = select_weights(dataset.weights, has_position)
        if self.scale == "category" or len(self.points) < 2:
            counts = np.bincount(positions[has_position].astype(int), weights, len(self.points))
            return Density(None, (counts / get_total_weight(dataset)).tolist())
        values = dataset.feature_matrix[has_position, self.columns[0]]
        range_values = range_dataset.feature_matrix[:, self.columns[0]]
        low, high = _compute_inlier_range(
            self.points[:, 0], *select_finite(range_values, range_dataset.weights)
        )
        edges = np.linspace(low, high, _HISTOGRAM_BIN_COUNT + 1)
        if self.scale == "number" and self.all_columns[self.columns[0]].is_integer:
            # Bins must span equally many integers, or the histogram aliases.
            width = np.ceil((high - low + 1) / _HISTOGRAM_BIN_COUNT)
            edges = low - 0.5 + width * np.arange(np.ceil((high - low + 1) / width) + 1)
        counts, _ = np.histogram(values, edges, weights=weights)
        return Density(
            self.decode_points(edges[:, None]), (counts / get_total_weight(dataset)).tolist()
        )


def make_axis(
    group: FeatureGroup, dataset: Dataset, size: int, max_categories: int, include_extremes: bool
) -> GridAxis:
    """Build a grid of at most `size` values or `max_categories` categories.

    A numeric grid includes the minimum and maximum only if `include_extremes` is set.
    """
    first = dataset.columns[group.column_indices[0]]
    scale: Scale = "category" if len(group.column_indices) > 1 or first.is_discrete else first.kind
    axis = GridAxis(group, dataset.columns, scale, np.empty(0), 0.0)
    is_missing = axis.is_missing(dataset.feature_matrix)
    values = dataset.feature_matrix[:, axis.columns]
    is_used = ~is_missing if scale == "category" else np.isfinite(values[:, 0])
    weights = select_weights(dataset.weights, is_used)
    infinity_fractions = {}
    if scale != "category":
        points = _select_grid_values(values[is_used, 0], weights, size, include_extremes)[:, None]
        infinity_fractions = {
            infinity: float(compute_mean(values[:, 0] == infinity, dataset.weights))
            for infinity in np.unique(values[np.isinf(values)]).tolist()
        }
    else:
        points, point_indices, _ = find_unique_rows(values[is_used])
        if is_discrete_group(group, dataset.columns):
            kept_indices = np.argsort(-np.bincount(point_indices, weights), kind="stable")[
                :max_categories
            ]
        else:
            kept_indices = _select_grid_values(point_indices, weights, size, include_extremes)
        points = points[np.sort(kept_indices)]
    missing_fraction = float(compute_mean(is_missing, dataset.weights))
    return replace(
        axis,
        points=points,
        missing_fraction=missing_fraction,
        infinity_fractions=infinity_fractions,
    )


def is_discrete_group(group: FeatureGroup, columns: Sequence[Column]) -> bool:
    """Return whether all of the group's columns are categorical or binary."""
    return all(columns[j].is_discrete for j in group.column_indices)


def _compute_inlier_range(
    points: Floats, values: Floats, weights: Floats | None
) -> tuple[float, float]:
    """Return the range of `points`, without an end point that is a distant, rare outlier."""
    if len(points) < _MIN_POINTS_WITH_TAILS:
        return points[0], points[-1]
    low, high = points[1], points[-2]
    far_below = (
        low - points[0] > high - low and compute_mean(values < low, weights) <= 2 * TAIL_FRACTION
    )
    far_above = (
        points[-1] - high > high - low and compute_mean(values > high, weights) <= 2 * TAIL_FRACTION
    )
    return low if far_below else points[0], high if far_above else points[-1]


def _select_grid_values(
    values: np.ndarray, weights: Floats | None, size: int, ends: bool
) -> np.ndarray:
    """Select `size` observed values at quantiles, bisecting the widest gaps if some coincide."""
    distinct = np.unique(values)
    if len(distinct) <= size:
        return distinct
    levels = np.linspace(TAIL_FRACTION, 1 - TAIL_FRACTION, size)
    if ends and size < _MIN_POINTS_WITH_TAILS:
        levels = np.linspace(0, 1, size)
    elif ends:  # isolate each tail, so that outliers widen no other interval
        levels = np.array([0, *np.linspace(TAIL_FRACTION, 1 - TAIL_FRACTION, size - 2), 1])
    quantiles = compute_quantiles(values, levels, weights)
    indices = np.unique(np.searchsorted(distinct, quantiles))
    if indices[-1] - indices[0] + 1 < size:
        indices = np.union1d(indices[: size - 2], [0, len(distinct) - 1])
    while len(indices) < size:
        gap = int(np.diff(indices).argmax())
        indices = np.insert(indices, gap + 1, (indices[gap] + indices[gap + 1]) // 2)
    return distinct[indices]
