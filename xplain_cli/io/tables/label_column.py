"""The --target column of a command on a network, whose labels need not be its classes."""

from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from xplain_cli.data.columns import Floats
from xplain_cli.data.options import DataOptions
from xplain_cli.io.tables.labels import read_target
from xplain_cli.io.tables.scanning import TableScan


def read_raw_texts(scan: TableScan, column_index: int) -> list[str]:
    """Return the text of each row in a raw column of `scan`, with "" for a missing value."""
    chunks = (chunk.cast(pa.string()).fill_null("") for chunk in scan.raw_columns[column_index])
    return [text for chunk in chunks for text in chunk.to_pylist()]


class LabelColumn:
    """A raw column of a scan, readable as texts or as numbers."""

    def __init__(self, scan: TableScan, column_index: int, options: DataOptions) -> None:
        self._scan, self._column_index, self._options = scan, column_index, options

    @cached_property
    def texts(self) -> NDArray[Any]:
        """Each row's label as written, or None."""
        texts = read_raw_texts(self._scan, self._column_index)
        return np.array([text.strip() or None for text in texts], object)

    def parse_numbers(self, labels: NDArray[Any]) -> Floats:
        """Convert `labels`, a subset of `texts`, in the number format of the whole column."""
        numbers = read_target(self._scan, self._column_index, (), self._options)
        by_text = dict(zip(self.texts, numbers.tolist(), strict=True))
        return np.array([by_text[label] for label in labels])
