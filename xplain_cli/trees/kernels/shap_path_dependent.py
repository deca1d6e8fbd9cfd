"""Path-dependent tree SHAP at any depth, by quadrature. See docs/tree-shap.md.

If each feature group is present with probability t, a split sends the weight `left_fraction +
presence * branch_deviation` to its left child. `branch_deviation` depends only on the row, and
`presence` only on t. Each tree is therefore compiled to a list of steps, descending to each split
and ascending from it, which a block of rows executes without branching.
"""

from typing import Any

import numpy as np

from xplain_cli.data.columns import Floats
from xplain_cli.jit import define_inner_kernel, define_kernel
from xplain_cli.trees.forest import Forest
from xplain_cli.trees.kernels.path_statistics import PathStatistics, compute_tree_means
from xplain_cli.trees.kernels.predict import is_left_branch
from xplain_cli.trees.kernels.quadrature import Quadrature, build_gauss_quadrature, build_quadrature
from xplain_cli.trees.kernels.simd import (
    VECTOR_WIDTH,
    allocate_aligned,
    fill_vector,
    load_vector,
    select_left,
    store_vector,
)

BLOCK_SIZE = 128
_MAX_PASS_POINTS = 6
"""The maximum number of quadrature points per pass. A deep tree takes several passes."""

# The stack has one frame per depth, made of blocks of rows, which start at these offsets.
_DEVIATION = 0
_ON_PATH = BLOCK_SIZE  # whether the row matches its group's splits: left, then right
# Three blocks repeat for each point: the weight of reaching the split, and its children's values.
_REACH, _LEFT_VALUE, _RIGHT_VALUE = 3 * BLOCK_SIZE, 4 * BLOCK_SIZE, 5 * BLOCK_SIZE
_POINT_SIZE = 3 * BLOCK_SIZE
_FRAME_SIZE = _REACH + _MAX_PASS_POINTS * _POINT_SIZE

_DESCEND, _TWO_LEAVES, _ASCEND = range(3)
_STEP_DTYPE = np.dtype(
    [
        ("threshold", "f8"),
        ("origin_term", "f4"),
        *(
            (name, "i4")
            for name in ("kind", "node", "column", "total", "frame", "on_path", "result")
        ),
        *((name, "f4") for name in ("fraction", "left_fraction", "left_value", "right_value")),
        *((name, "f4", (_MAX_PASS_POINTS,)) for name in ("parent_presence", "presence", "slope")),
        *((name, "?") for name in ("missing_left", "categorical", "left_is_leaf", "right_is_leaf")),
    ],
    align=True,
)
_CACHE_BYTES = 400_000
_NODES_BETWEEN_FLUSHES = 2048


