"""Writing and reading the rows file of --format: JSON Lines, CSV or Parquet."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa

from xplain_cli import parallel
from xplain_cli.io.results.encoding import encode_jsonl, iter_row_batches
from xplain_cli.io.results.spreadsheet import escape_formulas, unescape_formula
from xplain_cli.results.flattening import FlatSchema, apply_inferred_schema

type _TextEncoder = Callable[[list[Any]], list[Any]]

_ROW_GROUP_BYTES = 16 << 20
_CSV_BLOCK_BYTES = 64 << 20  # Arrow cannot parse a line that is longer than its block
_ARROW_TYPES = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.string()}


def write_rows(stream: BinaryIO, format: str, rows: Sequence[Any], features: Sequence[str]) -> None:
    """Write `rows` to the seekable `stream`, one batch at a time."""
    if format == "jsonl":
        stream.writelines(encode_jsonl(rows))
        return

    def write_table(flat_schema: FlatSchema) -> None:
        stream.seek(0)
        stream.truncate()
        (_write_csv if format == "csv" else _write_parquet)(stream, flat_schema, rows)

    apply_inferred_schema(write_table, lambda: iter_row_batches(rows), features)


def read_columns(path: Path) -> dict[str, list[Any]]:
    """Read the columns of a CSV or Parquet rows file, with the types that they were written in."""
    content = pa.py_buffer(path.read_bytes())
    if path.suffix == ".csv":
        return _read_csv(content)
    from pyarrow import parquet

    return parquet.ParquetFile(pa.BufferReader(content)).read().to_pydict()


def _write_csv(stream: BinaryIO, flat_schema: FlatSchema, rows: Sequence[Any]) -> None:
    from pyarrow import csv

    schema = _build_arrow_schema(flat_schema, escape_formulas)
    # Arrow quotes all text, so a spreadsheet that splits at `;` finds no new field inside it.
    with csv.CSVWriter(stream, schema) as writer:
        batches = _iter_record_batches(flat_schema, rows, schema, escape_formulas)
        parallel.consume_in_thread(writer.write, batches)


def _write_parquet(stream: BinaryIO, flat_schema: FlatSchema, rows: Sequence[Any]) -> None:
    from pyarrow import parquet

    schema = _build_arrow_schema(flat_schema, list)
    dictionary_columns = [
        column.name for column in schema if column.type != pa.float64() and column.name != "id"
    ]
    with parquet.ParquetWriter(stream, schema, use_dictionary=dictionary_columns) as writer:
        batches = _iter_record_batches(flat_schema, rows, schema, list)
        parallel.consume_in_thread(writer.write_table, _iter_row_groups(batches))


def _iter_row_groups(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.Table]:
    row_group, byte_count = [], 0
    for batch in batches:
        row_group.append(batch)
        byte_count += batch.nbytes
        if byte_count >= _ROW_GROUP_BYTES:
            yield pa.Table.from_batches(row_group)
            row_group, byte_count = [], 0
    if row_group:
        yield pa.Table.from_batches(row_group)


def _build_arrow_schema(flat_schema: FlatSchema, encode_text: _TextEncoder) -> pa.Schema:
    types = [_ARROW_TYPES[value_type] for value_type in flat_schema.types]
    fields = list(zip(encode_text(flat_schema.names), types, strict=True))
    return pa.schema(fields or {"id": pa.string()})


def _iter_record_batches(
    flat_schema: FlatSchema, rows: Sequence[Any], schema: pa.Schema, encode_text: _TextEncoder
) -> Iterator[pa.RecordBatch]:
    text_indices = [index for index, kind in enumerate(flat_schema.types) if kind is str]
    for columns in flat_schema.iter_columns(iter_row_batches(rows)):
        for index in text_indices:
            texts = [None if value is None else str(value) for value in columns[index]]
            columns[index] = encode_text(texts)
        yield pa.record_batch(columns, schema=schema)


def _read_csv(content: pa.Buffer) -> dict[str, list[Any]]:
    """Only its quotes distinguish the label "1" from the label 1, and Arrow does not report them.

    Arrow does apply `null_values` to unquoted fields only. So a second pass takes one value of each
    column as null, and the columns that gain no null are text.
    """
    from pyarrow import csv

    options = {
        "read_options": csv.ReadOptions(block_size=_CSV_BLOCK_BYTES),
        "parse_options": csv.ParseOptions(newlines_in_values=True),
    }
    with csv.open_csv(pa.BufferReader(content), **options) as reader:
        names = reader.schema.names

    def read_strings(null_values: list[str]) -> pa.Table:
        conversion = csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=["", *null_values],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        )
        return csv.read_csv(pa.BufferReader(content), convert_options=conversion, **options)

    table = read_strings([])
    first_values = {value for column in table.columns for value in _get_first_number(column)}
    probe_table = read_strings(list(first_values))
    return {
        name: _convert_csv_column(column, is_quoted=probe.null_count == column.null_count)
        for name, column, probe in zip(names, table.columns, probe_table.columns, strict=True)
    }


def _get_first_number(column: pa.ChunkedArray) -> list[str]:
    """Return the first non-null value, unless it is too long to be a number or a boolean."""
    return [value for value in column.drop_null()[:1].to_pylist() if len(value) < 40]


def _convert_csv_column(column: pa.ChunkedArray, is_quoted: bool) -> list[Any]:
    for arrow_type in () if is_quoted else (pa.int64(), pa.float64(), pa.bool_()):
        with suppress(pa.ArrowInvalid):
            return column.cast(arrow_type).to_pylist()
    return [text and unescape_formula(text) for text in column.to_pylist()]
