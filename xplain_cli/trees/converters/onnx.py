"""Conversion of the attributes of ONNX's tree ensemble operators to forests."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.trees.forest import Forest, UnsupportedTreeError

_MODES = ("BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ")
_LEQ, _LT, _GTE, _GT, _EQ, _NEQ, _MEMBER, _LEAF = range(8)
"""Up to `_MEMBER`, these are the codes of the TreeEnsemble operator."""
_MAX_CATEGORY = 1 << 16
_MAX_EXPANSION = 16
"""Branches may share a subtree, and a `Forest` has a copy for each."""


@dataclass
class _NodeTable:
    """The nodes of all trees, in the file's order. Leaves have weights."""

    roots: Ints
    modes: Ints
    features: Ints
    thresholds: Floats
    true_children: Ints
    false_children: Ints
    is_missing_true: Bools
    members: dict[int, list[float]]
    """The values that each equality or membership test compares with."""
    weight_nodes: Ints
    weight_outputs: Ints
    weights: Floats


def convert_trees(attributes: Mapping[str, Any]) -> list[Forest]:
    """Return a forest for each output of a TreeEnsemble, or of its Classifier or Regressor form.

    The files store no training counts, so each node's `cover` is its number of leaves.
    """
    aggregate = attributes.get("aggregate_function", "SUM")
    if aggregate not in ("SUM", "AVERAGE", 0, 1):
        raise UnsupportedTreeError("the model takes their minimum or maximum")
    table = _read_ensemble(attributes) if "tree_roots" in attributes else _read_legacy(attributes)
    _merge_equality_chains(table)
    divisor = len(table.roots) if aggregate in ("AVERAGE", 0) else 1
    shared, node_indices = _build_structure(table, table.roots)
    node_trees = np.repeat(np.arange(len(table.roots)), np.diff([*shared.roots, len(shared.left)]))
    base_values = _get_floats(attributes, "base_values")
    forests = []
    for output in np.unique(table.weight_outputs):
        is_selected = table.weight_outputs == output
        nodes = table.weight_nodes[is_selected]
        values = np.bincount(nodes, table.weights[is_selected], len(table.modes)) / divisor
        # A booster grows separate trees for each class.
        trees = np.unique(node_trees[np.isin(node_indices, nodes)])
        forest, indices = shared, node_indices
        if len(trees) < len(table.roots):
            forest, indices = _build_structure(table, table.roots[trees])
        offset = base_values[min(output, len(base_values) - 1)] if len(base_values) else 0.0
        forests.append(forest._replace(value=values[indices], offset=float(offset)))
    return forests


def _get_floats(attributes: Mapping[str, Any], name: str) -> Floats:
    return np.asarray(attributes.get(f"{name}_as_tensor", attributes.get(name, ())), np.float64)


def _get_missing_directions(attributes: Mapping[str, Any], node_count: int) -> Bools:
    flags = np.asarray(attributes.get("nodes_missing_value_tracks_true", ()), dtype=bool)
    return np.pad(flags, (0, node_count - len(flags)))


def _read_legacy(attributes: Mapping[str, Any]) -> _NodeTable:
    """Read a TreeEnsembleClassifier or TreeEnsembleRegressor, whose nodes have per-tree ids."""
    tree_ids, node_ids = attributes["nodes_treeids"], attributes["nodes_nodeids"]
    stride = int(node_ids.max()) + 1
    keys = tree_ids * stride + node_ids
    order = np.argsort(keys)

    def find_nodes(trees: Ints, ids: Ints) -> Ints:
        return order.take(np.searchsorted(keys, trees * stride + ids, sorter=order), mode="clip")

    codes = {name: code for code, name in enumerate(_MODES)} | {"LEAF": _LEAF}
    modes = np.array([codes[name] for name in attributes["nodes_modes"]])
    thresholds = _get_floats(attributes, "nodes_values")
    prefix = "class" if "class_ids" in attributes else "target"
    return _NodeTable(
        roots=np.sort(np.unique(tree_ids, return_index=True)[1]),
        modes=modes,
        features=attributes["nodes_featureids"],
        thresholds=thresholds,
        true_children=find_nodes(tree_ids, attributes["nodes_truenodeids"]),
        false_children=find_nodes(tree_ids, attributes["nodes_falsenodeids"]),
        is_missing_true=_get_missing_directions(attributes, len(modes)),
        members=_read_equality_members(modes, thresholds),
        weight_nodes=find_nodes(attributes[f"{prefix}_treeids"], attributes[f"{prefix}_nodeids"]),
        weight_outputs=attributes[f"{prefix}_ids"],
        weights=_get_floats(attributes, f"{prefix}_weights"),
    )


