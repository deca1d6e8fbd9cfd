"""Exact interventional tree SHAP on long paths, from pairs of distinct mismatch masks.

A table has an entry for every possible mask, but on a long path few of them occur. Here, rows that
take the same branch at each split of a path form a class, which has one mask. A class of rows and
a class of background rows reach a leaf together only if their masks are disjoint, and bitsets
enumerate just those pairs. `shap_leaves` defines mismatch masks. See docs/tree-shap.md.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64
from numba.cpython.unsafe.numbers import trailing_zeros
from scipy.special import beta

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.jit import define_inner_kernel, define_kernel
from xplain_cli.trees.forest import Forest
from xplain_cli.trees.kernels.path_statistics import PathStatistics
from xplain_cli.trees.kernels.predict import mark_branches
from xplain_cli.trees.kernels.simd import (
    VECTOR_WIDTH,
    allocate_aligned,
    count_bits,
    fill_vector,
    load_vector,
    store_vector,
    sum_vector,
)

MAX_MASK_BITS = 63
MAX_CHUNK_SIZE = 512
"""Each chunk partitions the background again, so smaller chunks cost more per row."""


class _RowClasses(NamedTuple):
    """The partition of a set of rows at each depth of the current path."""

    columns: Floats
    """Shape (inputs, rows)."""
    row_weights: Floats
    """All positive."""
    class_counts: Ints
    class_indices: Ints
    """Shape (depths, rows): the class of each row."""
    keys: Ints
    """Shape (depths, classes): twice the parent class, plus 1 if the class goes left."""
    weights: Floats
    masks: Ints
    key_weights: Floats
    """Scratch space, zero between splits."""
    key_classes: Ints


class _PairBuffers(NamedTuple):
    """Working arrays of one leaf. A slot is the index of a feature group on its path."""

    path_groups: Ints
    mismatch_bitsets: Ints
    """Shape (slots, words): the background classes that mismatch each slot."""
    conflict_bitset: Ints
    mask_sizes: Ints
    mismatch_weights: Floats
    """Flattened (background classes, slots): the class's weight where it mismatches, else 0."""
    contributions: Floats
    """Flattened (row classes, slots)."""


def estimate_visits_per_row(paths: PathStatistics, background_size: int) -> float:
    """Return the cost of one row, in units of the traversal kernel's time for one node."""
    is_leaf = paths.subtree_size == 1
    # Two rows reach a leaf together with about the square root of one row's probability.
    pair_count = background_size * np.sqrt(paths.reach_probability[is_leaf]).sum()
    return float(is_leaf.sum() * (1 + background_size / MAX_CHUNK_SIZE / 2) + pair_count / 25)


