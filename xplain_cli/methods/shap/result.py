"""The result of the `shap` command."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import batched
from typing import Any, Literal

import numpy as np
from msgspec import UNSET, Struct, UnsetType, field

from xplain_cli.data.columns import Floats, Ints, Value
from xplain_cli.methods.shap.explanation import build_explanation
from xplain_cli.results.column_profile import ColumnProfile
from xplain_cli.results.result import ChunkedRows, Result, Row
from xplain_cli.results.segments import Segment


class ShapRow(Row, kw_only=True, gc=False):
    weight: float | UnsetType = UNSET
    """The row's --weight."""
    prediction: float
    base_value: float
    values: dict[str, float]
    errors: dict[str, float] | UnsetType = UNSET
    """Standard errors, if the values are estimated."""
    interactions: dict[str, dict[str, float]] | UnsetType = UNSET
    """A pair's effect is split evenly between its two entries; the diagonal is the remainder."""
    feature_values: dict[str, Value] | UnsetType = UNSET
    """With --include-values, the row's value in each of the model's columns. Null is missing."""


class Pair(Struct):
    features: tuple[str, str]
    mean_abs: float
    """The mean absolute value of the pair's total effect."""


class ShapSummary(Struct, omit_defaults=True):
    mean_abs: dict[str, float]
    """In descending order. With several classes, the mean of `by_class`."""
    by_class: dict[str, dict[str, float]] | None = None
    pairs: list[Pair] | None = None
    mean: dict[str, float] | None = None
    """The signed means, which add up to the mean prediction minus the base value."""
    mean_by_class: dict[str, dict[str, float]] | None = None
    """With several classes, this replaces `mean`."""

    def get_signed_means(self, label: str | None) -> dict[str, float]:
        """Return the signed means of the class `label`, or of the only output if it is None."""
        return (self.mean or {}) if label is None else (self.mean_by_class or {})[label]


class ShapSegment(Segment, kw_only=True):
    summary: ShapSummary


class ShapResult(Result, kw_only=True):
    command: str = "shap"
    method: str
    exact: bool
    reference: Literal["tree_covers", "background"]
    background_rows: int | None
    imprecise_rows: int = 0
    """The number of rows that exhausted the sampling budget before reaching --precision."""
    dependence: tuple[str, ...] = ()
    """The columns named by --dependence and --partner."""
    summary: ShapSummary
    by: str | None = None
    """The columns of --by."""
    segments: list[ShapSegment] = field(default_factory=list)
    column_profiles: Sequence[ColumnProfile] = field(default_factory=list)
    """The distribution of each column, for `diff`. Empty for under 20 rows, and in a report."""
    rows: Sequence[ShapRow]

    @cached_property
    def values(self) -> Floats:
        """The SHAP values: rows × features, and × classes if several are explained.

        The classes are the keys of `summary.by_class`. By default `rows` lists only the predicted
        one, so the others are NaN in a result that was loaded without its plot data.
        """
        values = self.select_values(np.arange(self.count_input_rows()))
        return values[:, 0] if values.shape[1] == 1 else values.transpose(0, 2, 1)

    @cached_property
    def base_values(self) -> Floats:
        """The base values: rows, and × classes if several are explained."""
        if isinstance(self.rows, ChunkedRows):
            base_values = np.array(self.rows.chunks[0].base_values, float)
        elif self.plot_data and "base_values" in self.plot_data.arrays:
            base_values = self.plot_data.arrays["base_values"]
        else:
            base_values = np.full(len(self._class_names) or 1, np.nan)
            base_values[self._list_output_indices()] = [row.base_value for row in self.rows]
        repeated = np.tile(base_values, (self.count_input_rows(), 1))
        return repeated[:, 0] if len(base_values) == 1 else repeated

    def to_shap_explanation(self) -> Any:
        """Convert to a `shap.Explanation`, for the plots of the shap package.

        `data` is None if the result was loaded from files that lack some rows' feature values.
        """
        return build_explanation(
            self.values, self.base_values, self.features, self._class_names, self.plot_data
        )

    def select_values(self, row_indices: Ints) -> Floats:
        """Return the values of the sorted `row_indices`, as rows × outputs × features."""
        if isinstance(self.rows, ChunkedRows):
            blocks = []
            for chunk in self.rows.chunks:
                start, stop = chunk.row_slice.start, chunk.row_slice.stop
                first, last = np.searchsorted(row_indices, [start, stop])
                blocks.append(chunk.attribution.values[row_indices[first:last] - start])
            return np.concatenate(blocks, dtype=float)
        if self.plot_data and "values" in self.plot_data.arrays:
            return self.plot_data.arrays["values"][row_indices]
        row_count, entry_count = self.count_input_rows(), len(self.rows)
        values = np.full((row_count, len(self._class_names) or 1, len(self.features)), np.nan)
        values[np.arange(entry_count) * row_count // entry_count, self._list_output_indices()] = [
            [row.values.get(name, np.nan) for name in self.features] for row in self.rows
        ]
        return values[row_indices]

    def iter_decision_entries(self, row_count: int) -> Iterator[ShapRow]:
        """Yield an entry for each of `row_count` rows: its predicted class's, or else the first."""
        for entries in batched(self.rows, len(self.rows) // row_count, strict=False):
            yield next((entry for entry in entries if entry.class_ == entry.decision), entries[0])

    def get_unlisted_arrays(self) -> dict[str, Floats]:
        row_count = self.count_input_rows()
        if len(self.rows) >= row_count * len(self._class_names):
            return {}
        values = self.select_values(np.arange(row_count))
        return {"values": values, "base_values": self.base_values[0]}

    def count_input_rows(self) -> int:
        if isinstance(self.rows, ChunkedRows):
            return len(self.rows) // self.rows.chunks[0].row_output_indices.shape[1]
        return super().count_input_rows()

    @property
    def _class_names(self) -> list[str]:
        return list(self.summary.by_class or ())

    def _list_output_indices(self) -> list[int]:
        """For each entry of `rows`, the index of its class among those explained."""
        indices = {name: index for index, name in enumerate(self._class_names)}
        return [indices.get(str(row.class_), 0) for row in self.rows]
