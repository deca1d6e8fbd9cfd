"""The two greedy searches of MMD-critic (Kim, Khanna and Koyejo 2016).

Both need only each row's mean kernel value and the kernel columns of the selected rows.
"""

from dataclasses import dataclass

import numpy as np

from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.methods.prototypes.embedding import Embedding
from xplain_cli.methods.prototypes.kernel import KernelMeans, compute_gaussian_kernel
from xplain_cli.stats.weights import compute_mean

_MIN_VARIANCE = 1e-12


class GreedySelection:
    """The rows selected so far, and every row's nearest selected row."""

    def __init__(self, embedding: Embedding, width: float) -> None:
        self._embedding, self._width = embedding, width
        self.weights = embedding.weights
        self.row_indices: list[int] = []
        self.nearest_positions: Ints = np.zeros(len(embedding), dtype=np.intp)
        self.squared_distances: Floats = np.full(len(embedding), np.inf)

    @property
    def is_candidate(self) -> Bools:
        """Whether each row is neither selected nor a duplicate of a selected row."""
        return self.squared_distances > 0

    def add_best_candidate(self, scores: Floats) -> Floats:
        """Select the candidate with the highest score, and return its kernel column."""
        row = int(np.argmax(np.where(self.is_candidate, scores, -np.inf)))
        squared_distances = self._embedding.compute_squared_distances(row)
        self.nearest_positions[squared_distances < self.squared_distances] = len(self.row_indices)
        self.squared_distances = np.minimum(self.squared_distances, squared_distances)
        self.row_indices.append(row)
        return compute_gaussian_kernel(squared_distances, self._width)

    def compute_fractions(self) -> Floats:
        """Compute the weighted fraction of the rows that is nearest to each selected row."""
        totals = np.bincount(self.nearest_positions, self.weights, len(self.row_indices))
        return totals / totals.sum()


@dataclass(frozen=True)
class PrototypeFit:
    """How well the prototypes represent the rows."""

    mmd2: list[float]
    """MMD² after adding each prototype."""
    witness: Floats
    """Each row's mean kernel value with all rows, minus that with the prototypes."""


def add_prototypes(
    selection: GreedySelection, kernel_means: KernelMeans, count: int
) -> PrototypeFit:
    """Select `count` rows, each minimizing MMD², even if that exceeds the previous MMD²."""
    kernel_sums = np.zeros(len(kernel_means.row_means))
    prototype_sum, cross_sum, mmd2 = 0.0, 0.0, []
    for selected_count in range(1, count + 1):
        if not selection.is_candidate.any():
            break
        kernel_column = selection.add_best_candidate(
            kernel_means.row_means - kernel_sums / selected_count
        )
        prototype_sum += 2 * kernel_sums[selection.row_indices[-1]] + 1
        cross_sum += float(compute_mean(kernel_column, selection.weights))
        kernel_sums += kernel_column
        mmd2.append(
            max(
                0.0,
                float(
                    kernel_means.overall_mean
                    - 2 * cross_sum / selected_count
                    + prototype_sum / selected_count**2
                ),
            )
        )
    return PrototypeFit(mmd2, kernel_means.row_means - kernel_sums / len(mmd2))


def add_criticisms(selection: GreedySelection, scores: Floats, count: int) -> None:
    """Select `count` rows that maximize summed `scores` plus their kernel's log-determinant.

    A row multiplies that determinant by its variance conditional on the earlier criticisms, which
    is maintained through an incremental Cholesky factorization.
    """
    variances = np.ones(len(scores))
    factor = np.empty((count, len(scores)), dtype=np.float32)
    for step in range(count):
        if not selection.is_candidate.any():
            break
        kernel_column = selection.add_best_candidate(scores + np.log(variances))
        row, earlier = selection.row_indices[-1], factor[:step]
        factor[step] = ((kernel_column - earlier[:, row] @ earlier) / np.sqrt(variances[row])).clip(
            -1, 1
        )
        variances = (variances - factor[step] ** 2).clip(min=_MIN_VARIANCE)
