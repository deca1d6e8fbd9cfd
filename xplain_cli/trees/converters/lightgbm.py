"""Conversion of LightGBM's trees, from its text model format."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.trees.columns import extract_columns, find_categorical_columns, unpack_bitset
from xplain_cli.trees.forest import Tree, TreeEnsemble, UnsupportedTreeError, join_trees

# Flags of `decision_type`, and the missing-value types in its bits 2 and 3.
_CATEGORICAL, _DEFAULT_LEFT = 1, 2
_NO_MISSING, _ZERO_IS_MISSING = 0, 1
_ZERO_THRESHOLD = float(np.float32(1e-35))


def convert_trees(text: str, category_lists: Sequence[Sequence[Any]]) -> TreeEnsemble:
    """Convert the model `text`. `category_lists` is the booster's `pandas_categorical`."""
    header, *blocks = (
        _parse_fields(block) for block in text.partition("end of trees")[0].split("\nTree=")
    )
    output_count = int(header["num_tree_per_iteration"])
    scale = output_count / len(blocks) if "average_output" in header else 1.0
    zero_is_missing = np.zeros(int(header["max_feature_idx"]) + 1, dtype=bool)
    trees = [_convert_tree(block, scale, zero_is_missing) for block in blocks]

    def encode_inputs(features: Any, column_indices: Ints) -> Floats:
        categories = dict(zip(find_categorical_columns(features), category_lists, strict=False))
        values = extract_columns(features, column_indices, categories)
        zero = np.where(zero_is_missing[column_indices], np.nan, 0.0)
        return np.where(np.abs(values) <= _ZERO_THRESHOLD, zero, values)

    return TreeEnsemble(
        [join_trees(trees[output::output_count]) for output in range(output_count)], encode_inputs
    )


def _parse_fields(block: str) -> dict[str, str]:
    return {name: value for name, _, value in (line.partition("=") for line in block.split("\n"))}


def _convert_tree(fields: dict[str, str], scale: float, zero_is_missing: np.ndarray) -> Tree:
    """Number splits before leaves, and update the per-column mask `zero_is_missing` in place."""
    if fields.get("is_linear") == "1":
        raise UnsupportedTreeError("their leaves hold linear models")

    def parse_array(name: str, dtype: type = np.int32) -> Any:
        return np.array(fields.get(name, "").split(), dtype=dtype)

    column, threshold = parse_array("split_feature"), parse_array("threshold", float)
    leaf_values, decision_types = parse_array("leaf_value", float), parse_array("decision_type")
    categorical, missing_type = (decision_types & _CATEGORICAL) > 0, (decision_types >> 2) & 3
    # If training saw no missing value, LightGBM treats one as zero.
    missing_left = np.where(
        missing_type == _NO_MISSING, threshold >= 0, decision_types & _DEFAULT_LEFT
    )
    zero_is_missing[column[(missing_type == _ZERO_IS_MISSING) & ~categorical]] = True

    def append_leaves(split_values: Any, fill: float = 0) -> Any:
        return np.concatenate([split_values, np.full(len(leaf_values), fill)])

    def parse_children(name: str) -> Any:
        child = parse_array(name)
        return append_leaves(np.where(child < 0, len(column) + ~child, child), -1)

    cover = np.concatenate([parse_array("internal_count", float), parse_array("leaf_count", float)])
    tree = Tree(
        left=parse_children("left_child"),
        right=parse_children("right_child"),
        column=append_leaves(column),
        threshold=append_leaves(threshold),
        missing_left=append_leaves(np.where(categorical, False, missing_left)),
        cover=cover if len(column) else np.ones(1),
        value=np.concatenate([np.zeros(len(column)), leaf_values * scale]),
    )
    if categorical.any():
        bounds, words = parse_array("cat_boundaries"), parse_array("cat_threshold", np.uint32)
        for node in np.flatnonzero(categorical):
            start, stop = bounds[int(threshold[node]) : int(threshold[node]) + 2]
            tree.left_categories[node] = np.append(unpack_bitset(words[start:stop]), False)
    return tree
