"""Tree SHAP values and interactions from temporary tables, for leaves with short paths.

The cost is linear in rows plus background rows, not in their product. `shap_leaves` defines
mismatch masks and the table entries.
"""

import numpy as np
from numba import int64, uint64

from xplain_cli import parallel
from xplain_cli.data.columns import Floats, Ints
from xplain_cli.jit import define_kernel
from xplain_cli.trees.forest import Forest
from xplain_cli.trees.kernels.path_statistics import PathStatistics
from xplain_cli.trees.kernels.predict import mark_branches
from xplain_cli.trees.kernels.shap_leaves import (
    MAX_PATH_GROUPS,
    LeafBuffers,
    TableBackground,
    add_leaf_contributions,
    allocate_leaf_buffers,
    compute_coalition_sums,
    compute_mismatch_masks,
    compute_shapley_weights,
)

_MAX_SUBTREE_BITS = 10
_BLOCK_SIZE = 16_384
_NO_OUTPUT = np.zeros((0, 0))


def count_table_entries(paths: PathStatistics) -> Floats:
    """Return the total table size for each limit on a path's feature groups, starting from 0."""
    leaf_counts = np.bincount(
        paths.group_count[paths.subtree_size == 1], minlength=MAX_PATH_GROUPS + 1
    )
    return np.cumsum(leaf_counts[: MAX_PATH_GROUPS + 1] * 2.0 ** np.arange(MAX_PATH_GROUPS + 1))


