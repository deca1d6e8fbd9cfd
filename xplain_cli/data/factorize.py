"""Finding the unique rows of a matrix."""

import numpy as np

from xplain_cli.data.columns import Floats, Ints


def compute_row_codes(values: Floats) -> Ints:
    """Return each row's index among the sorted unique rows of `values`, with NaN equal to NaN."""
    codes = np.unique(values[:, 0], return_inverse=True)[1]
    for column in values.T[1:]:
        unique_values, value_codes = np.unique(column, return_inverse=True)
        codes = np.unique(codes * len(unique_values) + value_codes, return_inverse=True)[1]
    return codes


def find_unique_rows(values: Floats) -> tuple[Floats, Ints, Ints]:
    """Return the sorted unique rows, each row's index among them, and their counts."""
    codes = compute_row_codes(values)
    _, first_indices, counts = np.unique(codes, return_index=True, return_counts=True)
    return values[first_indices], codes, counts


def view_rows_as_bytes(matrix: np.ndarray) -> np.ndarray:
    """View rows × columns as one byte string per row, which sorts quickly at any width."""
    return np.ascontiguousarray(matrix).view(f"V{matrix.shape[1] * matrix.itemsize}").ravel()


def factorize_rows(matrix: np.ndarray) -> tuple[Ints, Ints]:
    """Return the first index of each unique row, in byte order, and the code of every row."""
    _, first_indices, codes = np.unique(
        view_rows_as_bytes(matrix), return_index=True, return_inverse=True
    )
    return first_indices, codes
