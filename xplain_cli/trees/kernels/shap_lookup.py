"""Tree SHAP by table lookup, for many rows and shallow trees. See docs/tree-shap.md.

Each subtree's table is built once, with all feature groups contiguous in an entry. A row then costs
one index byte and one vector addition per subtree. `shap_leaves` defines the table entries.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numba import int64, uint8, uint64

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.jit import define_kernel
from xplain_cli.trees.forest import Forest
from xplain_cli.trees.kernels.path_statistics import PathStatistics
from xplain_cli.trees.kernels.predict import mark_branches
from xplain_cli.trees.kernels.shap_leaves import (
    LeafBuffers,
    TableBackground,
    add_leaf_contributions,
    allocate_leaf_buffers,
    compute_coalition_sums,
    compute_mismatch_masks,
    compute_shapley_weights,
)
from xplain_cli.trees.kernels.simd import VECTOR_WIDTH, allocate_aligned, load_vector, store_vector

MIN_ROWS = 10_000
"""With fewer rows, building the tables costs more than it saves."""
_INDEX_BITS = 8
_MAX_GROUPS = 3 * VECTOR_WIDTH
_MAX_TABLE_BYTES = 200_000_000
_SUBTREE_BATCH_SIZE = 8
"""The number of subtrees whose entries are summed in registers."""
_SUBTREES_BETWEEN_FLUSHES = 64 * _SUBTREE_BATCH_SIZE
_MAX_BRANCH_BYTES = 32_000_000
BLOCK_SIZE = 8192
_OFFSET_STRIDE = BLOCK_SIZE + VECTOR_WIDTH
"""A power-of-two stride would map all offset arrays to the same cache set."""


class _SubtreeIndex(NamedTuple):
    """A subtree's table index is the OR of its terms. Each sets `bit` for one test outcome."""

    first_entry: Ints
    first_term: Ints
    test: Ints
    if_left: Ints
    bit: Ints


def should_use_lookup(forests: list[PathStatistics], group_count: int, row_count: int) -> bool:
    """Return whether the tables of `forests` fit in memory and are faster for `row_count` rows."""
    if row_count < MIN_ROWS or group_count > _MAX_GROUPS:
        return False
    if any(paths.group_count.max() > _INDEX_BITS for paths in forests):
        return False
    entries = sum(int(_find_subtree_roots(paths)[1].sum()) for paths in forests)
    return entries * _round_up(group_count, VECTOR_WIDTH) * 4 <= _MAX_TABLE_BYTES


