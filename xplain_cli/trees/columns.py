"""Extraction of numeric columns from the inputs of a pipeline's final estimator."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from xplain_cli.data.columns import Floats, Ints


def extract_columns(
    inputs: Any,
    column_indices: Ints,
    categories: Mapping[int, Sequence[Any]] | None = None,
    sparse_fill_value: float = 0.0,
) -> Floats:
    """Return the `column_indices` of `inputs` as float64, shape (rows, selected columns).

    Columns in `categories` become indices into their category list, or NaN for unseen values.
    Implicit entries of a sparse matrix become `sparse_fill_value`.
    """
    if sparse.issparse(inputs):
        entries = inputs.tocsr()[:, column_indices].tocoo()
        dense = np.full(entries.shape, sparse_fill_value)
        dense[entries.row, entries.col] = entries.data
        return dense
    table = inputs.iloc if isinstance(inputs, pd.DataFrame) else np.asarray(inputs)
    if not categories:
        return np.require(table[:, column_indices], np.float64, ["ENSUREARRAY", "WRITEABLE"])
    values = np.empty((len(inputs), len(column_indices)))
    for index, column_index in enumerate(column_indices):
        if column_index in categories:
            codes = pd.Index(categories[column_index], dtype=object).get_indexer(
                np.asarray(table[:, column_index], object)
            )
            values[:, index] = np.where(codes < 0, np.nan, codes)
        else:
            values[:, index] = table[:, column_index]
    return values


def find_categorical_columns(inputs: Any) -> list[int]:
    """Return the indices of the columns that have pandas' category dtype."""
    dtypes = inputs.dtypes if isinstance(inputs, pd.DataFrame) else ()
    return [
        column_index
        for column_index, dtype in enumerate(dtypes)
        if isinstance(dtype, pd.CategoricalDtype)
    ]


def round_to_float32(values: Floats) -> Floats:
    """Round float64 `values` like the libraries that compare in single precision."""
    with np.errstate(over="ignore"):
        return values.astype(np.float32).astype(np.float64)


def unpack_bitset(words: Any) -> np.ndarray:
    """Expand a bitset of 32-bit `words` to one boolean per bit."""
    packed = np.ascontiguousarray(words, dtype="<u4").view(np.uint8)
    return np.unpackbits(packed, bitorder="little").astype(bool)
