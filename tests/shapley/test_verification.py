"""A shortcut that is wrong on one row in a thousand is dropped for the model's own predict."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logit
from sklearn.ensemble import GradientBoostingClassifier, RandomForestRegressor, VotingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from xgboost import XGBClassifier, XGBRegressor

from tests.helpers.oracles import build_marginal_game, compute_shapley_values
from tests.shapley.factories import make_gaussian_frame
from xplain_cli.methods.fallback import run_with_fallback
from xplain_cli.methods.registry import load_method
from xplain_cli.methods.shap.compute import compute
from xplain_cli.methods.shap.options import ShapOptions
from xplain_cli.models.verification import match_rows
from xplain_cli.perturbation.predictor import select_perturbation_predictor

RARE_INDEX = 501
FRAME = make_gaussian_frame(1000, 2).round(2)
FRAME.loc[RARE_INDEX, "x0"] = 7.0
BACKGROUND = FRAME[:20]
TARGET = FRAME.x0 + FRAME.x1
FOREST = RandomForestRegressor(2, max_depth=3, random_state=0)
ESTIMATORS = {
    "trees": FOREST,
    "linear": LinearRegression(),
    "blend": VotingRegressor([("linear", LinearRegression()), ("forest", FOREST)]),
    "layer": SVR(),
    "boosted link": GradientBoostingClassifier(n_estimators=3, random_state=0),
    "logistic link": LogisticRegression(),
}


def fit_with_rare_override(name, monkeypatch):
    """An estimator whose output on the rare row is not what its trees or coefficients give."""
    estimator, is_classifier = ESTIMATORS[name], name.endswith("link")
    estimator.fit(FRAME[:200], TARGET[:200] > 0 if is_classifier else TARGET[:200])
    method_name = "predict_proba" if is_classifier else "predict"
    original = getattr(type(estimator), method_name)

    def predict_with_override(self, rows):
        predictions = original(self, rows)
        if getattr(self, "has_override", False):  # xplain predicts with a copy
            predictions[np.asarray(rows)[:, 0] == 7] = [0.4, 0.6] if is_classifier else -3
        return predictions

    monkeypatch.setattr(estimator, "has_override", True, raising=False)
    monkeypatch.setattr(type(estimator), method_name, predict_with_override)
    predict = getattr(estimator, method_name)
    return estimator, lambda rows: predict(rows).reshape(len(rows), -1)[:, -1]


@pytest.mark.parametrize("name", ESTIMATORS)
def test_shap_explains_own_prediction_on_every_row(xplain, monkeypatch, name):
    estimator, predict = fit_with_rare_override(name, monkeypatch)
    model, data = xplain.prepare_inputs(estimator, FRAME, BACKGROUND)
    assert 7 not in model.validation_rows
    result = load_method("shap").run(model, data, ShapOptions())
    rows = list(result.rows)
    np.testing.assert_allclose([row.prediction for row in rows], predict(FRAME))
    expected = compute_shapley_values(
        build_marginal_game(predict, FRAME.iloc[RARE_INDEX], BACKGROUND)
    )
    np.testing.assert_allclose(list(rows[RARE_INDEX].values.values()), expected)
    assert any("a slower method was used" in note for note in result.notes)
    assert result.warnings == []


@pytest.mark.parametrize("name", ESTIMATORS)
def test_perturbation_predictor_matches_model_on_every_row(xplain, monkeypatch, name):
    estimator, predict = fit_with_rare_override(name, monkeypatch)
    model, data = xplain.prepare_inputs(estimator, FRAME, BACKGROUND)
    feature_matrix = data.rows.feature_matrix

    def predict_with_first_x1():
        predictor = select_perturbation_predictor(
            model, len(feature_matrix), variants_per_row=10**6
        )
        return predictor.prepare_rows(feature_matrix).predict_grid(
            [1], predictor.encode(feature_matrix[:1])
        )

    actual = run_with_fallback(model, data, predict_with_first_x1)[0, :, -1]
    np.testing.assert_allclose(actual, predict(FRAME.assign(x1=FRAME.x1[0])))


def test_wrong_encoding_is_dropped(xplain):
    estimator = make_pipeline(StandardScaler(), SVR()).fit(FRAME[:200], TARGET[:200])
    model, data = xplain.prepare_inputs(estimator, FRAME, BACKGROUND)
    encode = model.capabilities.encoding.encode
    model.capabilities.encoding = replace(
        model.capabilities.encoding,
        encode=lambda feature_matrix: encode(feature_matrix.clip(max=6)),
    )
    row = load_method("shap").run(model, data, ShapOptions()).rows[RARE_INDEX]
    expected = compute_shapley_values(
        build_marginal_game(estimator.predict, FRAME.iloc[RARE_INDEX], BACKGROUND)
    )
    np.testing.assert_allclose(list(row.values.values()), expected)


def test_extreme_row_does_not_widen_tolerance_of_other_rows():
    expected = np.array([[1e9], [1.0]])
    assert match_rows(expected * (1 + 1e-6), expected, scale=1.0)
    assert not match_rows(expected + 0.01, expected, scale=1.0)


def test_cancelling_terms_keep_linear_method(xplain):
    frame = FRAME[:100] + 1e9
    estimator = LinearRegression().fit(frame, frame.x0 - frame.x1)
    result = xplain("shap", estimator, frame)
    assert (result["method"], result["notes"]) == ("linear", [])


@pytest.mark.parametrize(
    ("estimator", "target"),
    [
        (XGBClassifier(n_estimators=30), TARGET > 0),
        (XGBRegressor(n_estimators=30, objective="count:poisson"), np.exp(TARGET.clip(upper=3))),
    ],
)
def test_inverted_link_matches_library_margin(xplain, monkeypatch, estimator, target):
    """Only rows with a saturated float32 probability need a second pass through the library."""
    model, data = xplain.prepare_inputs(estimator.fit(FRAME, target), FRAME)
    predict_margins, row_counts = model.capabilities.predict_verified_margins, []

    def record_row_count(feature_matrix, predictions):
        row_counts.append(len(feature_matrix))
        return predict_margins(feature_matrix, predictions)

    monkeypatch.setattr(model.capabilities, "predict_verified_margins", record_row_count)
    result = compute(model, data, ShapOptions())
    expected = estimator.predict(FRAME, output_margin=True)
    np.testing.assert_allclose([row.prediction for row in result.rows], expected, atol=5e-6)
    assert result.method == "tree"
    assert sum(row_counts) == (np.sum(expected > logit(0.98)) if model.classes else 0)
