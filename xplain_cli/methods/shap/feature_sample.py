"""One feature's values in a sample of rows, as numbers, categories or bins."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from xplain_cli.data.columns import Column, Floats, Ints
from xplain_cli.data.factorize import factorize_rows
from xplain_cli.data.groups import FeatureGroup

COARSE_BIN_COUNT = 6


@dataclass(frozen=True)
class FeatureSample:
    """A feature group and its values in the sampled rows."""

    group: FeatureGroup
    feature_matrix: Floats
    columns: list[Column]

    @property
    def continuous_column(self) -> Column | None:
        """The column if it is numeric or a date. None if the values are plotted as categories."""
        column = self.columns[self.group.column_indices[0]]
        is_single_column = len(self.group.column_indices) == 1
        return (
            column
            if is_single_column and not column.is_discrete and self.finite_values.size
            else None
        )

    @property
    def values(self) -> Floats:
        return self.feature_matrix[:, self.group.column_indices[0]]

    @property
    def finite_values(self) -> Floats:
        return self.values[np.isfinite(self.values)]

    @cached_property
    def _categories(self) -> tuple[list[str], Ints]:
        matrix = self.feature_matrix
        first_indices, row_codes = factorize_rows(matrix[:, self.group.column_indices])
        texts = np.array(
            [self.group.format_value(row, self.columns) for row in matrix[first_indices]]
        )
        names, codes, counts = np.unique(texts[row_codes], return_inverse=True, return_counts=True)
        order = np.argsort(-counts, kind="stable")
        return names[order].tolist(), np.argsort(order)[codes]

    def get_categories(self, max_count: int) -> tuple[list[str], Ints]:
        """Return the names by descending frequency, and each row's index into them.

        The rarest categories are merged, so that there are at most `max_count` names.
        """
        names, codes = self._categories
        if len(names) > max_count:
            names = [*names[: max_count - 1], f"({len(names) - max_count + 1:,} others)"]
        return names, codes.clip(max=max_count - 1)

    def compute_color_range(self) -> tuple[float, float]:
        """Return the 5% and 95% quantiles, so that an outlier does not saturate the color scale."""
        low, high = np.quantile(self.finite_values, [0.05, 0.95], method="nearest")
        if low == high:
            low, high = self.finite_values.min(), self.finite_values.max()
        return float(low), float(high)

    @cached_property
    def coarse_bins(self) -> Ints:
        return self.assign_bins(COARSE_BIN_COUNT)

    def assign_bins(self, max_count: int) -> Ints:
        """Return each row's quantile bin or category, as an index below `max_count`."""
        if self.continuous_column is None:
            return self.get_categories(max_count)[1]
        edges = np.quantile(self.finite_values, np.arange(1, max_count - 1) / (max_count - 1))
        return np.where(np.isnan(self.values), max_count - 1, np.searchsorted(edges, self.values))
