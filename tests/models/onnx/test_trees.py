"""Tree ensembles and linear models in ONNX files are explained exactly."""

import numpy as np
import onnxmltools
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from onnx import helper, numpy_helper
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBClassifier, XGBRegressor

import xplain_cli
from tests.helpers.onnx_models import (
    COLUMNS,
    build_graph,
    build_graph_function,
    convert_tensor_model,
    make_float32_frame,
)
from tests.helpers.oracles import build_marginal_game, compute_shapley_values

FRAME = make_float32_frame(200).assign(d=np.arange(200.0) % 7)
VALUES = FRAME.a * FRAME.b + FRAME.d.isin([1, 4, 6]) + FRAME.c
TARGETS = {
    "value": VALUES,
    "count": VALUES.abs(),
    "values": np.column_stack([VALUES, FRAME.b]),
    "binary": (VALUES > 0.4).astype(int),
    "classes": np.digitize(VALUES, [0, 1]),
}
INCOMPLETE = FRAME.assign(a=FRAME.a.where(FRAME.index % 4 > 0))
SMALL = {"n_estimators": 4, "max_depth": 4, "random_state": 0}
CASES = {
    "forest": (RandomForestClassifier(**SMALL), "binary", INCOMPLETE),
    "forest of three classes": (RandomForestClassifier(**SMALL), "classes", FRAME),
    "forest of two outputs": (RandomForestRegressor(**SMALL), "values", FRAME),
    "boosting": (GradientBoostingClassifier(**SMALL), "classes", FRAME),
    "histogram boosting": (HistGradientBoostingClassifier(max_iter=4), "binary", INCOMPLETE),
    "products": (
        make_pipeline(PolynomialFeatures(), RandomForestRegressor(**SMALL)),
        "value",
        FRAME,
    ),
    "xgboost": (XGBClassifier(**SMALL), "binary", INCOMPLETE),
    "xgboost of three classes": (XGBClassifier(**SMALL), "classes", FRAME),
    "xgboost poisson": (XGBRegressor(objective="count:poisson", **SMALL), "count", FRAME),
    "lightgbm": (LGBMClassifier(verbose=-1, **SMALL), "binary", INCOMPLETE),
    "lightgbm categories": (
        LGBMRegressor(verbose=-1, min_data_per_group=5, **SMALL),
        "value",
        FRAME,
    ),
    "logistic": (
        make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression()),
        "classes",
        INCOMPLETE,
    ),
    "linear svm": (LinearSVC(), "binary", FRAME),
    "least squares": (LinearRegression(), "values", FRAME),
    "poisson": (PoissonRegressor(), "count", FRAME),
}


def convert_estimator(estimator):
    inputs = [("input", FloatTensorType([None, len(COLUMNS)]))]
    if isinstance(estimator, XGBClassifier | XGBRegressor):
        return onnxmltools.convert_xgboost(estimator, initial_types=inputs)
    if isinstance(estimator, LGBMClassifier | LGBMRegressor):
        return onnxmltools.convert_lightgbm(estimator, initial_types=inputs)
    return convert_tensor_model(estimator)


def assert_matches_brute_force(proto, frame, method="tree"):
    rows, background = frame[:7], frame[7:27]  # `d` has seven values
    result = xplain_cli.compute_shap_values(proto, rows, background=background, columns=COLUMNS)
    predict = build_graph_function(proto)
    expected = [
        compute_shapley_values(build_marginal_game(predict, row, background))
        for _, row in rows.iterrows()
    ]
    assert result.method == method
    assert np.abs(expected).max() > 0.01
    np.testing.assert_allclose(result.values, expected, atol=1e-5)
    return result


@pytest.mark.parametrize("name", CASES)
def test_shap_values_equal_those_of_original_estimator(name):
    estimator, target, frame = CASES[name]
    settings = {"categorical_feature": [3]} if name == "lightgbm categories" else {}
    estimator.fit(frame.to_numpy(), TARGETS[target], **settings)
    actual, expected = (
        xplain_cli.compute_shap_values(model, frame[:20], background=frame[20:60])
        for model in (convert_estimator(estimator), estimator)
    )
    assert actual.method == expected.method
    assert actual.method in ("tree", "linear")
    assert actual.exact
    assert actual.explains.unit == expected.explains.unit
    np.testing.assert_allclose(actual.values, expected.values, atol=1e-5)
    np.testing.assert_allclose(actual.base_values, expected.base_values, atol=1e-5)


