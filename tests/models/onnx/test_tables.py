"""The inputs and outputs of ONNX models of tables."""

from contextlib import closing

import numpy as np
import pytest
from onnx import TensorProto, helper
from scipy.special import expit, softmax
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.svm import SVC, OneClassSVM

import xplain_cli
from tests.helpers.onnx_models import (
    build_graph,
    convert_frame_model,
    convert_tensor_model,
    make_float32_frame,
    save_graph,
)
from xplain_cli.parallel.task_serialization import serialize_task
from xplain_cli.parallel.worker_process import WorkerProcess

FRAME = make_float32_frame()
LABELS = np.array(["low", "mid", "top"])[np.digitize(FRAME.a + FRAME.b * FRAME.c, [-0.4, 0.4])]
WEIGHTS = np.float32([[1, -1, 0.5], [2, 0, 0], [0, 1, -3], [0.5, 0.5, 1]])


@pytest.fixture(scope="module")
def loans():
    """A pipeline, its graph and a table with text, integer codes and missing values."""
    rng = np.random.default_rng(0)
    # On a grid, a value can equal a threshold, where rounding in the scaler decides the branch.
    frame = FRAME[["a", "b"]] + rng.uniform(0, 1 / 64, (len(FRAME), 2))
    frame = frame.assign(
        a=frame.a.where(frame.index % 6 > 0),
        home=rng.choice(np.array(["own", "rent", "other", np.nan], dtype=object), len(FRAME)),
        job=rng.choice(["fixed", "freelance", "?"], len(FRAME)),
        grade=rng.choice(["A", "B", "C"], len(FRAME)),
        term=rng.choice([12, 36, 60], len(FRAME)),
    )
    score = FRAME.a + frame.home.isna() - (frame.job == "fixed") + (frame.term == 36)
    status = np.where(score + frame.b + 2 * (frame.grade == "B") > 1, "good", "bad")
    text_imputer = SimpleImputer(missing_values="?", strategy="most_frequent")
    encoder = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), ["a", "b"]),
        (OneHotEncoder(handle_unknown="ignore"), ["home"]),
        (make_pipeline(text_imputer, OneHotEncoder(drop="first")), ["job"]),
        (OrdinalEncoder(), ["grade"]),
        (OneHotEncoder(), ["term"]),
    )
    trees = GradientBoostingClassifier(n_estimators=10, random_state=0)
    pipeline = make_pipeline(encoder, trees).fit(frame, status)
    return pipeline, convert_frame_model(pipeline, frame, ["term"]), frame.assign(status=status)


def build_network(batch_size=None, weights=WEIGHTS, activation="Identity"):
    nodes = [
        helper.make_node("Gemm", ["x", "w"], ["z"]),
        helper.make_node(activation, ["z"], ["y"]),
    ]
    return build_graph(nodes, [batch_size, 4], {"w": weights})


def test_named_inputs_match_columns_and_equal_pipeline(loans):
    pipeline, proto, frame = loans
    reordered = frame[frame.columns[::-1]]
    actual, expected = (
        xplain_cli.compute_shap_values(model, reordered, background=frame[:50])
        for model in (proto, pipeline)
    )
    assert (actual.method, actual.exact, actual.features) == ("tree", True, expected.features)
    assert np.abs(expected.values).max(axis=0).min() > 0.01
    np.testing.assert_allclose(actual.values, expected.values, atol=1e-5)


def test_describe_lists_categories_and_classes_without_data(loans):
    result = xplain_cli.describe_model(loans[1])
    categories = {column.name: column.levels for column in result.columns}
    assert categories["home"] == ["other", "own", "rent"]
    assert categories["job"] == ["fixed", "freelance"]
    assert categories["term"] == [12, 36, 60]
    assert (result.classes, result.size.trees) == (["bad", "good"], 10)


def test_evaluate_equals_pipeline(loans, xplain):
    pipeline, proto, frame = loans
    actual, expected = (
        xplain("evaluate", model, frame, "--target", "status")["metrics"]
        for model in (save_graph(xplain.directory, proto), pipeline)
    )
    for name, estimate in expected.items():
        assert actual[name] == pytest.approx(estimate, abs=1e-5)


def test_check_tells_unused_column_from_dropped_one(xplain):
    frame = FRAME.assign(unused=FRAME.d)
    selector = make_column_transformer(("passthrough", ["a", "b", "unused"]))
    trees = GradientBoostingClassifier(n_estimators=1, max_depth=1)
    pipeline = make_pipeline(selector, trees).fit(frame, frame.a > 0)
    path = save_graph(xplain.directory, convert_frame_model(pipeline, frame))
    xplain("check", path, frame, "--protected", "unused")
    assert "drops 'c'" in xplain.run_command("check", path, frame, "--protected", "c").output


def test_missing_value_in_integer_input_is_refused(loans, xplain):
    _, proto, frame = loans
    frame = frame.assign(term=frame.term.where(frame.index != 3))
    error = xplain.get_error("shap", save_graph(xplain.directory, proto), frame)
    assert "where 'term' is missing" in error


