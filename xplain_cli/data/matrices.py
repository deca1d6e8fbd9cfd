"""Conversion of the sparse matrices that transformers and estimators may return."""

from typing import Any

from scipy import sparse


def to_dense(matrix: Any) -> Any:
    """Return a sparse `matrix` as an array, and any other value unchanged."""
    return matrix.toarray() if sparse.issparse(matrix) else matrix
