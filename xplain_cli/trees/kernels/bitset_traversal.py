"""The traversal of `shap_derived`: every coalition of a path's groups, with its background rows.

An *entry* at a node is a coalition of the groups on the node's path, with the bitset of the
background rows whose mixture with the explained row reaches the node. A *slot* is a group's
position among those of the path, and a coalition is a bit mask of slots.
"""

from typing import NamedTuple

import numpy as np
from numba import uint64
from numba.cpython.unsafe.numbers import trailing_zeros
from scipy.special import beta

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.jit import define_kernel
from xplain_cli.trees.forest import Forest
from xplain_cli.trees.kernels.leaf_masks import allocate_masks
from xplain_cli.trees.kernels.predict import is_left_branch
from xplain_cli.trees.kernels.simd import count_bits, count_common_bits, partition_bits

MAX_PATH_GROUPS = 62
OUT_OF_MEMORY = -1
MAX_INPUT_GROUPS = 4


class SplitBitsets(NamedTuple):
    """Where to find the background rows that go left at each split of a forest."""

    input_groups: Ints
    """Shape (inputs, `MAX_INPUT_GROUPS`), padded with -1."""
    left_rows: Ints
    """Shape (splits, words): the bitsets for the background's own inputs."""
    split_indices: Ints
    """For each node, its index in `left_rows`."""
    table_rows: Ints
    """For each split on a derived input, the index of its bitset for the first mixed state."""
    state_strides: Ints
    """For each input, the distance between the bitsets of consecutive states."""


class TraversalBuffers(NamedTuple):
    """Stacks that grow along a path. The kernel cannot allocate."""

    bitsets: Ints
    """Shape (capacity, words). The first is the whole background."""
    entries: Ints
    """Shape (capacity, 3): the coalition, the index in `bitsets`, and the number of rows."""
    frames: Ints
    """Shape (capacity, 5): a node, its entries' start and end, and the slots and bitsets in use."""
    slot_groups: Ints
    input_slots: Ints
    leaf_totals: Floats
    """At one split, each coalition's sum over background rows of the children that are leaves."""


def compute_coalition_weights() -> Floats:
    """Return shape (path's groups, coalition's groups, 2): a coalition's Shapley weights.

    The first is subtracted from every group on the path, and the second added to its members.
    """
    total, present = np.ogrid[: MAX_PATH_GROUPS + 1, : MAX_PATH_GROUPS + 1]
    absent = total - present
    if_absent = np.where(absent > 0, beta(present + 1, np.maximum(absent, 1)), 0)
    if_present = beta(np.maximum(present, 1), np.maximum(absent, 0) + 1)
    return np.stack([if_absent, if_absent + if_present], axis=-1)


def allocate_buffers(capacity: int, word_count: int, background_count: int) -> TraversalBuffers:
    """Allocate for `capacity` bitsets of `background_count` rows."""
    bitsets = allocate_masks(capacity, word_count)
    is_row = np.arange(32 * word_count) < background_count
    bitsets[0] = np.packbits(is_row, bitorder="little").view("<u4")
    entries = np.zeros((capacity, 3), np.int64)
    entries[0, 2] = background_count
    return TraversalBuffers(
        bitsets,
        entries,
        frames=np.zeros((capacity, 5), np.int64),
        slot_groups=np.zeros(MAX_PATH_GROUPS, np.int64),
        input_slots=np.zeros(MAX_INPUT_GROUPS, np.int64),
        leaf_totals=np.zeros(capacity),
    )


