"""Parquet tables: one file, or a directory of parts."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from xplain_cli.exceptions import InputError, format_list
from xplain_cli.io.tables.arrays import normalize_array
from xplain_cli.io.tables.file_source import FileSource
from xplain_cli.io.tables.table_file import TableChunk, TableFile
from xplain_cli.parallel import report_progress

_VALUES_PER_CHUNK = 1_000_000


class ParquetTable(TableFile):
    """A Parquet file or directory. Partition keys are columns."""

    row_noun = "row"

    def __init__(self, source: FileSource) -> None:
        self.source, self._row_count = source, 0
        self._types: dict[str, pa.DataType] = {}
        names: list[str] = []
        for _, file, partition in self._open_parts():
            schema = file.schema_arrow
            self._row_count += file.metadata.num_rows
            self._types = dict(zip(schema.names, schema.types, strict=True)) | self._types
            known_names = set(names)
            names += [name for name in schema.names if name not in known_names]
            names += [
                key for key in partition if key not in known_names and key not in schema.names
            ]
        partition_keys = set(names) - self._types.keys()
        # Partitioning removes its keys from the files. Only pandas records where they were.
        columns = (schema.pandas_metadata or {}).get("columns", []) if partition_keys else []
        order = {column["field_name"]: index for index, column in enumerate(columns)}
        is_ordered = order.keys() >= set(names)
        super().__init__(source.name, sorted(names, key=order.__getitem__) if is_ordered else names)
        if not is_ordered:
            self.unordered_columns = {names.index(key) for key in partition_keys}

    def get_time_zone(self, column_index: int) -> str | None:
        return getattr(self._types.get(self.names[column_index]), "tz", None)

    def count_rows(self) -> int:
        return self._row_count

    def _open_parts(self) -> Iterator[tuple[str, parquet.ParquetFile, dict[str, str | None]]]:
        """Yield each part's name, file and partition values. One file is open at a time."""
        parts: list[tuple[str, Any, Any]] = [
            (str(part.path), part.path, part.partition) for part in self.source.parts
        ] or [(self.source.name, self.source.open_binary(), {})]
        for name, content, partition in parts:
            with (
                _translate_parquet_errors(name),
                parquet.ParquetFile(content, pre_buffer=False) as file,
            ):
                yield name, file, partition

    def _read_chunks(self, column_indices: Sequence[int]) -> Iterator[TableChunk]:
        names = [self.names[column_index] for column_index in column_indices]
        chunk_size, start = max(1024, _VALUES_PER_CHUNK // len(names)), 0
        for part_name, file, partition in self._open_parts():
            stored_names = set(names).intersection(file.schema_arrow.names)
            missing_names = [
                name for name in names if name not in stored_names and name not in partition
            ]
            if missing_names and file.metadata.num_rows:
                raise InputError(
                    f"{part_name} lacks columns that other parts have: "
                    f"{format_list(missing_names)}. Give a directory that holds only the parts of "
                    "one table."
                )
            with _translate_parquet_errors(part_name):
                for batch in file.iter_batches(chunk_size, columns=stored_names, use_threads=False):
                    columns = [
                        normalize_array(batch.column(name), self.name, name)
                        if name in stored_names
                        else pa.repeat(pa.scalar(partition[name], pa.string()), len(batch))
                        for name in names
                    ]
                    yield TableChunk(columns, range(start, start + len(batch)))
                    start += len(batch)
                    report_progress(f"Reading {self.name}", start, self._row_count)


@contextmanager
def _translate_parquet_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, KeyError) as error:
        raise InputError(
            f"{name} does not read as Parquet ({error}). Copy or export it again."
        ) from error
