"""The margins along a cycle of mixed rows, from leaf masks.

A cycle goes from a background row to the explained row one feature group at a time, and back in the
same order. Each mixed row is the AND of a prefix of one row's masks and a suffix of the other's.
"""

from typing import NamedTuple

import numpy as np
from numba import uint64

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.jit import define_inner_kernel, define_kernel
from xplain_cli.trees.kernels.leaf_masks import (
    FULL_WORD,
    VALUES_PER_WORD,
    LeafValues,
    allocate_masks,
)
from xplain_cli.trees.kernels.simd import VECTOR_WIDTH, store_and, store_bit_lengths

ROWS_PER_PASS = 4


class GroupStates(NamedTuple):
    """Rows, described by the effect of each feature group's value on the margins."""

    masks: Ints
    """Shape (distinct masks, words)."""
    mask_indices: Ints
    """Shape (rows, groups): indices into `masks`."""
    mask_codes: Ints
    """Shape (rows, groups): equal in a row and a background row only if their masks are equal."""
    terms: Floats
    """Shape (rows, groups, linear margins)."""


class Cycles(NamedTuple):
    """The mixed rows of several cycles. Groups with the same state in both rows are skipped."""

    margins: Floats
    """Shape (mixed rows, margins): 2n rows for a cycle of n groups, from its background row on."""
    lengths: Ints
    """Each cycle's n."""
    orders: Ints
    """Shape (cycles, groups): each cycle's n groups, then padding."""


class _Buffers(NamedTuple):
    shared_mask: Ints
    shared_terms: Floats
    """With `shared_mask`, the state of the skipped groups."""
    prefix: Ints
    suffixes: Ints
    leaf_indices: Ints
    """Shape (mixed rows of one cycle, words): the bit length of each word."""


def compute_cycles(
    leaves: LeafValues,
    rows: GroupStates,
    row_indices: Ints,
    background: GroupStates,
    background_indices: Ints,
    uniforms: Floats,
) -> Cycles:
    """Compute a cycle for each pair of a row index and a background index.

    `uniforms`, of shape (cycles, groups), are random numbers in [0, 1) that shuffle the groups.
    """
    (cycle_count, group_count), word_count = uniforms.shape, rows.masks.shape[1]
    cycles = Cycles(
        margins=np.empty((2 * uniforms.size + ROWS_PER_PASS, len(leaves.offsets))),
        lengths=np.empty(cycle_count, np.int64),
        orders=np.zeros((cycle_count, group_count), np.int64),
    )
    masks = allocate_masks(group_count + 3, word_count)
    buffers = _Buffers(
        shared_mask=masks[0],
        shared_terms=np.empty(rows.terms.shape[2]),
        prefix=masks[1],
        suffixes=masks[2:],
        leaf_indices=np.zeros((2 * group_count + ROWS_PER_PASS, word_count), np.uint8),
    )
    count = _fill_cycles(
        leaves, rows, row_indices, background, background_indices, uniforms, buffers, cycles
    )
    return cycles._replace(margins=cycles.margins[:count])


@define_kernel(_nrt=False)
def _fill_cycles(
    leaves: LeafValues,
    rows: GroupStates,
    row_indices: Ints,
    background: GroupStates,
    background_indices: Ints,
    uniforms: Floats,
    buffers: _Buffers,
    cycles: Cycles,
) -> int:
    count, forest_count = 0, len(leaves.word_starts) - 1
    for cycle in range(len(uniforms)):
        row, other, order = row_indices[cycle], background_indices[cycle], cycles.orders[cycle]
        for margin in range(len(buffers.shared_terms)):
            buffers.shared_terms[margin] = leaves.offsets[forest_count + margin]
        length = _select_groups(rows, row, background, other, uniforms[cycle], buffers, order)
        margins, cycles.lengths[cycle] = cycles.margins[count:], length
        _mix_states(background, other, rows, row, order[:length], buffers, margins, np.int64(0))
        _mix_states(rows, row, background, other, order[:length], buffers, margins, length)
        sum_leaves(leaves, buffers.leaf_indices, 2 * length, margins)
        count += 2 * length
    return count


@define_inner_kernel
def _select_groups(
    rows: GroupStates,
    row: int,
    background: GroupStates,
    other: int,
    uniforms: Floats,
    buffers: _Buffers,
    order: Ints,
) -> int:
    """Shuffle the groups that differ into `order`, and count them. Add the rest to `buffers`."""
    shared_mask, length = buffers.shared_mask, 0
    for word in range(uint64(len(shared_mask))):
        shared_mask[word] = FULL_WORD
    for group in range(len(uniforms)):
        differs = rows.mask_codes[row, group] != background.mask_codes[other, group]
        for margin in range(len(buffers.shared_terms)):
            differs |= rows.terms[row, group, margin] != background.terms[other, group, margin]
        if differs:
            position = int(uniforms[group] * (length + 1))  # inside-out Fisher-Yates
            order[length] = order[position]
            order[position] = group
            length += 1
            continue
        _intersect_masks(shared_mask, rows.masks[rows.mask_indices[row, group]], shared_mask)
        for margin in range(len(buffers.shared_terms)):
            buffers.shared_terms[margin] += rows.terms[row, group, margin]
    return length


