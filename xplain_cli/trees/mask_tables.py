"""Prediction with a forest of small trees in numpy, for jobs too short to load the kernels.

Each leaf of a tree is a bit of one word. An input's value clears the bits of the leaves that it
makes unreachable, so the AND over all inputs leaves one bit per tree.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.parallel import make_slices
from xplain_cli.trees.forest import Forest
from xplain_cli.trees.thresholds import collect_thresholds

_MAX_LEAVES = 64
_MAX_MASK_BYTES_PER_TREE = 256
"""Summed over the inputs. Beyond this, a traversal is about as fast."""
_MAX_JOINED_MASKS = 256
_BYTES_PER_BLOCK = 2**18


class _InputTable(NamedTuple):
    """The masks of one input, or of a few that have few thresholds."""

    bounds_by_input: dict[int, Floats]
    """Descending from infinity. No split separates the values between two bounds."""
    masks: Ints
    """Shape (combinations, trees). Each input has one interval for NaN and one for each bound."""

    def find_mask_indices(self, inputs: Floats) -> Ints:
        """Map rows × inputs to an index into `masks` for each row."""
        indices = np.zeros(len(inputs), np.min_scalar_type(len(self.masks)))
        for index, bounds in self.bounds_by_input.items():
            # Several times faster than a binary search, whose branches are mispredicted.
            is_at_most = np.ascontiguousarray(inputs[:, index]) <= bounds[:, None]
            indices *= len(bounds) + 1
            indices += is_at_most.view(np.uint8).sum(axis=0, dtype=indices.dtype)
        return indices


@dataclass(frozen=True)
class MaskTables:
    """The leaves of `forest` that each value of each input leaves reachable."""

    forest: Forest
    root_masks: Ints
    """Shape (trees,): all the leaves of each tree."""
    tables: list[_InputTable]

    def predict_margins(self, inputs: Floats) -> Floats:
        """Map rows × inputs to shape (rows,). Categorical inputs must be integers or NaN."""
        mask_indices = [table.find_mask_indices(inputs) for table in self.tables]
        leaf_indices = np.empty((len(self.root_masks), len(inputs)), np.uint8)
        for block in make_slices(len(inputs), 1 + _BYTES_PER_BLOCK // self.root_masks.nbytes):
            masks = np.tile(self.root_masks, (block.stop - block.start, 1))
            for table, indices in zip(self.tables, mask_indices, strict=True):
                masks &= table.masks.take(indices[block], axis=0)
            leaf_indices[:, block] = np.bitwise_count(masks - 1).T
        forest, margins = self.forest, np.full(len(inputs), self.forest.offset)
        leaves = np.flatnonzero(forest.left < 0)
        by_tree = np.split(forest.value[leaves], np.searchsorted(leaves, forest.roots[1:]))
        for values, indices in zip(by_tree, leaf_indices, strict=True):
            margins += values.take(indices)
        return margins


def build_mask_tables(forest: Forest, max_bytes: int) -> MaskTables | None:
    """Return None if the trees are too large or test too many inputs, or above `max_bytes`."""
    is_leaf = forest.left < 0
    tree_indices = np.searchsorted(forest.roots, np.arange(len(is_leaf)), side="right") - 1
    leaf_indices = np.cumsum(is_leaf) - is_leaf
    bits = leaf_indices - leaf_indices[forest.roots][tree_indices]
    if (max_bit := int(bits[is_leaf].max())) >= _MAX_LEAVES:
        return None
    word_type, splits = np.min_scalar_type(1 << max_bit), np.flatnonzero(~is_leaf)
    category_count = forest.threshold[forest.categories_start >= 0].max(initial=0)
    bounds_by_input = {
        index: np.r_[np.inf, np.arange(category_count, -2, -1) if values is None else values[::-1]]
        for index, values in collect_thresholds([forest]).items()
    }
    max_mask_count = sum(max(len(each), _MAX_JOINED_MASKS) for each in bounds_by_input.values())
    if (
        len(bounds_by_input) * word_type.itemsize > _MAX_MASK_BYTES_PER_TREE
        or max_mask_count * len(forest.roots) * word_type.itemsize > max_bytes
    ):
        return None
    node_masks = is_leaf.astype(word_type) << bits.astype(word_type)
    left, right = forest.left[splits], forest.right[splits]
    while not np.array_equal(node_masks[splits], merged := node_masks[left] | node_masks[right]):
        node_masks[splits] = merged
    root_masks = node_masks[forest.roots]
    tables: list[_InputTable] = []
    for index, bounds in bounds_by_input.items():
        nodes = splits[forest.column[splits] == index]
        is_left = np.vstack([forest.missing_left[nodes], _mark_left_values(forest, nodes, bounds)])
        cleared = np.where(is_left, node_masks[forest.right[nodes]], node_masks[forest.left[nodes]])
        trees, starts = np.unique(tree_indices[nodes], return_index=True)
        masks = np.tile(root_masks, (len(is_left), 1))
        masks[:, trees] &= ~np.bitwise_or.reduceat(cleared, starts, axis=1)
        table = _InputTable({index: bounds}, masks)
        if tables and len(tables[-1].masks) * len(masks) <= _MAX_JOINED_MASKS:
            previous = tables.pop()
            joined = (previous.masks[:, None] & masks).reshape(-1, len(root_masks))
            table = _InputTable(previous.bounds_by_input | table.bounds_by_input, joined)
        tables.append(table)
    return MaskTables(forest, root_masks, tables)


def _mark_left_values(forest: Forest, nodes: Ints, values: Floats) -> Bools:
    """Return shape (values, nodes): whether each value goes left at each split of one input."""
    thresholds, starts = forest.threshold[nodes], forest.categories_start[nodes]
    column = values[:, None]
    if starts[0] < 0:
        return column <= thresholds
    codes = np.where((column >= 0) & (column < thresholds), column, thresholds)
    return forest.left_categories[starts + codes.astype(np.intp)]
