"""Prediction with a Forest, and the split test that all kernels share."""

import numpy as np
from numba import uint32, uint64

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.jit import define_inner_kernel, define_kernel
from xplain_cli.trees.forest import Forest


@define_kernel(inline="always")
def is_left_branch(forest: Forest, node: int, value: float) -> bool:
    """Return whether `value` goes left at the split `node`."""
    if np.isnan(value):
        return forest.missing_left[node]
    threshold, start = forest.threshold[node], forest.categories_start[node]
    if start < 0:
        return value <= threshold
    return forest.left_categories[start + int(value if 0 <= value < threshold else threshold)]


@define_inner_kernel
def mark_branches(
    forest: Forest, split: int, columns: Floats, marks_left: bool, bit: int, masks: Ints
) -> None:
    """Set `bit` in `masks` for the rows that go left at `split`, or right if not `marks_left`.

    `columns` has shape (inputs, rows), and `masks` has shape (rows,).
    """
    values, threshold = columns[forest.column[split]], forest.threshold[split]
    if_left, if_right = uint32(marks_left << bit), uint32((not marks_left) << bit)
    if forest.categories_start[split] >= 0:
        for row in range(len(values)):
            masks[row] |= if_left if is_left_branch(forest, split, values[row]) else if_right
    elif forest.missing_left[split]:
        for row in range(uint64(len(values))):
            masks[row] |= if_right if values[row] > threshold else if_left
    else:
        for row in range(uint64(len(values))):
            masks[row] |= if_left if values[row] <= threshold else if_right


def predict_forest(forest: Forest, inputs: Floats) -> Floats:
    """Return the margins, shape (rows,), of `inputs` of shape (rows, inputs)."""
    totals = np.full(len(inputs), forest.offset)
    _add_leaf_values(forest, inputs, totals)
    return totals


@define_kernel(_nrt=False)
def _add_leaf_values(forest: Forest, inputs: Floats, totals: Floats) -> None:
    for root in forest.roots:
        for row in range(len(inputs)):
            node = root
            while forest.left[node] >= 0:
                is_left = is_left_branch(forest, node, inputs[row, forest.column[node]])
                node = forest.left[node] if is_left else forest.right[node]
            totals[row] += forest.value[node]
