"""The Gaussian kernel: its width, and its row means without storing the kernel matrix."""

from dataclasses import dataclass, replace

import numpy as np

from xplain_cli import parallel
from xplain_cli.data.columns import Floats
from xplain_cli.methods.prototypes.embedding import MISMATCH_SQUARED_DISTANCE, Embedding
from xplain_cli.stats.weights import compute_mean, fill_weights

MAX_EXACT_ROWS = 30_000
KERNEL_SAMPLE_SIZE = 8_192
_WIDTH_SAMPLE_SIZE = 256
_ROWS_PER_CHUNK = 2_048
_TILE_SHAPE = (256, 512)
_MAX_FLOAT32_EXPONENT = 1e3
"""Above this exponent, computing a distance from two norms cancels too much in float32."""


def select_kernel_width(embedding: Embedding, seed: int) -> float:
    """Return half the median distance between distinct rows of a sample."""
    sample = embedding.select_rows(embedding.sample_indices(_WIDTH_SAMPLE_SIZE, seed))
    squared_distances = np.concatenate(
        [sample.compute_squared_distances(row) for row in range(len(sample))]
    )
    return (
        float(np.sqrt(np.median(squared_distances[squared_distances > 0])) / 2)
        if squared_distances.any()
        else 1.0
    )


def compute_gaussian_kernel(squared_distances: Floats, width: float) -> Floats:
    """Compute exp(-d² / (2 width²)) elementwise."""
    return np.exp(squared_distances * (-0.5 / width**2))


@dataclass(frozen=True)
class KernelMeans:
    """The means of the kernel matrix, by row and overall."""

    row_means: Floats
    """Each row's mean kernel value with all rows."""
    overall_mean: float
    """The mean over all pairs of rows."""
    is_exact: bool


def compute_kernel_means(embedding: Embedding, width: float, seed: int, label: str) -> KernelMeans:
    """Compute weighted kernel means: exactly up to MAX_EXACT_ROWS rows, else from a sample."""
    row_count, weights = len(embedding), _get_weights(embedding)
    if row_count <= MAX_EXACT_ROWS:
        means = _compute_exact_sums(embedding, width, label) / weights.sum()
        return KernelMeans(means, float(compute_mean(means, embedding.weights)), is_exact=True)
    sample = embedding.sample_indices(KERNEL_SAMPLE_SIZE, seed)
    kernel = _TiledKernel(
        replace(embedding.select_rows(sample), weights=None), width, _select_dtype(embedding, width)
    )
    chunks = parallel.map_chunks(
        lambda row_slice: kernel.compute_sums(embedding.select_rows(row_slice))[0],
        row_count,
        _ROWS_PER_CHUNK,
        label,
    )
    means = np.concatenate(list(chunks)) / len(sample)
    # |data|² = 2 data·sample - |sample|² + |data - sample|², and the last has a known expectation.
    overall_mean = 2 * compute_mean(means, embedding.weights) - means[sample].mean()
    probabilities = weights / weights.sum()
    rounding = (probabilities * len(sample)) % 1  # the random part of each row's multiplicity
    overall_mean += (1 - overall_mean) * (rounding @ (1 - rounding)) / len(sample) ** 2
    # Remove the upward bias from a sampled row's kernel value with itself.
    rows, multiplicities = np.unique(sample, return_counts=True)
    means[rows] += (1 - means[rows]) * (probabilities[rows] - multiplicities / len(sample))
    return KernelMeans(means, float(overall_mean), is_exact=False)


def _get_weights(embedding: Embedding) -> Floats:
    """Normalize the weights to a mean of 1, which keeps float32 sums in range."""
    weights = fill_weights(embedding.weights, len(embedding))
    return weights / weights.mean()


def _compute_exact_sums(embedding: Embedding, width: float, label: str) -> Floats:
    """Sum the rows of the kernel matrix, computing only its upper triangle of tiles."""
    embedding = replace(embedding, weights=_get_weights(embedding))
    kernel = _TiledKernel(embedding, width, _select_dtype(embedding, width))
    chunk_size = _TILE_SHAPE[1]

    def sum_strip(row_slice: slice) -> Floats:
        row_sums, column_sums = kernel.compute_sums(
            embedding.select_rows(row_slice), first_column=row_slice.start
        )
        column_sums[row_slice] = row_sums
        return column_sums

    return np.sum(list(parallel.map_chunks(sum_strip, len(embedding), chunk_size, label)), axis=0)


def _select_dtype(embedding: Embedding, width: float) -> type:
    max_squared_norm = np.einsum("ij,ij->j", embedding.coordinates, embedding.coordinates).max()
    return np.float32 if max_squared_norm / (2 * width**2) < _MAX_FLOAT32_EXPONENT else np.float64


class _TiledKernel:
    """The kernel against fixed rows, evaluated in cache-sized tiles."""

    def __init__(self, embedding: Embedding, width: float, dtype: type) -> None:
        self._dtype, self._gamma = dtype, 0.5 / width**2
        coordinates, norm_terms = self._scale_coordinates(embedding)
        self._right_factor = np.vstack([coordinates, np.ones_like(norm_terms), norm_terms])
        self._codes = np.ascontiguousarray(embedding.codes)
        self._weights = self._cast_weights(embedding)

    def compute_sums(self, embedding: Embedding, first_column: int = 0) -> tuple[Floats, Floats]:
        """Return weighted row and column sums of the kernel, from column `first_column` on."""
        coordinates, norm_terms = self._scale_coordinates(embedding)
        left = np.ascontiguousarray(
            np.vstack([coordinates, norm_terms, np.ones_like(norm_terms)]).T
        )
        row_sums, column_sums = np.zeros(len(embedding)), np.zeros(self._right_factor.shape[1])
        weights = self._cast_weights(embedding)
        for column_start in range(first_column, len(column_sums), _TILE_SHAPE[1]):
            columns = slice(column_start, column_start + _TILE_SHAPE[1])
            for row_start in range(0, len(row_sums), _TILE_SHAPE[0]):
                rows = slice(row_start, row_start + _TILE_SHAPE[0])
                tile = left[rows] @ self._right_factor[:, columns]
                if len(self._codes):
                    tile -= self._compute_mismatch_exponents(
                        embedding.codes[:, rows], self._codes[:, columns]
                    )
                np.exp(tile, out=tile)
                row_sums[rows] += tile @ self._weights[columns]
                column_sums[columns] += weights[rows] @ tile
        return row_sums, column_sums

    def _cast_weights(self, embedding: Embedding) -> Floats:
        weights = fill_weights(embedding.weights, len(embedding))
        return weights.astype(self._dtype)

    def _scale_coordinates(self, embedding: Embedding) -> tuple[Floats, Floats]:
        coordinates = embedding.coordinates.astype(self._dtype) * (2 * self._gamma) ** 0.5
        return coordinates, -0.5 * (coordinates**2).sum(axis=0)

    def _compute_mismatch_exponents(self, left: np.ndarray, right: np.ndarray) -> Floats:
        counts = np.zeros((left.shape[1], right.shape[1]), np.min_scalar_type(len(left)))
        for left_codes, right_codes in zip(left, right, strict=True):
            counts += (left_codes[:, None] != right_codes).view(np.uint8)
        return np.multiply(counts, MISMATCH_SQUARED_DISTANCE * self._gamma, dtype=self._dtype)
