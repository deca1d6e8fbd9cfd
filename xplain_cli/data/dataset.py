"""The rows of a table, and the data that a method explains."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, Self, cast

import numpy as np
from numpy.typing import NDArray

from xplain_cli.data.column_values import ColumnSource, ColumnValues
from xplain_cli.data.columns import Column, Floats, Ints, Label, Value
from xplain_cli.data.groups import FeatureGroup, merge_dummy_groups, resolve_columns
from xplain_cli.diagnostics import Resolution
from xplain_cli.exceptions import InputError

RowId = int | str

MIN_DEFAULT_BACKGROUND_ROWS = 20


class BaseDataset:
    """Row selection, shared by the dataclasses `Dataset` and `ArrayDataset`."""

    _ROW_FIELDS: ClassVar[tuple[str, ...]]
    """The fields that are None or have one entry per row."""
    ids: NDArray[Any]
    weights: Floats | None

    def __len__(self) -> int:
        return len(getattr(self, self._ROW_FIELDS[0]))

    def select_rows(self, rows: Ints | slice) -> Self:
        """Return the dataset of the rows at the indices `rows`."""
        arrays = {name: getattr(self, name) for name in self._ROW_FIELDS}
        return replace(
            cast(Any, self),
            **{name: array[rows] for name, array in arrays.items() if array is not None},
        )

    def drop_zero_weight_rows(self) -> Self:
        """Return the dataset of the rows with a positive weight."""
        if self.weights is None or self.weights.all():
            return self
        return self.select_rows(np.flatnonzero(self.weights))

    def get_row_id(self, row: int) -> RowId:
        """Return the id of the row at index `row`, as a Python scalar."""
        return self.ids[row : row + 1].tolist()[0]


@dataclass(frozen=True)
class Dataset(BaseDataset):
    """Rows of one table. `feature_matrix` is rows × `columns`, and `ids` has one entry per row."""

    _ROW_FIELDS = (
        "feature_matrix",
        "ids",
        "target",
        "weights",
        "exposure",
        "offset",
        "source_indices",
    )

    columns: Sequence[Column]
    feature_matrix: Floats
    ids: NDArray[Any]
    target: Floats | None = None
    """Rows × targets: a class index or a number, and NaN where it is missing."""
    weights: Floats | None = None
    """The --weight column. None means equal weights."""
    exposure: Floats | None = None
    """The --exposure column."""
    offset: Floats | None = None
    """The --offset column."""
    source: ColumnSource | None = None
    """The table that the rows come from. It is None in a worker process."""
    source_indices: Ints | None = None
    """The index of each row in `source`."""

    def read_column(self, name: str, flag: str) -> ColumnValues:
        """Return these rows' values in any column of the table, which the option `flag` names."""
        if self.source is None or self.source_indices is None:
            index = resolve_columns([name], self.columns, flag)[0]
            return ColumnValues(self.columns[index], self.feature_matrix[:, index])
        return self.source.read_column(name, flag).select_rows(self.source_indices)

    def read_columns(self, names: Sequence[str], flag: str) -> list[ColumnValues]:
        """Read each distinct column of `names`. Commas separate names, unless the text is one."""
        columns = {}
        for text in names:
            is_one_name = self.source is not None and self.source.find_column_name(text) is not None
            for name in [text] if is_one_name else text.split(","):
                values = self.read_column(name, flag)
                columns[values.column.name] = values
        return list(columns.values())

    def get_target_values(self, rows: Ints, classes: Sequence[Label]) -> list[Any]:
        """Return the decoded target of each of `rows`: a value, or a list of several."""
        assert self.target is not None

        def decode_target(value: float) -> Any:
            if math.isnan(value):
                return None
            return classes[int(value)] if classes else value

        decoded_rows = [
            list(map(decode_target, row_targets)) for row_targets in self.target[rows].tolist()
        ]
        return [
            row_targets[0] if len(row_targets) == 1 else row_targets for row_targets in decoded_rows
        ]

    def get_row_values(self, row: int) -> dict[str, Value]:
        """Return the decoded values of the row at index `row`, by column name."""
        values = self.feature_matrix[row]
        return {
            column.name: column.decode_value(value)
            for column, value in zip(self.columns, values, strict=True)
        }


@dataclass(frozen=True)
class BaseExplanationData[Rows: BaseDataset]:
    """The input of every method, with the diagnostics from reading it."""

    rows: Rows
    """The rows to explain."""
    background: Rows
    """The rows of --background, or else all of DATA."""
    has_explicit_background: bool
    groups: Sequence[FeatureGroup]
    """Each --group, and every other column on its own, in the model's order."""
    plotted_row_indices: Sequence[int] = ()
    """Indices of the `rows` that get a figure of their own."""
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    resolutions: list[Resolution] = field(default_factory=list)

    def validate_background(self, min_row_count: int, purpose: str) -> None:
        """Raise if the background has under `min_row_count` rows, or is a too small default.

        `purpose` is the subject of the error message.
        """
        feature_matrix = self._read_background()
        min_default_count = max(min_row_count, MIN_DEFAULT_BACKGROUND_ROWS)
        if not self.has_explicit_background and len(feature_matrix) < min_default_count:
            raise InputError(
                f"{purpose} needs at least {min_default_count} reference "
                f"rows, and DATA has {len(feature_matrix)}. "
                "Pass --background FILE with typical rows, such as the training data."
            )
        first_row = feature_matrix[:1].tobytes()
        has_distinct_rows = min_row_count == 1 or any(
            row.tobytes() != first_row for row in feature_matrix
        )
        if len(feature_matrix) < min_row_count or not has_distinct_rows:
            raise InputError(
                f"{purpose} needs at least {min_row_count} different reference rows, and there "
                f"{'is 1' if not has_distinct_rows else f'are {len(feature_matrix)}'}. "
                "Pass --background FILE with typical rows, such as the training data."
            )

    def find_unmeasured_features(self) -> list[str]:
        """Return the names of the groups from `find_unmeasured_groups`."""
        return [self.groups[index].name for index in self.find_unmeasured_groups()]

    def find_unmeasured_groups(self) -> list[int]:
        """Indices of the groups that are constant in a default background.

        Replacing such a group changes no row, so its effect is unknown rather than zero.
        """
        if self.has_explicit_background or not self.groups:
            return []
        feature_matrix = self._read_background()
        is_constant = [_is_constant(values) for values in feature_matrix.T]
        return [
            index
            for index, group in enumerate(self.groups)
            if all(is_constant[column_index] for column_index in group.column_indices)
        ]

    def _read_background(self) -> Floats:
        """Return the background's rows of positive weight, shape (rows, columns)."""
        raise NotImplementedError


@dataclass(frozen=True)
class ExplanationData(BaseExplanationData[Dataset]):
    """The input of a tabular method."""

    target_transform: Literal["log", "log1p", "none"] | None = None
    """--target-transform. Commands that use labels apply it through `align_targets`."""

    @property
    def columns(self) -> Sequence[Column]:
        return self.rows.columns

    def merge_dummy_groups(self) -> ExplanationData:
        """Return a copy in which the dummy columns of each categorical variable form one group."""
        groups = merge_dummy_groups(self.groups, self.columns, self.background.feature_matrix)
        return replace(self, groups=groups)

    def _read_background(self) -> Floats:
        return self.background.drop_zero_weight_rows().feature_matrix


def _is_constant(values: Floats) -> bool:
    # Most columns vary in their first rows, and a strided read of a whole column is slow.
    return all(
        (np.isnan(block) if np.isnan(values[0]) else block == values[0]).all()
        for block in (values[:100], values)
    )
