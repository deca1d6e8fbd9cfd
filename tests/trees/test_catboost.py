"""CatBoost's trees against brute force, its own SHAP routine and its own predictions."""

import pytest
from catboost import CatBoostClassifier, CatBoostRegressor, Pool
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.helpers.perturbations import assert_predictor_matches_model
from tests.trees import assertions
from tests.trees.model_cases import BINARY, MULTICLASS, POISSON, ModelCase, make_trainer


def make_catboost_trainer(estimator_class=CatBoostRegressor, **parameters):
    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    return make_trainer(estimator_class, iterations=5, depth=4, **quiet, **parameters)


def predict_margin(estimator, rows):
    return estimator.predict(rows, prediction_type="RawFormulaVal")


def compute_contributions(estimator, rows):
    return estimator.get_feature_importance(Pool(rows), type="ShapValues")


CASES = {
    "binary": ModelCase(make_catboost_trainer(CatBoostClassifier), predict_margin, **BINARY),
    "three classes": ModelCase(
        make_catboost_trainer(CatBoostClassifier), predict_margin, **MULTICLASS
    ),
    "missing values go right": ModelCase(make_catboost_trainer(nan_mode="Max"), predict_margin),
    "poisson": ModelCase(make_catboost_trainer(loss_function="Poisson"), predict_margin, **POISSON),
    "leaf-wise": ModelCase(make_catboost_trainer(grow_policy="Lossguide"), predict_margin),
}


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=2)
@given(seed=st.integers(0, 10_000))
def test_values_against_a_background_equal_brute_force(name, seed):
    assertions.assert_values_equal_brute_force(CASES[name], seed)


@pytest.mark.parametrize("name", ["binary", "three classes"])
def test_path_dependent_values_equal_those_of_catboost(name):
    assertions.assert_path_dependent_values_equal(CASES[name], compute_contributions)


def test_row_count_covers_give_the_mean_training_prediction():
    """CatBoost's own routine is wrong for leaf-wise trees, so their covers are checked this way."""
    assertions.assert_base_value_is_mean_prediction(CASES["leaf-wise"])


@pytest.mark.parametrize("name", CASES)
def test_predictions_of_replaced_rows_equal_the_estimators(name):
    *_, model, batch = assertions.prepare_case(CASES[name], seed=0)
    assert model.capabilities.trees is not None
    assert_predictor_matches_model(model, batch)