def compute_mask_pair_shap(
    forest: Forest,
    paths: PathStatistics,
    inputs: Floats,
    background: Floats,
    group_count: int,
    row_weights: Floats | None,
) -> Floats:
    """Return shape (rows, group_count). No path may have more than `MAX_MASK_BITS` groups.

    `inputs` and `background` have shape (rows, inputs), and `row_weights` are the background's.
    """
    weights = np.ones(len(background)) if row_weights is None else row_weights
    background, weights = background[weights > 0], weights[weights > 0] / weights.sum()
    depth_count, slot_count = int(paths.depth.max()) + 1, int(paths.group_count.max())
    width, word_count = slot_count + VECTOR_WIDTH, -(-len(background) // 64)
    buffers = _PairBuffers(
        path_groups=np.zeros(slot_count, np.int64),
        mismatch_bitsets=np.zeros((slot_count, word_count), np.int64),
        conflict_bitset=np.zeros(word_count, np.int64),
        mask_sizes=np.zeros(len(background), np.uint8),
        mismatch_weights=allocate_aligned(len(background) * width, np.float64),
        contributions=allocate_aligned(len(inputs) * width, np.float64),
    )
    absent, present = np.ogrid[: slot_count + 1, : slot_count + 1]
    shapley_weights = beta(np.maximum(present, 1), absent + 1)
    row_classes = _allocate_classes(inputs, np.ones(len(inputs)), depth_count)
    background_classes = _allocate_classes(background, weights, depth_count)
    out = np.zeros((group_count, len(inputs)))
    _explain_trees(forest, paths, row_classes, background_classes, shapley_weights, buffers, out)
    return out.T


def _allocate_classes(inputs: Floats, row_weights: Floats, depth_count: int) -> _RowClasses:
    """At depth 0, all rows are in one class with an empty mask."""
    shape = (depth_count, len(inputs) + 1)  # `_split_classes` writes one entry past the last class
    return _RowClasses(
        columns=np.ascontiguousarray(inputs.T),
        row_weights=row_weights,
        class_counts=np.ones(depth_count, np.int64),
        class_indices=np.zeros((depth_count, len(inputs)), np.uint32),
        keys=np.zeros(shape, np.uint32),
        weights=np.zeros(shape),
        masks=np.zeros(shape, np.int64),
        key_weights=np.zeros(2 * shape[1]),
        key_classes=np.zeros(2 * shape[1], np.uint32),
    )


@define_kernel(_nrt=False)
def _explain_trees(
    forest: Forest,
    paths: PathStatistics,
    rows: _RowClasses,
    background: _RowClasses,
    shapley_weights: Floats,
    buffers: _PairBuffers,
    out: Floats,
) -> None:
    """Add the values to `out`, shape (groups, rows)."""
    for node in range(len(paths.depth)):
        depth, parent = int64(paths.depth[node]), paths.parent[node]
        if parent >= 0:
            _update_masks(rows, depth, node == parent + 1, int64(paths.slot[parent]))
            _update_masks(background, depth, node == parent + 1, int64(paths.slot[parent]))
        if paths.subtree_size[node] > 1:
            buffers.path_groups[paths.slot[node]] = paths.group[node]
            _split_classes(forest, node, rows, depth + 1)
            _split_classes(forest, node, background, depth + 1)
            continue
        slot_count = int64(paths.group_count[node])
        width = -(-slot_count // VECTOR_WIDTH) * VECTOR_WIDTH
        background_masks = background.masks[depth, : background.class_counts[depth]]
        reach_probability = _index_background(
            background_masks, background.weights[depth], slot_count, width, buffers
        )
        row_masks = rows.masks[depth, : rows.class_counts[depth]]
        _sum_disjoint_pairs(
            row_masks, len(background_masks), reach_probability, width, shapley_weights, buffers
        )
        class_indices, value = rows.class_indices[depth], forest.value[node]
        for slot in range(slot_count):
            target, source = out[buffers.path_groups[slot]], buffers.contributions[slot:]
            for row in range(uint64(len(target))):
                target[row] += value * source[class_indices[row] * uint64(width)]


@define_inner_kernel
def _split_classes(forest: Forest, split: int, classes: _RowClasses, depth: int) -> None:
    """Refine the partition by the branch taken at `split`, for both its children at `depth`."""
    indices, parent_indices = classes.class_indices[depth], classes.class_indices[depth - 1]
    keys, weights = classes.keys[depth], classes.weights[depth]
    key_weights, key_classes = classes.key_weights, classes.key_classes
    row_count, class_count = uint64(len(indices)), uint64(0)
    for row in range(row_count):
        indices[row] = 2 * parent_indices[row]
    mark_branches(forest, split, classes.columns, np.bool_(True), int64(0), indices)
    for row in range(row_count):
        key_weights[indices[row]] += classes.row_weights[row]
    for key in range(uint64(2 * classes.class_counts[depth - 1])):
        weight, key_weights[key] = key_weights[key], 0
        key_classes[key], keys[class_count], weights[class_count] = class_count, key, weight
        class_count += uint64(weight > 0)
    for row in range(row_count):
        indices[row] = key_classes[indices[row]]
    classes.class_counts[depth] = class_count


@define_inner_kernel
def _update_masks(classes: _RowClasses, depth: int, is_left_child: bool, slot: int) -> None:
    """Set the masks at a node of `depth`, whose parent splits on the group in `slot`."""
    keys, masks, parent_masks = classes.keys[depth], classes.masks[depth], classes.masks[depth - 1]
    for index in range(uint64(classes.class_counts[depth])):
        is_mismatch = (keys[index] & 1) != is_left_child
        masks[index] = parent_masks[keys[index] >> 1] | int64(is_mismatch) << slot


@define_inner_kernel
def _index_background(
    masks: Ints, weights: Floats, slot_count: int, width: int, buffers: _PairBuffers
) -> float:
    """Fill `buffers` from the background's classes, and return the weight of the empty mask."""
    bitsets, reach_probability = buffers.mismatch_bitsets, 0.0
    for slot in range(slot_count):
        for word in range((len(masks) + 63) // 64):
            word_masks, bits = masks[64 * word : 64 * word + 64], 0
            for bit in range(len(word_masks)):
                bits |= (word_masks[bit] >> slot & 1) << bit
            bitsets[slot, word] = bits
    for index in range(len(masks)):
        mask, weight = masks[index], weights[index]
        buffers.mask_sizes[index] = count_bits(mask)
        reach_probability += weight if mask == 0 else 0.0
        for slot in range(width):
            buffers.mismatch_weights[uint64(index * width + slot)] = (
                weight if mask >> slot & 1 else 0.0
            )
    return reach_probability


@define_inner_kernel
def _sum_disjoint_pairs(
    masks: Ints,
    background_class_count: int,
    reach_probability: float,
    width: int,
    shapley_weights: Floats,
    buffers: _PairBuffers,
) -> None:
    """Fill `buffers.contributions` for each of the rows' `masks`, for a leaf value of 1."""
    conflicts, contributions = buffers.conflict_bitset, buffers.contributions
    word_count, last_bit = (background_class_count + 63) // 64, (background_class_count - 1) % 64
    for index in range(len(masks)):
        mask, start = masks[index], index * width
        for word in range(word_count):
            slots, bits = mask, -2 << last_bit if word == word_count - 1 else 0
            while slots:
                bits |= buffers.mismatch_bitsets[uint64(trailing_zeros(slots)), word]
                slots &= slots - 1
            conflicts[word] = bits
        # The groups that a background row mismatches must be present, and gain.
        size_weights, total = shapley_weights[count_bits(mask)], 0.0
        for offset in range(0, width, VECTOR_WIDTH):
            gains = fill_vector(contributions, 0.0)
            for word in range(word_count):
                disjoint = ~conflicts[word]
                while disjoint:
                    other = 64 * word + trailing_zeros(disjoint)
                    disjoint &= disjoint - 1
                    mismatches = load_vector(buffers.mismatch_weights, other * width + offset)
                    gains = gains + mismatches * size_weights[buffers.mask_sizes[uint64(other)]]
            store_vector(contributions, start + offset, gains)
            total += sum_vector(gains)
        # Those that the row mismatches lose equally, so that the sum is -reach_probability.
        loss = (total + reach_probability) / count_bits(mask)
        while mask:
            contributions[uint64(start + trailing_zeros(mask))] = -loss
            mask &= mask - 1