def count_background(
    forest: Forest,
    paths: PathStatistics,
    max_path_groups: int,
    inputs: Floats,
    row_weights: Floats | None,
) -> TableBackground:
    """Count the mismatch masks of the background `inputs`, shape (rows, inputs), at each leaf.

    `row_weights` have mean 1. Without them the counts are integers, which take half the memory.
    """
    increments = np.ones(len(inputs), np.uint32) if row_weights is None else row_weights
    has_table = (paths.subtree_size == 1) & (paths.group_count <= max_path_groups)
    table_sizes = np.where(
        has_table, 1 << np.minimum(paths.group_count, MAX_PATH_GROUPS).astype(np.int64), 0
    )
    counts = np.zeros(table_sizes.sum(), increments.dtype)
    background = TableBackground(
        max_path_groups, np.cumsum(table_sizes) - table_sizes, counts, len(inputs)
    )

    def count_trees(trees: slice) -> None:
        subforest = forest._replace(roots=forest.roots[trees])
        for block in parallel.make_slices(len(inputs), _BLOCK_SIZE):
            _process_block(
                subforest, paths, background, inputs[block], increments[block], 0, _NO_OUTPUT
            )

    parallel.map_in_threads(count_trees, len(forest.roots), -(-len(forest.roots) // 4))
    return background


def compute_table_mean(forest: Forest, paths: PathStatistics, background: TableBackground) -> float:
    """Return the contribution of the leaves with tables to the background's mean prediction."""
    has_table = (paths.subtree_size == 1) & (paths.group_count <= background.max_path_groups)
    reached = background.counts[background.starts[has_table]]
    return float(forest.value[has_table] @ reached / background.row_count)


def compute_table_shap(
    forest: Forest,
    paths: PathStatistics,
    background: TableBackground,
    inputs: Floats,
    group_count: int,
    order: int,
) -> Floats:
    """Return shape (rows, group_count ** order): values for order 1, interactions for order 2.

    A pair's two entries sum to half its effect.
    """
    blocks = []
    for start in range(0, len(inputs), _BLOCK_SIZE):
        rows = inputs[start : start + _BLOCK_SIZE]
        blocks.append(np.zeros((group_count**order, len(rows))))
        _process_block(forest, paths, background, rows, background.counts[:0], order, blocks[-1])
    return np.hstack(blocks).T


def _process_block(
    forest: Forest,
    paths: PathStatistics,
    background: TableBackground,
    rows: Floats,
    increments: Ints | Floats,
    order: int,
    out: Floats,
) -> None:
    # A subtree's table saves time only if it has far fewer entries than there are rows.
    subtree_bits = min(_MAX_SUBTREE_BITS, background.max_path_groups, len(rows).bit_length() - 6)
    max_mask_count = 1 << min(int(paths.group_count.max()), background.max_path_groups)
    max_table_size = max(1 << max(subtree_bits, 0), min(max_mask_count, len(rows)))
    group_count = round(len(out) ** (1 / max(order, 1)))
    buffers = allocate_leaf_buffers(max_mask_count, max_table_size, group_count, order)
    mismatch_masks = np.zeros((int(paths.depth.max()) + 1, len(rows)), np.uint32)
    entry_counts = np.zeros(max_table_size, increments.dtype)
    table = np.zeros((len(buffers.output_row_indices), max_table_size))
    trees, weights = (forest, paths, background), compute_shapley_weights(order)
    columns = np.ascontiguousarray(rows.T)
    _traverse_trees(
        *trees,
        columns,
        increments,
        subtree_bits,
        weights,
        group_count,
        buffers,
        mismatch_masks,
        entry_counts,
        table,
        out,
    )


@define_kernel(_nrt=False)
def _traverse_trees(
    forest: Forest,
    paths: PathStatistics,
    background: TableBackground,
    columns: Floats,
    increments: Ints,
    subtree_bits: int,
    weights: Floats,
    group_count: int,
    buffers: LeafBuffers,
    mismatch_masks: Ints,
    entry_counts: Ints,
    table: Floats,
    out: Floats,
) -> None:
    """Add contributions to `out` or, if `weights` has no layers, count the background rows."""
    row_count = uint64(columns.shape[1])
    for root in forest.roots:
        node = int64(root)
        while node < root + paths.subtree_size[root]:
            subtree_root, depth, ancestor_bits = node, paths.depth[node], paths.group_count[node]
            node += paths.subtree_size[subtree_root]
            if ancestor_bits > background.max_path_groups:
                continue
            # The mismatch mask so far. The outcomes of a subtree's splits go in the higher bits.
            index, parent_index = mismatch_masks[depth], mismatch_masks[max(depth - 1, 0)]
            for row in range(row_count):
                index[row] = parent_index[row] if depth else 0
            if subtree_root != root:
                parent = int64(paths.parent[subtree_root])
                mark_branches(
                    forest,
                    parent,
                    columns,
                    subtree_root != parent + 1,
                    int64(paths.slot[parent]),
                    index,
                )
            if (
                paths.subtree_size[subtree_root] > 1
                and ancestor_bits + paths.subtree_size[subtree_root] // 2 > subtree_bits
            ):
                node = subtree_root + 1
                continue

            bits = int64(ancestor_bits)
            for split in range(subtree_root, node):
                if paths.subtree_size[split] > 1:
                    mark_branches(forest, split, columns, np.bool_(True), bits, index)
                    buffers.split_bits[split - subtree_root] = bits
                    bits += 1
            # With fewer rows than table entries, the subtree is one leaf, evaluated row by row.
            is_direct, is_counting = 1 << bits > len(index), weights.shape[1] == 0
            leaf_masks = index if is_direct else buffers.mismatch_masks[: 1 << bits]
            table_row_count = int64(-1 if is_direct else 0)
            if is_counting and not is_direct:
                for entry in range(len(leaf_masks)):
                    entry_counts[entry] = 0
                for row in range(row_count):
                    entry_counts[index[row]] += increments[row]
            for leaf in range(subtree_root, node):
                if paths.subtree_size[leaf] > 1:
                    continue
                if not is_direct:
                    compute_mismatch_masks(
                        paths.parent,
                        paths.slot,
                        subtree_root,
                        leaf,
                        ancestor_bits,
                        buffers.split_bits,
                        leaf_masks,
                    )
                if is_counting:
                    counts = background.counts[background.starts[leaf] :]
                    for entry in range(len(leaf_masks)):
                        counts[leaf_masks[entry]] += (
                            increments[entry] if is_direct else entry_counts[entry]
                        )
                    continue
                compute_coalition_sums(
                    paths, background, leaf, weights, buffers.path_groups, buffers.subset_sums
                )
                destination, value = out if is_direct else table, forest.value[leaf]
                path_group_count = int64(paths.group_count[leaf])
                is_interaction = weights.shape[1] == 3
                table_row_count = add_leaf_contributions(
                    value,
                    path_group_count,
                    is_interaction,
                    group_count,
                    buffers,
                    leaf_masks,
                    destination,
                    table_row_count,
                )
            for table_row in range(table_row_count):
                target, source = out[buffers.output_row_indices[table_row]], table[table_row]
                buffers.table_row_indices[buffers.output_row_indices[table_row]] = -1
                for row in range(row_count):
                    target[row] += source[index[row]]
