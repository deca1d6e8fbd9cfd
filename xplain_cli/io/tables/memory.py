"""In-memory tables: pandas and polars frames, Arrow tables and 2-D numpy arrays.

Each column is converted to Arrow and then normalized like a Parquet column, so a frame gives the
same feature matrix as its file. The caller's object is never modified.
"""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from xplain_cli.exceptions import InputError
from xplain_cli.io.tables.arrays import build_array, make_column_type_error, normalize_array
from xplain_cli.io.tables.table_file import TableChunk, TableFile

_ROWS_PER_CHUNK = 2**16
_CONTAINER_TYPES = {list, tuple, set, dict, np.ndarray}


class MemorySource:
    """The columns of an in-memory table. `name` identifies the table in messages."""

    def __init__(self, table: Any, name: str) -> None:
        self.name = name
        self.has_names = not isinstance(table, np.ndarray)
        self.index_columns: set[int] = set()
        """Indices of the columns that are named levels of a pandas index. They come last."""
        if isinstance(table, np.ndarray):
            if table.ndim != 2:
                raise InputError(
                    f"{name} must be an array of rows × columns; got shape {table.shape}."
                )
            table = pd.DataFrame(table, copy=False)
        if isinstance(table, pd.DataFrame):
            self.names = list(map(str, table.columns))
            self._columns = [series.array for _, series in table.items()]
            for level, label in enumerate(table.index.names):
                if label is not None and str(label) not in self.names:
                    self.index_columns.add(len(self.names))
                    self.names.append(str(label))
                    self._columns.append(table.index.get_level_values(level).array)
        else:
            table = _import_arrow_table(table, name)
            self.names, self._columns = table.column_names, table.columns
        self.row_count = len(table)

    @cached_property
    def sha256(self) -> str:
        """A digest of the column names and values, independent of the memory layout."""
        digest = hashlib.sha256(repr((self.names, self.row_count)).encode())
        for column_index in range(len(self.names)):
            with suppress(InputError):  # A column that cannot be read affects no result.
                for rows in self.iter_row_ranges():
                    for buffer in _serialize_array(self.read_column(column_index, rows)):
                        digest.update(buffer)
        return digest.hexdigest()

    def iter_row_ranges(self) -> Iterator[range]:
        """Yield the row indices of each chunk."""
        for start in range(0, self.row_count, _ROWS_PER_CHUNK):
            yield range(start, min(start + _ROWS_PER_CHUNK, self.row_count))

    def read_column(self, column_index: int, rows: range) -> pa.Array:
        """Return `rows` of one column as integers, floats or strings."""
        values, column_name = self._columns[column_index], self.names[column_index]
        values = values[rows.start : rows.stop]
        if isinstance(values, pa.ChunkedArray):
            return normalize_array(values.combine_chunks(), self.name, column_name)
        return _convert_pandas_array(values, self.name, column_name)

    def get_time_zone(self, column_index: int) -> str | None:
        """Return the name of the time zone in a column's type, if it has one."""
        column = self._columns[column_index]
        with suppress(pa.ArrowException, TypeError):
            is_arrow = isinstance(column, pa.ChunkedArray)
            return getattr((column if is_arrow else pa.array(column[:0])).type, "tz", None)
        return None


class MemoryTable(TableFile):
    """Reads a `MemorySource`. Rows are numbered from 0, as in a Parquet file."""

    row_noun = "row"
    distinguishes_nulls = True

    def __init__(self, source: MemorySource) -> None:
        super().__init__(source.name, source.names)
        self._source = source
        self.has_names, self.index_columns = source.has_names, source.index_columns

    def get_time_zone(self, column_index: int) -> str | None:
        return self._source.get_time_zone(column_index)

    def count_rows(self) -> int:
        return self._source.row_count

    def _read_chunks(self, column_indices: Sequence[int]) -> Iterator[TableChunk]:
        for rows in self._source.iter_row_ranges():
            yield TableChunk([self._source.read_column(j, rows) for j in column_indices], rows)


def _import_arrow_table(table: Any, name: str) -> pa.Table:
    """Import any table that implements the Arrow C stream interface, without copying it."""
    if hasattr(table, "__arrow_c_stream__"):
        with suppress(pa.ArrowException, TypeError):  # A single column has the interface too.
            return pa.table(table)
    raise InputError(
        f"{name} must be a path, a pandas or polars DataFrame, an Arrow table or a 2-D numpy "
        f"array; got {type(table).__name__}."
    )


def _convert_pandas_array(values: Any, table_name: str, column_name: str) -> pa.Array:
    """Convert a pandas extension array. Values that Arrow has no type for go through Python."""
    if isinstance(values, pd.Categorical):
        categories = _convert_pandas_array(values.categories.array, table_name, column_name)
        return categories.take(pa.array(values.codes, mask=values.codes < 0))
    if isinstance(values, pd.arrays.NumpyExtensionArray) and values.dtype.name != "string":
        values = np.asarray(values)
    # Arrow infers a type from the first objects, and would coerce the others to it.
    if values.dtype != object or pd.api.types.infer_dtype(values) == "string":
        with suppress(pa.ArrowException, TypeError):
            array = pa.array(values, from_pandas=True)
            array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
            if not isinstance(array, pa.ExtensionArray):  # intervals and periods
                return normalize_array(array, table_name, column_name)
    objects = np.array(values, dtype=object)
    objects[np.asarray(pd.isna(values))] = None
    scalars = [value.item() if isinstance(value, np.number) else value for value in objects]
    if containers := _CONTAINER_TYPES.intersection(map(type, scalars)):
        raise make_column_type_error(table_name, column_name, containers.pop().__name__)
    return build_array(scalars)


def _serialize_array(values: pa.Array) -> Iterator[Any]:
    """Yield buffers that together identify the values of a normalized array."""
    yield str(values.type).encode()
    yield values.is_null().to_numpy(zero_copy_only=False)
    present = values.drop_null()
    if not pa.types.is_string(values.type):
        yield present.to_numpy()
    elif len(present):
        yield pc.binary_length(present).to_numpy()
        yield pc.binary_join(pa.ListArray.from_arrays([0, len(present)], present), "")[
            0
        ].as_buffer()
