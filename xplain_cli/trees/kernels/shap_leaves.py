"""The contribution of one leaf to each feature group, by mismatch mask. See docs/tree-shap.md.

A row affects a leaf only through its mismatch mask: the feature groups at whose splits it leaves
the leaf's path. The background enters only through the frequency of each mask. A small subtree
shares one table, indexed by the mask above it and by the outcome of each split within it.
"""

from functools import cache
from math import factorial
from typing import NamedTuple

import numpy as np
from numba import uint32, uint64

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.jit import define_inner_kernel
from xplain_cli.trees.kernels.path_statistics import PathStatistics
from xplain_cli.trees.kernels.simd import count_bits

MAX_PATH_GROUPS = 20


class TableBackground(NamedTuple):
    """The background's count of each mismatch mask, at each leaf that has a table."""

    max_path_groups: int
    """Leaves with more feature groups on their path have no table."""
    starts: Ints
    """For each node, the offset of its entries in `counts`."""
    counts: Ints | Floats
    """Integers, or sums of row weights that are scaled to total `row_count`."""
    row_count: int
    """0 if the trees' covers replace the background."""


def make_cover_background() -> TableBackground:
    """Return the `TableBackground` of path-dependent values."""
    return TableBackground(MAX_PATH_GROUPS, np.zeros(0, np.int64), np.zeros(0, np.uint32), 0)


class LeafBuffers(NamedTuple):
    """Preallocated working arrays, since the kernels cannot allocate."""

    mismatch_masks: Ints
    split_bits: Ints
    path_groups: Ints
    subset_sums: Floats
    table_row_indices: Ints
    output_row_indices: Ints


def allocate_leaf_buffers(
    max_mask_count: int, max_table_size: int, group_count: int, order: int
) -> LeafBuffers:
    """Allocate for `max_mask_count` masks per leaf and `max_table_size` entries per table."""
    return LeafBuffers(
        mismatch_masks=np.zeros(max_table_size, np.uint32),
        split_bits=np.zeros(2 * MAX_PATH_GROUPS + 1, np.int64),
        path_groups=np.zeros(MAX_PATH_GROUPS, np.int64),
        subset_sums=np.zeros((3, max_mask_count)),
        table_row_indices=np.full(group_count**order, -1),
        output_row_indices=np.zeros(MAX_PATH_GROUPS**order, np.int64),
    )


@cache
def compute_shapley_weights(order: int) -> Floats:
    """Return shape (path groups, layers, coalition sizes). Layer k is for sums without k groups."""

    def compute_weight(group_count: int, present_count: int) -> float:
        absent_count = group_count - order - present_count
        if min(present_count, absent_count) < 0:
            return 0.0
        return (
            factorial(present_count)
            * factorial(absent_count)
            / factorial(group_count - order + 1)
            / order
        )

    weights = np.zeros((MAX_PATH_GROUPS + 1, order + 1 if order else 0, MAX_PATH_GROUPS + 1))
    for group_count, layer, size in np.ndindex(weights.shape):
        factors = ((1,), (1, 1), (1, 2, 1))[layer]
        terms = (
            factor * compute_weight(group_count, size - order + k)
            for k, factor in enumerate(factors)
        )
        weights[group_count, layer, size] = sum(terms)
    return weights


@define_inner_kernel
def compute_mismatch_masks(
    parent: Ints,
    slots: Ints,
    subtree_root: int,
    leaf: int,
    ancestor_bits: int,
    split_bits: Ints,
    mismatch_masks: Ints,
) -> None:
    """Fill `mismatch_masks` with the mask at `leaf` for each entry of its subtree's table."""
    for entry in range(len(mismatch_masks)):
        mismatch_masks[entry] = entry & ((1 << ancestor_bits) - 1)
    child = leaf
    while child != subtree_root:
        split = parent[child]
        is_left, shift, slot = child == split + 1, split_bits[split - subtree_root], slots[split]
        for entry in range(len(mismatch_masks)):
            mismatch_masks[entry] |= ((entry >> shift & 1) != is_left) << slot
        child = split


@define_inner_kernel
def add_leaf_contributions(
    value: float,
    path_group_count: int,
    is_interaction: bool,
    group_count: int,
    buffers: LeafBuffers,
    mismatch_masks: Ints,
    out: Floats,
    table_row_count: int,
) -> int:
    """Add a leaf's contributions for each of `mismatch_masks` to `out`.

    If `table_row_count` is -1, `out` has a row for every feature group or pair. Otherwise it is a
    subtree's table with that many rows in use, and the updated count is returned.
    """
    full_mask = uint32((1 << path_group_count) - 1)
    sums = buffers.subset_sums[0]
    sums_without_one = buffers.subset_sums[1]
    sums_without_two = buffers.subset_sums[2]
    for i in range(path_group_count):
        for j in range(i if is_interaction else 1):
            out_row = (
                buffers.path_groups[i] * group_count + buffers.path_groups[j]
                if is_interaction
                else buffers.path_groups[i]
            )
            if table_row_count >= 0:
                if buffers.table_row_indices[out_row] < 0:
                    buffers.table_row_indices[out_row] = table_row_count
                    buffers.output_row_indices[table_row_count] = out_row
                    for entry in range(len(mismatch_masks)):
                        out[table_row_count, entry] = 0
                    table_row_count += 1
                out_row = buffers.table_row_indices[out_row]
            target, not_i, not_j = out[out_row], uint32(~(1 << i)), uint32(~(1 << j))
            for entry in range(uint64(len(mismatch_masks))):
                match_mask = uint32(mismatch_masks[entry] ^ full_mask)
                contribution = sums[match_mask] - sums_without_one[match_mask & not_i]
                if is_interaction:
                    contribution += (
                        sums_without_two[match_mask & not_i & not_j]
                        - sums_without_one[match_mask & not_j]
                    )
                target[entry] += value * contribution
    return table_row_count


@define_inner_kernel
def compute_coalition_sums(
    paths: PathStatistics,
    background: TableBackground,
    leaf: int,
    weights: Floats,
    path_groups: Ints,
    sums: Floats,
) -> None:
    """For each coalition, sum the weighted probability of reaching `leaf` over its subsets."""
    path_group_count = paths.group_count[leaf]
    mask_count, probability = 1 << path_group_count, sums[0]
    for mismatch_mask in range(mask_count):
        probability[mismatch_mask] = (
            background.counts[background.starts[leaf] + mismatch_mask] / background.row_count
            if background.row_count
            else 1
        )
    if background.row_count:
        _sum_subsets(probability, path_group_count)
    child = leaf
    while paths.parent[child] >= 0:
        split = paths.parent[child]
        path_groups[paths.slot[split]] = paths.group[split]
        if background.row_count == 0:
            for present in range(mask_count):
                probability[present] *= (
                    1 if present >> paths.slot[split] & 1 else paths.cover_fraction[child]
                )
        child = split
    for layer in range(weights.shape[1] - 1, -1, -1):
        for present in range(mask_count):
            sums[layer, present] = (
                probability[present] * weights[path_group_count, layer, count_bits(present)]
            )
        _sum_subsets(sums[layer], path_group_count)


@define_inner_kernel
def _sum_subsets(values: Floats, bits: int) -> None:
    for bit in range(bits):
        half = uint64(1 << bit)
        for start in range(uint64(0), uint64(1 << bits), half + half):
            for entry in range(start, start + half):
                values[entry + half] += values[entry]
