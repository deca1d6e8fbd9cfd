"""Interventional tree SHAP at any depth, by traversing each tree with both rows.

Where the row and a background row diverge on a new feature group, that group is either present or
absent, and both cases are traversed. Up to 64 background rows are processed as the bits of a mask.
"""

from functools import cache

import numpy as np
from scipy.special import betaln

from xplain_cli.data.columns import Bools, Floats
from xplain_cli.jit import define_kernel
from xplain_cli.trees.forest import Forest
from xplain_cli.trees.kernels.path_statistics import PathStatistics
from xplain_cli.trees.kernels.predict import is_left_branch
from xplain_cli.trees.kernels.simd import count_bits

_BACKGROUND_BATCH_SIZE = 64
_NO_BYTE_WEIGHTS: Floats = np.zeros((0, 256))


def mark_ancestors(paths: PathStatistics, leaves: Bools) -> Bools:
    """Return the mask of the nodes whose subtree contains one of the masked `leaves`."""
    cumulative_counts = np.concatenate([[0], np.cumsum(leaves)])
    return cumulative_counts[np.arange(len(leaves)) + paths.subtree_size] > cumulative_counts[:-1]


def compute_traversal_shap(
    forest: Forest,
    paths: PathStatistics,
    is_traversed: Bools,
    inputs: Floats,
    background: Floats,
    group_count: int,
    order: int,
    row_weights: Floats | None = None,
) -> tuple[Floats, int]:
    """Return the values of the `is_traversed` leaves, and the number of nodes visited.

    The layout is that of `compute_table_shap`. `row_weights` are the background's, with mean 1.
    """
    out, visits = np.zeros((len(inputs), group_count**order)), 0
    depth = int(paths.depth.max()) + 1
    weights = _compute_leaf_weights(int(paths.group_count.max()), order)
    stack, decided = np.zeros((2 * depth + 1, 4), np.int64), np.zeros((3, depth + 1), np.int64)
    scratch = (
        np.zeros(paths.subtree_size.max(), np.int64),
        stack,
        decided,
        np.zeros(group_count, np.int64),
    )
    for start in range(0, len(background), _BACKGROUND_BATCH_SIZE):
        background_batch = background[start : start + _BACKGROUND_BATCH_SIZE]
        byte_weights = _NO_BYTE_WEIGHTS
        if row_weights is not None:
            byte_weights = _compute_byte_weights(
                row_weights[start : start + _BACKGROUND_BATCH_SIZE]
            )
        visits += _traverse_trees(
            forest,
            paths,
            is_traversed,
            inputs,
            background_batch,
            byte_weights,
            weights,
            out,
            *scratch,
        )
    return out / len(background), visits


def _compute_byte_weights(row_weights: Floats) -> Floats:
    """Return shape (8, 256): the total row weight for each byte of a mask and each byte value."""
    bits = np.arange(256) >> np.arange(8)[:, None] & 1
    return np.pad(row_weights, (0, _BACKGROUND_BATCH_SIZE - len(row_weights))).reshape(-1, 8) @ bits


@define_kernel(inline="always")
def _sum_row_weights(mask: int, byte_weights: Floats) -> float:
    total = 0.0
    for byte in range(len(byte_weights)):
        total += byte_weights[byte, mask >> 8 * byte & 255]
    return total if len(byte_weights) else float(count_bits(mask))


@cache
def _compute_leaf_weights(max_path_groups: int, order: int) -> Floats:
    """Return weights indexed by the counts of present, absent, and present target groups."""
    present, absent, present_targets = np.ogrid[
        : max_path_groups + 1, : max_path_groups + 1, : order + 1
    ]
    other_present, other_absent = present - present_targets, absent - (order - present_targets)
    shapley = np.exp(betaln(np.maximum(other_present, 0) + 1, np.maximum(other_absent, 0) + 1))
    return shapley * (-1.0) ** (order - present_targets) / order


@define_kernel(_nrt=False)
def _traverse_trees(
    forest: Forest,
    paths: PathStatistics,
    is_traversed: Bools,
    inputs: Floats,
    background: Floats,
    byte_weights: Floats,
    weights: Floats,
    out: Floats,
    left_masks: np.ndarray,
    stack: np.ndarray,
    decided: np.ndarray,
    decision_indices: np.ndarray,
) -> int:
    decided_groups, is_present, present_before = decided[0], decided[1], decided[2]
    group_count, is_interaction, visits = len(decision_indices), weights.shape[2] == 3, 0
    for root in forest.roots:
        for node in range(root, root + paths.subtree_size[root]):
            if is_traversed[node] and paths.subtree_size[node] > 1:
                mask = 0
                for index in range(len(background)):
                    input_value = background[index, forest.column[node]]
                    mask |= is_left_branch(forest, node, input_value) << index
                left_masks[node - root] = mask
        for row in range(len(inputs)):
            full_mask = (
                -1 if len(background) == _BACKGROUND_BATCH_SIZE else (1 << len(background)) - 1
            )
            top = _push_node(stack, 0, is_traversed, root, full_mask, 0, -1)
            while top:
                top -= 1
                visits += 1
                node = stack[top, 0]
                mask = stack[top, 1]
                count = stack[top, 2]
                choice = stack[top, 3]
                if choice >= 0:
                    decided_groups[count] = paths.group[paths.parent[node]]
                    is_present[count] = choice
                    decision_indices[decided_groups[count]] = count
                    present_before[count + 1] = present_before[count] + choice
                    count += 1
                if paths.subtree_size[node] == 1:
                    weight = weights[present_before[count], count - present_before[count]]
                    value = forest.value[node] * _sum_row_weights(mask, byte_weights)
                    for i in range(count):
                        if not is_interaction:
                            out[row, decided_groups[i]] += value * weight[is_present[i]]
                            continue
                        for j in range(i):
                            contribution = value * weight[is_present[i] + is_present[j]]
                            pair = decided_groups[i] * group_count + decided_groups[j]
                            out[row, pair] += contribution
                    continue
                row_child = node + 1
                other_child = forest.right[node]
                agreeing = mask & left_masks[node - root]
                if not is_left_branch(forest, node, inputs[row, forest.column[node]]):
                    row_child, other_child, agreeing = other_child, row_child, mask ^ agreeing
                decision_index, diverging = decision_indices[paths.group[node]], mask ^ agreeing
                if decision_index >= count or decided_groups[decision_index] != paths.group[node]:
                    top = _push_node(stack, top, is_traversed, row_child, diverging, count, 1)
                    top = _push_node(stack, top, is_traversed, other_child, diverging, count, 0)
                elif is_present[decision_index]:
                    agreeing = mask
                else:
                    top = _push_node(stack, top, is_traversed, other_child, diverging, count, -1)
                top = _push_node(stack, top, is_traversed, row_child, agreeing, count, -1)
    return visits


@define_kernel(inline="always")
def _push_node(
    stack: np.ndarray, top: int, is_traversed: Bools, node: int, mask: int, count: int, choice: int
) -> int:
    """Push a visit after `count` decided groups. A `choice` of 0 or 1 decides one more."""
    stack[top, 0], stack[top, 1], stack[top, 2], stack[top, 3] = node, mask, count, choice
    return top + ((mask != 0) & is_traversed[node])
