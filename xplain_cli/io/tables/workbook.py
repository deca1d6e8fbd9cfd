"""Excel workbooks (xlsx)."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
from openpyxl import load_workbook

from xplain_cli.data.options import DataOptions
from xplain_cli.exceptions import InputError, translate_exceptions
from xplain_cli.io.tables import limits
from xplain_cli.io.tables.arrays import build_array
from xplain_cli.io.tables.dialect import detect_dialect
from xplain_cli.io.tables.file_source import FileSource
from xplain_cli.io.tables.table_file import TableChunk, TableFile

_HEAD_ROWS = 100
_UNCOMPUTED = object()
"""The value of a formula cell with no saved result."""

type _Row = list[Any]


class Workbook:
    """The sheets of one file. Parsing is slow, so each sheet's rows are kept."""

    def __init__(self, source: FileSource) -> None:
        if sum(info.file_size for info in source.archive.infolist()) > limits.MAX_WORKBOOK_BYTES:
            raise InputError(
                f"{source.name} decompresses to more than {limits.MAX_WORKBOOK_BYTES:,} bytes, "
                "which is the limit for a workbook. Save the table as CSV or Parquet."
            )
        self.source = source
        self._formulas = self._load_workbook(data_only=False)
        self._rows: dict[str, list[_Row]] = {}
        self.titles = [sheet.title for sheet in self._formulas.worksheets]

    def read_heads(self) -> dict[str, list[_Row]]:
        """The first rows of each visible sheet that has enough for a header and one row."""
        heads = {
            title: [row for row in self._read_rows(title, _HEAD_ROWS) if row]
            for title in self.titles
            if self._formulas[title].sheet_state == "visible"
        }
        return {title: rows for title, rows in heads.items() if len(rows) > 1}

    def get_rows(self, title: str) -> list[_Row]:
        if title not in self._rows:
            self._rows[title] = self._read_rows(title, None)
        return self._rows[title]

    @cached_property
    def _results(self) -> Any:
        return self._load_workbook(data_only=True)

    def _load_workbook(self, data_only: bool) -> Any:
        with self._translate_errors():
            workbook = load_workbook(
                self.source.open_binary(), read_only=True, data_only=data_only, keep_links=False
            )
        for sheet in workbook.worksheets:
            sheet.reset_dimensions()  # some writers declare too few rows
        return workbook

    def _read_rows(self, title: str, max_rows: int | None) -> list[_Row]:
        """Each row's values, without trailing empty cells."""
        rows, cell_count = [], 0
        with self._translate_errors():
            for cells in islice(self._formulas[title].iter_rows(), max_rows):
                cell_count += max(1, len(cells))
                if cell_count > limits.MAX_WORKBOOK_CELLS:
                    raise InputError(
                        f"{self.source.name}, sheet {title!r} spans more than "
                        f"{limits.MAX_WORKBOOK_CELLS:,} cells, which is the limit. Save the table "
                        "as CSV or Parquet."
                    )
                row = [_UNCOMPUTED if cell.data_type == "f" else cell.value for cell in cells]
                while row and row[-1] is None:
                    row.pop()
                rows.append(row)
            if any(_UNCOMPUTED in row for row in rows):
                for row, cells in zip(rows, self._results[title].iter_rows(), strict=False):
                    # A formula whose result is the empty string has no value, but a type.
                    row[:] = [
                        value if cell.value is None and cell.data_type != "str" else cell.value
                        for value, cell in zip(row, cells, strict=False)
                    ]
        return rows

    def _translate_errors(self) -> Any:
        return translate_exceptions(
            f"{self.source.name} does not read as a workbook", "Save it again."
        )


class SheetTable(TableFile):
    """One sheet of a workbook."""

    row_noun = "row"

    def __init__(
        self, workbook: Workbook, title: str, expected_names: Sequence[str], options: DataOptions
    ) -> None:
        source = workbook.source
        name = f"{source.name}, sheet {title!r}" if len(workbook.titles) > 1 else source.name
        self._rows = workbook.get_rows(title)
        head = _format_as_csv(self._rows[: _HEAD_ROWS + (options.header_line or 0)])
        dialect = detect_dialect(head, expected_names, replace(options, separator=","), name)
        super().__init__(name, dialect.names)
        self._first_index, self._has_ids = dialect.skipped_line_count, options.id is not None

    def count_rows(self) -> int:
        return len(self._rows)

    def _read_chunks(self, column_indices: Sequence[int]) -> Iterator[TableChunk]:
        width = max(j + 1 for j, name in enumerate(self.names) if name.strip())
        is_filled = np.array([_find_first_text(row[:width]) != "" for row in self._rows])
        indices = np.flatnonzero(is_filled[self._first_index :]) + self._first_index
        if not len(indices):
            return
        empty_indices = np.flatnonzero(~is_filled[indices[0] : indices[-1]]) + indices[0]
        if len(empty_indices):
            self._report_empty_row(empty_indices[0] + 1, self._has_ids)
        rows = [self._rows[index] for index in indices]
        self._record_last_row(_find_first_text(rows[-1]))
        columns = []
        for j in column_indices:
            values = [row[j] if j < len(row) else None for row in rows]
            if _UNCOMPUTED in values:
                raise InputError(
                    f"{self.name}, row {indices[values.index(_UNCOMPUTED)] + 1}, column "
                    f"{self.names[j]!r} is a formula with no saved result. Open the workbook in "
                    "a spreadsheet program and save it."
                )
            columns.append(build_array(values))
        yield TableChunk(columns, indices + 1)


def _find_first_text(row: _Row) -> str:
    return next(filter(None, (str(value).strip() for value in row if value is not None)), "")


def _format_as_csv(rows: Sequence[_Row]) -> list[str]:
    """One line for each row, so that the header is found as in a text file."""
    width, text = max(map(len, rows), default=0), io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        ["" if value is None else re.sub(r"[\r\n]", " ", str(value)) for value in row]
        + [""] * (width - len(row))
        for row in rows
    )
    return io.StringIO(text.getvalue()).readlines()
