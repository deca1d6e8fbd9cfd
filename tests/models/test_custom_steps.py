"""A custom pipeline step that mixes columns in one explained row, against the model's predict."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVR

from tests.shapley.factories import compute_brute_force_values, get_row_field, make_gaussian_frame
from xplain_cli.perturbation.predictor import select_perturbation_predictor

RARE_INDEX = 140
TRAINING = make_gaussian_frame(300, 4).round(3)
BACKGROUND = TRAINING[:20]
ROWS = TRAINING.copy()
ROWS.loc[RARE_INDEX, ["x0", "x1", "x2"]] = -2.0, 25.0, 2.0
ESTIMATORS = [LinearRegression(), GradientBoostingRegressor(n_estimators=5), SVR()]


def substitute_in_rare_row(frame):
    return frame.assign(x0=np.where(frame.x1 > 20, frame.x2, frame.x0))


def substitute_in_mixed_rows(frame):
    """The condition holds only where the rare row's x1 meets another row's x0."""
    return frame.assign(x0=np.where((frame.x1 > 20) & (frame.x0 > -1), frame.x2, frame.x0))


def substitute_to_sparse(frame):
    return sparse.csr_matrix(substitute_in_rare_row(frame).to_numpy())


def fit_pipeline(function, estimator):
    pipeline = make_pipeline(FunctionTransformer(function), estimator)
    return pipeline.fit(TRAINING, 3 * TRAINING.x0 + TRAINING.x3)


@pytest.mark.parametrize(
    ("function", "estimator"),
    [
        *((substitute_in_rare_row, estimator) for estimator in ESTIMATORS),
        (substitute_in_mixed_rows, LinearRegression()),
        (substitute_to_sparse, LinearRegression()),
    ],
)
def test_shap_values_of_rare_row_match_brute_force(xplain, function, estimator):
    pipeline = fit_pipeline(function, estimator)
    result = xplain("shap", pipeline, ROWS, "--background", BACKGROUND)
    expected = compute_brute_force_values(pipeline.predict, ROWS.iloc[RARE_INDEX], BACKGROUND)
    assert abs(expected[2]) > 0.1
    np.testing.assert_allclose(get_row_field(result, "values")[RARE_INDEX], expected, atol=1e-6)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_perturbed_predictions_of_rare_row_match_predict(xplain, estimator):
    pipeline = fit_pipeline(substitute_in_rare_row, estimator)
    model, data = xplain.prepare_inputs(pipeline, ROWS, BACKGROUND)
    assert 25 not in model.validation_rows
    predictor = select_perturbation_predictor(model, len(ROWS), 1, force_shortcuts=True)
    replacement_rows = predictor.encode(data.background.feature_matrix[:1])
    actual = predictor.prepare_rows(data.rows.feature_matrix).predict_grid([1], replacement_rows)
    np.testing.assert_allclose(actual[0, :, 0], pipeline.predict(ROWS.assign(x1=TRAINING.x1[0])))


@pytest.mark.parametrize("function", [substitute_in_rare_row, substitute_to_sparse, np.arctan])
def test_step_is_columnwise_without_the_rare_row(xplain, function):
    model, _ = xplain.prepare_inputs(fit_pipeline(function, LinearRegression()), TRAINING)
    assert model.capabilities.source_column_indices.tolist() == [0, 1, 2, 3]
