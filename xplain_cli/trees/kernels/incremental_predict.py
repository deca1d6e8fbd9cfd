"""Incremental prediction with a few columns replaced, without a full traversal per variant.

Rows are routed once. A replacement affects a row only from the first split on its path at which it
takes the other branch, so only that subtree is traversed again. Rows are kept in index lists, which
a split partitions without branching on the data.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.jit import define_inner_kernel, define_kernel
from xplain_cli.trees.forest import Forest
from xplain_cli.trees.kernels.predict import is_left_branch

_MAX_POINTS_PER_PASS = 62  # each is one bit of an int64


class RowPaths(NamedTuple):
    """The paths of a set of rows through every tree."""

    rows: Ints
    """Shape (trees, rows), ordered so that the rows that reach any node are contiguous."""
    leaf_values: Floats
    """Shape (trees, rows)."""
    splits: Ints
    """Shape (reached splits, 5), parents first: the node, the tree, and the offsets in `rows` of
    the left rows, of the right rows and of their end."""


def quantize_leaf_values(forest: Forest) -> Forest:
    """Round the leaf values in their last bits, so that their sums are exact in any order.

    Otherwise, replacing one leaf with another leaves a rounding residue of the first. That breaks
    ties between equal predictions in favor of the original one, which biases rank metrics.
    """
    leaf_values = np.where(forest.left < 0, forest.value, 0.0)
    max_sum = np.maximum.reduceat(np.abs(leaf_values), forest.roots).sum()
    quantum = np.spacing(8 * max_sum + np.finfo(float).tiny)
    return forest._replace(value=np.round(leaf_values / quantum) * quantum)


class IncrementalPredictor:
    """At most 65,536 rows routed through one forest. `inputs` has shape (inputs, rows)."""

    def __init__(self, forest: Forest, inputs: Floats) -> None:
        self._forest, self._inputs = forest, inputs
        shape = (len(forest.roots), inputs.shape[1])
        rows = np.tile(np.arange(shape[1], dtype=np.uint16), (shape[0], 1))
        paths = RowPaths(rows, np.empty(shape), np.empty((len(forest.left) // 2, 5), np.int32))
        # The traversal stack holds at most one node per tree level.
        max_depth = np.diff(forest.roots, append=len(forest.left)).max() // 2 + 1
        self._stack = np.empty((max_depth + 1, 4), np.int64)
        self._paths = paths._replace(
            splits=paths.splits[: _route_rows(forest, inputs, paths, self._stack)]
        )
        self._split_columns = forest.column[self._paths.splits[:, 0]]
        self._row_buffer = np.empty(shape[1], np.uint16)
        self._sums = paths.leaf_values.sum(axis=0)

    def predict_margins(self) -> Floats:
        """Return the margins of the unmodified rows, shape (rows,)."""
        return self._sums + self._forest.offset

    def predict_grid(self, replaced: Bools, points: Floats) -> Floats:
        """Return shape (points, rows), with the `replaced` inputs taken from each point in turn."""
        forest = self._forest
        sums = np.zeros((len(points), len(self._sums)))
        nodes = np.flatnonzero(replaced[forest.column] & (forest.left >= 0))
        for first in range(0, len(points), _MAX_POINTS_PER_PASS):
            point_slice = slice(first, first + _MAX_POINTS_PER_PASS)
            left_points = np.full(len(forest.left), -1, np.int64)
            _mark_left_points(forest, nodes, np.ascontiguousarray(points[point_slice]), left_points)
            deltas = sums[point_slice]
            reaching_points = np.full(len(forest.left), 2 ** len(sums[point_slice]) - 1)
            _retraverse_for_points(
                forest, self._inputs, self._paths, left_points, reaching_points, self._row_buffer,
                self._stack, deltas,
            )  # fmt: skip
            deltas[0] += self._sums
            for point in range(1, len(deltas)):
                deltas[point] += deltas[point - 1]
        sums += forest.offset
        return sums

    def predict_replacements(self, replaced: Bools, values: Floats) -> Floats:
        """Return shape (variants, rows) for `values` of shape (variants, replaced inputs, rows)."""
        forest, inputs = self._forest, self._inputs.copy()
        paths = self._paths._replace(splits=self._paths.splits[replaced[self._split_columns]])
        sums = np.tile(self._sums, (len(values), 1))
        no_points = np.full(len(forest.left), -1, np.int64)
        for variant, new_values in enumerate(values):
            inputs[replaced] = new_values
            diverged_tree = np.full(len(self._sums), -1, np.int32)
            _retraverse_for_values(
                forest, inputs, paths, no_points, diverged_tree, self._row_buffer, self._stack,
                sums[variant : variant + 1],
            )  # fmt: skip
        sums += forest.offset
        return sums


@define_inner_kernel
def _swap_row(rows: Ints, index: Any, count: Any, is_left: bool) -> Any:
    rows[index], rows[count] = rows[count], rows[index]
    return count + np.uint64(is_left)


@define_inner_kernel
def _partition_rows(forest: Forest, node: int, inputs: Floats, rows: Ints) -> int:
    """Reorder `rows` so that those that go left come first, and return their count."""
    values, threshold = inputs[forest.column[node]], forest.threshold[node]
    count, row_count = np.uint64(0), np.uint64(len(rows))
    # One loop per split type, since the compiler does not hoist the condition out of a loop.
    if forest.categories_start[node] >= 0:
        for index in range(row_count):
            count = _swap_row(rows, index, count, is_left_branch(forest, node, values[rows[index]]))
    elif forest.missing_left[node]:
        for index in range(row_count):
            count = _swap_row(rows, index, count, not values[rows[index]] > threshold)
    else:
        for index in range(row_count):
            count = _swap_row(rows, index, count, values[rows[index]] <= threshold)
    return np.int64(count)  # type: ignore[return-value]


@define_inner_kernel
def _push_node(stack: Ints, top: int, node: int, start: int, end: int, points: int) -> int:
    """Push `node` unless no row or no point reaches it, and return the new stack height."""
    stack[top, 0], stack[top, 1], stack[top, 2], stack[top, 3] = node, start, end, points
    return top + ((start < end) & (points != 0))


@define_kernel(_nrt=False)
def _route_rows(forest: Forest, inputs: Floats, paths: RowPaths, stack: Ints) -> int:
    count, zero, one = 0, np.int64(0), np.int64(1)
    for tree in range(len(forest.roots)):
        rows = paths.rows[tree]
        top = _push_node(stack, zero, forest.roots[tree], zero, len(rows), one)
        while top:
            top -= 1
            node, start, end = stack[top, 0], stack[top, 1], stack[top, 2]
            node_rows = rows[start:end]
            if forest.left[node] < 0:
                for index in range(len(node_rows)):
                    paths.leaf_values[tree, node_rows[index]] = forest.value[node]
                continue
            middle = start + _partition_rows(forest, node, inputs, node_rows)
            split = paths.splits[count]
            split[0], split[1], split[2], split[3], split[4] = node, tree, start, middle, end
            count += 1
            top = _push_node(stack, top, forest.right[node], middle, end, one)
            top = _push_node(stack, top, forest.left[node], start, middle, one)
    return count


@define_inner_kernel
def _retraverse_subtree(
    forest: Forest,
    inputs: Floats,
    left_points: Ints,
    rows: Ints,
    old_values: Floats,
    stack: Ints,
    top: int,
    deltas: Floats,
) -> None:
    """Route `rows` from the node on the stack, and add each leaf value's change to `deltas`.

    A split on a replaced column partitions the points and keeps the rows together. `deltas` holds
    differences between consecutive points, so a run of points costs two additions.
    """
    while top:
        top -= 1
        node, start, end, points = stack[top, 0], stack[top, 1], stack[top, 2], stack[top, 3]
        node_rows = rows[start:end]
        if forest.left[node] < 0:
            value, sign = forest.value[node], 1.0
            edges = (points ^ (points << 1)) & ((1 << len(deltas)) - 1)
            while edges:
                delta = deltas[trailing_zeros(edges)]
                for index in range(len(node_rows)):
                    delta[node_rows[index]] += sign * (value - old_values[node_rows[index]])
                edges, sign = edges & (edges - 1), -sign
        elif left_points[node] >= 0:
            top = _push_node(
                stack, top, forest.right[node], start, end, points & ~left_points[node]
            )
            top = _push_node(stack, top, forest.left[node], start, end, points & left_points[node])
        else:
            middle = start + _partition_rows(forest, node, inputs, node_rows)
            top = _push_node(stack, top, forest.right[node], middle, end, points)
            top = _push_node(stack, top, forest.left[node], start, middle, points)


@define_kernel(_nrt=False)
def _mark_left_points(forest: Forest, nodes: Ints, points: Floats, left_points: Ints) -> None:
    for index in range(len(nodes)):
        node, mask = nodes[index], 0
        for point in range(len(points)):
            mask |= is_left_branch(forest, node, points[point, forest.column[node]]) << point
        left_points[node] = mask


@define_kernel(_nrt=False)
def _retraverse_for_points(
    forest: Forest,
    inputs: Floats,
    paths: RowPaths,
    left_points: Ints,
    reaching_points: Ints,
    row_buffer: Ints,
    stack: Ints,
    deltas: Floats,
) -> None:
    """`reaching_points` receives, for each node, the mask of points that keep its rows' path."""
    zero = np.int64(0)
    for split_index in range(len(paths.splits)):
        node, tree = paths.splits[split_index, 0], paths.splits[split_index, 1]
        left, right = forest.left[node], forest.right[node]
        if left_points[node] < 0:
            reaching_points[left] = reaching_points[right] = reaching_points[node]
            continue
        reaching_points[left] = reaching_points[node] & left_points[node]
        reaching_points[right] = reaching_points[node] & ~left_points[node]
        for side in range(2):
            rows = paths.rows[tree][
                paths.splits[split_index, 2 + side] : paths.splits[split_index, 3 + side]
            ]
            sibling = left if side else right
            if _push_node(stack, zero, sibling, zero, len(rows), reaching_points[sibling]):
                for position in range(len(rows)):
                    row_buffer[position] = rows[position]
                old_values = paths.leaf_values[tree]
                _retraverse_subtree(
                    forest, inputs, left_points, row_buffer, old_values, stack, zero + 1, deltas
                )


