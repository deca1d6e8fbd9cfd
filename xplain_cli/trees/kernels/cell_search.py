"""Branch and bound for the cheapest move of a row that brings a forest's score into an interval.

A *box* gives each feature a range of cells, which may be empty, and says whether it may keep the
row's value. The leaves that a box can reach bound its score, and its cheapest cells bound its cost.
A box that neither bound eliminates is split in two, depth first. Trees in which a box reaches one
leaf are added to a constant, so that its parts do not traverse them again.
"""

from typing import NamedTuple

import numpy as np

from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.jit import define_inner_kernel, define_kernel
from xplain_cli.trees.forest import Forest
from xplain_cli.trees.kernels.cell_profile import select_child
from xplain_cli.trees.kernels.cell_splits import CellSplits

NO_CELL = -1
_START, _END, _CAN_STAY = 0, 1, 2
_BOTH_CHILDREN = -1
_NOT_TESTED = 2**62
_NODE_BITS = 32


class SearchProblem(NamedTuple):
    """One row's problem. Its score is the sum for `output`, less the largest of any `rivals`."""

    inputs: Floats
    offsets: Floats
    """For each output, the constant that is added to its leaves."""
    output: int
    has_rivals: bool
    low: float
    high: float
    costs: Floats
    """The cost of moving to each cell, or inf where that is forbidden."""
    must_change: Bools
    excluded_sets: Bools
    """Sets × features. A solution may not change all features of a set."""
    max_changes: int


class Workspace(NamedTuple):
    """Reusable buffers. The first four are a stack, indexed by the depth of the search."""

    boxes: Ints
    """Depths × features × (first cell, end cell, whether the feature may stay)."""
    open_trees: Ints
    """Depths × trees × (topmost node that the box leaves undecided, output)."""
    open_counts: Ints
    settled_sums: Floats
    """Depths × outputs: the offset plus the trees in which the box reaches one leaf."""
    bounds: Floats
    """(minimum, maximum) × outputs."""
    spreads: Floats
    """For each feature, the total range of the open trees whose topmost node tests it."""
    cheapest_cells: Ints
    nodes: Ints
    first_tests: Ints
    """Features × trees: the depth and the node of the first test on the row's own path."""
    own_values: Floats
    """For each tree, the value of the row's own leaf."""

    @classmethod
    def allocate(cls, forest: Forest, splits: CellSplits, output_count: int) -> Workspace:
        cell_counts = np.diff(splits.cell_starts)
        depth = int(np.ceil(np.log2(cell_counts) + 1).sum()) + 1
        return cls(
            boxes=np.empty((depth, len(cell_counts), 3), np.int32),
            open_trees=np.empty((depth, len(forest.roots), 2), np.int32),
            open_counts=np.empty(depth, np.intp),
            settled_sums=np.empty((depth, output_count)),
            bounds=np.empty((2, output_count)),
            spreads=np.empty(len(cell_counts)),
            cheapest_cells=np.empty(len(cell_counts), np.intp),
            nodes=np.empty(len(forest.left), np.int32),
            first_tests=np.empty((len(cell_counts), len(forest.roots)), np.int64),
            own_values=np.empty(len(forest.roots)),
        )


@define_kernel(_nrt=False)
def search_feature_sets(
    forest: Forest,
    splits: CellSplits,
    tree_outputs: Ints,
    problem: SearchProblem,
    feature_sets: Ints,
    can_stay: bool,
    budget: int,
    work: Workspace,
    best_cost: float,
    best_cells: Ints,
) -> tuple[float, bool]:
    """Search for a solution below `best_cost` that moves one row of `feature_sets`.

    All features of the set move, or any of them if `can_stay`. The solution is written to
    `best_cells`, one cell or `NO_CELL` per feature. Return its cost, and whether the search
    finished within `budget` steps.
    """
    box = work.boxes[0]
    _trace_paths(forest, splits, problem.inputs, work)
    for features in feature_sets:
        for feature in range(len(box)):
            box[feature, _START] = box[feature, _END] = splits.cell_starts[feature]
            box[feature, _CAN_STAY] = not problem.must_change[feature]
        for feature in features:
            box[feature, _END] = splits.cell_starts[feature + 1]
            box[feature, _CAN_STAY] &= can_stay
        _open_trees(tree_outputs, problem, features, work)
        budget -= len(tree_outputs) // 4
        depth = np.intp(0)
        while depth >= 0:
            if budget < 0:
                return best_cost, False
            cost, step_count = _tighten_box(problem, work, depth, best_cost)
            budget -= step_count
            if cost >= best_cost:
                depth -= 1
                continue
            budget -= _bound_sums(forest, splits, problem.inputs, work, depth)
            low, high = _bound_score(problem, work.bounds)
            if high < problem.low or low > problem.high:
                depth -= 1
            elif problem.low <= low and high <= problem.high:
                best_cost = cost
                for feature in range(len(box)):
                    best_cells[feature] = work.cheapest_cells[feature]
                depth -= 1
            else:
                _split_box(work, depth)
                depth += 1
    return best_cost, True


