"""Leaf masks, which give the leaves of a row that mixes other rows without any traversal.

A feature group's value leaves some leaves reachable, which a bit mask records. The AND of one mask
per group has a single bit left in each tree: the leaf of the mixed row. A tree takes as many 32-bit
words as its leaves need, and a word without a bit adds 0.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.jit import define_kernel
from xplain_cli.trees.forest import Forest
from xplain_cli.trees.kernels.path_statistics import compute_path_statistics
from xplain_cli.trees.kernels.predict import is_left_branch
from xplain_cli.trees.kernels.simd import VECTOR_WIDTH, allocate_aligned

_WORD_BITS = 32
FULL_WORD = 2**_WORD_BITS - 1
VALUES_PER_WORD = _WORD_BITS + 1


class LeafValues(NamedTuple):
    """What the words of a mask add to the margins."""

    values: Floats
    """Shape (words · 33,): for each word, the leaf value for each bit length, from 0 to 32."""
    word_starts: Ints
    """Shape (forests + 1,): the first word of each forest."""
    offsets: Floats
    """Shape (margins,): the constant of each forest, then of each linear margin."""


class _ForestBits(NamedTuple):
    forest: Forest
    splits: Ints
    """The split nodes, sorted by feature group."""
    split_starts: Ints
    """Shape (groups + 1,): the offset of each group in `splits`."""
    bit_ranges: Ints
    """Shape (nodes, 2): the first bit of the leaves below each node, and the end of them."""


class LeafLayout:
    """Assigns a bit to each leaf of `forests`. `input_groups` is the group index of each input."""

    def __init__(self, forests: Sequence[Forest], input_groups: Ints, group_count: int) -> None:
        self._forests: list[_ForestBits] = []
        word_starts, values = [0], [np.zeros((0, VALUES_PER_WORD))]
        leaf_bits = [np.zeros(0, np.int64)]
        for unordered in forests:
            forest, paths = compute_path_statistics(unordered, input_groups)
            is_leaf, leaf_counts = forest.left < 0, (paths.subtree_size + 1) // 2
            word_counts = -(-leaf_counts[forest.roots] // _WORD_BITS)
            # In depth-first order, the leaves below a node are consecutive.
            leaf_indices = np.cumsum(is_leaf) - is_leaf
            shifts = (
                _WORD_BITS * (np.cumsum(word_counts) - word_counts) - leaf_indices[forest.roots]
            )
            bits = leaf_indices + np.repeat(shifts, paths.subtree_size[forest.roots])
            values.append(np.zeros((word_counts.sum(), VALUES_PER_WORD)))
            values[-1][np.divmod(bits[is_leaf], _WORD_BITS)] = forest.value[is_leaf]
            bits += _WORD_BITS * word_starts[-1]
            leaf_bits.append(bits[is_leaf])
            word_starts.append(word_starts[-1] + int(word_counts.sum()))
            splits = np.flatnonzero(~is_leaf)
            groups = input_groups[forest.column[splits]]
            order = np.argsort(groups, kind="stable")
            starts = np.searchsorted(groups[order], np.arange(group_count + 1))
            bit_ranges = np.column_stack([bits, bits + leaf_counts])
            self._forests.append(_ForestBits(forest, splits[order], starts, bit_ranges))
        self.word_starts = np.array(word_starts, np.int64)
        self.word_count = (word_starts[-1] // VECTOR_WIDTH + 1) * VECTOR_WIDTH
        """Padded to whole SIMD vectors, of which there is at least one."""
        self.values = np.concatenate(values)[:, ::-1].ravel()
        is_used_bit = np.zeros(self.word_count * _WORD_BITS, dtype=bool)
        is_used_bit[np.concatenate(leaf_bits)] = True
        self._all_leaves_mask = np.packbits(is_used_bit).view(">u4").astype(np.uint32)

    def compute_masks(self, inputs: Floats, row_indices: Ints, group_indices: Ints) -> Ints:
        """Return the mask, shape (pairs, words), of each pair of a row of `inputs` and a group."""
        masks = allocate_masks(len(row_indices), self.word_count)
        masks[:] = self._all_leaves_mask
        for forest_bits in self._forests:
            _clear_unreachable_leaves(*forest_bits, inputs, row_indices, group_indices, masks)
        return masks


def allocate_masks(mask_count: int, word_count: int) -> Ints:
    """Return zeros of shape (masks, words), aligned for SIMD access."""
    words: Any = allocate_aligned(mask_count * word_count, np.uint32)
    return words.reshape(mask_count, word_count)


def count_words(forest: Forest) -> int:
    """Return the number of words that the leaves of `forest` take in a mask."""
    leaf_counts = np.add.reduceat(forest.left < 0, forest.roots, dtype=np.int64)
    return int((-(-leaf_counts // _WORD_BITS)).sum())


@define_kernel(_nrt=False)
def _clear_unreachable_leaves(
    forest: Forest,
    splits: Ints,
    split_starts: Ints,
    bit_ranges: Ints,
    inputs: Floats,
    row_indices: Ints,
    group_indices: Ints,
    masks: Ints,
) -> None:
    for pair in range(len(masks)):
        row, group = row_indices[pair], group_indices[pair]
        for index in range(split_starts[group], split_starts[group + 1]):
            node = splits[index]
            is_left = is_left_branch(forest, node, inputs[row, forest.column[node]])
            unreachable = forest.right[node] if is_left else forest.left[node]
            bit, end = bit_ranges[unreachable, 0], bit_ranges[unreachable, 1]
            while bit < end:
                word = bit >> 5
                stop = min(end - word * _WORD_BITS, _WORD_BITS)
                masks[pair, word] &= ~((FULL_WORD >> (bit & 31)) ^ (FULL_WORD >> stop))
                bit = (word + 1) * _WORD_BITS
