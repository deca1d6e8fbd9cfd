"""The interface of every table format: named columns, read in chunks of rows."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from xplain_cli.data.columns import Ints
from xplain_cli.diagnostics import Resolution
from xplain_cli.exceptions import InputError
from xplain_cli.io.tables.limits import check_table_size

MAX_COLUMNS = 50_000
_TOTALS_PATTERN = re.compile(r"[\W_]*((grand )?totals?|sum)\b", re.IGNORECASE)


@dataclass(frozen=True)
class TableChunk:
    """Consecutive rows of the requested columns."""

    columns: Sequence[pa.Array]
    """Strings, null where empty. Stored numbers stay numbers, whose type may vary by chunk."""
    line_numbers: range | Ints
    """The line or row number of each row in the file."""


class TableFile(ABC):
    """A table of which only the header is kept: each call of `iter_chunks` reads it again."""

    row_noun = "line"
    """What messages call a row of this format."""
    separator = ","
    has_names = True
    """False for an array, whose `names` are its column numbers."""
    distinguishes_nulls = False
    """Whether an empty string is certainly an empty text, and not a missing value."""

    def __init__(self, name: str, names: Sequence[str]) -> None:
        """`name` identifies the table in messages, and `names` are its column names."""
        if len(names) > MAX_COLUMNS:
            raise InputError(
                f"{name} has {len(names):,} columns, and the limit is {MAX_COLUMNS:,}. "
                "Keep only those that the model uses, and check the file's line ends."
            )
        self.name = name
        self.names = list(names)
        self.warnings: list[str] = []
        self.notes: list[str] = []
        self.resolutions: list[Resolution] = []
        self.unordered_columns: set[int] = set()
        """Indices of the columns whose original position the format does not store."""
        self.index_columns: set[int] = set()
        """Indices of the columns that hold a frame's index, which are selected only by name."""
        self.totals_label: str | None = None
        """The first text of the last row, if it starts with a word such as `Total`."""
        self._line_numbers: list[range | Ints] = []
        self._has_empty_rows = False

    def iter_chunks(self, column_indices: Sequence[int]) -> Iterator[TableChunk]:
        """Yield the non-empty chunks of `column_indices`. Raise if the table has no rows."""
        check_table_size(self.name, self.count_rows(), len(column_indices))
        self._line_numbers = []
        for chunk in self._read_chunks(column_indices):
            if len(chunk.line_numbers):
                self._line_numbers.append(chunk.line_numbers)
                yield chunk
        if not self._line_numbers:
            raise InputError(f"{self.name} has a header but no rows. Give at least one row.")

    def format_row_location(self, row_index: int) -> str:
        """Return a text such as `data.csv, line 7` for a row that has been read."""
        for line_numbers in self._line_numbers:
            if row_index < len(line_numbers):
                break
            row_index -= len(line_numbers)
        return f"{self.name}, {self.row_noun} {line_numbers[row_index]}"

    def format_field_location(self, row_index: int, column_index: int) -> str:
        """Return a text such as `data.csv, line 7, column 'age'`."""
        column_name = self.names[column_index].strip()
        return f"{self.format_row_location(row_index)}, column {column_name!r}"

    def get_time_zone(self, column_index: int) -> str | None:
        """Return the name of a column's time zone, in a format that stores one."""
        return None

    @abstractmethod
    def count_rows(self) -> int:
        """Count the rows without parsing them. Titles and blank lines may be included."""

    @abstractmethod
    def _read_chunks(self, column_indices: Sequence[int]) -> Iterator[TableChunk]: ...

    def _report_empty_row(self, line_number: int, has_ids: bool) -> None:
        """Skipping a row shifts later row indices, which matters unless --id names the rows."""
        if not self._has_empty_rows:
            self._has_empty_rows = True
            message = (
                f"{self.name}: rows with nothing in any cell, such as {self.row_noun} "
                f"{line_number}, were skipped"
            )
            if has_ids:
                self.notes.append(f"{message}.")
            else:
                self.warnings.append(f"{message} and have no position. Name rows with --id.")

    def _record_last_row(self, first_text: str) -> None:
        self.totals_label = first_text if _TOTALS_PATTERN.match(first_text) else None