class PathDependentTreeShap:
    """Shapley values of one forest, with node covers in place of a background."""

    def __init__(self, forest: Forest, paths: PathStatistics, group_count: int) -> None:
        self.paths, self.group_count = paths, group_count
        means = compute_tree_means(forest, paths)
        self.base_value = forest.offset + means.sum()
        # Center and scale the leaf values, so that float32 neither cancels nor overflows.
        centered = forest.value - np.repeat(means, paths.subtree_size[forest.roots])
        centered = np.where(paths.subtree_size == 1, centered, 0)
        self.scale = np.abs(centered).max() or 1.0
        self.forest = forest._replace(value=centered / self.scale)
        self.quadrature = build_quadrature(self.forest, paths)

    def compute_values(self, inputs: Floats) -> Floats:
        """Return shape (rows, feature groups) for `inputs` of shape (rows, inputs)."""
        return self._run_passes(inputs, self.quadrature, fixed_group=-1, is_present=False)

    def compute_interactions(self, inputs: Floats) -> Floats:
        """Return shape (rows, feature groups²). A pair's two entries sum to half its effect."""
        pairs = np.zeros((len(inputs), self.group_count, self.group_count))
        quadrature = build_gauss_quadrature(self.forest, self.paths, fixed_group_count=1)
        for group in np.unique(self.paths.group[self.paths.subtree_size > 1]).tolist():
            is_group_split = (self.paths.group == group) & (self.paths.subtree_size > 1)
            has_group = np.logical_or.reduceat(is_group_split, self.forest.roots)
            restricted = quadrature._replace(point_counts=quadrature.point_counts * has_group)
            with_group, without_group = (
                self._run_passes(inputs, restricted, group, is_present)
                for is_present in (True, False)
            )
            pairs[:, group] = (with_group - without_group) / 4
        return pairs.reshape(len(inputs), -1)

    def _run_passes(
        self, inputs: Floats, quadrature: Quadrature, fixed_group: int, is_present: bool
    ) -> Floats:
        stack = allocate_aligned((int(self.paths.depth.max()) + 2) * _FRAME_SIZE, np.float32)
        stack[_ON_PATH:_FRAME_SIZE] = 1  # the frame above the roots
        steps = np.zeros(2 * self.paths.subtree_size.max(), _STEP_DTYPE)
        # The last row of a block is scratch space for categorical splits.
        block_height = inputs.shape[1] + 1
        max_rows = BLOCK_SIZE * max(
            2, _CACHE_BYTES // (BLOCK_SIZE * (8 * block_height + 4 * self.group_count))
        )
        values = np.empty((len(inputs), self.group_count))
        for start in range(0, len(inputs), max_rows):
            rows = inputs[start : start + max_rows]
            block_count = -(-len(rows) // BLOCK_SIZE)
            blocks = allocate_aligned(block_count * block_height * BLOCK_SIZE, np.float64)
            blocks = blocks.reshape(block_count, -1)
            for block, first in zip(blocks, range(0, len(rows), BLOCK_SIZE), strict=True):
                block_rows = rows[first : first + BLOCK_SIZE]
                block.reshape(block_height, BLOCK_SIZE)[:-1, : len(block_rows)] = block_rows.T
            sums = allocate_aligned(block_count * self.group_count * BLOCK_SIZE, np.float32)
            sums = sums.reshape(block_count, -1)
            totals = np.zeros(sums.shape)
            trees = self.forest, self.paths, quadrature
            _explain_blocks(*trees, fixed_group, is_present, blocks, steps, stack, sums, totals)
            by_row = totals.reshape(block_count, -1, BLOCK_SIZE).transpose(0, 2, 1)
            values[start : start + max_rows] = by_row.reshape(-1, self.group_count)[: len(rows)]
        return values * self.scale


@define_kernel(_nrt=False)
def _explain_blocks(
    forest: Forest,
    paths: PathStatistics,
    quadrature: Quadrature,
    fixed_group: int,
    is_present: bool,
    blocks: Floats,
    steps: np.ndarray,
    stack: Floats,
    sums: Floats,
    totals: Floats,
) -> None:
    """Add each block's contributions to `totals`, conditioning on `fixed_group` unless it is -1."""
    point_counts, rules, origin_terms = quadrature
    unflushed = 0
    for tree in range(len(point_counts)):
        root, rule = forest.roots[tree], rules[point_counts[tree]]
        for first_point in range(0, point_counts[tree], _MAX_PASS_POINTS):
            point_count = min(_MAX_PASS_POINTS, point_counts[tree] - first_point)
            pass_rule = rule[:, first_point : first_point + point_count]
            count = _plan_steps(forest, paths, root, pass_rule, fixed_group, is_present, steps)
            for step in steps[:count]:
                has_origin = first_point == 0 and len(origin_terms) > 0
                step.origin_term = origin_terms[step.node] if has_origin else 0.0
            for block in range(len(blocks)):
                _run_steps(forest, steps[:count], point_count, blocks[block], stack, sums[block])
        # Flush to float64 periodically, since long float32 sums lose accuracy.
        unflushed += paths.subtree_size[root]
        if unflushed >= _NODES_BETWEEN_FLUSHES or tree == len(point_counts) - 1:
            unflushed = 0
            for block in range(len(sums)):
                for i in range(sums.shape[1]):
                    totals[block, i] += sums[block, i]
                    sums[block, i] = 0


@define_inner_kernel
def _plan_steps(
    forest: Forest,
    paths: PathStatistics,
    root: int,
    rule: Floats,
    fixed_group: int,
    is_present: bool,
    steps: np.ndarray,
) -> int:
    """Write one pass over the tree at `root` to `steps`, and return the step count."""
    node, is_ascending, step_count = root, False, 0
    while True:
        step, size, parent = steps[step_count], paths.subtree_size[node], paths.parent[node]
        is_right = node != root and node != parent + 1
        if size > 1:  # a leaf has no step, since its parent's steps hold its value
            step_count += 1
            step.kind = _ASCEND if is_ascending else _TWO_LEAVES if size == 3 else _DESCEND
            step.frame = (paths.depth[node] + 1) * _FRAME_SIZE
            step.result = step.frame - _FRAME_SIZE + (_RIGHT_VALUE if is_right else _LEFT_VALUE)
            step.node, step.total = node, paths.group[node] * BLOCK_SIZE
            step.column, step.threshold = forest.column[node] * BLOCK_SIZE, forest.threshold[node]
            step.missing_left = forest.missing_left[node]
            step.categorical = forest.categories_start[node] >= 0
            step.on_path, previous_branch = _ON_PATH, paths.previous_branch[node]
            if previous_branch >= 0:
                went_right = previous_branch != paths.parent[previous_branch] + 1
                step.on_path += paths.depth[previous_branch] * _FRAME_SIZE + went_right * BLOCK_SIZE
            step.fraction = paths.cover_fraction[node]
            step.left_fraction = paths.cover_fraction[node + 1]
            left, right = node + 1, forest.right[node]
            step.left_is_leaf, step.right_is_leaf = forest.left[left] < 0, forest.left[right] < 0
            step.left_value, step.right_value = forest.value[left], forest.value[right]
            parent_or_root = max(parent, root)
            for q in range(rule.shape[1]):
                t, weight = rule[0, q], rule[1, q]
                presence, slope = _compute_presence_probability(
                    paths.group_cover_fraction[node],
                    t,
                    paths.group[node] == fixed_group,
                    is_present,
                )
                step.presence[q], step.slope[q] = presence, weight * slope
                presence, _ = _compute_presence_probability(
                    paths.group_cover_fraction[parent_or_root],
                    t,
                    paths.group[parent_or_root] == fixed_group,
                    is_present,
                )
                step.parent_presence[q] = -presence if is_right else presence
        if size > 3 and not is_ascending:
            node += 1
        elif node == root:
            return step_count
        else:
            node, is_ascending = parent if is_right else forest.right[parent], is_right


@define_inner_kernel
def _compute_presence_probability(
    group_cover_fraction: float, t: float, is_fixed: bool, is_present: bool
) -> tuple[float, float]:
    """Return the probability that the row's own value decides a split, and its derivative in t."""
    if is_fixed:
        return 1.0 * is_present, 0.0
    inverse = 1 / (group_cover_fraction * (1 - t) + t)
    return t * inverse, group_cover_fraction * inverse * inverse


@define_kernel(inline="always")
def _load_value(stack: Floats, start: int, is_leaf: bool, leaf_value: float) -> Any:
    """Return a child's values as a vector. Those of a split are on the `stack`."""
    return fill_vector(stack, leaf_value) if is_leaf else load_vector(stack, start)


@define_inner_kernel
def _run_steps(
    forest: Forest, steps: np.ndarray, point_count: int, block: Floats, stack: Floats, sums: Floats
) -> None:
    for step in steps:
        # Copy the fields to locals, or the compiler reloads them after every store.
        kind, frame, total, result = step.kind, step.frame, step.total, step.result
        left_is_leaf, right_is_leaf = step.left_is_leaf, step.right_is_leaf
        left_value, right_value = step.left_value, step.right_value
        fraction, left_fraction, origin_term = step.fraction, step.left_fraction, step.origin_term
        presence, parent_presence, slope = step.presence, step.parent_presence, step.slope
        if kind == _ASCEND:
            for row in range(0, BLOCK_SIZE, VECTOR_WIDTH):
                branch_deviation = load_vector(stack, frame + _DEVIATION + row)
                integral = fill_vector(stack, origin_term)
                for q in range(point_count):
                    offset = q * _POINT_SIZE + row
                    left = _load_value(
                        stack, frame + _LEFT_VALUE + offset, left_is_leaf, left_value
                    )
                    right = _load_value(
                        stack, frame + _RIGHT_VALUE + offset, right_is_leaf, right_value
                    )
                    difference = left - right
                    reach = load_vector(stack, frame + _REACH + offset)
                    integral = integral + slope[q] * reach * difference
                    left_weight = presence[q] * branch_deviation + left_fraction
                    store_vector(stack, result + offset, right + difference * left_weight)
                store_vector(
                    sums, total + row, load_vector(sums, total + row) + integral * branch_deviation
                )
            continue
        column, threshold = step.column, step.threshold
        missing_left, on_path = step.missing_left, step.on_path
        if step.categorical:
            scratch_offset = len(block) - BLOCK_SIZE
            for row in range(BLOCK_SIZE):
                block[scratch_offset + row] = not is_left_branch(
                    forest, step.node, block[column + row]
                )
            column, threshold = scratch_offset, 0.5
        parent_frame, leaf_difference = frame - _FRAME_SIZE, left_value - right_value
        mean_value = right_value + leaf_difference * left_fraction
        for row in range(0, BLOCK_SIZE, VECTOR_WIDTH):
            is_on_path = load_vector(stack, on_path + row)
            left = select_left(is_on_path, block, column + row, threshold, missing_left)
            branch_deviation = left - is_on_path * left_fraction
            parent_deviation = load_vector(stack, parent_frame + _DEVIATION + row)
            if kind == _TWO_LEAVES:  # descend and ascend in one step, without a frame
                change, integral = branch_deviation * leaf_difference, fill_vector(stack, 0.0)
                for q in range(point_count):
                    offset = q * _POINT_SIZE + row
                    reach = load_vector(stack, parent_frame + _REACH + offset)
                    weight = parent_presence[q] * parent_deviation + fraction
                    integral = integral + slope[q] * reach * weight
                    store_vector(stack, result + offset, presence[q] * change + mean_value)
                contribution = (integral * leaf_difference + origin_term) * branch_deviation
                store_vector(sums, total + row, load_vector(sums, total + row) + contribution)
                continue
            for q in range(point_count):
                offset = _REACH + q * _POINT_SIZE + row
                weight = parent_presence[q] * parent_deviation + fraction
                store_vector(
                    stack, frame + offset, load_vector(stack, parent_frame + offset) * weight
                )
            store_vector(stack, frame + _DEVIATION + row, branch_deviation)
            store_vector(stack, frame + _ON_PATH + row, left)
            store_vector(stack, frame + _ON_PATH + BLOCK_SIZE + row, is_on_path - left)
