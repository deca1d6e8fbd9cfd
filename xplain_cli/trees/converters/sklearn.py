"""Conversion of scikit-learn's trees, forests, gradient boosters and IsolationForest."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.trees.columns import extract_columns, round_to_float32, unpack_bitset
from xplain_cli.trees.forest import Forest, Tree, TreeEnsemble, UnsupportedTreeError, join_trees

AVERAGED_ESTIMATORS = {
    f"{family}{task}"
    for family in ("DecisionTree", "ExtraTree", "RandomForest", "ExtraTrees")
    for task in ("Classifier", "Regressor")
}
_GRADIENT_BOOSTING_ESTIMATORS = {"GradientBoostingClassifier", "GradientBoostingRegressor"}
_HISTOGRAM_BOOSTING_ESTIMATORS = {f"Hist{name}" for name in _GRADIENT_BOOSTING_ESTIMATORS}
_BITSET_SPLIT, _HASH_SPLIT = 1, 2


def has_trees(model: Any) -> bool:
    """Return whether `model` is one of scikit-learn's tree estimators."""
    return (
        type(model).__name__
        in AVERAGED_ESTIMATORS
        | _GRADIENT_BOOSTING_ESTIMATORS
        | _HISTOGRAM_BOOSTING_ESTIMATORS
        | {"IsolationForest"}
    )


def is_tree_meta_estimator(model: Any) -> bool:
    """Detect bagging or AdaBoost over single trees. AdaBoostRegressor takes a median: no sum."""
    if type(model).__name__ not in ("BaggingClassifier", "BaggingRegressor", "AdaBoostClassifier"):
        return False
    member = model.estimators_[0]
    return type(member).__name__ in AVERAGED_ESTIMATORS and hasattr(member, "tree_")


def get_fitted_categories(model: Any) -> dict[int, Sequence[Any]]:
    """Return the categories of each categorical input by input index, in code order."""
    if getattr(model, "is_categorical_", None) is None:
        return {}
    encoder = getattr(model, "_categorical_encoder", None)
    if encoder is None:
        encoder = model._preprocessor.named_transformers_["encoder"]
    return dict(zip(np.flatnonzero(model.is_categorical_), encoder.categories_, strict=True))


def convert_trees(model: Any) -> TreeEnsemble:
    """Convert a fitted estimator for which `has_trees` or `is_tree_meta_estimator` holds."""
    estimator_name = type(model).__name__
    categories = {
        column_index: [category for category in fitted_categories if category == category]
        for column_index, fitted_categories in get_fitted_categories(model).items()
    }
    if estimator_name in _HISTOGRAM_BOOSTING_ESTIMATORS:
        return TreeEnsemble(
            _convert_histogram_boosting(model),
            lambda inputs, column_indices: extract_columns(inputs, column_indices, categories),
        )
    if estimator_name == "AdaBoostClassifier":
        forests = _convert_adaboost(model)
    elif estimator_name in AVERAGED_ESTIMATORS or is_tree_meta_estimator(model):
        forests = _convert_averaged_trees(model, categories)
    else:
        forests = (
            _convert_gradient_boosting(model)
            if estimator_name in _GRADIENT_BOOSTING_ESTIMATORS
            else [_convert_isolation_forest(model)]
        )
    return TreeEnsemble(
        forests,
        lambda inputs, column_indices: round_to_float32(
            extract_columns(inputs, column_indices, categories)
        ),
    )


def compute_split_gains(model: Any) -> Floats | None:
    """Return each input's total gain in histogram boosting, which lacks `feature_importances_`."""
    if type(model).__name__ not in _HISTOGRAM_BOOSTING_ESTIMATORS:
        return None
    nodes = np.concatenate([tree.nodes for trees in model._predictors for tree in trees])
    splits = nodes[nodes["is_leaf"] == 0]
    inputs = _get_histogram_feature_order(model)[splits["feature_idx"]]
    return np.bincount(inputs, splits["gain"], model.n_features_in_).astype(float)


def compute_average_path_length(sample_counts: Floats | Ints) -> Floats:
    """Return the expected isolation depth among `sample_counts` points (Liu et al. 2008)."""
    clipped_counts = np.maximum(sample_counts, 3)
    depth = (
        2 * (np.log(clipped_counts - 1.0) + np.euler_gamma)
        - 2 * (clipped_counts - 1.0) / clipped_counts
    )
    return np.where(sample_counts > 2, depth, np.maximum(sample_counts - 1, 0))


def _convert_averaged_trees(model: Any, categories: dict[int, list[Any]]) -> list[Forest]:
    members = [member.tree_ for member in getattr(model, "estimators_", [model])]
    values = np.concatenate([tree.value for tree in members])
    if hasattr(model, "classes_"):
        values = values / np.maximum(values.sum(axis=2, keepdims=True), 1e-300)
        if values.shape[1] > 1:
            values = _get_label_probabilities(values, model.classes_)
    values = values.reshape(len(values), -1)
    trees = [_convert_tree(tree, tree.value[:, 0, 0], categories) for tree in members]
    # Each tree of a bagging ensemble indexes into its own subset of the columns.
    for tree, features in zip(trees, getattr(model, "estimators_features_", ()), strict=False):
        tree.column = features[np.maximum(tree.column, 0)]
    forest = join_trees(trees)
    return [forest._replace(value=output / len(members)) for output in values.T]