@define_inner_kernel
def _trace_paths(forest: Forest, splits: CellSplits, inputs: Floats, work: Workspace) -> None:
    """Fill `work.first_tests` and `work.own_values` for the row with `inputs`."""
    work.first_tests.fill(_NOT_TESTED)
    for tree in range(len(forest.roots)):
        node, depth = np.int64(forest.roots[tree]), 0
        while forest.left[node] >= 0:
            feature = splits.feature[node]
            if feature >= 0 and work.first_tests[feature, tree] == _NOT_TESTED:
                work.first_tests[feature, tree] = depth << _NODE_BITS | node
            node, depth = select_child(forest, node, inputs), depth + 1
        work.own_values[tree] = forest.value[node]


@define_inner_kernel
def _open_trees(
    tree_outputs: Ints, problem: SearchProblem, features: Ints, work: Workspace
) -> None:
    """At depth 0, open each tree at its first test of `features`, and settle those without one."""
    trees, settled, open_count = work.open_trees[0], work.settled_sums[0], 0
    for output in range(len(settled)):
        settled[output] = problem.offsets[output]
    for tree, output in enumerate(tree_outputs):
        if problem.has_rivals or output == problem.output:
            first_test = _NOT_TESTED
            for feature in features:
                first_test = min(first_test, work.first_tests[feature, tree])
            if first_test == _NOT_TESTED:
                settled[output] += work.own_values[tree]
            else:
                trees[open_count, 0], trees[open_count, 1] = first_test % 2**_NODE_BITS, output
                open_count += 1
    work.open_counts[0] = open_count


@define_inner_kernel
def _tighten_box(
    problem: SearchProblem, work: Workspace, depth: int, max_cost: float
) -> tuple[float, int]:
    """Remove cells too expensive for `max_cost`. Return the lowest cost and the step count."""
    box, costs = work.boxes[depth], problem.costs
    total, change_count, step_count = 0.0, 0, len(box)
    for feature in range(len(box)):
        cheapest, min_cost = NO_CELL, np.inf
        if not box[feature, _CAN_STAY]:
            for cell in range(box[feature, _START], box[feature, _END]):
                if costs[cell] < min_cost:
                    cheapest, min_cost = cell, costs[cell]
            total, change_count = total + min_cost, change_count + 1
            step_count += (box[feature, _END] - box[feature, _START]) // 8
        work.cheapest_cells[feature] = cheapest
    if total >= max_cost or change_count > problem.max_changes:
        return np.inf, step_count
    for is_member in problem.excluded_sets:
        is_excluded = True
        for feature in range(len(box)):
            is_excluded &= not (is_member[feature] and box[feature, _CAN_STAY])
        if is_excluded:
            return np.inf, step_count
    for feature in range(len(box)):
        start, end, allowance = box[feature, _START], box[feature, _END], max_cost - total
        cheapest = work.cheapest_cells[feature]
        if cheapest != NO_CELL:
            allowance += costs[cheapest]
        elif change_count == problem.max_changes:
            end = start
        while start < end and start != cheapest and costs[start] >= allowance:
            start += 1
        while start < end and end - 1 != cheapest and costs[end - 1] >= allowance:
            end -= 1
        box[feature, _START], box[feature, _END] = start, end
    return total, step_count


