"""The leaves of a k-d tree with their bounding boxes, so that a search can skip distant rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.jit import define_inner_kernel, define_kernel
from xplain_cli.parallel import make_slices
from xplain_cli.stats.neighbor_filter import NO_NEIGHBOR, NeighborFilter

_MAX_LEAF_SIZE = 256
_QUERY_BATCH_SIZE = 64


class SpatialIndex(NamedTuple):
    """The reference points, partitioned into leaves."""

    row_indices: Ints
    """The reference row indices, ordered by leaf."""
    leaf_starts: Ints
    """The start of each leaf in `row_indices`, followed by the end of the last."""
    points: Floats
    """Each leaf's axes × rows, flattened."""
    lower_bounds: Floats
    """Axes × leaves, as is `upper_bounds`."""
    upper_bounds: Floats
    axis_caps: Floats
    """The maximum distance on each axis."""

    def search_neighbors(
        self, points: Floats, neighbor_filter: NeighborFilter, best_ranks: Ints
    ) -> None:
        """Fill `best_ranks`, queries × neighbors, for `points`, which is queries × axes."""
        ordered_filter = neighbor_filter._replace(
            reference_keys=neighbor_filter.reference_keys[self.row_indices]
        )
        min_keys, max_keys = (
            ufunc.reduceat(ordered_filter.reference_keys, self.leaf_starts[:-1])
            for ufunc in (np.fmin, np.fmax)
        )
        distances = np.empty(np.diff(self.leaf_starts).max(), np.float32)
        bounds = np.empty((_QUERY_BATCH_SIZE, len(min_keys)), np.float32)
        bits = distances.view(np.int32), bounds.view(np.int32)
        for query_slice in make_slices(len(points), _QUERY_BATCH_SIZE):
            batch_filter = ordered_filter._replace(
                query_keys=neighbor_filter.query_keys[query_slice]
            )
            _search_leaves(
                self,
                points[query_slice],
                batch_filter,
                min_keys,
                max_keys,
                distances,
                bounds,
                *bits,
                best_ranks[query_slice],
            )


def build_spatial_index(points: Floats, axis_caps: Floats, strata: Ints | None) -> SpatialIndex:
    """Partition `points`, rows × axes, into leaves that each hold one of `strata`."""
    strata = np.zeros(len(points), dtype=int) if strata is None else strata
    stratum_rows = (np.flatnonzero(strata == stratum) for stratum in np.unique(strata))
    leaves = [leaf for rows in stratum_rows for leaf in _partition_rows(points, axis_caps, rows)]
    starts, leaf_points = np.cumsum([0, *map(len, leaves)]), np.empty_like(points)
    for rows, start in zip(leaves, starts, strict=False):
        leaf_points[start : start + len(rows)].ravel()[:] = points[rows].T.ravel()
    low = np.column_stack([points[rows].min(axis=0) for rows in leaves])
    high = np.column_stack([points[rows].max(axis=0) for rows in leaves])
    return SpatialIndex(np.concatenate(leaves), starts, leaf_points.ravel(), low, high, axis_caps)


