"""The values of any column of a table, whether or not the model takes it."""

import math
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Protocol

import numpy as np

from xplain_cli.data.columns import Column, Floats, Ints, to_json_scalar
from xplain_cli.exceptions import OptionError, format_list

_EPOCH = datetime(1970, 1, 1)


@dataclass(frozen=True)
class ColumnValues:
    """One column. `values` has one entry per row, encoded as in a feature matrix."""

    column: Column
    values: Floats

    def select_rows(self, rows: Ints | slice) -> ColumnValues:
        """Return the values at the indices `rows`."""
        return replace(self, values=self.values[rows])

    def to_ordered(self, flag: str) -> ColumnValues:
        """Return the column as numbers or dates, converting categories that are either.

        Raise OptionError, on behalf of the option `flag`, if a category is neither.
        """
        column = self.column
        if column.kind != "category":
            return self
        texts = [str(to_json_scalar(category)) for category in column.categories]
        for kind in ("number", "date"):
            ordered = Column(column.name, column.key, kind)
            numbers = np.array([_parse_scalar(text, ordered) for text in texts] + [np.nan])
            if not np.isnan(numbers[:-1]).any():
                codes = np.nan_to_num(self.values, nan=-1).astype(np.intp)
                decimals = 0 if (numbers[:-1] % 1 == 0).all() else ordered.decimals
                return ColumnValues(replace(ordered, decimals=decimals), numbers[codes])
        number_column = Column(column.name, column.key)
        examples = [text for text in texts if math.isnan(_parse_scalar(text, number_column))]
        raise OptionError(
            f"{flag} needs numbers or dates, and {column.name!r} has the categories "
            f"{format_list(examples, 5)}. If one means a missing value, pass it to --missing."
        )


class ColumnSource(Protocol):
    """A table whose columns are read on demand."""

    @property
    def column_names(self) -> list[str]:
        """The names of all columns, in the table's order."""

    def find_column_name(self, name: str) -> str | None:
        """Return the table's spelling of `name`, or None if it has no such column."""

    def read_column(self, name: str, flag: str) -> ColumnValues:
        """Return every row of the column `name`, which the option `flag` gave."""


def parse_ordered_value(text: str, column: Column, flag: str) -> float:
    """Encode `text`, from the option `flag`, as a value of a number or date `column`."""
    value = _parse_scalar(text, column)
    if math.isnan(value):
        expected = "a date such as 2024-01-31" if column.kind == "date" else "a number such as 2.5"
        raise OptionError(f"{flag}: {column.name!r} needs {expected}; got {text.strip()!r}.")
    return value


def _parse_scalar(text: str, column: Column) -> float:
    """Return the encoded number or ISO 8601 date, or NaN if `text` is invalid."""
    text = text.strip()
    try:
        if column.kind != "date":
            return float({"true": "1", "false": "0"}.get(text.lower(), text))
        timestamp = datetime.fromisoformat(text)
    except ValueError:
        return math.nan
    if timestamp.tzinfo and column.time_zone:
        timestamp = timestamp.astimezone(column.time_zone)
    return (timestamp.replace(tzinfo=None) - _EPOCH).total_seconds()