@define_kernel(inline="always")
def _select_box_child(
    forest: Forest, splits: CellSplits, node: int, inputs: Floats, box: Ints
) -> int:
    """Return the only child of `node` that `box` reaches, or `_BOTH_CHILDREN`."""
    feature, child = splits.feature[node], _BOTH_CHILDREN
    if feature >= 0 and box[feature, _START] < box[feature, _END]:
        is_left = splits.starts_left[node]
        for index in range(splits.switch_starts[node], splits.switch_starts[node + 1]):
            if splits.switches[index] <= box[feature, _START]:
                is_left = not is_left
            elif splits.switches[index] < box[feature, _END]:
                return _BOTH_CHILDREN
        child = forest.left[node] if is_left else forest.right[node]
        if not box[feature, _CAN_STAY]:
            return child
    own_child = select_child(forest, node, inputs)
    return own_child if child < 0 or child == own_child else _BOTH_CHILDREN


@define_inner_kernel
def _bound_sums(
    forest: Forest, splits: CellSplits, inputs: Floats, work: Workspace, depth: int
) -> int:
    """Fill `work.bounds` and `work.spreads`, and settle trees. Return the step count."""
    box, trees, settled = work.boxes[depth], work.open_trees[depth], work.settled_sums[depth]
    for feature in range(len(box)):
        work.spreads[feature] = 0.0
    for output in range(len(settled)):
        work.bounds[0, output] = work.bounds[1, output] = 0.0
    open_count = step_count = 0
    for tree in range(work.open_counts[depth]):
        node, output = trees[tree, 0], trees[tree, 1]
        topmost, size, low, high = -1, 0, np.inf, -np.inf
        while True:
            step_count += 1
            if forest.left[node] < 0:
                low, high = min(low, forest.value[node]), max(high, forest.value[node])
                if not size:
                    break
                size -= 1
                node = work.nodes[size]
                continue
            child = _select_box_child(forest, splits, node, inputs, box)
            if child != _BOTH_CHILDREN:
                node = child
            else:
                topmost = node if topmost < 0 else topmost
                work.nodes[size] = forest.right[node]
                node, size = forest.left[node], size + 1
        if low == high:
            settled[output] += low
        else:
            trees[open_count, 0], trees[open_count, 1] = topmost, output
            open_count += 1
            work.bounds[0, output] += low
            work.bounds[1, output] += high
            work.spreads[splits.feature[topmost]] += high - low
    work.open_counts[depth] = open_count
    for output in range(len(settled)):
        work.bounds[0, output] += settled[output]
        work.bounds[1, output] += settled[output]
    return step_count


@define_inner_kernel
def _bound_score(problem: SearchProblem, bounds: Floats) -> tuple[float, float]:
    low, high = bounds[0, problem.output], bounds[1, problem.output]
    if not problem.has_rivals:
        return low, high
    rival_low = rival_high = -np.inf
    for output in range(bounds.shape[1]):
        if output != problem.output:
            rival_low = max(rival_low, bounds[0, output])
            rival_high = max(rival_high, bounds[1, output])
    return low - rival_high, high - rival_low


@define_inner_kernel
def _split_box(work: Workspace, depth: int) -> None:
    """Split the box on the feature of largest spread. The cheaper part goes to `depth + 1`."""
    costlier, cheaper = work.boxes[depth], work.boxes[depth + 1]
    selected = 0
    for feature in range(len(cheaper)):
        selected = feature if work.spreads[feature] > work.spreads[selected] else selected
        for field in range(3):
            cheaper[feature, field] = costlier[feature, field]
    work.open_counts[depth + 1] = work.open_counts[depth]
    for tree in range(work.open_counts[depth]):
        for field in range(2):
            work.open_trees[depth + 1, tree, field] = work.open_trees[depth, tree, field]
    for output in range(work.settled_sums.shape[1]):
        work.settled_sums[depth + 1, output] = work.settled_sums[depth, output]
    middle = (cheaper[selected, _START] + cheaper[selected, _END]) // 2
    if cheaper[selected, _CAN_STAY]:
        cheaper[selected, _END], costlier[selected, _CAN_STAY] = cheaper[selected, _START], False
    elif work.cheapest_cells[selected] < middle:
        cheaper[selected, _END] = costlier[selected, _START] = middle
    else:
        cheaper[selected, _START] = costlier[selected, _END] = middle
