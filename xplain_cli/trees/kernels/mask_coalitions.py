"""The margins of every mixture of two rows, from leaf masks."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.jit import define_kernel
from xplain_cli.trees.kernels.leaf_masks import FULL_WORD, LeafValues, allocate_masks
from xplain_cli.trees.kernels.mask_cycles import ROWS_PER_PASS, GroupStates, sum_leaves
from xplain_cli.trees.kernels.simd import VECTOR_WIDTH, store_and, store_bit_lengths

_BLOCK_SIZE = 8 * ROWS_PER_PASS


def compute_coalition_margins(
    leaves: LeafValues,
    rows: GroupStates,
    row: int,
    background: GroupStates,
    background_indices: Ints,
) -> Floats:
    """Return shape (background indices, 2 ** groups, margins).

    Bit g of an index along the second axis is set if the group g comes from `row`.
    """
    (_, group_count, linear_count), word_count = rows.terms.shape, rows.masks.shape[1]
    count = len(background_indices) << group_count
    margins = np.empty((count + _BLOCK_SIZE, len(leaves.offsets)))
    # Level g combines the groups from g on, so the next coalition changes two levels on average.
    mask_levels = allocate_masks(group_count + 1, word_count)
    term_levels = np.empty((group_count + 1, linear_count))
    mask_levels[-1], term_levels[-1] = FULL_WORD, leaves.offsets[len(leaves.word_starts) - 1 :]
    leaf_indices = np.zeros((_BLOCK_SIZE, word_count), np.uint8)
    _fill_margins(
        leaves,
        rows,
        row,
        background,
        background_indices,
        mask_levels,
        term_levels,
        leaf_indices,
        margins,
    )
    return margins[:count].reshape(len(background_indices), 2**group_count, -1)


@define_kernel(_nrt=False)
def _fill_margins(
    leaves: LeafValues,
    rows: GroupStates,
    row: int,
    background: GroupStates,
    background_indices: Ints,
    mask_levels: Ints,
    term_levels: Floats,
    leaf_indices: Ints,
    margins: Floats,
) -> None:
    group_count, forest_count = len(mask_levels) - 1, len(leaves.word_starts) - 1
    count, word_count = len(background_indices) << group_count, mask_levels.shape[1]
    for index in range(count):
        other = background_indices[index >> group_count]
        for group in range(trailing_zeros(index | 1 << (group_count - 1)), -1, -1):
            states, source = (rows, row) if index >> group & 1 else (background, other)
            mask = states.masks[states.mask_indices[source, group]]
            for word in range(0, word_count, VECTOR_WIDTH):
                store_and(mask_levels[group + 1], mask, mask_levels[group], word)
            for margin in range(term_levels.shape[1]):
                term = states.terms[source, group, margin]
                term_levels[group, margin] = term_levels[group + 1, margin] + term
        position = index % _BLOCK_SIZE
        for word in range(0, word_count, VECTOR_WIDTH):
            store_bit_lengths(mask_levels[0], mask_levels[0], leaf_indices[position], word)
        for margin in range(term_levels.shape[1]):
            margins[index, forest_count + margin] = term_levels[0, margin]
        if position == _BLOCK_SIZE - 1 or index == count - 1:
            sum_leaves(leaves, leaf_indices, position + 1, margins[index - position :])