@define_inner_kernel
def _mix_states(
    old: GroupStates,
    old_row: int,
    new: GroupStates,
    new_row: int,
    order: Ints,
    buffers: _Buffers,
    margins: Floats,
    start: int,
) -> None:
    """Write the leaf indices and linear margins of half a cycle, from the mixed row `start` on."""
    prefix, suffixes, length = buffers.prefix, buffers.suffixes, len(order)
    _intersect_masks(buffers.shared_mask, buffers.shared_mask, prefix)
    _intersect_masks(prefix, prefix, suffixes[length])
    for step in range(length - 1, -1, -1):
        old_mask = old.masks[old.mask_indices[old_row, order[step]]]
        _intersect_masks(suffixes[step + 1], old_mask, suffixes[step])
    for step in range(length):
        suffix, leaf_indices = suffixes[step], buffers.leaf_indices[start + step]
        new_mask = new.masks[new.mask_indices[new_row, order[step]]]
        for word in range(0, len(prefix), VECTOR_WIDTH):
            store_bit_lengths(prefix, suffix, leaf_indices, word)
            store_and(prefix, new_mask, prefix, word)
    for margin in range(len(buffers.shared_terms)):
        column = margins.shape[1] - len(buffers.shared_terms) + margin
        suffix_sum, prefix_sum = buffers.shared_terms[margin], 0.0
        for step in range(length - 1, -1, -1):
            suffix_sum += old.terms[old_row, order[step], margin]
            margins[start + step, column] = suffix_sum
        for step in range(length):
            margins[start + step, column] += prefix_sum
            prefix_sum += new.terms[new_row, order[step], margin]


@define_inner_kernel
def _intersect_masks(first: Ints, second: Ints, out: Ints) -> None:
    for word in range(0, len(out), VECTOR_WIDTH):
        store_and(first, second, out, word)


@define_inner_kernel
def sum_leaves(leaves: LeafValues, leaf_indices: Ints, row_count: int, margins: Floats) -> None:
    """Write the forests' margins, for `row_count` rounded up to a multiple of `ROWS_PER_PASS`."""
    values = leaves.values
    for forest in range(len(leaves.word_starts) - 1):
        first, end = uint64(leaves.word_starts[forest]), uint64(leaves.word_starts[forest + 1])
        for row in range(0, row_count, ROWS_PER_PASS):
            # The independent sums of several rows hide the latency of the additions.
            indices_0, indices_1 = leaf_indices[row], leaf_indices[row + 1]
            indices_2, indices_3 = leaf_indices[row + 2], leaf_indices[row + 3]
            sum_0 = sum_1 = sum_2 = sum_3 = leaves.offsets[forest]
            for word in range(first, end):
                start = word * uint64(VALUES_PER_WORD)
                sum_0 += values[start + indices_0[word]]
                sum_1 += values[start + indices_1[word]]
                sum_2 += values[start + indices_2[word]]
                sum_3 += values[start + indices_3[word]]
            margins[row, forest], margins[row + 1, forest] = sum_0, sum_1
            margins[row + 2, forest], margins[row + 3, forest] = sum_2, sum_3


def compute_cycle_contributions(values: Floats, cycles: Cycles) -> Floats:
    """Return each group's mean effect on `values`, over the two halves of each cycle.

    `values` has a row for each mixed row of `cycles`. The result has shape
    (columns of `values`, cycles, groups).
    """
    contributions = np.zeros((values.shape[1], *cycles.orders.shape))
    _fill_contributions(np.ascontiguousarray(values), cycles.lengths, cycles.orders, contributions)
    return contributions


@define_kernel(_nrt=False)
def _fill_contributions(values: Floats, lengths: Ints, orders: Ints, out: Floats) -> None:
    start = 0
    for cycle in range(len(lengths)):
        length = lengths[cycle]
        for step in range(length):
            added, removed = start + step, start + length + step
            after_removal = removed + 1 if step + 1 < length else start
            for column in range(values.shape[1]):
                gain = values[added + 1, column] - values[added, column]
                loss = values[removed, column] - values[after_removal, column]
                out[column, cycle, orders[cycle, step]] = (gain + loss) / 2
        start += 2 * length
