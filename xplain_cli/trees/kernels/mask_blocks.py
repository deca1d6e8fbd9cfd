"""The margins of every pair of two sets of partial rows, from leaf masks.

The rows of one set supply a coalition's feature groups, and those of the other set supply the rest.
A tree has few splits on the coalition, so each word of the masks takes only a few values, its
*states*. A state's leaf values against the other set are looked up once, and added as SIMD vectors.
"""

import numpy as np
from numba import uint32, uint64
from numba.cpython.unsafe.numbers import leading_zeros

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.jit import define_inner_kernel, define_kernel
from xplain_cli.trees.kernels.leaf_masks import VALUES_PER_WORD, LeafValues
from xplain_cli.trees.kernels.simd import VECTOR_WIDTH, load_vector, store_vector

_WORDS_PER_PASS = 16
"""The vectors of these words' states typically fit in the L1 cache."""
_SLOTS_PER_MASK = 4
_HASH_MULTIPLIER = 0x9E3779B1


@define_kernel()
def fill_block_margins(
    leaves: LeafValues, masks: Ints, other_masks: Ints, margins: Floats, start: int
) -> None:
    """Write the forests' margins of each pair to `margins`, shape (margins, mixed rows).

    Both arrays of masks have shape (masks, words). The pair of the masks i and j is the mixed row
    `start + i * len(other_masks) + j`.
    """
    values, word_starts, offsets = leaves
    mask_count, lane_count = len(masks), len(other_masks)
    slots = np.empty(_SLOTS_PER_MASK * mask_count, np.uint32)
    states = np.empty((_WORDS_PER_PASS * mask_count, 2), np.uint32)
    starts = np.empty((mask_count, _WORDS_PER_PASS), np.uint32)
    table = np.empty(len(states) * VECTOR_WIDTH)
    # One forest's margins, in the order (vectors of other masks, masks, lanes).
    sums = np.empty((lane_count + VECTOR_WIDTH) * mask_count)
    for forest in range(len(word_starts) - 1):
        sums[:] = offsets[forest]
        for first in range(word_starts[forest], word_starts[forest + 1], _WORDS_PER_PASS):
            word_count = min(_WORDS_PER_PASS, word_starts[forest + 1] - first)
            state_count = _find_states(masks, first, word_count, slots, states, starts)
            for lane in range(0, lane_count, VECTOR_WIDTH):
                _look_up_leaves(values, states[:state_count], other_masks[lane:], table)
                for row in range(mask_count):
                    position = lane * mask_count + row * VECTOR_WIDTH
                    total = load_vector(sums, position)
                    for offset in range(uint64(word_count)):
                        total = total + load_vector(table, starts[uint64(row), offset])
                    store_vector(sums, position, total)
        for row in range(mask_count):
            for lane in range(lane_count):
                offset = lane % VECTOR_WIDTH
                position = (lane - offset) * mask_count + row * VECTOR_WIDTH + offset
                margins[forest, uint64(start + row * lane_count + lane)] = sums[uint64(position)]


@define_inner_kernel
def _find_states(
    masks: Ints, first: int, word_count: int, slots: Ints, states: Ints, starts: Ints
) -> int:
    """List the (word, bits) `states` of `word_count` words from `first` on, and count them.

    `starts` receives the start of each mask's vectors in the table. `slots` is a hash table without
    probing, so a collision only repeats a state.
    """
    count = 0
    for offset in range(word_count):
        word, first_state = first + offset, count
        slots[:] = 0
        for row in range(uint64(len(masks))):
            bits = masks[row, uint64(word)]
            slot = uint64(uint32(bits * _HASH_MULTIPLIER)) * uint64(len(slots)) >> uint64(32)
            if count == first_state or states[first_state + slots[slot], 1] != bits:
                states[count, 0], states[count, 1] = word, bits
                slots[slot] = count - first_state
                count += 1
            starts[row, offset] = (first_state + slots[slot]) * VECTOR_WIDTH
    return count


@define_inner_kernel
def _look_up_leaves(values: Floats, states: Ints, other_masks: Ints, table: Floats) -> None:
    """Write a vector of leaf values for each state to `table`, repeating a short `other_masks`."""
    for lane in range(VECTOR_WIDTH):
        other_mask = other_masks[min(lane, len(other_masks) - 1)]
        for state in range(uint64(len(states))):
            word, bits = states[state, 0], states[state, 1]
            index = uint64(word * VALUES_PER_WORD + 64) - leading_zeros(
                uint64(bits & other_mask[word])
            )
            table[state * uint64(VECTOR_WIDTH) + uint64(lane)] = values[index]
