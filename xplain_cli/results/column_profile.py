"""A compressed distribution of each column, from which `diff` finds changes in the data."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from xplain_cli.data.columns import Column, ColumnKind, Label, to_json_scalar
from xplain_cli.data.dataset import Dataset
from xplain_cli.data.selection import sample_rows
from xplain_cli.stats.distribution import Distribution

MIN_DISCLOSED_ROWS = 5
"""A category or a repeated value is named only if at least this many rows have it."""
_MIN_PROFILED_ROWS = 20
_MAX_PROFILED_ROWS = 20_000
_MAX_VALUES = 50


class ColumnProfile(Struct, kw_only=True, omit_defaults=True):
    """The distribution of one column over the explained rows."""

    feature: str
    kind: ColumnKind
    size: float
    """The effective number of rows."""
    missing_rate: float
    values: list[Label]
    """The most frequent categories, or numbers that each represent several rows.

    A date is in seconds since 1970.
    """
    fractions: list[float]
    """The fraction of the rows with a value that each of `values` stands for."""
    resolution: float = 0.0
    """The maximum error of a cumulative fraction, or the largest omitted category's fraction."""

    def to_distribution(self, categories: Sequence[Label]) -> Distribution:
        """Decompress. `categories` must include `values` if those are categories."""
        is_category = self.kind == "category"
        values = np.array([*map(categories.index, self.values)] if is_category else self.values)
        order, fractions = np.argsort(values), np.array(self.fractions, float)
        omitted_fraction = max(1 - fractions.sum(), 0.0) if self.resolution else 0.0
        return Distribution(
            values[order].astype(float),
            fractions[order],
            self.size,
            self.missing_rate,
            omitted_fraction,
            self.resolution,
        )


def build_column_profiles(rows: Dataset) -> list[ColumnProfile]:
    """Profile each column of `rows`, unless they are too few for a profile to be an aggregate."""
    rows = sample_rows(rows.drop_zero_weight_rows(), _MAX_PROFILED_ROWS, seed=0)
    if len(rows) < _MIN_PROFILED_ROWS:
        return []
    return [
        _compress_distribution(column, Distribution.from_values(values, rows.weights))
        for column, values in zip(rows.columns, rows.feature_matrix.T, strict=True)
    ]


def _compress_distribution(column: Column, distribution: Distribution) -> ColumnProfile:
    values, fractions, resolution = distribution.values, distribution.fractions, 0.0
    labels: list[Label]
    if column.kind == "category":
        order = np.argsort(-fractions, kind="stable")
        is_frequent = (fractions * distribution.present_size).round() >= MIN_DISCLOSED_ROWS
        count = min(int(is_frequent.sum()), _MAX_VALUES)
        resolution = float(fractions[order[count:]].max(initial=0))
        labels = [to_json_scalar(column.categories[int(code)]) for code in values[order[:count]]]
        fractions = fractions[order[:count]]
    else:
        row_counts = (fractions * distribution.present_size).round()
        if len(values) > _MAX_VALUES or (row_counts < MIN_DISCLOSED_ROWS).any():
            # Each block of equally many rows is represented by the midpoint of its range.
            count = int(np.clip(distribution.present_size // MIN_DISCLOSED_ROWS, 1, _MAX_VALUES))
            edges = np.nan_to_num(distribution.compute_quantiles(np.linspace(0, 1, count + 1)))
            values, counts = np.unique(edges[:-1] / 2 + edges[1:] / 2, return_counts=True)
            fractions, resolution = counts / count, 1 / count
        labels = np.nan_to_num(values).tolist()  # JSON has no infinity
    return ColumnProfile(
        feature=column.name,
        kind=column.kind,
        size=distribution.size,
        missing_rate=distribution.missing_rate,
        values=labels,
        fractions=fractions.tolist(),
        resolution=resolution,
    )
