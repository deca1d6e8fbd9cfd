"""Conversion of XGBoost's trees, from its JSON model format."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.trees.columns import extract_columns, find_categorical_columns, round_to_float32
from xplain_cli.trees.forest import Tree, TreeEnsemble, join_trees

_LOGIT_LINK_OBJECTIVES = ("binary:logistic", "reg:logistic")
_LOG_LINK_OBJECTIVES = ("count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "survival:aft")


def convert_trees(
    booster: Any, missing: float, categories: Mapping[int, Sequence[Any]]
) -> TreeEnsemble:
    """Convert `booster`, given its `missing` marker and training `categories` by input index."""
    # XGBoost writes a bare NaN as the threshold of a categorical split.
    learner = msgspec.json.decode(booster.save_raw("json").replace(b"NaN", b"0"))["learner"]
    serialized = learner["gradient_booster"]
    model = serialized.get("gbtree", serialized)["model"]
    weights = (
        serialized.get("weight_drop") or model.get("weight_drop") or [1.0] * len(model["trees"])
    )
    offsets = _compute_base_margins(learner)
    per_output: list[list[Tree]] = [[] for _ in offsets]
    for nodes, first_output, weight in zip(
        model["trees"], model["tree_info"], weights, strict=True
    ):
        for output, values in enumerate(_extract_leaf_values(nodes).T, start=first_output):
            per_output[output].append(_convert_tree(nodes, values * weight))

    def encode_inputs(features: Any, column_indices: Ints) -> Floats:
        column_categories = {
            column_index: categories.get(
                column_index, features.dtypes.iloc[column_index].categories
            )
            for column_index in find_categorical_columns(features)
        }
        values = round_to_float32(
            extract_columns(features, column_indices, column_categories, sparse_fill_value=np.nan)
        )
        return (
            values if np.isnan(missing) else np.where(values == np.float32(missing), np.nan, values)
        )

    return TreeEnsemble(
        [join_trees(*pair) for pair in zip(per_output, offsets, strict=True)], encode_inputs
    )


def _compute_base_margins(learner: dict[str, Any]) -> Floats:
    settings, objective = learner["learner_model_param"], learner["objective"]["name"]
    base_score = np.array(settings["base_score"].strip("[]").split(","), dtype=np.float32).astype(
        float
    )
    if objective in _LOGIT_LINK_OBJECTIVES:
        base_score = np.log(base_score / (1 - base_score))
    elif objective in _LOG_LINK_OBJECTIVES:
        base_score = np.log(base_score)
    elif objective == "reg:squaredlog1perror":
        base_score = np.log1p(base_score)
    return np.broadcast_to(base_score, max(int(settings["num_class"]), int(settings["num_target"])))


def _extract_leaf_values(nodes: dict[str, Any]) -> Floats:
    """Return shape (nodes, outputs), for the outputs that this tree contributes to."""
    output_count = int(nodes["tree_param"].get("size_leaf_vector", 1))
    if output_count <= 1:
        return round_to_float32(np.array(nodes["split_conditions"]))[:, None]
    if "leaf_weights" not in nodes:
        return round_to_float32(np.array(nodes["base_weights"])).reshape(-1, output_count)
    # A leaf's `right_children` entry is its index among the leaves.
    leaf_indices = np.where(np.array(nodes["left_children"]) < 0, nodes["right_children"], 0)
    return round_to_float32(np.array(nodes["leaf_weights"])).reshape(-1, output_count)[leaf_indices]


def _convert_tree(nodes: dict[str, Any], values: Floats) -> Tree:
    # XGBoost goes left if x < threshold, which is x <= the preceding float32.
    thresholds = np.array(nodes["split_conditions"], dtype=np.float32)
    tree = Tree(
        left=nodes["left_children"],
        right=nodes["right_children"],
        column=nodes["split_indices"],
        threshold=np.nextafter(thresholds, np.float32(-np.inf)),
        missing_left=nodes["default_left"],
        cover=nodes["sum_hessian"],
        value=values,
    )
    spans = zip(nodes["categories_segments"], nodes["categories_sizes"], strict=True)
    for node, (start, size) in zip(nodes["categories_nodes"], spans, strict=True):
        right_categories = nodes["categories"][start : start + size]
        tree.left_categories[node] = ~np.isin(
            np.arange(max(right_categories, default=0) + 2), right_categories
        )
    return tree
