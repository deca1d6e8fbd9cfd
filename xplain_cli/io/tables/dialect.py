"""Detecting the separator and the header line of delimited text."""

import csv
import re
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from xplain_cli.data.names import normalize_name
from xplain_cli.data.options import DataOptions
from xplain_cli.exceptions import InputError
from xplain_cli.io.tables.file_source import MAX_LINE_LENGTH

_SEPARATORS = ",;\t|"
_CONTENT = re.compile(rf"[^\s{_SEPARATORS}]")
_NUMBER = re.compile(r"\s*[-+]?[\d.,]*\d([eE][-+]?\d+)?\s*")
_MARKUP = re.compile(r'[\s\[]*\{\s*"|\s*<(!doctype|html|\?xml)', re.IGNORECASE)
_FIELD_SIZE_LOCK = threading.RLock()


@dataclass(frozen=True)
class CsvDialect:
    """The layout of one text table. `names` are the fields of its header."""

    separator: str
    names: list[str]
    skipped_line_count: int
    """The number of lines before the first row."""
    field_count: int
    """The most common field count. Trailing separators make it differ from the header's."""


@dataclass(frozen=True)
class _Record:
    fields: list[str]
    first_line: int
    last_line: int

    @property
    def nonblank_indices(self) -> set[int]:
        return {j for j, text in enumerate(self.fields) if text.strip()}


@contextmanager
def allow_long_fields() -> Iterator[None]:
    """Raise the `csv` module's field size limit, which is process-wide, and then restore it."""
    with _FIELD_SIZE_LOCK:
        previous_limit = csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE_LENGTH))
        try:
            yield
        finally:
            csv.field_size_limit(previous_limit)


def detect_dialect(
    lines: Sequence[str], expected_names: Sequence[str], options: DataOptions, table_name: str
) -> CsvDialect:
    """Detect the dialect from the first `lines`: by `expected_names`, or else by field counts."""
    records_by_separator = {
        candidate: _parse_records(lines, candidate)
        for candidate in _get_candidate_separators(options)
    }
    if options.header_line:
        records_by_separator = {
            candidate: [record for record in records if record.first_line >= options.header_line]
            for candidate, records in records_by_separator.items()
        }
    records_by_separator = {
        candidate: records for candidate, records in records_by_separator.items() if records
    }
    if not records_by_separator:
        range_text = f" from line {options.header_line} on" if options.header_line else ""
        raise InputError(
            f"{table_name} is empty{range_text}. Give a table with a header line and rows."
        )
    is_header_fixed = options.header_line is not None
    match_by_names = _find_header_by_names(records_by_separator, expected_names, is_header_fixed)
    if (
        not match_by_names
        and not is_header_fixed
        and any(map(_MARKUP.match, ["".join(lines[:3]), *lines[:3]]))
    ):
        raise InputError(
            f"{table_name} holds JSON or a web page, not a table. Give CSV, Parquet, xlsx, or JSON "
            "Lines with one object on every line."
        )
    separator, index = match_by_names or _find_header_by_shape(
        records_by_separator, is_header_fixed
    )
    header, *rows = records_by_separator[separator][index:]
    if options.header_line == 0:
        names = [
            str(j) if j <= max(header.nonblank_indices) else "" for j in range(len(header.fields))
        ]
        return CsvDialect(separator, names, 0, len(names))
    if not match_by_names and not is_header_fixed and _is_data_record(header):
        raise InputError(
            f"{table_name}, line {header.first_line} holds numbers where column names were "
            "expected. Pass --header-line 0 if the file has no header, or --header-line "
            f"{header.first_line} if these are the names."
        )
    return CsvDialect(
        separator, header.fields, header.last_line, _get_modal_field_count(rows or [header])
    )


def _get_candidate_separators(options: DataOptions) -> str:
    separator = "\t" if options.separator in ("tab", r"\t") else options.separator
    if separator is not None and (
        len(separator) != 1 or not separator.isascii() or separator in '"\r\n'
    ):
        raise InputError(
            "--separator must be one ASCII character other than a quote or a line end, or 'tab'; "
            f"got {separator!r}."
        )
    return separator or _SEPARATORS


@allow_long_fields()
def _parse_records(lines: Sequence[str], separator: str) -> list[_Record]:
    reader = csv.reader(lines, delimiter=separator)
    records, previous_line = [], 0
    for fields in reader:
        if _CONTENT.search("".join(fields)):
            records.append(_Record(fields, previous_line + 1, reader.line_num))
        previous_line = reader.line_num
    return records


def _find_header_by_names(
    records_by_separator: dict[str, list[_Record]],
    expected_names: Sequence[str],
    is_header_fixed: bool,
) -> tuple[str, int] | None:
    """Return the separator and the index of the record that has most of `expected_names`."""
    keys = set(map(normalize_name, expected_names))
    best_match, max_count = None, 0
    for separator, records in records_by_separator.items():
        for index, record in enumerate(records[:1] if is_header_fixed else records):
            if max_count == len(keys):
                return best_match
            if (count := len(keys.intersection(map(normalize_name, record.fields)))) > max_count:
                best_match, max_count = (separator, index), count
    return best_match


def _find_header_by_shape(
    records_by_separator: dict[str, list[_Record]], is_header_fixed: bool
) -> tuple[str, int]:
    """Return the separator that splits the rows evenly below the earliest header, and its index."""

    def rank_separator(separator: str) -> tuple[bool, bool, int, bool, int]:
        records = records_by_separator[separator]
        header = records[header_indices[separator]]
        field_count = _get_modal_field_count(records)
        has_several_fields = min(field_count, len(header.fields)) > 1
        return (
            not has_several_fields,
            abs(len(header.fields) - field_count) > 1,
            header.first_line,
            separator == ",",
            -field_count,
        )

    header_indices = {
        candidate: 0 if is_header_fixed else _find_first_complete_record(candidate_records)
        for candidate, candidate_records in records_by_separator.items()
    }
    separator = min(records_by_separator, key=rank_separator)
    if rank_separator(separator)[0]:
        separator = next(iter(records_by_separator))
    return separator, header_indices[separator]


def _find_first_complete_record(records: list[_Record]) -> int:
    """Return the index of the first record that names every non-empty column except an index."""
    field_count = _get_modal_field_count(records)
    used_indices = set().union(
        *(
            record.nonblank_indices
            for record in records[len(records) // 2 :]
            if len(record.fields) == field_count
        )
    )
    for index, record in enumerate(records[:-1]):
        if used_indices - {0} <= record.nonblank_indices:
            has_numbers = any(map(_NUMBER.fullmatch, record.fields))
            return 0 if has_numbers and not _has_default_integer_names(record) else index
    return 0


def _get_modal_field_count(records: Sequence[_Record]) -> int:
    # In a tie the last count wins, because title lines come first.
    return Counter(len(record.fields) for record in reversed(records)).most_common(1)[0][0]


def _is_data_record(record: _Record) -> bool:
    number_count = sum(bool(_NUMBER.fullmatch(text)) for text in record.fields)
    return number_count == len(record.nonblank_indices) and not _has_default_integer_names(record)


def _has_default_integer_names(record: _Record) -> bool:
    """Return whether the numbers are 0, 1, 2..., as pandas names the columns of an array."""
    numbers = [text.strip() for text in record.fields if _NUMBER.fullmatch(text)]
    return numbers == [str(j) for j in range(len(numbers))]
