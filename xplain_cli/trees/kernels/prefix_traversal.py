"""A forest's margins along a permutation that turns a background row into an explained row.

A tree is traversed once for all prefixes. Where the two rows part at a split, so does the range of
prefix lengths, at the rank of the split's input. The cost hardly depends on the number of inputs.
"""

import numpy as np

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.jit import define_kernel
from xplain_cli.trees.forest import Forest
from xplain_cli.trees.kernels.predict import is_left_branch


def compute_prefix_margins(
    forest: Forest, rows: Floats, background_rows: Floats, input_ranks: Ints, group_count: int
) -> Floats:
    """Return shape (draws, background rows, groups + 1), for each prefix length.

    `rows` and `input_ranks` have shape (draws, inputs), and `background_rows` (draws, background
    rows, inputs). A prefix takes from `rows` the inputs whose rank is below its length. A step that
    changes no leaf is exactly 0 if the forest comes from `quantize_leaf_values`.
    """
    steps = np.zeros((*background_rows.shape[:2], group_count + 2))
    stack = np.empty((group_count + 1, 3), np.int64)
    _add_leaf_steps(forest, rows, background_rows, input_ranks, stack, steps)
    return steps[..., :-1].cumsum(axis=2) + forest.offset


@define_kernel(_nrt=False)
def _add_leaf_steps(
    forest: Forest,
    rows: Floats,
    background_rows: Floats,
    input_ranks: Ints,
    stack: Ints,
    steps: Floats,
) -> None:
    """`stack` holds each pending node with the start and end of its range of prefix lengths."""
    for draw in range(len(rows)):
        for root in forest.roots:
            for other in range(background_rows.shape[1]):
                stack[0, 0], stack[0, 1], stack[0, 2], size = root, 0, len(stack), 1
                while size:
                    size -= 1
                    node, start, end = stack[size, 0], stack[size, 1], stack[size, 2]
                    while forest.left[node] >= 0:
                        column, left, right = (
                            forest.column[node],
                            forest.left[node],
                            forest.right[node],
                        )
                        switch = input_ranks[draw, column] + 1
                        before = is_left_branch(forest, node, background_rows[draw, other, column])
                        after = is_left_branch(forest, node, rows[draw, column])
                        if before != after and start < switch < end:
                            stack[size, 0] = left if after else right
                            stack[size, 1], stack[size, 2] = switch, end
                            size, end = size + 1, switch
                        node = left if (after if switch <= start else before) else right
                    steps[draw, other, start] += forest.value[node]
                    steps[draw, other, end] -= forest.value[node]