def _read_ensemble(attributes: Mapping[str, Any]) -> _NodeTable:
    """Read a TreeEnsemble, whose leaves are listed apart. Here they follow the splits."""
    split_count, leaf_count = len(attributes["nodes_modes"]), len(attributes["leaf_weights"])

    def append_leaves(values: Any, fill_value: int = 0) -> Any:
        return np.concatenate([values, np.full(leaf_count, fill_value)])

    modes = append_leaves(attributes["nodes_modes"], _LEAF)
    thresholds = append_leaves(_get_floats(attributes, "nodes_splits"))
    true_children, false_children = (
        append_leaves(
            attributes[f"nodes_{side}nodeids"] + split_count * attributes[f"nodes_{side}leafs"]
        )
        for side in ("true", "false")
    )
    members = _read_equality_members(modes, thresholds)
    values = _get_floats(attributes, "membership_values")  # NaN ends each set
    sets = np.split(values, np.flatnonzero(np.isnan(values)) + 1)
    for node, member_set in zip(np.flatnonzero(modes == _MEMBER).tolist(), sets, strict=False):
        members[node] = member_set[~np.isnan(member_set)].tolist()
    return _NodeTable(
        roots=attributes["tree_roots"],
        modes=modes,
        features=append_leaves(attributes["nodes_featureids"]),
        thresholds=thresholds,
        true_children=true_children,
        false_children=false_children,
        is_missing_true=_get_missing_directions(attributes, len(modes)),
        members=members,
        weight_nodes=split_count + np.arange(leaf_count),
        weight_outputs=attributes["leaf_targetids"],
        weights=_get_floats(attributes, "leaf_weights"),
    )


def _read_equality_members(modes: Ints, thresholds: Floats) -> dict[int, list[float]]:
    nodes = np.flatnonzero(np.isin(modes, (_EQ, _NEQ))).tolist()
    return {node: [thresholds[node]] for node in nodes}


def _merge_equality_chains(table: _NodeTable) -> None:
    """Restore each categorical split that was written as equality tests with one true child."""
    for node in reversed(np.flatnonzero(table.modes == _EQ).tolist()):
        child = int(table.false_children[node])
        if (
            table.modes[child] == _EQ
            and table.features[child] == table.features[node]
            and table.true_children[child] == table.true_children[node]
        ):
            table.members[node] = table.members[node] + table.members[child]
            table.is_missing_true[node] |= table.is_missing_true[child]
            table.false_children[node] = table.false_children[child]


def _build_structure(table: _NodeTable, roots: Ints) -> tuple[Forest, Ints]:
    """Return the trees at `roots` without values, and the index in `table` of each node."""
    is_true_left = ~np.isin(table.modes, (_GTE, _GT, _NEQ))
    indices, left, tree_indices, cover = _expand_trees(
        roots,
        table.modes != _LEAF,
        np.where(is_true_left, table.true_children, table.false_children),
        np.where(is_true_left, table.false_children, table.true_children),
    )
    modes, is_split = table.modes[indices], left >= 0
    # Every ordered comparison with NaN is false, and `!=` is true.
    is_missing_true = table.is_missing_true[indices] | (modes == _NEQ)
    threshold = table.thresholds[indices]
    threshold = np.where(np.isin(modes, (_LT, _GTE)), np.nextafter(threshold, -np.inf), threshold)
    threshold = np.where(
        np.isnan(threshold), np.where(is_true_left[indices], -np.inf, np.inf), threshold
    )
    categories_start = np.full(len(indices), -1, dtype=np.int32)
    masks, start = [np.zeros(0, dtype=bool)], 0
    for node in np.flatnonzero(np.isin(modes, (_EQ, _NEQ, _MEMBER))):
        masks.append(_build_category_mask(table.members[int(indices[node])]))
        categories_start[node], threshold[node] = start, len(masks[-1]) - 1
        start += len(masks[-1])
    forest = Forest(
        roots=np.searchsorted(tree_indices, np.arange(len(roots))).astype(np.int32),
        left=left.astype(np.int32),
        right=np.where(is_split, left + 1, -1).astype(np.int32),
        column=np.where(is_split, table.features[indices], 0).astype(np.int32),
        threshold=threshold,
        missing_left=is_missing_true == is_true_left[indices],
        categories_start=categories_start,
        left_categories=np.concatenate(masks),
        cover=cover,
        value=np.zeros(len(indices)),
        offset=0.0,
    )
    return forest, indices


def _expand_trees(
    roots: Ints, is_split: Bools, left_children: Ints, right_children: Ints
) -> tuple[Ints, Ints, Ints, Floats]:
    """List the nodes tree by tree in breadth-first order, so that siblings are adjacent.

    Return for each its index in the arguments, its left child's position or -1, its tree and its
    number of leaves.
    """
    levels, level_trees, node_count = [roots], [np.arange(len(roots))], len(roots)
    while (is_parent := is_split[levels[-1]]).any():
        parents = levels[-1][is_parent]
        levels.append(np.column_stack([left_children[parents], right_children[parents]]).ravel())
        level_trees.append(np.repeat(level_trees[-1][is_parent], 2))
        node_count += len(levels[-1])
        if node_count > _MAX_EXPANSION * len(is_split):
            raise UnsupportedTreeError("too many of their branches share subtrees")
    leaf_counts = [np.ones(len(level)) for level in levels]
    for depth in reversed(range(len(levels) - 1)):
        leaf_counts[depth][is_split[levels[depth]]] = leaf_counts[depth + 1].reshape(-1, 2).sum(1)
    indices, tree_indices = np.concatenate(levels), np.concatenate(level_trees)
    order = np.argsort(tree_indices, kind="stable")
    left = np.full(node_count, -1)
    left[is_split[indices]] = np.argsort(order)[len(roots) :: 2]
    return indices[order], left[order], tree_indices[order], np.concatenate(leaf_counts)[order]


def _build_category_mask(members: list[float]) -> Bools:
    if not all(0 <= member < _MAX_CATEGORY and float(member).is_integer() for member in members):
        raise UnsupportedTreeError("they test for equality with values that are not category codes")
    return np.isin(np.arange(max(members, default=0) + 2), members)