@pytest.mark.parametrize("mode", range(7))
@pytest.mark.parametrize("is_missing_true", [0, 1])
def test_tree_ensemble_operator_matches_brute_force_in_every_mode(mode, is_missing_true):
    """The root of the first of two trees tests `d` in `mode`."""
    is_membership = mode == 6
    members = {"membership_values": numpy_helper.from_array(np.float32([1, 4, np.nan]))}
    node = helper.make_node(
        "TreeEnsemble",
        ["x"],
        ["y"],
        domain="ai.onnx.ml",
        n_targets=1,
        aggregate_function=0,
        tree_roots=[0, 3],
        nodes_modes=numpy_helper.from_array(np.uint8([mode, 0, 0, 0])),
        nodes_featureids=[3, 0, 1, 2],
        nodes_splits=numpy_helper.from_array(np.float32([3, 0.25, 0, -0.5])),
        nodes_missing_value_tracks_true=[is_missing_true, 0, 0, 0],
        nodes_truenodeids=[1, 0, 1, 3],
        nodes_trueleafs=[0, 1, 1, 1],
        nodes_falsenodeids=[2, 5, 2, 4],
        nodes_falseleafs=[0, 1, 1, 1],
        leaf_targetids=[0] * 6,
        leaf_weights=numpy_helper.from_array(np.float32([5, -1, 2, 7, -3, 4])),
        **members if is_membership else {},
    )
    frame = FRAME.assign(d=FRAME.d.where(FRAME.index % 5 > 0))
    assert_matches_brute_force(build_graph([node], [None, 4]), frame)


def build_stump(mode, threshold, aggregate="SUM"):
    node = helper.make_node(
        "TreeEnsembleRegressor",
        ["x"],
        ["y"],
        domain="ai.onnx.ml",
        n_targets=1,
        aggregate_function=aggregate,
        base_values=[10.0],
        nodes_treeids=[7, 7, 7],
        nodes_nodeids=[0, 2, 1],
        nodes_modes=[mode, "LEAF", "LEAF"],
        nodes_featureids=[3, 0, 0],
        nodes_values=[threshold, 0.0, 0.0],
        nodes_truenodeids=[1, 0, 0],
        nodes_falsenodeids=[2, 0, 0],
        target_treeids=[7, 7],
        target_nodeids=[2, 1],
        target_ids=[0, 0],
        target_weights=[1.0, -2.0],
    )
    proto = build_graph([node], [None, 4])
    proto.opset_import[1].version = 3
    return proto


def test_regressor_with_unordered_node_ids_matches_brute_force():
    assert_matches_brute_force(build_stump("BRANCH_GT", 3.0), FRAME)


@pytest.mark.parametrize(
    ("proto", "scale", "reason"),
    [
        (build_stump("BRANCH_LEQ", 3.0, "MAX"), 1, "minimum or maximum"),
        (build_stump("BRANCH_EQ", 1.5), 0.5, "not category codes"),
        (build_stump("BRANCH_EQ", 1.0), 0.5, "differs from"),
    ],
)
def test_trees_that_forest_cannot_represent_are_enumerated(proto, scale, reason):
    result = assert_matches_brute_force(proto, FRAME * scale, "enumeration")
    assert reason in " ".join(result.notes)


def test_relu_that_only_mixed_rows_reach_is_not_taken_for_identity():
    nodes = [
        helper.make_node("Gemm", ["x", "w", "c"], ["z"]),
        helper.make_node("Relu", ["z"], ["y"]),
    ]
    constants = {"w": np.float32([[1], [-1], [0], [0]]), "c": np.float32([0.5])}
    frame = FRAME.assign(b=FRAME.a + FRAME.b / 16)
    assert_matches_brute_force(build_graph(nodes, [None, 4], constants), frame, "enumeration")


def test_float64_logistic_regression_gets_linear_shap():
    estimator = LogisticRegression().fit(FRAME.to_numpy(), TARGETS["binary"])
    proto = convert_tensor_model(estimator, np.float64, zipmap=False)
    assert xplain_cli.compute_shap_values(proto, FRAME[:20]).method == "linear"


def test_data_is_the_background_because_files_have_no_covers():
    estimator = RandomForestRegressor(**SMALL).fit(FRAME.to_numpy(), VALUES)
    actual = xplain_cli.compute_shap_values(convert_tensor_model(estimator), FRAME[:40])
    expected = xplain_cli.compute_shap_values(estimator, FRAME[:40], background=FRAME[:40])
    assert actual.reference == "background"
    np.testing.assert_allclose(actual.values, expected.values, atol=1e-5)


def test_describe_measures_coverage_of_single_tree_on_background():
    estimator = DecisionTreeRegressor(max_depth=2).fit(FRAME.to_numpy(), VALUES)
    proto, rows = convert_tensor_model(estimator), FRAME[:50]
    tree = xplain_cli.describe_model(proto, rows).tree
    expected = pd.Series(estimator.predict(rows.to_numpy())).value_counts(normalize=True)
    actual = pd.Series({rule.prediction: rule.coverage for rule in tree.rules})
    assert tree.coverage_of == "background"
    np.testing.assert_allclose(actual[actual > 0].sort_index(), expected.sort_index())
    assert xplain_cli.describe_model(proto).tree is None


def test_exposure_replaces_base_score_of_xgboost():
    frame = FRAME.assign(years=1 + FRAME.index % 3)
    offsets = np.log(frame.years)
    estimator = XGBRegressor(objective="count:poisson", **SMALL)
    estimator.fit(FRAME.to_numpy(), TARGETS["count"] * frame.years, base_margin=offsets)
    result = xplain_cli.compute_shap_values(
        convert_estimator(estimator), frame, columns=COLUMNS, exposure="years"
    )
    expected = estimator.predict(FRAME.to_numpy(), base_margin=offsets, output_margin=True)
    np.testing.assert_allclose(result.base_values + result.values.sum(axis=1), expected, atol=1e-5)
