"""LightGBM: every objective, prediction parameter and file format against the saving estimator."""

import pickle

import lightgbm
import numpy as np
import pytest
from lightgbm import LGBMClassifier, LGBMRanker, LGBMRegressor

from tests.models.adapters.cases import (
    FEATURES,
    QUERY_IDS,
    TARGETS,
    Case,
    assert_round_trip,
    fit_case,
    save_pickle,
    sum_shap_values,
    write_mlflow_manifest,
)

SMALL = {"n_estimators": 4, "num_leaves": 6, "n_jobs": 1, "verbose": -1, "learning_rate": 0.5}
FOREST = {"boosting_type": "rf", "subsample": 0.7, "subsample_freq": 1}


def make_fitter(estimator_class=LGBMRegressor, **parameters):
    return estimator_class(**SMALL | parameters).fit


def make_regressor_case(objective, target, kind, margin_unit="value", **parameters):
    return Case(make_fitter(objective=objective, **parameters), target, kind, margin_unit)


def make_classifier_case(target, kind, margin_unit, **parameters):
    return Case(make_fitter(LGBMClassifier, **parameters), target, kind, margin_unit)


def make_ranker_case(objective):
    fit = make_fitter(LGBMRanker, objective=objective)
    return Case(lambda X, y: fit(X, y, group=np.bincount(QUERY_IDS)), "three_classes", "ranking")


def fit_with_early_stopping(X, y):
    estimator = LGBMClassifier(**SMALL | {"n_estimators": 50, "min_child_samples": 3})
    callbacks = [lightgbm.early_stopping(3, verbose=False)]
    return estimator.fit(X[:120], y[:120], eval_set=[(X[120:], y[120:])], callbacks=callbacks)


CASES = {
    "l2": make_regressor_case("l2", "value", "squared_error"),
    "l1": make_regressor_case("mae", "value", "absolute_error"),
    "huber": make_regressor_case("huber", "value", "huber"),
    "fair": make_regressor_case("fair", "value", "huber"),
    "mape": make_regressor_case("mape", "positive", "absolute_percentage_error"),
    "poisson": make_regressor_case("poisson", "positive", "poisson", "log"),
    "gamma": make_regressor_case("gamma", "positive", "gamma", "log"),
    "cross entropy": make_regressor_case("xentropy", "fraction", "cross_entropy", "log_odds"),
    "cross entropy lambda": make_regressor_case("xentlambda", "fraction", "unknown", "margin"),
    "reg_sqrt": make_regressor_case("l2", "value", "squared_error", "square_root", reg_sqrt=True),
    "reg_sqrt, l1": make_regressor_case(
        "mae", "positive", "absolute_error", "square_root", reg_sqrt=True
    ),
    "forest, poisson": make_regressor_case("poisson", "positive", "poisson", "log", **FOREST),
    "tweedie": Case(
        make_fitter(objective="tweedie", tweedie_variance_power=1.3),
        *("positive", "tweedie", "log"),
        power=1.3,
    ),
    "quantile": Case(
        make_fitter(objective="quantile", alpha=0.2), "value", "quantile", levels=(0.2,)
    ),
    "linear trees": Case(make_fitter(linear_tree=True), "value", "squared_error", "value", False),
    "lambdarank": make_ranker_case("lambdarank"),
    "rank_xendcg": make_ranker_case("rank_xendcg"),
    "binary": make_classifier_case("binary", "binary", "log_odds"),
    "sigmoid": make_classifier_case("binary", "binary", "margin", sigmoid=0.7345),
    "sigmoid, one vs all": make_classifier_case(
        "three_classes", "multi_class", "margin", objective="ova", sigmoid=2
    ),
    "dart": make_classifier_case("binary", "binary", "log_odds", boosting_type="dart", skip_drop=0),
    "forest": make_classifier_case("three_classes", "multi_class", "margin", **FOREST),
    "multiclass": make_classifier_case("three_classes", "multi_class", "margin"),
    "one vs all": make_classifier_case("three_classes", "multi_class", "log_odds", objective="ova"),
    "early stopping": Case(fit_with_early_stopping, "binary", "binary", "log_odds"),
}


def save_model(estimator, file_format, directory):
    if file_format == "pickle":
        return save_pickle(estimator, directory)
    estimator.booster_.save_model(path := directory / "model.lgb")
    return write_mlflow_manifest(path, "lightgbm") if file_format == "mlflow" else path


@pytest.mark.parametrize("file_format", ["pickle", "text", "mlflow"])
@pytest.mark.parametrize("name", CASES)
def test_saved_model_matches_estimator(name, file_format, tmp_path):
    assert_round_trip(CASES[name], save_model(fit_case(CASES[name]), file_format, tmp_path))


def test_shap_follows_prediction_early_stopping(xplain):
    stopping = {"pred_early_stop": True, "pred_early_stop_freq": 1, "pred_early_stop_margin": 2}
    estimator = make_fitter(LGBMClassifier, **stopping)(FEATURES, TARGETS["binary"])
    expected = estimator.predict(FEATURES, raw_score=True)
    assert not np.allclose(expected, estimator.booster_.predict(FEATURES, raw_score=True))
    result = xplain("shap", estimator, FEATURES)
    assert result["method"] != "tree"
    np.testing.assert_allclose(sum_shap_values(result), expected, atol=1e-6)


def save_as_format_v2(estimator, path):
    content = estimator.booster_.model_to_string().encode()
    content = pickle.dumps(estimator) if path.suffix == ".pkl" else content
    path.write_bytes(content.replace(b"version=v4", b"version=v2"))
    return path


@pytest.mark.parametrize("file_name", ["model.txt", "model.pkl"])
@pytest.mark.parametrize("name", ["forest", "forest, poisson"])
def test_format_v2_forest_with_link_is_refused(xplain, name, file_name):
    path = save_as_format_v2(fit_case(CASES[name]), xplain.directory / file_name)
    assert "model format v2" in xplain.get_error("shap", path, FEATURES)


@pytest.mark.parametrize("parameters", [FOREST, {"objective": "poisson"}])
def test_format_v2_model_that_predicts_the_same_opens(xplain, parameters):
    estimator = make_fitter(**parameters)(FEATURES, TARGETS["positive"])
    result = xplain("shap", save_as_format_v2(estimator, xplain.directory / "model.txt"), FEATURES)
    actual = [row["decision"] for row in result["rows"]]
    np.testing.assert_allclose(actual, estimator.predict(FEATURES))
