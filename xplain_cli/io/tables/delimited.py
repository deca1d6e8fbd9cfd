"""Delimited text. Arrow parses regular blocks, and the `csv` module parses any others."""

import csv
import io
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from xplain_cli import parallel
from xplain_cli.data.options import DataOptions
from xplain_cli.exceptions import InputError
from xplain_cli.io.tables.dialect import allow_long_fields, detect_dialect
from xplain_cli.io.tables.file_source import (
    MAX_LINE_LENGTH,
    FileSource,
    make_encoding_error,
    read_line,
)
from xplain_cli.io.tables.table_file import TableChunk, TableFile

type _Block = tuple[str, list[pa.Array] | None]
"""Whole lines, and their columns if Arrow can parse them."""

_BLOCK_SIZE = 500_000
_COLUMNS_PER_BLOCK_STEP, _ROWS_PER_BLOCK_STEP = 25, 100_000
_MAX_ROW_STEPS = 3
_HEAD_LINES, _HEAD_CHARACTERS = 100, 200_000


class DelimitedTable(TableFile):
    """A CSV file with any separator, read in blocks of lines."""

    def __init__(
        self, source: FileSource, expected_names: Sequence[str], options: DataOptions
    ) -> None:
        self.source = source
        self._encoding, self._has_ids = options.encoding, options.id is not None
        self._dialect = detect_dialect(
            _read_head_lines(source, options), expected_names, options, source.name
        )
        self.separator = self._dialect.separator
        super().__init__(source.name, self._dialect.names)
        self._named_column_count = max(j + 1 for j, name in enumerate(self.names) if name.strip())
        self._is_space_padded = self._named_column_count > 1 and all(
            name[:1] == " " for name in self.names[1 : self._named_column_count]
        )

    def count_rows(self) -> int:
        return self.source.line_count - 1

    def _read_chunks(self, column_indices: Sequence[int]) -> Iterator[TableChunk]:
        with self.source.open_text(self._encoding) as text:
            for _ in range(self._dialect.skipped_line_count):
                text.readline()
            blocks = parallel.iter_in_threads(
                lambda block: (block, self._parse_with_arrow(block)),
                self._iter_blocks(text),
                self.count_rows(),
            )
            for chunk in self._parse_blocks(blocks, self._dialect.skipped_line_count + 1):
                chunk = self._drop_empty_rows(chunk)
                self._detect_totals_row(chunk)
                yield TableChunk([chunk.columns[j] for j in column_indices], chunk.line_numbers)
                self.source.report_progress()

    def _parse_blocks(self, blocks: Iterator[_Block], line_number: int) -> Iterator[TableChunk]:
        """Yield the rows of `blocks`, which start at `line_number`."""
        for block, columns in blocks:
            while block:
                line_count, rest = block.count("\n") + (not block.endswith("\n")), ""
                lines = range(line_number, line_number + line_count)
                chunk = None if columns is None else _add_line_numbers(columns, block, lines)
                if chunk is None:
                    chunk, line_count, rest = self._parse_with_csv_module(block, lines, blocks)
                yield chunk
                line_number += line_count
                block, columns = rest, self._parse_with_arrow(rest) if rest else None

    def _iter_blocks(self, text: io.TextIOWrapper) -> Iterator[str]:
        """Yield the rest of `text` in blocks of whole lines."""
        # Small blocks reuse memory. Wide tables need larger ones to cover the cost per column, and
        # long tables to cover that of passing each column to a thread.
        step_count = len(self.names) // _COLUMNS_PER_BLOCK_STEP
        step_count += min(self.count_rows() // _ROWS_PER_BLOCK_STEP, _MAX_ROW_STEPS)
        block_size = min(_BLOCK_SIZE * (1 + step_count), MAX_LINE_LENGTH)
        prefix = "" if self._dialect.skipped_line_count else "\ufeff"
        while block := text.read(block_size):
            yield (block + read_line(text, self.name, block)).removeprefix(prefix)
            prefix = ""

    def _parse_with_arrow(self, block: str) -> list[pa.Array] | None:
        """Return the columns of `block`, or None unless every row has the usual field count."""
        field_count, content = self._dialect.field_count, block.encode(errors="replace")
        if not self._named_column_count <= field_count <= 2 * len(self.names):
            return None
        names = [str(j) for j in range(field_count)]
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(content),
                arrow_csv.ReadOptions(
                    column_names=names, use_threads=False, block_size=len(content) + 1
                ),
                arrow_csv.ParseOptions(delimiter=self.separator),
                arrow_csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        columns = [column.combine_chunks() for column in table.columns]
        extra_columns = columns[len(self.names) :]
        if any(column.null_count < len(column) for column in extra_columns):
            return None
        if '"' in block and "\n" in (columns[-1][-1].as_py() or ""):  # A quote is still open.
            return None
        if block[block.rfind("\n") + 1 :].count('"') % 2:  # The file may end inside a quote.
            return None
        return columns + [pa.nulls(len(table), pa.string())] * (len(self.names) - field_count)

    @allow_long_fields()
    def _parse_with_csv_module(
        self, block: str, lines: range, following_blocks: Iterator[_Block]
    ) -> tuple[TableChunk, int, str]:
        """Parse `block`, whose last quoted field may extend into `following_blocks`.

        Also return the number of lines consumed, and the unread rest of the last block used.
        """
        consumed_lines: list[str] = []
        unread = io.StringIO()

        def iter_lines() -> Iterator[str]:
            nonlocal unread
            for text, _ in chain([(block, None)], following_blocks):
                unread = io.StringIO(text)
                for line in unread:
                    consumed_lines.append(line)
                    yield line
            consumed_lines.append("")

        reader = csv.reader(
            iter_lines(), delimiter=self.separator, skipinitialspace=self._is_space_padded
        )
        rows, row_lines = [], []
        while reader.line_num < len(lines):
            line = lines.start + reader.line_num
            consumed_lines.clear()
            try:
                fields = next(reader)
                if (
                    len(consumed_lines) > 1
                ):  # A stray quote would silently merge the following rows.
                    list(csv.reader(consumed_lines, reader.dialect, strict=True))
            except csv.Error as error:
                raise InputError(
                    f"{self.name}, line {line}: a quote opens a field and is not closed properly. "
                    'Close it, or write a quote inside a quoted field as "".'
                ) from error
            if len(fields) > 1 or consumed_lines[0].strip():
                rows.append(self._normalize_field_count(fields, line))
                row_lines.append(line)
        field_columns = zip(*rows, strict=True) if rows else [()] * len(self.names)
        columns = [
            pa.array([field or None for field in column], pa.string()) for column in field_columns
        ]
        return (
            TableChunk(columns, np.array(row_lines, dtype=np.intp)),
            reader.line_num,
            unread.read(),
        )

    def _normalize_field_count(self, fields: list[str], line_number: int) -> list[str]:
        column_count = len(self.names)
        if len(fields) == column_count:
            return fields
        is_too_short = len(fields) < self._named_column_count and "".join(fields).strip()
        if is_too_short or "".join(fields[column_count:]).strip():
            raise InputError(
                f"{self.name}, line {line_number} has {len(fields)} "
                f"field{'s' * (len(fields) != 1)}, but the header names "
                f"{self._named_column_count}. Correct or remove the line, and put quotes around "
                f"fields that contain {self.separator!r}. If that is not the separator, pass "
                "--separator."
            )
        return (fields + [""] * column_count)[:column_count]

    def _drop_empty_rows(self, chunk: TableChunk) -> TableChunk:
        empty_indices = np.arange(len(chunk.line_numbers))
        for column in chunk.columns:
            values = column if len(empty_indices) == len(column) else column.take(empty_indices)
            # In a table of one column, "" is how a missing value is written.
            is_blank = pc.utf8_is_space(values).fill_null(self._named_column_count > 1)
            empty_indices = empty_indices[is_blank.to_numpy(zero_copy_only=False)]
            if not len(empty_indices):
                return chunk
        kept_indices = np.setdiff1d(np.arange(len(chunk.line_numbers)), empty_indices)
        if len(kept_indices) and empty_indices[0] < kept_indices[-1]:
            self._report_empty_row(chunk.line_numbers[empty_indices[0]], self._has_ids)
        return TableChunk(
            [column.take(kept_indices) for column in chunk.columns],
            np.asarray(chunk.line_numbers)[kept_indices],
        )

    def _detect_totals_row(self, chunk: TableChunk) -> None:
        if len(chunk.line_numbers):
            first_text = next(filter(None, (column[-1].as_py() for column in chunk.columns)), "")
            self._record_last_row(first_text)


def _add_line_numbers(columns: list[pa.Array], block: str, lines: range) -> TableChunk | None:
    """Return the `columns` of `block` as a chunk, or None unless each row is one line."""
    row_count = len(columns[0])
    if row_count == len(lines):
        return TableChunk(columns, lines)
    nonempty_lines = np.flatnonzero(list(map(bool, block.split("\n")))) + lines.start
    return TableChunk(columns, nonempty_lines) if row_count == len(nonempty_lines) else None


def _read_head_lines(source: FileSource, options: DataOptions) -> list[str]:
    lines: list[str] = []
    character_count, min_line_count = 0, (options.header_line or 0) + 8
    with source.open_text(options.encoding) as text:
        while len(lines) < min_line_count or (
            len(lines) < _HEAD_LINES and character_count < _HEAD_CHARACTERS
        ):
            if not (line := read_line(text, source.name)):
                break
            lines.append(line.removeprefix("\ufeff"))
            character_count += len(line)
            if character_count > MAX_LINE_LENGTH and len(lines) > min_line_count - 7:
                break
    if lines and "\0" in lines[0]:
        raise make_encoding_error(source.name, options.encoding)
    return lines
