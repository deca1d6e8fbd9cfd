"""A forest whose splits are expressed on *cells*: sets of values that no split separates.

Each feature has a list of cells, and the cells of all features are numbered consecutively. A split
is then a sorted list of *switches*, the cells at which its branch changes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.jit import define_kernel
from xplain_cli.trees.forest import Forest
from xplain_cli.trees.kernels.predict import is_left_branch


class CellSplits(NamedTuple):
    """The splits of a `Forest` on cells. The first three arrays are indexed by node."""

    feature: Ints
    """-1 at a leaf, and at a split on an input that never changes."""
    starts_left: Bools
    """Whether the cells before the first switch go left."""
    switch_starts: Ints
    """The switches of node n are `switches[switch_starts[n] : switch_starts[n + 1]]`."""
    switches: Ints
    cell_starts: Ints
    """The cells of feature f are `cell_starts[f]` to `cell_starts[f + 1] - 1`."""


def concatenate_forests(forests: Sequence[Forest]) -> tuple[Forest, Ints]:
    """Return one forest of all trees, without offset, and each tree's index into `forests`."""
    shifted, node_count, category_count = [], 0, 0
    for forest in forests:
        shifted.append(
            forest._replace(
                roots=forest.roots + node_count,
                left=_shift_indices(forest.left, node_count),
                right=_shift_indices(forest.right, node_count),
                categories_start=_shift_indices(forest.categories_start, category_count),
            )[:-1]
        )
        node_count += len(forest.left)
        category_count += len(forest.left_categories)
    joined = Forest._make([*map(np.concatenate, zip(*shifted, strict=True)), 0.0])
    return joined, np.repeat(np.arange(len(forests)), [len(forest.roots) for forest in forests])


def _shift_indices(indices: Ints, shift: int) -> Ints:
    return np.where(indices < 0, indices, indices + shift)


def group_splits_by_input(forest: Forest, input_count: int) -> list[Ints]:
    """Return, for each input, the nodes that test it."""
    nodes = np.flatnonzero(forest.left >= 0)
    columns = forest.column[nodes]
    ends = np.bincount(columns, minlength=input_count).cumsum()
    return np.split(nodes[np.argsort(columns, kind="stable")], ends[:-1])


def list_thresholds(forest: Forest, nodes: Ints) -> Floats:
    """Return the sorted finite values t at which one of `nodes` may separate x <= t from x > t."""
    is_categorical = forest.categories_start[nodes] >= 0
    thresholds = forest.threshold[nodes]
    if is_categorical.any():
        codes = np.arange(thresholds[is_categorical].max() + 1)
        thresholds = np.r_[thresholds[~is_categorical], np.nextafter(codes, -np.inf)]
    return np.unique(thresholds[np.isfinite(thresholds)])


def build_cell_splits(
    forest: Forest,
    nodes_by_input: Sequence[Ints],
    input_indices: Sequence[Ints],
    cell_inputs: Sequence[Floats],
) -> CellSplits:
    """Express the splits of `forest` on cells.

    `cell_inputs[f]`, of shape (cells, inputs), holds the `input_indices[f]` of feature f's cells.
    """
    cell_starts = np.cumsum([0, *map(len, cell_inputs)])
    feature = np.full(len(forest.left), -1, np.int32)
    starts_left = np.ones(len(feature), dtype=bool)
    all_nodes, all_switches = [np.zeros(0, np.intp)], [np.zeros(0, np.intp)]
    for feature_index, (indices, inputs) in enumerate(zip(input_indices, cell_inputs, strict=True)):
        for input_index, values in zip(indices, inputs.T, strict=True):
            nodes = nodes_by_input[input_index]
            feature[nodes] = feature_index
            starts_left[nodes], positions, switches = _find_switches(forest, nodes, values.copy())
            all_nodes.append(nodes[positions])
            all_switches.append(switches + cell_starts[feature_index])
    switch_nodes = np.concatenate(all_nodes)
    switch_starts = np.r_[0, np.bincount(switch_nodes, minlength=len(feature)).cumsum()]
    switches = np.concatenate(all_switches)[np.argsort(switch_nodes, kind="stable")]
    return CellSplits(
        feature, starts_left, switch_starts.astype(np.int32), switches.astype(np.int32), cell_starts
    )


def _find_switches(forest: Forest, nodes: Ints, values: Floats) -> tuple[Bools | bool, Ints, Ints]:
    """Return `starts_left`, and each switch's index into `nodes` and into the cells' `values`."""
    if (forest.categories_start[nodes] < 0).all() and not np.isnan(values).any():
        thresholds, positions = forest.threshold[nodes], np.arange(len(nodes))
        if (values[1:] >= values[:-1]).all():
            return True, positions, np.searchsorted(values, thresholds, "right")
        if (values[1:] <= values[:-1]).all():
            return False, positions, np.searchsorted(-values, -thresholds, "left")
    is_left = np.empty((len(nodes), len(values)), dtype=bool)
    _mark_left_cells(forest, nodes, values, is_left)
    positions, previous_cells = np.nonzero(is_left[:, 1:] != is_left[:, :-1])
    return is_left[:, 0], positions, previous_cells + 1


@define_kernel(_nrt=False)
def _mark_left_cells(forest: Forest, nodes: Ints, values: Floats, is_left: Bools) -> None:
    for position in range(len(nodes)):
        for cell in range(len(values)):
            is_left[position, cell] = is_left_branch(forest, nodes[position], values[cell])
