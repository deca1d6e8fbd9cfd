"""Conversion of CatBoost's trees on numeric inputs, from its JSON model format."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
import numpy as np

from xplain_cli.trees.columns import extract_columns, round_to_float32
from xplain_cli.trees.forest import Tree, TreeEnsemble, UnsupportedTreeError, join_trees


def convert_trees(model: Any) -> TreeEnsemble:
    """Convert a fitted model. Raises UnsupportedTreeError unless all features are numeric."""
    if model.get_cat_feature_indices() or model.get_text_feature_indices():
        raise UnsupportedTreeError("CatBoost splits on statistics of its categories")
    if model.get_embedding_feature_indices():
        raise UnsupportedTreeError("CatBoost splits on statistics of its embeddings")
    with TemporaryDirectory() as directory:
        path = Path(directory, "model.json")
        model.save_model(str(path), format="json")
        serialized = msgspec.json.decode(path.read_bytes())
    features = serialized["features_info"]["float_features"]
    if "oblivious_trees" in serialized:
        trees = [_convert_oblivious_tree(tree, features) for tree in serialized["oblivious_trees"]]
    else:
        trees = [_convert_nested_tree(tree, features) for tree in serialized["trees"]]
    scale, biases = serialized["scale_and_bias"]
    output_count = trees[0].value.shape[1]
    forests = [
        join_trees([replace(tree, value=tree.value[:, output] * scale) for tree in trees], bias)
        for output, bias in enumerate(np.broadcast_to(biases or 0.0, output_count))
    ]
    return TreeEnsemble(
        forests,
        lambda inputs, column_indices: round_to_float32(extract_columns(inputs, column_indices)),
    )


def _parse_split(
    split: dict[str, Any] | None, features: list[dict[str, Any]]
) -> tuple[int, float, bool]:
    """Return a split's column, its threshold, and whether missing values go left."""
    if split is None:
        return 0, 0.0, True
    feature = features[split["float_feature_index"]]
    missing_left = feature["nan_value_treatment"] != "AsTrue"
    return feature["flat_feature_index"], float(np.float32(split["border"])), missing_left


def _convert_oblivious_tree(serialized: dict[str, Any], features: list[dict[str, Any]]) -> Tree:
    """Convert a tree with one split per level. CatBoost lists the root's split last."""
    splits = (serialized["splits"] or [])[::-1]
    leaf_count = 2 ** len(splits)
    values = np.reshape(serialized["leaf_values"], (leaf_count, -1))
    weights = np.array(serialized["leaf_weights"], dtype=float)
    level_sizes = 2 ** np.arange(len(splits) + 1)
    tests = np.repeat(
        [_parse_split(split, features) for split in [*splits, None]], level_sizes, axis=0
    )
    nodes = np.arange(2 * leaf_count - 1)
    return Tree(
        left=np.where(nodes < leaf_count - 1, 2 * nodes + 1, -1),
        right=2 * nodes + 2,
        column=tests[:, 0],
        threshold=tests[:, 1],
        missing_left=tests[:, 2],
        cover=np.concatenate(
            [weights.reshape(level_size, -1).sum(axis=1) for level_size in level_sizes]
        ),
        value=np.vstack([np.zeros((leaf_count - 1, values.shape[1])), values]),
    )


def _convert_nested_tree(root: dict[str, Any], features: list[dict[str, Any]]) -> Tree:
    nodes, left = [root], []
    for node in nodes:
        left.append(len(nodes) if "split" in node else -1)
        nodes += [node["left"], node["right"]] if "split" in node else []
    cover = np.array([node.get("weight", 0) for node in nodes], dtype=float)
    value = np.zeros((len(nodes), np.size(nodes[-1]["value"])))
    for index in reversed(range(len(nodes))):
        if left[index] < 0:
            value[index] = nodes[index]["value"]
        else:
            cover[index] = cover[left[index]] + cover[left[index] + 1]
    column, threshold, missing_left = np.array(
        [_parse_split(node.get("split"), features) for node in nodes]
    ).T
    return Tree(left, np.add(left, 1), column, threshold, missing_left, cover, value)
