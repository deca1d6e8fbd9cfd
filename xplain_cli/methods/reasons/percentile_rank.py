"""The percentile rank of a value in the background, and the sentence that states it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from xplain_cli.data.columns import Column, Floats, Ints, Value
from xplain_cli.data.dataset import Dataset
from xplain_cli.data.groups import FeatureGroup
from xplain_cli.stats.weights import fill_weights

Side = Literal["low", "high", "same", "missing"]
_MIN_DENSE_FRACTION = 0.9
_NUMBER_COMPARATIVES = {"low": "lower", "high": "higher"}
_DATE_COMPARATIVES = {"low": "earlier", "high": "later"}


@dataclass(frozen=True)
class PercentileRank:
    """Where one value lies in the background's distribution."""

    value: Value
    text: str
    """The value, formatted for a sentence."""
    side: Side
    """`low` if a higher value would improve the row, `high` if a lower one would."""
    percent: str
    """The percentage of rows that the value is lower than, higher than, or equal to."""
    sentence: str


class _ColumnDistribution:
    """One column's non-missing values in the background, with their cumulative weights."""

    def __init__(self, values: Floats, weights: Floats) -> None:
        order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
        self._values = values[order]
        self._cumulative = np.r_[0, np.cumsum(weights[order])]
        self.present_weight = float(self._cumulative[-1])
        self.total_weight = self.present_weight + float(weights[np.isnan(values)].sum())

    def split_weight(self, value: float) -> tuple[float, float, float]:
        """Return the total weights of the rows below, at and above `value`."""
        below = float(self._cumulative[self._values.searchsorted(value, "left")])
        at_most = float(self._cumulative[self._values.searchsorted(value, "right")])
        return below, at_most - below, self.present_weight - at_most


class GroupDistribution:
    """The values of one feature group in the background."""

    def __init__(self, group: FeatureGroup, columns: Sequence[Column], background: Dataset) -> None:
        self._group, self._columns = group, columns
        self._column_values = np.ascontiguousarray(
            background.feature_matrix[:, group.column_indices].T
        )
        weights = background.weights
        self._weights = fill_weights(weights, len(background))
        self._distributions = [
            _ColumnDistribution(values, self._weights) for values in self._column_values
        ]
        self._cache: dict[bytes, PercentileRank] = {}

    def get_rank(self, row: Floats, directions: Ints) -> PercentileRank:
        """Rank the group's values in `row`. `row` and `directions` have shape (columns,)."""
        indices = list(self._group.column_indices)
        group_values = row[indices]
        key = group_values.tobytes() + directions[indices].tobytes()
        if (rank := self._cache.get(key)) is None:
            rank = self._compute_rank(row, group_values, directions)
            if len(self._cache) < 10_000:
                self._cache[key] = rank
        return rank

    def _compute_rank(self, row: Floats, group_values: Floats, directions: Ints) -> PercentileRank:
        if self._group.is_dummy_encoded(self._columns):
            return self._rank_dummies(group_values, self._group.format_value(row, self._columns))
        ranks = [
            _rank_value(
                self._columns[column_index],
                float(row[column_index]),
                distribution,
                int(directions[column_index]),
            )
            for column_index, distribution in zip(
                self._group.column_indices, self._distributions, strict=True
            )
        ]
        if len(ranks) == 1:
            return ranks[0]
        text = ", ".join(rank.text for rank in ranks)
        side: Side = "missing" if np.isnan(group_values).all() else "same"
        return PercentileRank(text, text, side, "", "; ".join(rank.sentence for rank in ranks))

    def _rank_dummies(self, group_values: Floats, category: str) -> PercentileRank:
        """Rank dummy columns as one categorical feature, naming only the row's `category`."""
        name = self._group.name
        if np.isnan(group_values).all():
            return _rank_missing(name)
        is_same_category = ((group_values == 1) == np.equal(self._column_values, 1).T).all(axis=1)
        return _rank_by_frequency(
            name,
            category,
            category,
            float(self._weights[is_same_category].sum()),
            float(self._weights.sum()),
        )


def _rank_value(
    column: Column, feature_value: float, distribution: _ColumnDistribution, direction: int
) -> PercentileRank:
    if math.isnan(feature_value):
        return _rank_missing(column.name)
    value, text = column.decode_value(feature_value), column.format_value(feature_value)
    below, same, above = distribution.split_weight(feature_value)
    if column.is_discrete or (not direction and same >= max(below, above)):
        return _rank_by_frequency(column.name, value, text, same, distribution.total_weight)
    if not direction:
        return PercentileRank(value, text, "same", "", f"{column.name} is {text}")
    side: Side = "low" if direction > 0 else "high"
    comparative = (_DATE_COMPARATIVES if column.kind == "date" else _NUMBER_COMPARATIVES)[side]
    percent = _format_percent(above if direction > 0 else below, distribution.present_weight)
    sentence = f"{column.name} is {text}, {comparative} than {_expand_percent(percent)}% of rows"
    is_sparse = distribution.present_weight < _MIN_DENSE_FRACTION * distribution.total_weight
    return PercentileRank(value, text, side, percent, sentence + " with a value" * is_sparse)


def _rank_by_frequency(
    name: str, value: Value, text: str, weight: float, total: float
) -> PercentileRank:
    percent = _format_percent(weight, total)
    comparison = (
        f"as in {_expand_percent(percent)}% of rows" if weight else "unlike any reference row"
    )
    return PercentileRank(value, text, "same", percent, f"{name} is {text}, {comparison}")


def _expand_percent(percent: str) -> str:
    return "under 1" if percent == "<1" else percent


def _rank_missing(name: str) -> PercentileRank:
    return PercentileRank(None, "missing", "missing", "", f"{name} was not provided")


def _format_percent(weight: float, total: float) -> str:
    """Round to the nearest percent, but to 0 or 100 only if that is exact."""
    percent = round(100 * weight / total)
    return "<1" if weight and not percent else str(min(percent, 99 + (weight == total)))
