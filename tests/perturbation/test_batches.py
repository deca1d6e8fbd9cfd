"""Batch prediction from mask tables, against the model's own predictions."""

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from tests.helpers.frames import make_applicant_pipeline, make_mixed_applicants
from xplain_cli.models.verification import ShortcutMismatch
from xplain_cli.perturbation.batches import build_batch_predictor


def count_predicted_rows(model, monkeypatch):
    counts, predict = [], model.predict_from_inputs
    monkeypatch.setattr(
        model, "predict_from_inputs", lambda inputs: counts.append(len(inputs)) or predict(inputs)
    )
    return counts


def prepare_case(xplain, case):
    frame, score = make_mixed_applicants(300)
    settings = {"max_iter": 5, "min_samples_leaf": 2}
    if case == "three classes":
        estimator = make_applicant_pipeline(HistGradientBoostingClassifier(**settings))
        estimator.fit(frame, np.digitize(score, np.quantile(score, [0.3, 0.6])))
    elif case == "categories":
        frame = frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))
        estimator = HistGradientBoostingClassifier(max_leaf_nodes=8, **settings)
        estimator.fit(frame, score > np.median(score))
    else:
        booster = HistGradientBoostingRegressor(loss="poisson", max_leaf_nodes=case, **settings)
        estimator = make_applicant_pipeline(booster).fit(frame, score - score.min())
    model, data = xplain.prepare_inputs(estimator, frame)
    background, rng = data.background.feature_matrix, np.random.default_rng(0)
    rows = np.take_along_axis(background, rng.integers(300, size=(1000, frame.shape[1])), axis=0)
    rows[rng.random(rows.shape) < 0.05] = np.nan
    return model, rows


@pytest.mark.parametrize(
    ("case", "uses_tables"),
    [("three classes", True), ("categories", True), (64, True), (65, False)],
)
def test_batch_predictions_match_the_model(xplain, monkeypatch, case, uses_tables):
    model, rows = prepare_case(xplain, case)
    expected, predict = model.predict(rows), build_batch_predictor(model)
    counts = count_predicted_rows(model, monkeypatch)
    assert predict(rows) == pytest.approx(expected, abs=1e-12)
    assert (sum(counts) < len(rows)) == uses_tables


def test_mismatch_with_the_model_drops_the_tables(xplain, monkeypatch):
    model, rows = prepare_case(xplain, 8)
    predict, predict_inputs = build_batch_predictor(model), model.predict_from_inputs
    monkeypatch.setattr(model, "predict_from_inputs", lambda inputs: predict_inputs(inputs) + 1)
    with pytest.raises(ShortcutMismatch) as raised:
        predict(rows)
    model.capabilities.drop_shortcut(raised.value.shortcut)
    assert np.array_equal(build_batch_predictor(model)(rows), model.predict(rows))
