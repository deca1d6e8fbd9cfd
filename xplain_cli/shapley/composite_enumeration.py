"""The value of every coalition of a `CompositeGame`, against its whole background.

Few rows are mixed pair by pair, through all coalitions. Many rows are mixed coalition by coalition,
in blocks: rows that no split or coefficient tells apart in a coalition's groups are then evaluated
once, and so are such background rows in the other groups.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.data.factorize import factorize_rows
from xplain_cli.parallel import make_slices
from xplain_cli.shapley.composite_game import MIXED_ROWS_PER_CALL, CompositeGame
from xplain_cli.trees.kernels.leaf_masks import FULL_WORD, LeafValues
from xplain_cli.trees.kernels.mask_blocks import fill_block_margins
from xplain_cli.trees.kernels.mask_coalitions import compute_coalition_margins
from xplain_cli.trees.kernels.mask_cycles import GroupStates
from xplain_cli.trees.kernels.simd import VECTOR_WIDTH

_BACKGROUND_ROWS_PER_BLOCK = 256
_MIN_PAIRS_FOR_BLOCKS = 4096
"""Of a row and a background row. Fewer do not amortize the fixed cost of a coalition's blocks."""


class _PartialRows(NamedTuple):
    """Rows, reduced to some of their feature groups."""

    masks: Ints
    """Shape (rows, words)."""
    terms: Floats
    """Shape (rows, linear margins)."""


class _Block(NamedTuple):
    """The mixed rows of one coalition: each of `rows` with each of `background`."""

    coalition: int
    rows: _PartialRows
    row_codes: Ints
    """For each explained row, its index in `rows`."""
    background: _PartialRows
    weights: Floats

    @property
    def size(self) -> int:
        return len(self.rows.masks) * len(self.weights)


def compute_coalition_values(game: CompositeGame, feature_matrix: Floats) -> Floats:
    """Return the mean prediction minus the base value, shape (rows, outputs, coalitions).

    Bit g of a coalition's index is set if the group g comes from the explained row.
    """
    inputs, _ = game.compute_verified_inputs(feature_matrix)
    rows = game.encoder.encode_rows(inputs, game.background)
    use_blocks = len(inputs) * len(game.weights) >= _MIN_PAIRS_FOR_BLOCKS
    use_blocks &= len(game.weights) >= VECTOR_WIDTH
    return (_enumerate_by_blocks if use_blocks else _enumerate_by_pairs)(game, rows)


def _enumerate_by_pairs(game: CompositeGame, rows: GroupStates) -> Floats:
    row_count, group_count = rows.mask_indices.shape
    indices, coalition_count = np.arange(len(game.weights)), 2**group_count
    values = np.zeros((row_count, coalition_count, len(game.outputs)))
    for row, row_values in enumerate(values):
        for batch in make_slices(len(indices), max(1, MIXED_ROWS_PER_CALL // coalition_count)):
            margins = compute_coalition_margins(
                game.encoder.leaves, rows, row, game.background, indices[batch]
            )
            predictions = game.composite.link(margins.reshape(-1, margins.shape[2]))
            predictions = predictions[:, game.outputs].reshape(*margins.shape[:2], -1)
            row_values += np.tensordot(game.weights[batch], predictions - predictions[:, :1], 1)
    return values.transpose(0, 2, 1)


def _enumerate_by_blocks(game: CompositeGame, rows: GroupStates) -> Floats:
    row_count, group_count = rows.mask_indices.shape
    first_indices, codes = factorize_rows(rows.masks)
    rows = rows._replace(mask_indices=first_indices[codes][rows.mask_indices])
    values = np.zeros((2**group_count, len(game.outputs), row_count))
    for blocks in _batch_blocks(_generate_blocks(game, rows)):
        predictions = game.composite.link(_compute_margins(game.encoder.leaves, blocks))
        ends = np.cumsum([block.size for block in blocks])
        by_block = np.split(predictions.T[game.outputs], ends[:-1], axis=1)
        for block, outputs in zip(blocks, by_block, strict=True):
            means = outputs.reshape(len(outputs), -1, len(block.weights)) @ block.weights
            values[block.coalition] += means[:, block.row_codes]
    return (values - values[0]).T


def _batch_blocks(blocks: Iterator[_Block]) -> Iterator[list[_Block]]:
    """Join blocks up to `MIXED_ROWS_PER_CALL`, since a call to a link can take milliseconds."""
    batch, size = [], 0
    for block in blocks:
        batch.append(block)
        size += block.size
        if size >= MIXED_ROWS_PER_CALL:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _generate_blocks(game: CompositeGame, rows: GroupStates) -> Iterator[_Block]:
    group_count = rows.mask_indices.shape[1]
    group_bits = 1 << np.arange(group_count)
    for coalition in range(2**group_count):
        is_present = coalition & group_bits > 0
        row_indices, row_terms, row_codes = _select_groups(rows, is_present)
        indices, terms, codes = _select_groups(game.background, ~is_present)
        distinct_rows = _PartialRows(_intersect_masks(rows, row_indices), row_terms)
        weights = np.bincount(codes, game.weights)
        for block in make_slices(len(weights), _BACKGROUND_ROWS_PER_BLOCK):
            background = _PartialRows(
                _intersect_masks(game.background, indices[block]), terms[block]
            )
            yield _Block(coalition, distinct_rows, row_codes, background, weights[block])


def _select_groups(states: GroupStates, is_selected: Bools) -> tuple[Ints, Floats, Ints]:
    """Return the distinct rows' mask indices and summed terms, and each row's index among them."""
    mask_indices, terms = states.mask_indices[:, is_selected], states.terms[:, is_selected].sum(1)
    constant = np.zeros(len(terms))  # the only key of an empty selection
    first_indices, codes = factorize_rows(np.column_stack([constant, mask_indices, terms]))
    return mask_indices[first_indices], terms[first_indices], codes


def _intersect_masks(states: GroupStates, mask_indices: Ints) -> Ints:
    return np.bitwise_and.reduce(states.masks[mask_indices.T], axis=0, initial=FULL_WORD)


def _compute_margins(leaves: LeafValues, blocks: list[_Block]) -> Floats:
    """Return mixed rows × margins in column-major order, in which links run fastest."""
    forest_count, start = len(leaves.word_starts) - 1, 0
    margins = np.empty((len(leaves.offsets), sum(block.size for block in blocks)))
    for block in blocks:
        fill_block_margins(leaves, block.rows.masks, block.background.masks, margins, start)
        row_terms = block.rows.terms + leaves.offsets[forest_count:]
        sums = row_terms.T[:, :, None] + block.background.terms.T[:, None]
        margins[forest_count:, start : start + block.size] = sums.reshape(-1, block.size)
        start += block.size
    return margins.T