def test_model_with_open_sessions_predicts_in_worker_process(loans, xplain):
    _, proto, frame = loans
    model, data = xplain.prepare_inputs(proto, frame)
    rows = data.rows.feature_matrix

    def predict_chunk(chunk_slice):
        margins = model.capabilities.margin.predict(rows[chunk_slice])
        return np.hstack([model.predict(rows[chunk_slice]), margins])

    expected = predict_chunk(slice(0, 20))
    with closing(WorkerProcess(serialize_task(predict_chunk))) as worker:
        np.testing.assert_array_equal(worker.run_chunk(slice(0, 20)), expected)


@pytest.mark.parametrize(
    "options",
    [{}, {"zipmap": False}, {"zipmap": "columns"}, {"zipmap": False, "output_class_labels": True}],
)
@pytest.mark.parametrize("estimator", [LogisticRegression(), GaussianNB()], ids=str)
def test_classes_probabilities_and_decisions_equal_estimator(xplain, estimator, options):
    rows = FRAME.to_numpy()
    estimator.fit(rows, LABELS)
    model, _ = xplain.prepare_inputs(convert_tensor_model(estimator, **options), FRAME)
    assert (model.classes, model.unit) == (("low", "mid", "top"), "probability")
    np.testing.assert_allclose(model.predict(rows), estimator.predict_proba(rows), atol=1e-5)
    assert model.predict_decisions(rows, model.predict(rows)) == estimator.predict(rows).tolist()


@pytest.mark.parametrize(
    ("estimator", "unit"),
    [(SVC(), "decision_score"), (OneClassSVM(), "anomaly_score"), (KMeans(3), "indicator")],
    ids=str,
)
def test_models_without_probabilities_equal_estimator(estimator, unit):
    estimator.fit(FRAME.to_numpy(), (LABELS == "top").astype(int))
    actual, expected = (
        xplain_cli.compute_shap_values(model, FRAME[:5], background=FRAME[5:25])
        for model in (convert_tensor_model(estimator), estimator)
    )
    assert actual.explains.unit == unit
    np.testing.assert_allclose(actual.values, expected.values, atol=1e-4)


def test_scaler_statistics_reveal_wrong_column_order(xplain):
    frame = FRAME * [1, 10, 100, 5] + [3, 500, -2000, 40]
    estimator = make_pipeline(StandardScaler(), LogisticRegression()).fit(frame.to_numpy(), LABELS)
    path = save_graph(xplain.directory, convert_tensor_model(estimator))
    assert "contradict the order" in xplain.get_error("shap", path, frame[["a", "c", "b", "d"]])


@pytest.mark.parametrize("batch_size", [None, 1, 7])
def test_network_logits_become_probabilities_at_any_batch_size(xplain, batch_size):
    model, _ = xplain.prepare_inputs(
        build_network(batch_size), FRAME, outputs="logits", classes="x,y,z"
    )
    rows = FRAME.to_numpy()[:10]
    assert model.classes == ("x", "y", "z")
    np.testing.assert_allclose(model.predict(rows), softmax(rows @ WEIGHTS, axis=1), atol=1e-6)


def test_outputs_and_classes_apply_to_network_with_argmax_output(xplain):
    proto = build_network()
    proto.graph.node.append(helper.make_node("ArgMax", ["z"], ["label"], axis=1))
    proto.graph.output.append(helper.make_tensor_value_info("label", TensorProto.INT64, None))
    model, _ = xplain.prepare_inputs(proto, FRAME, outputs="logits", classes="x,y,z")
    rows = FRAME.to_numpy()
    assert model.classes == ("x", "y", "z")
    np.testing.assert_allclose(model.predict(rows), softmax(rows @ WEIGHTS, axis=1), atol=1e-6)


def test_final_sigmoid_makes_binary_classifier(xplain):
    model, _ = xplain.prepare_inputs(build_network(None, WEIGHTS[:, :1], "Sigmoid"), FRAME)
    rows = FRAME.to_numpy()
    assert (model.classes, model.capabilities.margin.unit) == ((0, 1), "log_odds")
    np.testing.assert_allclose(model.predict(rows)[:, 1], expit(rows @ WEIGHTS[:, 0]), atol=1e-6)


def test_undeclared_outputs_are_not_scored_against_classes(xplain):
    path = save_graph(xplain.directory, build_network(None, WEIGHTS[:, :1]))
    frame = FRAME.assign(label=(FRAME.a > 0).astype(int))
    assert "--outputs logits" in xplain.get_error("evaluate", path, frame, "--target", "label")


def test_several_score_outputs_are_refused(xplain):
    nodes = [helper.make_node(operator, ["x"], [operator]) for operator in ("Abs", "Neg")]
    path = save_graph(xplain.directory, build_graph(nodes, [None, 4], outputs=["Abs", "Neg"]))
    assert "'Abs', 'Neg'" in xplain.get_error("shap", path, FRAME)


def test_graph_that_mixes_rows_is_refused(xplain):
    proto = build_graph([helper.make_node("Softmax", ["x"], ["y"], axis=0)], [None, 4])
    error = xplain.get_error("shap", save_graph(xplain.directory, proto), FRAME)
    assert "other rows" in error
