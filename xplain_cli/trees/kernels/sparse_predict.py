"""Prediction of many sparsely edited variants of wide rows.

A path tests few of the columns, so a variant traverses only the trees whose path tests one of its
edited columns.
"""

import numpy as np

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.jit import define_kernel
from xplain_cli.trees.forest import Forest
from xplain_cli.trees.kernels.predict import is_left_branch


def predict_sparse_edits(
    forest: Forest, inputs: Floats, rows: Ints, ends: Ints, columns: Ints, values: Floats
) -> Floats:
    """Return the margin of each variant, shape (variants,).

    Variant `n` is `inputs[rows[n]]` with `values[ends[n - 1] : ends[n]]` written to the
    corresponding `columns`. It is fastest if the variants of each row are contiguous.
    """
    tree_count = len(forest.roots)
    last_tested_row = np.full((inputs.shape[1], tree_count), -1, np.int32)
    totals, edited = np.empty(len(rows)), np.empty(inputs.shape[1])
    leaf_values, is_affected = np.empty(tree_count), np.zeros(tree_count, dtype=bool)
    _sum_edited_leaves(
        forest,
        inputs,
        rows,
        ends,
        columns,
        values,
        last_tested_row,
        edited,
        leaf_values,
        is_affected,
        totals,
    )
    return totals + forest.offset


@define_kernel(_nrt=False)
def _sum_edited_leaves(
    forest: Forest,
    inputs: Floats,
    rows: Ints,
    ends: Ints,
    columns: Ints,
    values: Floats,
    last_tested_row: Ints,
    edited: Floats,
    leaf_values: Floats,
    is_affected: Ints,
    totals: Floats,
) -> None:
    """`last_tested_row`, shape (inputs, trees), is the last row whose path tested each input."""
    row, start, original_total = -1, 0, 0.0
    for variant in range(len(rows)):
        if rows[variant] != row:
            row, original_total = rows[variant], 0.0
            for column in range(len(edited)):
                edited[column] = inputs[row, column]
            for tree in range(len(leaf_values)):
                node = forest.roots[tree]
                while forest.left[node] >= 0:
                    last_tested_row[forest.column[node], tree] = row
                    left = is_left_branch(forest, node, edited[forest.column[node]])
                    node = forest.left[node] if left else forest.right[node]
                leaf_values[tree] = forest.value[node]
                original_total += leaf_values[tree]
        for index in range(start, ends[variant]):
            edited[columns[index]] = values[index]
            tested = last_tested_row[columns[index]]
            for tree in range(len(is_affected)):
                is_affected[tree] |= tested[tree] == row
        totals[variant] = original_total
        for tree in range(len(is_affected)):
            if is_affected[tree]:
                node, is_affected[tree] = forest.roots[tree], False
                while forest.left[node] >= 0:
                    left = is_left_branch(forest, node, edited[forest.column[node]])
                    node = forest.left[node] if left else forest.right[node]
                totals[variant] += forest.value[node] - leaf_values[tree]
        for index in range(start, ends[variant]):
            edited[columns[index]] = inputs[row, columns[index]]
        start = ends[variant]