class LookupTreeShap:
    """Shapley values of one forest from precomputed tables."""

    def __init__(
        self, forest: Forest, paths: PathStatistics, background: TableBackground, group_count: int
    ) -> None:
        self.forest = forest
        self.group_count = group_count
        self.entry_width = _round_up(group_count, VECTOR_WIDTH)
        subtree_roots, entries = _find_subtree_roots(paths)
        self.distinct_splits, test_indices = _find_distinct_tests(forest)
        subtree, split, if_left, bit = _build_index_terms(paths, subtree_roots)
        # Entry 0 is all zeros, for the subtrees that pad the last batch.
        subtree_count = _round_up(len(subtree_roots), _SUBTREE_BATCH_SIZE)
        first_entry = np.pad(
            1 + np.cumsum(entries) - entries, (0, subtree_count - len(subtree_roots))
        )
        first_term = np.searchsorted(subtree, np.arange(subtree_count + 1))
        self.subtrees = _SubtreeIndex(first_entry, first_term, test_indices[split], if_left, bit)
        # Scale the leaf values, since float32 could overflow.
        self.scale = np.abs(forest.value[paths.subtree_size == 1]).max() or 1.0
        self.table = allocate_aligned((1 + int(entries.sum())) * self.entry_width, np.float32)
        trees = forest._replace(value=forest.value / self.scale), paths, background
        buffers = allocate_leaf_buffers(1 << _INDEX_BITS, 1 << _INDEX_BITS, group_count, order=1)
        contributions = np.zeros((group_count, 1 << _INDEX_BITS))
        table = self.table.reshape(-1, self.entry_width)
        _fill_table(
            *trees,
            subtree_roots,
            first_entry,
            compute_shapley_weights(1),
            buffers,
            contributions,
            table,
        )

    def compute_values(self, inputs: Floats) -> Floats:
        """Return shape (rows, feature groups) for `inputs` of shape (rows, inputs)."""
        block_size = int(
            np.clip(_MAX_BRANCH_BYTES // (len(self.distinct_splits) + 1), 256, BLOCK_SIZE)
        )
        starts = range(0, len(inputs), block_size)
        return np.vstack(
            [self._compute_block(inputs[start : start + block_size]) for start in starts]
        )

    def _compute_block(self, rows: Floats) -> Floats:
        went_left = np.empty((len(self.distinct_splits), len(rows)), np.uint8)
        _evaluate_splits(self.forest, self.distinct_splits, np.ascontiguousarray(rows.T), went_left)
        buffers = (
            np.zeros(len(rows), np.uint8),
            np.zeros(_SUBTREE_BATCH_SIZE * _OFFSET_STRIDE, np.uint32),
        )
        totals = np.zeros(len(rows) * self.entry_width)
        subtree_count = len(self.subtrees.first_entry)
        # Flush to float64 periodically, since long float32 sums lose accuracy.
        for first in range(0, subtree_count, _SUBTREES_BETWEEN_FLUSHES):
            sums = allocate_aligned(len(totals), np.float32)
            stop = min(first + _SUBTREES_BETWEEN_FLUSHES, subtree_count)
            _add_table_entries(
                self.subtrees, first, stop, self.table, self.entry_width, went_left, *buffers, sums
            )
            totals += sums
        return totals.reshape(len(rows), -1)[:, : self.group_count] * self.scale


def _round_up(count: int, step: int) -> int:
    return -(-count // step) * step


def _find_subtree_roots(paths: PathStatistics) -> tuple[Ints, Ints]:
    """Return the root node and the table size of each subtree."""
    bits = paths.group_count + paths.subtree_size // 2
    subtree_roots = np.flatnonzero(
        (bits <= _INDEX_BITS) & ((paths.parent < 0) | (bits[paths.parent] > _INDEX_BITS))
    )
    return subtree_roots, 1 << bits[subtree_roots].astype(np.int64)


def _find_distinct_tests(forest: Forest) -> tuple[Ints, Ints]:
    """Return one split for each distinct test, and each node's index among those."""
    splits = np.flatnonzero(forest.left >= 0)
    fields = forest.column, forest.threshold, forest.missing_left, forest.categories_start
    test_indices = np.zeros(len(forest.left), np.int64)
    for field in fields:
        codes = pd.factorize(field[splits], use_na_sentinel=False)[0]
        test_indices[splits] = pd.factorize(test_indices[splits] * len(splits) + codes)[0]
    return splits[np.unique(test_indices[splits], return_index=True)[1]], test_indices


def _build_index_terms(paths: PathStatistics, subtree_roots: Ints) -> tuple[Ints, Ints, Ints, Ints]:
    """Return each term's subtree, split, direction and bit, sorted by subtree."""
    splits = np.flatnonzero(paths.subtree_size > 1)
    enclosing = np.searchsorted(subtree_roots, splits, side="right") - 1
    subtree_ends = subtree_roots + paths.subtree_size[subtree_roots]
    is_inside = (enclosing >= 0) & (splits < subtree_ends[enclosing])
    subtree, splits = enclosing[is_inside], splits[is_inside]
    split_position = np.arange(len(subtree)) - np.searchsorted(subtree, subtree)
    split_bits = paths.group_count[subtree_roots[subtree]] + split_position
    terms: list[tuple[Any, ...]] = [(subtree, splits, np.ones(len(subtree), bool), split_bits)]
    subtree, child = np.arange(len(subtree_roots)), subtree_roots
    while (has_parent := paths.parent[child] >= 0).any():
        subtree, child = subtree[has_parent], child[has_parent]
        split = paths.parent[child]
        terms.append((subtree, split, child != split + 1, paths.slot[split]))
        child = split
    subtree, split, if_left, bit = map(np.concatenate, zip(*terms, strict=True))
    order = np.argsort(subtree, kind="stable")
    return subtree[order], split[order], if_left[order], bit[order].astype(np.uint8)


@define_kernel(_nrt=False)
def _fill_table(
    forest: Forest,
    paths: PathStatistics,
    background: TableBackground,
    subtree_roots: Ints,
    first_entry: Ints,
    weights: Floats,
    buffers: LeafBuffers,
    contributions: Floats,
    table: Floats,
) -> None:
    for subtree in range(len(subtree_roots)):
        subtree_root = subtree_roots[subtree]
        ancestor_bits = paths.group_count[subtree_root]
        group_count = len(contributions)
        bits = int64(ancestor_bits)
        for split in range(subtree_root, subtree_root + paths.subtree_size[subtree_root]):
            buffers.split_bits[split - subtree_root] = bits
            bits += paths.subtree_size[split] > 1
        mismatch_masks, table_row_count = buffers.mismatch_masks[: 1 << bits], int64(0)
        for leaf in range(subtree_root, subtree_root + paths.subtree_size[subtree_root]):
            if paths.subtree_size[leaf] == 1:
                compute_mismatch_masks(
                    paths.parent,
                    paths.slot,
                    subtree_root,
                    leaf,
                    ancestor_bits,
                    buffers.split_bits,
                    mismatch_masks,
                )
                compute_coalition_sums(
                    paths, background, leaf, weights, buffers.path_groups, buffers.subset_sums
                )
                value, path_group_count = forest.value[leaf], int64(paths.group_count[leaf])
                table_row_count = add_leaf_contributions(
                    value,
                    path_group_count,
                    np.bool_(False),
                    group_count,
                    buffers,
                    mismatch_masks,
                    contributions,
                    table_row_count,
                )
        for table_row in range(table_row_count):
            group = buffers.output_row_indices[table_row]
            buffers.table_row_indices[group] = -1
            for entry in range(len(mismatch_masks)):
                table[first_entry[subtree] + entry, group] = contributions[table_row, entry]


@define_kernel(_nrt=False)
def _evaluate_splits(forest: Forest, splits: Ints, columns: Floats, went_left: Ints) -> None:
    for test in range(len(splits)):
        went_left[test] = 0  # `np.zeros` would hold the GIL for 2 ms a chunk
        mark_branches(forest, splits[test], columns, np.bool_(True), int64(0), went_left[test])


@define_kernel(_nrt=False)
def _add_table_entries(
    subtrees: _SubtreeIndex,
    first: int,
    stop: int,
    table: Floats,
    width: int,
    went_left: Ints,
    index: Ints,
    offsets: Ints,
    sums: Floats,
) -> None:
    row_count = uint64(len(index))
    for batch_start in range(first, stop, _SUBTREE_BATCH_SIZE):
        for k in range(_SUBTREE_BATCH_SIZE):
            for row in range(row_count):
                index[row] = 0
            for term in range(
                subtrees.first_term[batch_start + k], subtrees.first_term[batch_start + k + 1]
            ):
                outcomes, expected = went_left[subtrees.test[term]], uint8(subtrees.if_left[term])
                bit = uint8(1 << subtrees.bit[term])
                for row in range(row_count):
                    index[row] |= bit if outcomes[row] == expected else uint8(0)
            start = subtrees.first_entry[batch_start + k]
            subtree_offsets = offsets[k * _OFFSET_STRIDE :]
            for row in range(row_count):
                subtree_offsets[row] = (start + index[row]) * width
        for lane in range(0, width, VECTOR_WIDTH):
            entries = table[lane:]
            for row in range(row_count):
                offset = int64(row) * width + lane
                total = load_vector(sums, offset)
                for k in range(_SUBTREE_BATCH_SIZE):
                    total = total + load_vector(entries, offsets[row + uint64(k * _OFFSET_STRIDE)])
                store_vector(sums, offset, total)
