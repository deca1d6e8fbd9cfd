"""Exact nearest-neighbor search under a `DistanceMetric`.

A neighbor's rank is one int64: the bits of its float32 distance, which sort as non-negative floats
do, followed by its row index.
"""

import numpy as np

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.parallel import make_slices
from xplain_cli.stats.distance import DistanceMetric
from xplain_cli.stats.neighbor_filter import NO_NEIGHBOR, NeighborFilter

_VALUES_PER_CHUNK = 100_000  # Fits in the CPU cache.
_MIN_COMPARISONS_FOR_INDEX = 200_000_000  # Below this, loading the kernel costs more.
_MIN_COMPARISONS_IF_NUMBA_IS_LOADED = 20_000_000


class NeighborSearch:
    """Searches `reference` by brute force or, for a large job, through a spatial index."""

    def __init__(
        self,
        metric: DistanceMetric,
        reference: Floats,
        query_count: int,
        strata: Ints | None = None,
        is_numba_loaded: bool = False,
    ) -> None:
        """`query_count`, the expected total of queries, and `is_numba_loaded` affect only speed.

        Rows of different `strata` share no leaf of the index, which speeds up filtered searches.
        """
        self._metric, self._axis_caps = metric, metric.axis_weights.astype(np.float32)
        points = self._compute_points(reference)
        self._reference_count, self._index = len(points), None
        min_comparisons = (
            _MIN_COMPARISONS_IF_NUMBA_IS_LOADED if is_numba_loaded else _MIN_COMPARISONS_FOR_INDEX
        )
        if query_count * points.size < min_comparisons:
            self._points_by_axis = np.ascontiguousarray(points.T)
        else:
            from xplain_cli.stats.spatial_index import build_spatial_index

            self._index = build_spatial_index(points, self._axis_caps, strata)

    def find_nearest(
        self, feature_matrix: Floats, count: int, neighbor_filter: NeighborFilter | None = None
    ) -> Ints:
        """Return rows × `count` reference indices, by distance and then index, padded with -1."""
        points = self._compute_points(feature_matrix)
        best_ranks = np.full((len(feature_matrix), count), NO_NEIGHBOR)
        neighbor_filter = neighbor_filter or NeighborFilter(
            np.zeros((len(feature_matrix), 0)),
            np.zeros((self._reference_count, 0)),
            np.zeros(0),
            True,
        )
        if self._index:
            self._index.search_neighbors(points, neighbor_filter, best_ranks)
        else:
            self._search_brute_force(points, neighbor_filter, best_ranks)
        return np.where(best_ranks == NO_NEIGHBOR, -1, best_ranks & 0xFFFFFFFF)

    def _search_brute_force(
        self, points: Floats, neighbor_filter: NeighborFilter, best_ranks: Ints
    ) -> None:
        neighbor_count = min(best_ranks.shape[1], self._reference_count)
        chunk_size = max(1, _VALUES_PER_CHUNK // self._points_by_axis.size)
        reference_indices = np.arange(self._reference_count)
        for row_slice in make_slices(len(points), chunk_size):
            differences = points[row_slice, :, None] - self._points_by_axis
            np.minimum(
                np.abs(differences, out=differences), self._axis_caps[:, None], out=differences
            )
            distance_bits = differences.sum(axis=1).view(np.int32).astype(np.int64)
            ranks = distance_bits << 32 | reference_indices
            if len(neighbor_filter.tolerance) or not neighbor_filter.requires_match:
                ranks[~neighbor_filter.compute_mask(row_slice)] = NO_NEIGHBOR
            best_ranks[row_slice, :neighbor_count] = np.sort(
                np.partition(ranks, neighbor_count - 1)[:, :neighbor_count]
            )

    def _compute_points(self, feature_matrix: Floats) -> Floats:
        points = np.empty((len(feature_matrix), len(self._axis_caps)), dtype=np.float32)
        for row_slice in make_slices(
            len(feature_matrix), max(1, _VALUES_PER_CHUNK // feature_matrix.shape[1])
        ):
            coordinates, _ = self._metric.compute_coordinates(feature_matrix[row_slice])
            points[row_slice] = coordinates * self._metric.axis_weights
        return points