@define_inner_kernel
def _collect_diverging_rows(
    forest: Forest,
    node: int,
    inputs: Floats,
    rows: Ints,
    is_left_side: bool,
    diverged_tree: Ints,
    tree: int,
    diverging_rows: Ints,
) -> int:
    """Collect and count the rows that first diverge from their path at `node`."""
    values, threshold = inputs[forest.column[node]], forest.threshold[node]
    count, row_count = np.uint64(0), np.uint64(len(rows))
    if forest.categories_start[node] >= 0:
        for index in range(row_count):
            diverging_rows[count] = row = rows[index]
            takes_branch = is_left_branch(forest, node, values[row]) == is_left_side
            count += np.uint64(takes_branch & (diverged_tree[row] != tree))
    elif forest.missing_left[node]:
        for index in range(row_count):
            diverging_rows[count] = row = rows[index]
            takes_branch = (values[row] > threshold) != is_left_side
            count += np.uint64(takes_branch & (diverged_tree[row] != tree))
    else:
        for index in range(row_count):
            diverging_rows[count] = row = rows[index]
            takes_branch = (values[row] <= threshold) == is_left_side
            count += np.uint64(takes_branch & (diverged_tree[row] != tree))
    return np.int64(count)  # type: ignore[return-value]


@define_kernel(_nrt=False)
def _retraverse_for_values(
    forest: Forest,
    inputs: Floats,
    paths: RowPaths,
    no_points: Ints,
    diverged_tree: Ints,
    row_buffer: Ints,
    stack: Ints,
    sums: Floats,
) -> None:
    """`diverged_tree` holds, for each row, the last tree in which it diverged from its path."""
    zero = np.int64(0)
    for split_index in range(len(paths.splits)):
        node, tree = np.int64(paths.splits[split_index, 0]), paths.splits[split_index, 1]
        for side in range(2):
            rows = paths.rows[tree][
                paths.splits[split_index, 2 + side] : paths.splits[split_index, 3 + side]
            ]
            count = _collect_diverging_rows(
                forest, node, inputs, rows, side == 1, diverged_tree, tree, row_buffer
            )
            for position in range(count):
                diverged_tree[row_buffer[position]] = tree
            sibling = forest.left[node] if side else forest.right[node]
            top = _push_node(stack, zero, sibling, zero, count, zero + 1)
            _retraverse_subtree(
                forest, inputs, no_points, row_buffer, paths.leaf_values[tree], stack, top, sums
            )
