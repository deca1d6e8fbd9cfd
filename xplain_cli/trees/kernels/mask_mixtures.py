"""The margins of rows that take each feature group from any background row, from leaf masks."""

import numpy as np

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.jit import define_kernel
from xplain_cli.trees.kernels.leaf_masks import FULL_WORD, LeafValues, allocate_masks
from xplain_cli.trees.kernels.mask_cycles import ROWS_PER_PASS, GroupStates, sum_leaves
from xplain_cli.trees.kernels.simd import VECTOR_WIDTH, store_and, store_bit_lengths

_BLOCK_SIZE = 8 * ROWS_PER_PASS


def compute_mixture_margins(
    leaves: LeafValues, background: GroupStates, source_indices: Ints
) -> Floats:
    """Return shape (rows, margins). `source_indices` is rows × groups of background indices."""
    row_count, word_count = len(source_indices), background.masks.shape[1]
    margins = np.empty((row_count + _BLOCK_SIZE, len(leaves.offsets)))
    masks = allocate_masks(2, word_count)
    masks[0] = FULL_WORD
    leaf_indices = np.zeros((_BLOCK_SIZE, word_count), np.uint8)
    _fill_margins(leaves, background, source_indices, masks[0], masks[1], leaf_indices, margins)
    return margins[:row_count]


@define_kernel(_nrt=False)
def _fill_margins(
    leaves: LeafValues,
    background: GroupStates,
    source_indices: Ints,
    full_mask: Ints,
    row_mask: Ints,
    leaf_indices: Ints,
    margins: Floats,
) -> None:
    forest_count = len(leaves.word_starts) - 1
    for row in range(len(source_indices)):
        for margin in range(forest_count, len(leaves.offsets)):
            margins[row, margin] = leaves.offsets[margin]
        for group in range(source_indices.shape[1]):
            source = source_indices[row, group]
            mask = background.masks[background.mask_indices[source, group]]
            for word in range(0, len(mask), VECTOR_WIDTH):
                store_and(row_mask if group else full_mask, mask, row_mask, word)
            for margin in range(background.terms.shape[2]):
                margins[row, forest_count + margin] += background.terms[source, group, margin]
        position = row % _BLOCK_SIZE
        for word in range(0, len(row_mask), VECTOR_WIDTH):
            store_bit_lengths(row_mask, row_mask, leaf_indices[position], word)
        if position == _BLOCK_SIZE - 1 or row == len(source_indices) - 1:
            sum_leaves(leaves, leaf_indices, position + 1, margins[row - position :])