def _get_label_probabilities(values: Floats, label_classes: Sequence[Any]) -> Floats:
    """Reduce (nodes, labels, classes) to (nodes, labels). A label with one class is constant."""
    return np.column_stack(
        [
            values[:, index, 1] if len(classes) == 2 else np.full(len(values), classes[0] == 1)
            for index, classes in enumerate(label_classes)
        ]
    )


def _convert_adaboost(model: Any) -> list[Forest]:
    """Convert to the margin, which is the decision function divided by `n_classes_ - 1`."""
    members = [member.tree_ for member in model.estimators_]
    other_class_count = model.n_classes_ - 1
    counts = np.concatenate([tree.value[:, 0] for tree in members])
    node_counts = [tree.node_count for tree in members]
    vote_weights = (
        np.repeat(model.estimator_weights_[: len(members)], node_counts)[:, None]
        / other_class_count
    )
    votes = np.where(
        np.arange(other_class_count + 1) == counts.argmax(axis=1)[:, None],
        vote_weights,
        -vote_weights / other_class_count,
    )
    votes /= model.estimator_weights_.sum()
    forest = join_trees([_convert_tree(tree, tree.value[:, 0, 0], {}) for tree in members])
    outputs = [votes[:, 1] - votes[:, 0]] if other_class_count == 1 else votes.T
    return [forest._replace(value=np.ascontiguousarray(output)) for output in outputs]


def _convert_gradient_boosting(model: Any) -> list[Forest]:
    if model.init not in (None, "zero"):
        raise UnsupportedTreeError("boosting starts from another estimator's prediction")
    offsets = model._raw_predict_init(np.zeros((1, model.n_features_in_), dtype=np.float32))[0]
    return [
        join_trees(
            [
                _convert_tree(member.tree_, member.tree_.value[:, 0, 0] * model.learning_rate, {})
                for member in members
            ],
            offset,
        )
        for members, offset in zip(model.estimators_.T, offsets, strict=True)
    ]


def _convert_isolation_forest(model: Any) -> Forest:
    trees = []
    for member, features in zip(model.estimators_, model.estimators_features_, strict=True):
        nodes = member.tree_
        path = nodes.compute_node_depths() - 1 + compute_average_path_length(nodes.n_node_samples)
        tree = _convert_tree(nodes, path / len(model.estimators_), {})
        if len(features) != model.n_features_in_:
            tree.column = features[np.maximum(tree.column, 0)]
        trees.append(tree)
    return join_trees(trees)


def _convert_tree(nodes: Any, value: Floats, categories: dict[int, list[Any]]) -> Tree:
    tree = Tree(
        left=nodes.children_left,
        right=nodes.children_right,
        column=nodes.feature,
        threshold=nodes.threshold,
        missing_left=nodes.missing_go_to_left,
        cover=nodes.weighted_n_node_samples,
        value=value,
    )
    if categories:
        stored = nodes.__getstate__()["nodes"]
        for node in np.flatnonzero((stored["split_kind"] > 0) & (tree.left >= 0)):
            category_count = len(categories[tree.column[node]])
            words = stored["left_cat_bitset"][node]
            split_kind = stored["split_kind"][node]
            if split_kind not in (_BITSET_SPLIT, _HASH_SPLIT):
                raise UnsupportedTreeError("they use an unsupported split type")
            left = (
                unpack_bitset(words)[:category_count]
                if split_kind == _BITSET_SPLIT
                else _compute_hash_split(words[0], category_count)
            )
            tree.left_categories[node] = np.append(left, bool(tree.missing_left[node]))
    return tree


def _compute_hash_split(seed: np.uint32, category_count: int) -> Bools:
    """Mark the categories that an extra tree sends left: the low bit of their lowbias32 hash."""
    hashes = np.arange(category_count, dtype=np.uint32) ^ seed
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B)):
        hashes = (hashes ^ (hashes >> shift)) * np.uint32(factor)
    return ((hashes ^ (hashes >> 16)) & 1).astype(bool)


def _get_histogram_feature_order(model: Any) -> Ints:
    """Return the input index of each tree feature. Categorical inputs are numbered first."""
    if model.is_categorical_ is None:
        return np.arange(model.n_features_in_)
    return np.argsort(~model.is_categorical_, kind="stable")


def _convert_histogram_boosting(model: Any) -> list[Forest]:
    order, per_output = _get_histogram_feature_order(model), zip(*model._predictors, strict=True)
    return [
        join_trees([_convert_histogram_tree(predictor, order) for predictor in predictors], offset)
        for predictors, offset in zip(per_output, model._baseline_prediction.ravel(), strict=True)
    ]


def _convert_histogram_tree(predictor: Any, order: Ints) -> Tree:
    nodes = predictor.nodes
    leaf = nodes["is_leaf"].astype(bool)
    tree = Tree(
        left=np.where(leaf, -1, nodes["left"].astype(np.int32)),
        right=nodes["right"],
        column=order[nodes["feature_idx"]],
        threshold=nodes["num_threshold"],
        missing_left=nodes["missing_go_to_left"],
        cover=nodes["count"],
        value=nodes["value"],
    )
    for node in np.flatnonzero(nodes["is_categorical"].astype(bool) & ~leaf):
        left = unpack_bitset(predictor.raw_left_cat_bitsets[nodes["bitset_idx"][node]])
        tree.left_categories[node] = np.append(left, bool(tree.missing_left[node]))
    return tree