def _partition_rows(points: Floats, axis_caps: Floats, rows: Ints) -> Iterator[Ints]:
    """Yield the leaves of `rows`, by splitting near the median of the axis with most spread."""
    if len(rows) <= _MAX_LEAF_SIZE:
        yield rows
        return
    sample = points[rows[:: len(rows) // 128]]
    spread = np.minimum(np.abs(sample - np.roll(sample, len(sample) // 2, axis=0)), axis_caps)
    values = points[rows, spread.sum(axis=0).argmax()]
    median = np.median(values)
    is_left = min(values < median, values <= median, key=lambda mask: abs(mask.mean() - 0.5))
    if not 0.05 < is_left.mean() < 0.95:
        is_left = np.argsort(np.argsort(values, kind="stable")) < len(rows) // 2
    yield from _partition_rows(points, axis_caps, rows[is_left])
    yield from _partition_rows(points, axis_caps, rows[~is_left])


@define_inner_kernel
def _match_keys(neighbor_filter: NeighborFilter, query: int, keys: Floats, row: int) -> bool:
    is_match = True
    for key in range(len(neighbor_filter.tolerance)):
        is_match &= (
            abs(neighbor_filter.query_keys[query, key] - keys[row, key])
            <= neighbor_filter.tolerance[key]
        )
    return is_match


@define_inner_kernel
def _can_pass_filter(
    neighbor_filter: NeighborFilter, query: int, min_keys: Floats, max_keys: Floats, leaf: int
) -> bool:
    """Return whether a leaf's range of keys includes any that pass the filter for `query`."""
    if not neighbor_filter.requires_match:
        return not (
            _match_keys(neighbor_filter, query, min_keys, leaf)
            and _match_keys(neighbor_filter, query, max_keys, leaf)
        )
    can_match = True
    for key in range(len(neighbor_filter.tolerance)):
        query_key = neighbor_filter.query_keys[query, key]
        can_match &= (
            max(min_keys[leaf, key] - query_key, query_key - max_keys[leaf, key])
            <= neighbor_filter.tolerance[key]
        )
    return can_match


@define_inner_kernel
def _scan_leaf(
    index: SpatialIndex,
    leaf: int,
    point: Floats,
    neighbor_filter: NeighborFilter,
    query: int,
    distances: Floats,
    distance_bits: Ints,
    best_ranks: Ints,
) -> None:
    """Insert the rows of `leaf` into the sorted `best_ranks`. `distance_bits` views `distances`."""
    start = index.leaf_starts[leaf]
    leaf_size = index.leaf_starts[leaf + 1] - index.leaf_starts[leaf]
    for offset in range(leaf_size):
        distances[offset] = 0
    for axis in range(len(point)):
        values = index.points[start * len(point) + axis * leaf_size :]
        coordinate, cap = point[axis], index.axis_caps[axis]
        for offset in range(leaf_size):
            difference = abs(coordinate - values[offset])
            distances[offset] += difference if difference < cap else cap
    for offset in range(leaf_size):
        slot = len(best_ranks) - 1
        rank = np.int64(distance_bits[offset]) << 32 | index.row_indices[start + offset]
        if (
            rank < best_ranks[slot]
            and _match_keys(neighbor_filter, query, neighbor_filter.reference_keys, start + offset)
            == neighbor_filter.requires_match
        ):
            while slot and best_ranks[slot - 1] > rank:
                best_ranks[slot] = best_ranks[slot - 1]
                slot -= 1
            best_ranks[slot] = rank


@define_kernel(_nrt=False)
def _search_leaves(
    index: SpatialIndex,
    points: Floats,
    neighbor_filter: NeighborFilter,
    min_keys: Floats,
    max_keys: Floats,
    distances: Floats,
    bounds: Floats,
    distance_bits: Ints,
    bound_bits: Ints,
    best_ranks: Ints,
) -> None:
    """Scan the nearest leaves until each query has neighbors, then every leaf that may be nearer.

    `bounds` is queries × leaves, the lower bound on the distance. It is set to infinity for a leaf
    that has been scanned or cannot pass the filter. `bound_bits` is a view of it.
    """
    zero, leaf_count = np.float32(0), len(min_keys)
    for query in range(len(points)):
        query_bounds = bounds[query]
        for leaf in range(leaf_count):
            query_bounds[leaf] = 0
        for axis in range(points.shape[1]):
            low, high = index.lower_bounds[axis], index.upper_bounds[axis]
            cap = index.axis_caps[axis]
            value = points[query, axis]
            for leaf in range(leaf_count):
                below, above = low[leaf] - value, value - high[leaf]
                difference = (below if below > zero else zero) + (above if above > zero else zero)
                query_bounds[leaf] += difference if difference < cap else cap
        while best_ranks[query, -1] == NO_NEIGHBOR:
            nearest_leaf, min_bound = np.int64(-1), np.float32(np.inf)
            for leaf in range(leaf_count):
                if query_bounds[leaf] < min_bound:
                    if _can_pass_filter(neighbor_filter, query, min_keys, max_keys, leaf):
                        nearest_leaf, min_bound = np.int64(leaf), query_bounds[leaf]
                    else:
                        query_bounds[leaf] = np.inf
            if nearest_leaf < 0:
                break
            _scan_leaf(
                index,
                nearest_leaf,
                points[query],
                neighbor_filter,
                query,
                distances,
                distance_bits,
                best_ranks[query],
            )
            query_bounds[nearest_leaf] = np.inf
    # Leaves are the outer loop, so that a wide leaf stays in the CPU cache.
    for leaf in range(leaf_count):
        for query in range(len(points)):
            may_improve = (
                bounds[query, leaf] < np.inf
                and bound_bits[query, leaf] <= best_ranks[query, -1] >> 32
            )
            if may_improve and _can_pass_filter(neighbor_filter, query, min_keys, max_keys, leaf):
                _scan_leaf(
                    index,
                    leaf,
                    points[query],
                    neighbor_filter,
                    query,
                    distances,
                    distance_bits,
                    best_ranks[query],
                )
