"""Reading the columns that options such as --where and --by name, on demand."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from xplain_cli.data.column_values import ColumnValues
from xplain_cli.data.columns import Column, FeatureSpec
from xplain_cli.data.names import locate_columns, locate_option_column
from xplain_cli.data.options import DataOptions
from xplain_cli.exceptions import InputError
from xplain_cli.io.tables.parsing import ModelFeature, TableParser
from xplain_cli.io.tables.scanning import TableScan

_MAX_EXACT_INTEGER = 2**53


class TableColumnSource:
    """The ColumnSource of a scanned table, whose feature matrix has the model's `columns`.

    A model input is taken from the feature matrix. Any other column costs one pass over the table,
    and is then kept in `cache`, by its index in the table.
    """

    def __init__(
        self,
        scan: TableScan,
        columns: Sequence[Column],
        options: DataOptions,
        cache: dict[int, ColumnValues],
    ) -> None:
        self._scan, self._options, self._cache = scan, options, cache
        self._table = scan.table
        self._inputs = {
            reader.column_index: ColumnValues(column, scan.feature_matrix[:, j])
            for j, (reader, column) in enumerate(zip(scan.readers, columns, strict=True))
        }
        self._names = list(scan.table.names)
        if not scan.table.has_names:  # An array's columns go by the model's names.
            for column_index, model_input in self._inputs.items():
                self._names[column_index] = model_input.column.name

    def __reduce__(self) -> tuple[Any, ...]:
        # An open file cannot be sent to a worker process, which receives None instead.
        return type(None), ()

    @property
    def column_names(self) -> list[str]:
        return [name.strip() for name in self._names]

    def find_column_name(self, name: str) -> str | None:
        (column_index,) = locate_columns([name], self._names, self._table.name)
        return None if column_index is None else self._names[column_index].strip()

    def read_column(self, name: str, flag: str) -> ColumnValues:
        column_index = locate_option_column(name, self._names, self._table.name, flag)
        model_input = self._inputs.get(column_index)
        if model_input and not _is_untyped_text(model_input.column):
            return model_input
        if column_index not in self._cache:
            self._cache[column_index] = self._parse_column(column_index)
        return self._cache[column_index]

    def _parse_column(self, column_index: int) -> ColumnValues:
        """Infer the type from the text. Codes such as 02134, and very long ids, stay text."""
        parsed, parser = self._scan_column(column_index, FeatureSpec())
        if parser.ambiguities.date_errors:
            raise InputError(parser.ambiguities.date_errors[0])
        is_inexact = (
            parsed.column.kind == "number"
            and (np.isfinite(parsed.values) & (np.abs(parsed.values) > _MAX_EXACT_INTEGER)).any()
        )
        if parser.ambiguities.zero_padded or is_inexact:
            parsed, _ = self._scan_column(column_index, FeatureSpec("category"))
        return parsed

    def _scan_column(
        self, column_index: int, spec: FeatureSpec
    ) -> tuple[ColumnValues, TableParser]:
        name = self._names[column_index].strip()
        parser = TableParser([ModelFeature(name, name, spec)], self._options, "dates")
        parser.scan_table(self._table, [column_index], [])
        (column,) = parser.finalize_columns()
        return ColumnValues(column, parser.scans[0].feature_matrix[:, 0]), parser


def _is_untyped_text(column: Column) -> bool:
    """Whether the model merely accepts the column as text, although it may hold dates."""
    is_verbatim = isinstance(column.missing_value, str)
    return column.kind == "category" and not (column.fitted_category_count or is_verbatim)
