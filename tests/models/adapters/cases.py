"""What the tests of library × objective × file format share: data, saving and the comparison."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import joblib
import numpy as np
import pandas as pd
import yaml

from xplain_cli.api.request import CommonOptions
from xplain_cli.io.models.loading import load_model
from xplain_cli.io.resolution.preparation import prepare_inputs
from xplain_cli.io.tables.loading import read_tables
from xplain_cli.trees.kernels.predict import predict_forest

ROW_COUNT = 240
QUERY_IDS = np.arange(ROW_COUNT) // 10
CLASSIFICATION_KINDS = ("binary", "multi_class", "multi_label")


def make_table():
    generator = np.random.default_rng(0)
    features = pd.DataFrame(generator.normal(size=(ROW_COUNT, 3)).round(2), columns=list("abc"))
    signal = (features.a + features.b * features.c).to_numpy() + generator.normal(size=ROW_COUNT)
    is_positive = (signal > 0).astype(int)
    return features, {
        "value": signal,
        "positive": np.exp(signal / 2),
        "fraction": 1 / (1 + np.exp(-signal)),
        "two_values": np.column_stack([signal, features.b]),
        "binary": is_positive,
        "named_classes": np.array(["no", "yes"])[is_positive],
        "three_classes": np.digitize(signal, [-0.5, 0.8]),
        "two_labels": np.column_stack([is_positive, features.b > 0]),
        "three_labels": np.column_stack([is_positive, features.b > 0, features.c > 0.5]),
    }


FEATURES, TARGETS = make_table()


@dataclass(frozen=True, eq=False)
class Case:
    fit: Callable
    """From the features and the target to a fitted estimator."""
    target: str
    kind: str
    margin_unit: str | None = "value"
    """None where the estimator must offer no margin."""
    has_exact_shortcut: bool = True
    """Whether trees or linear weights must be available, given a margin."""
    power: float | None = None
    levels: tuple[float, ...] = ()


@cache
def fit_case(case):
    """Return the fitted estimator, which all tests of `case` share."""
    with warnings.catch_warnings(action="ignore"):
        return case.fit(FEATURES, TARGETS[case.target])


def save_pickle(estimator, directory):
    joblib.dump(estimator, directory / "model.pkl")
    return directory / "model.pkl"


def write_mlflow_manifest(model_path, flavor):
    file_key = "pickled_model" if flavor == "sklearn" else "data"
    manifest = {"flavors": {flavor: {file_key: model_path.name}}}
    (model_path.parent / "MLmodel").write_text(yaml.safe_dump(manifest))
    return model_path.parent


def prepare_saved_model(model_path, data_path):
    options = CommonOptions()
    with warnings.catch_warnings(action="ignore"):
        return prepare_inputs(
            load_model(model_path, options), read_tables(data_path, options), options, options
        )


def predict_expected_scores(estimator, case):
    if case.kind not in CLASSIFICATION_KINDS:
        return estimator.predict(FEATURES)
    if not hasattr(estimator, "predict_proba"):
        return getattr(estimator, "decision_function", estimator.predict)(FEATURES)
    probabilities = estimator.predict_proba(FEATURES)
    if isinstance(probabilities, list):
        return np.column_stack([matrix[:, 1] for matrix in probabilities])
    return probabilities


def assert_close(actual, expected):
    """Compare every row. One expected column stands for the last of a binary model's two."""
    expected = np.reshape(expected, (ROW_COUNT, -1)).astype(float)
    if expected.shape[1] == 1 and actual.shape[1] == 2:
        actual = actual[:, 1:]
    np.testing.assert_allclose(actual, expected, rtol=2e-5, atol=2e-6)


def assert_matches_estimator(model_path, case, expected_scores, expected_decisions):
    """The model, its objective and each of its shortcuts agree with the estimator on every row."""
    data_path = model_path.parent / "rows.csv"
    FEATURES.to_csv(data_path, index=False)
    model, data = prepare_saved_model(model_path, data_path)
    rows = data.rows.feature_matrix
    predictions = model.predict(rows)
    assert_close(predictions, expected_scores)
    actual_decisions = np.array(model.predict_decisions(rows, predictions))
    if case.kind in CLASSIFICATION_KINDS:
        assert actual_decisions.ravel().tolist() == np.ravel(expected_decisions).tolist()
    else:
        assert_close(actual_decisions.reshape(ROW_COUNT, -1), expected_decisions)

    objective = model.objective
    assert (objective.kind, objective.levels) == (case.kind, case.levels)
    assert objective.power == {"poisson": 1, "gamma": 2}.get(case.kind, case.power)
    assert model.output_spec.is_multi_label == (case.kind == "multi_label")

    assert (model.capabilities.margin and model.capabilities.margin.unit) == case.margin_unit
    if model.capabilities.margin is None:
        assert model.capabilities.trees is None
        return
    assert_close(
        model.capabilities.margin.link(model.capabilities.margin.predict(rows)), expected_scores
    )
    assert bool(model.capabilities.trees or model.capabilities.linear) == case.has_exact_shortcut
    if trees := model.capabilities.trees:
        sums = [predict_forest(forest, trees.compute_inputs(rows)) for forest in trees.forests]
        assert_close(model.capabilities.margin.link(np.column_stack(sums)), expected_scores)
    if linear := model.capabilities.linear:
        margins = linear.compute_inputs(rows) @ linear.coefficients + linear.intercept
        assert_close(model.capabilities.margin.link(margins), expected_scores)


def assert_round_trip(case, model_path):
    """The file of the estimator of `case` predicts what that estimator does."""
    estimator = fit_case(case)
    expected_scores = predict_expected_scores(estimator, case)
    assert_matches_estimator(model_path, case, expected_scores, estimator.predict(FEATURES))


def sum_shap_values(result):
    return [sum(row["values"].values()) + row["base_value"] for row in result["rows"]]
