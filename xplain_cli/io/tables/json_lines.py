"""JSON Lines tables: one object for each row. An absent key is a missing value."""

import json
from collections.abc import Iterator, Sequence
from itertools import batched, islice
from typing import Any

import numpy as np

from xplain_cli.data.names import normalize_name
from xplain_cli.data.options import DataOptions
from xplain_cli.exceptions import InputError
from xplain_cli.io.tables.arrays import build_array
from xplain_cli.io.tables.file_source import FileSource, read_line
from xplain_cli.io.tables.table_file import MAX_COLUMNS, TableChunk, TableFile

_MIN_HEADER_RECORDS = 1000
_VALUES_PER_CHUNK = 100_000

type _Record = tuple[int, dict[str, Any]]


class JsonLinesTable(TableFile):
    """A JSON Lines file, whose columns are the keys of its objects."""

    def __init__(
        self, source: FileSource, expected_names: Sequence[str], options: DataOptions
    ) -> None:
        self.source, self._encoding = source, options.encoding
        super().__init__(
            source.name, _find_names(_read_records(source, self._encoding), expected_names)
        )

    def count_rows(self) -> int:
        return self.source.line_count - 1

    def _read_chunks(self, column_indices: Sequence[int]) -> Iterator[TableChunk]:
        chunk_size = max(1, _VALUES_PER_CHUNK // max(1, len(self.names)))
        records = _read_records(self.source, self._encoding)
        for batch in batched(records, chunk_size, strict=False):
            columns = [build_array(self._get_values(batch, self.names[j])) for j in column_indices]
            yield TableChunk(columns, np.array([line_number for line_number, _ in batch]))
            self.source.report_progress()

    def _get_values(self, records: Sequence[_Record], name: str) -> list[Any]:
        values = [record.get(name) for _, record in records]
        if {list, dict} & set(map(type, values)):
            line_number = next(n for n, record in records if type(record.get(name)) in (list, dict))
            raise InputError(
                f"{self.name}, line {line_number}: {name!r} holds a list or an object. Write one "
                "flat object for each row, as to_json(orient='records', lines=True) does."
            )
        return values


def is_json_lines(source: FileSource, encoding: str) -> bool:
    """Return whether the first non-blank line is a complete JSON object."""
    if not source.first_bytes.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"{"):
        return False
    try:
        return any(islice(_read_records(source, encoding), 1))
    except InputError:
        return False


def _find_names(records: Iterator[_Record], expected_names: Sequence[str]) -> list[str]:
    """Collect the keys of the first records, and of more until all `expected_names` are found."""
    names: dict[str, Any] = {}
    absent_keys = set(map(normalize_name, expected_names))
    for count, (_, record) in enumerate(records, 1):
        if not record.keys() <= names.keys():
            absent_keys -= set(map(normalize_name, record))
            # Writers that omit nulls show the column order only in their fullest records.
            names = record | names if len(record) > len(names) else names | record
        if len(names) > MAX_COLUMNS or (count >= _MIN_HEADER_RECORDS and not absent_keys):
            break
    return list(names)


def _read_records(source: FileSource, encoding: str) -> Iterator[_Record]:
    with source.open_text(encoding) as text:
        for line_number, line in enumerate(iter(lambda: read_line(text, source.name), ""), 1):
            if line.isspace():
                continue
            try:
                record = json.loads(line.removeprefix("\ufeff"))
            except ValueError, RecursionError:
                record = None
            if not isinstance(record, dict):
                raise InputError(
                    f"{source.name}, line {line_number} is not a JSON object. Correct or remove it."
                )
            yield line_number, record