@define_kernel(_nrt=False)
def traverse_forest(
    forest: Forest,
    splits: SplitBitsets,
    table: Ints,
    inputs: Floats,
    weights: Floats,
    max_passes: float,
    buffers: TraversalBuffers,
    out: Floats,
) -> int:
    """Add one row's Shapley values to `out`. Return the passes over a bitset, or `OUT_OF_MEMORY`.

    `weights` are from `compute_coalition_weights`, divided by the number of background rows.
    """
    bitsets, entries, frames, slot_groups, input_slots, leaf_totals = buffers
    pass_count = 0
    for root in forest.roots:
        top = _push_frame(frames, np.int64(0), forest.left[root] >= 0, root, 0, 1, 0, 1)
        while top and pass_count <= max_passes:
            top -= 1
            node, start, end = frames[top, 0], frames[top, 1], frames[top, 2]
            old_slot_count, bitset_count = frames[top, 3], frames[top, 4]
            column, left, right = forest.column[node], forest.left[node], forest.right[node]
            group_count, slot_count = _assign_slots(
                splits.input_groups[column], old_slot_count, slot_groups, input_slots
            )
            max_count = (end - start) << (slot_count - old_slot_count)
            if max(end, bitset_count) + 2 * max_count >= len(bitsets):
                return OUT_OF_MEMORY
            pass_count += max_count
            is_row_left = is_left_branch(forest, node, inputs[column])
            has_left, has_right = forest.left[left] >= 0, forest.left[right] >= 0
            left_value = 0.0 if has_left else forest.value[left]
            right_value = 0.0 if has_right else forest.value[right]
            # Both children's entries follow the node's. The left child is visited first.
            left_start, index = end + max_count, uint64(0)
            right_end, left_end = end, left_start
            own_rows = splits.left_rows[splits.split_indices[node]]
            first_table_row, stride = splits.table_rows[node], splits.state_strides[column]
            for new_bits in range(1 << (slot_count - old_slot_count)):
                for entry in range(uint64(start), uint64(end)):
                    coalition = entries[entry, 0] | new_bits << old_slot_count
                    left_bitset = right_bitset = entries[entry, 1]
                    count, state = entries[entry, 2], _extract_bits(coalition, input_slots)
                    if state == (1 << group_count) - 1:
                        left_count = count * is_row_left
                    else:
                        rows = bitsets[uint64(left_bitset)]
                        goes_left = (
                            table[uint64(first_table_row + (state - 1) * stride)]
                            if state
                            else own_rows
                        )
                        if has_left or has_right:
                            left_bitset, right_bitset = bitset_count, bitset_count + 1
                            left_count = partition_bits(
                                rows,
                                goes_left,
                                bitsets[uint64(left_bitset)],
                                bitsets[uint64(right_bitset)],
                            )
                            bitset_count += 2
                        else:
                            left_count = count_common_bits(rows, goes_left)
                    right_count = count - left_count
                    if has_left:
                        left_end = _push_entry(
                            entries, left_end, coalition, left_bitset, left_count
                        )
                    if has_right:
                        right_end = _push_entry(
                            entries, right_end, coalition, right_bitset, right_count
                        )
                    leaf_totals[index] = left_value * left_count + right_value * right_count
                    index += uint64(1)
            if not (has_left and has_right):
                _add_values(
                    entries[start:end],
                    old_slot_count,
                    slot_groups[:slot_count],
                    leaf_totals,
                    weights,
                    out,
                )
            top = _push_frame(
                frames, top, right_end > end, right, end, right_end, slot_count, bitset_count
            )
            top = _push_frame(
                frames,
                top,
                left_end > left_start,
                left,
                left_start,
                left_end,
                slot_count,
                bitset_count,
            )
    return pass_count


@define_kernel(inline="always")
def _assign_slots(
    groups: Ints, slot_count: int, slot_groups: Ints, input_slots: Ints
) -> tuple[int, int]:
    """Find or append the slots of an input's `groups`. Return their number and the path's."""
    group_count = 0
    for position in range(MAX_INPUT_GROUPS):
        slot = MAX_PATH_GROUPS  # which no coalition contains
        if groups[position] >= 0:
            slot = 0
            while slot < slot_count and slot_groups[slot] != groups[position]:
                slot += 1
            slot_groups[slot] = groups[position]
            slot_count, group_count = max(slot_count, slot + 1), group_count + 1
        input_slots[position] = slot
    return group_count, slot_count


@define_kernel(inline="always")
def _extract_bits(coalition: int, input_slots: Ints) -> int:
    state = 0
    for position in range(MAX_INPUT_GROUPS):
        state |= (coalition >> input_slots[position] & 1) << position
    return state


@define_kernel(inline="always")
def _add_values(
    entries: Ints, old_slot_count: int, groups: Ints, totals: Floats, weights: Floats, out: Floats
) -> None:
    """Add the Shapley values of `totals`, one for each subset of the new slots and each entry."""
    absent_sum, index = 0.0, uint64(0)
    for new_bits in range(1 << (len(groups) - old_slot_count)):
        for entry in range(uint64(len(entries))):
            coalition = entries[entry, 0] | new_bits << old_slot_count
            present_count = count_bits(coalition)
            pair = weights[uint64(len(groups)), uint64(present_count)]
            absent_sum += totals[index] * pair[0]
            difference = totals[index] * pair[1]
            index += uint64(1)
            while coalition:
                out[uint64(groups[uint64(trailing_zeros(coalition))])] += difference
                coalition &= coalition - 1
    for slot in range(len(groups)):
        out[groups[slot]] -= absent_sum


@define_kernel(inline="always")
def _push_entry(entries: Ints, top: int, coalition: int, bitset: int, count: int) -> int:
    index = uint64(top)
    entries[index, 0], entries[index, 1], entries[index, 2] = coalition, bitset, count
    return top + (count > 0)


@define_kernel(inline="always")
def _push_frame(
    frames: Ints,
    top: int,
    is_reached: bool,
    node: int,
    start: int,
    end: int,
    slots: int,
    bitsets: int,
) -> int:
    frames[top, 0], frames[top, 1], frames[top, 2] = node, start, end
    frames[top, 3], frames[top, 4] = slots, bitsets
    return top + is_reached
