"""Converting typed columns to the arrays of a `TableChunk`: integers, floats or strings."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, time, timedelta
from typing import Any

import pandas as pd
import pyarrow as pa

from xplain_cli.exceptions import InputError

_THOUSANDS_PATTERN = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


def normalize_array(values: pa.Array, table_name: str, column_name: str) -> pa.Array:
    """Keep an Arrow array of numbers, and cast any other to strings. Raise for a nested type."""
    if pa.types.is_dictionary(values.type):
        return normalize_array(values.dictionary, table_name, column_name).take(values.indices)
    if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
        return values
    if pa.types.is_duration(values.type):  # Arrow's cast would drop the unit.
        return build_array(values.to_pylist())
    try:
        return values.cast(pa.string())
    except pa.ArrowException as error:
        raise make_column_type_error(table_name, column_name, values.type) from error


def make_column_type_error(table_name: str, column_name: str, value_type: object) -> InputError:
    """Make the error for a column whose values are not scalars."""
    return InputError(
        f"{table_name}: column {column_name!r} must hold one number, text or date in each row; "
        f"got {value_type}."
    )


def build_array(values: Sequence[Any]) -> pa.Array:
    """Build an array from Python scalars, with None for a missing value.

    Numbers stay numbers. Any other column becomes the text that pandas writes to a CSV file.
    """
    types = set(map(type, values)) - {type(None)}
    if types <= {str}:
        return pa.array(values, pa.string())
    if types <= {int, float}:
        with suppress(OverflowError, pa.ArrowInvalid):  # An integer is out of the type's range.
            return pa.array(values, pa.float64() if float in types else pa.int64())
    if datetime in types and all(
        value.time() == time() and value.tzinfo is None
        for value in values
        if type(value) is datetime
    ):
        values = [value.date() if type(value) is datetime else value for value in values]
    texts = [None if value is None else _format_value(value) for value in values]
    return pa.array(texts, pa.string())


def _format_value(value: Any) -> str:
    text = str(pd.Timedelta(value) if isinstance(value, timedelta) else value)
    # A fourth decimal keeps the number 1.125 from being read as the ambiguous text 1.125.
    return f"{text}0" if type(value) is float and _THOUSANDS_PATTERN.fullmatch(text) else text
