"""The sums of a forest after every possible change of one feature, in one pass over the trees.

Each leaf adds its change to a range of cells through a difference array.
"""

import numpy as np

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.jit import define_kernel
from xplain_cli.trees.forest import Forest
from xplain_cli.trees.kernels.cell_splits import CellSplits
from xplain_cli.trees.kernels.predict import is_left_branch

ALL_FEATURES = -1


def compute_profiles(
    forest: Forest, splits: CellSplits, tree_outputs: Ints, inputs: Floats, features: Ints
) -> tuple[Floats, Floats]:
    """Return rows × outputs of sums, and rows × outputs × cells of sums after moving to each cell.

    `inputs` is rows × inputs. `features` names the feature to move in each row, or `ALL_FEATURES`.
    """
    cell_count = splits.cell_starts[-1]
    sums = np.zeros((len(inputs), tree_outputs[-1] + 1))
    differences = np.zeros((*sums.shape, cell_count + 1))
    last_tree = np.full(len(splits.cell_starts), -1)
    stack = np.empty((cell_count + 1, 3), np.intp)
    _add_differences(
        forest, splits, tree_outputs, inputs, features, last_tree, stack, sums, differences
    )
    differences[:, :, 0] += sums
    return sums, np.cumsum(differences, axis=2, out=differences)[:, :, :-1]


@define_kernel(inline="always")
def select_child(forest: Forest, node: int, row_inputs: Floats) -> int:
    """Return the child of `node` that a row with `row_inputs` reaches."""
    is_left = is_left_branch(forest, node, row_inputs[forest.column[node]])
    return forest.left[node] if is_left else forest.right[node]


@define_kernel(_nrt=False)
def _add_differences(
    forest: Forest,
    splits: CellSplits,
    tree_outputs: Ints,
    inputs: Floats,
    features: Ints,
    last_tree: Ints,
    stack: Ints,
    sums: Floats,
    differences: Floats,
) -> None:
    """`last_tree` holds, for each feature, the last (row, tree) whose path tested it."""
    for row in range(len(inputs)):
        row_inputs = inputs[row]
        for tree in range(len(forest.roots)):
            node = leaf = forest.roots[tree]
            while forest.left[leaf] >= 0:
                leaf = select_child(forest, leaf, row_inputs)
            sums[row, tree_outputs[tree]] += forest.value[leaf]
            row_differences = differences[row, tree_outputs[tree]]
            visit = row * len(forest.roots) + tree
            while node != leaf:
                feature = splits.feature[node]
                is_requested = feature >= 0 and (features[row] < 0 or features[row] == feature)
                if is_requested and last_tree[feature] != visit:
                    last_tree[feature] = visit
                    _add_subtree(
                        forest, splits, node, row_inputs, forest.value[leaf], stack, row_differences
                    )
                node = select_child(forest, node, row_inputs)


@define_kernel(inline="always")
def _add_subtree(
    forest: Forest,
    splits: CellSplits,
    root: int,
    row_inputs: Floats,
    original_value: float,
    stack: Ints,
    differences: Floats,
) -> None:
    """Add each leaf's change to the cells of `root`'s feature that reach it.

    `stack` holds (node, first cell, end cell). Its ranges of cells are disjoint and not empty.
    """
    feature = splits.feature[root]
    stack[0, 0], size = root, 1
    stack[0, 1], stack[0, 2] = splits.cell_starts[feature], splits.cell_starts[feature + 1]
    while size:
        size -= 1
        node, start, end = stack[size, 0], stack[size, 1], stack[size, 2]
        while forest.left[node] >= 0:
            if splits.feature[node] != feature:
                node = select_child(forest, node, row_inputs)
                continue
            is_left = splits.starts_left[node]
            for index in range(splits.switch_starts[node], splits.switch_starts[node + 1]):
                switch = splits.switches[index]
                if switch >= end:
                    break
                if switch > start:
                    stack[size, 0] = forest.left[node] if is_left else forest.right[node]
                    stack[size, 1], stack[size, 2] = start, switch
                    size, start = size + 1, switch
                is_left = not is_left
            node = forest.left[node] if is_left else forest.right[node]
        differences[start] += forest.value[node] - original_value
        differences[end] -= forest.value[node] - original_value
