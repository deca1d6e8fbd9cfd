"""Opening a table of any format, and reading a small one as strings."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from xplain_cli.data.options import DataOptions
from xplain_cli.exceptions import InputError
from xplain_cli.io.tables.delimited import DelimitedTable
from xplain_cli.io.tables.file_source import FileSource
from xplain_cli.io.tables.json_lines import JsonLinesTable, is_json_lines
from xplain_cli.io.tables.memory import MemorySource, MemoryTable
from xplain_cli.io.tables.sources import TableSource
from xplain_cli.io.tables.table_file import TableFile


@dataclass(frozen=True)
class StringTable:
    """Every column of a small table as strings. `path` identifies the table in messages."""

    path: str
    names: list[str]
    texts: list[pa.ChunkedArray]

    def __len__(self) -> int:
        return len(self.texts[0])


def open_table(
    source: TableSource, expected_names: Sequence[str], options: DataOptions
) -> TableFile:
    """Open `source`. `expected_names` help to find the header line, the sheet or the member."""
    if isinstance(source, MemorySource):
        return MemoryTable(source)
    if source.is_zip:
        from xplain_cli.io.tables.containers import open_contained_table

        return open_contained_table(source, expected_names, options, _open_single_table)
    return _open_single_table(source, expected_names, options)


def read_string_table(
    path: Path | FileSource, options: DataOptions, expected_names: Sequence[str] = ()
) -> StringTable:
    """Read every column of a table as strings, with "" for a missing value."""
    source = path if isinstance(path, FileSource) else FileSource(path)
    table = open_table(
        source, [*expected_names, *filter(None, (options.id, options.target))], options
    )
    chunks = [
        [column.cast(pa.string()).fill_null("") for column in chunk.columns]
        for chunk in table.iter_chunks(range(len(table.names)))
    ]
    texts = [pa.chunked_array(arrays) for arrays in zip(*chunks, strict=True)]
    return StringTable(table.name, [name.strip() for name in table.names], texts)


def _open_single_table(
    source: FileSource, expected_names: Sequence[str], options: DataOptions
) -> TableFile:
    if source.sheet is not None:
        raise InputError(
            f"{source.sheet_flag} applies to a workbook or a zip archive, and {source.name} is "
            "neither. Leave it out."
        )
    if source.is_parquet:
        from xplain_cli.io.tables.parquet import ParquetTable

        return ParquetTable(source)
    if is_json_lines(source, options.encoding):
        return JsonLinesTable(source, expected_names, options)
    return DelimitedTable(source, expected_names, options)
