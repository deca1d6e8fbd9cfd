"""Reading a table into a feature matrix in one pass, without holding its text in memory."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from xplain_cli import parallel
from xplain_cli.data.columns import Floats, Ints
from xplain_cli.io.tables.numbers import FieldExample, NumberReader
from xplain_cli.io.tables.separators import collect_decimal_separators, resolve_separators
from xplain_cli.io.tables.table_file import TableChunk, TableFile


class TextReader:
    """Reads one column as provisional codes, which `translate_codes` replaces after the scan."""

    def __init__(self, table: TableFile, column_index: int, null_text: str = "") -> None:
        self.table, self.column_index, self._null_text = table, column_index, null_text
        self._dictionaries: list[pa.Array] = []
        self._code_count = 0

    def read(self, values: pa.Array, start: int) -> Floats:
        """Return a provisional code for each of a chunk's `values`."""
        encoded = values.cast(pa.string()).fill_null(self._null_text).dictionary_encode()
        codes = encoded.indices.to_numpy() + float(self._code_count)
        self._dictionaries.append(encoded.dictionary)
        self._code_count += len(encoded.dictionary)
        return codes

    @property
    def texts(self) -> list[str]:
        """The unique texts, in the order of their first occurrence."""
        return self._merged_dictionary[0]

    def find_example(self, text_index: int, codes: Floats) -> FieldExample:
        """Return the first row whose provisional code denotes `texts[text_index]`."""
        row = int(np.argmax(codes == np.argmax(self._merged_dictionary[1] == text_index)))
        return FieldExample(row, self.texts[text_index])

    def translate_codes(self, codes: Floats, text_values: Floats) -> None:
        """Replace `codes` in place with `text_values`, which has one value for each of `texts`."""
        values_by_code = text_values[self._merged_dictionary[1]]
        for block in iter_blocks(codes):
            block[:] = values_by_code[block.astype(np.intp)]

    @cached_property
    def _merged_dictionary(self) -> tuple[list[str], Ints]:
        encoded = pa.concat_arrays(self._dictionaries).dictionary_encode()
        self._dictionaries.clear()
        return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()


ColumnReader = NumberReader | TextReader


class TableScan:
    """One table's feature matrix of rows × readers, and its unparsed `raw_columns`."""

    def __init__(
        self, table: TableFile, readers: Sequence[ColumnReader], raw_column_indices: Sequence[int]
    ) -> None:
        """Read one column with each of `readers`, and keep `raw_column_indices` unparsed."""
        self.table = table
        self.readers = list(readers)
        self.feature_matrix = np.empty((0, len(readers)))
        self.raw_columns: dict[int, list[pa.Array]] = {
            column_index: [] for column_index in raw_column_indices
        }
        row_count = 0
        for chunk in table.iter_chunks([*(r.column_index for r in readers), *self.raw_columns]):
            start, row_count = row_count, row_count + len(chunk.line_numbers)
            if not start:  # `iter_chunks` has now checked the table's size
                self.feature_matrix = np.empty((table.count_rows(), len(readers)))
            if row_count > len(self.feature_matrix):
                self.feature_matrix.resize((row_count, len(readers)), refcheck=False)
            self._read_columns(range(len(readers)), chunk, start)
            raw_chunks = chunk.columns[len(readers) :]
            for arrays, values in zip(self.raw_columns.values(), raw_chunks, strict=True):
                arrays.append(values)
        self.feature_matrix.resize((row_count, len(readers)), refcheck=False)

    def rescan_columns(self, readers: Mapping[int, ColumnReader]) -> None:
        """Read some columns of the feature matrix again, each with a new reader."""
        if not readers:
            return
        for j, reader in readers.items():
            self.readers[j] = reader
        start = 0
        for chunk in self.table.iter_chunks([reader.column_index for reader in readers.values()]):
            self._read_columns(list(readers), chunk, start)
            start += len(chunk.line_numbers)

    def _read_columns(self, feature_indices: Sequence[int], chunk: TableChunk, start: int) -> None:
        """Fill `feature_indices` of the rows from `start` with the leading columns of `chunk`."""
        rows = self.feature_matrix[start : start + len(chunk.line_numbers)]

        def read_column(index: int) -> None:
            j = feature_indices[index]
            rows[:, j] = self.readers[j].read(chunk.columns[index], start)

        list(parallel.iter_in_threads(read_column, range(len(feature_indices)), len(rows)))

    @property
    def number_readers(self) -> dict[int, NumberReader]:
        return {
            j: reader for j, reader in enumerate(self.readers) if isinstance(reader, NumberReader)
        }

    @property
    def decimal_separators(self) -> set[str]:
        return collect_decimal_separators(list(self.number_readers.values()))

    def read_raw_column(self, reader: ColumnReader) -> Floats:
        """Parse the raw column of `reader`, and return one value per row."""
        parsed_values, start = np.empty(len(self.feature_matrix)), 0
        for values in self.raw_columns[reader.column_index]:
            parsed_values[start : start + len(values)] = reader.read(values, start)
            start += len(values)
        return parsed_values

    def read_raw_numbers(self, reader: NumberReader) -> Floats:
        """Parse a raw column as numbers, and resolve its separators by those of the table."""
        values = self.read_raw_column(reader)
        table_separators = self.decimal_separators | collect_decimal_separators([reader])
        resolve_separators(reader, values, table_separators)
        return values


def iter_blocks(values: Floats, block_size: int = 2**16) -> Iterable[Floats]:
    """Yield consecutive views of `values`, which bounds the size of temporary arrays."""
    return (values[start : start + block_size] for start in range(0, len(values), block_size))
