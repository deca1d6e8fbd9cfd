"""CatBoost: every loss, prediction parameter and file format against the saving estimator."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoost, CatBoostClassifier, CatBoostRanker, CatBoostRegressor, sum_models

from tests.models.adapters.cases import (
    FEATURES,
    QUERY_IDS,
    TARGETS,
    Case,
    assert_matches_estimator,
    assert_round_trip,
    fit_case,
    save_pickle,
    sum_shap_values,
    write_mlflow_manifest,
)

SMALL = {
    "iterations": 4,
    "depth": 2,
    "learning_rate": 0.5,
    "border_count": 16,
    "thread_count": 1,
    "verbose": 0,
    "allow_writing_files": False,
}


def make_fitter(estimator_class=CatBoostRegressor, **parameters):
    return estimator_class(**SMALL | parameters).fit


def make_regressor_case(loss, target, kind, margin_unit="value", **expected):
    return Case(make_fitter(loss_function=loss), target, kind, margin_unit, **expected)


def make_classifier_case(loss, target, kind, margin_unit="log_odds"):
    return Case(make_fitter(CatBoostClassifier, loss_function=loss), target, kind, margin_unit)


def make_ranker_case(loss):
    fit = make_fitter(CatBoostRanker, loss_function=loss)
    return Case(lambda X, y: fit(X, y, group_id=QUERY_IDS), "binary", "ranking")


def make_threshold_case(loss, target, kind):
    def fit(X, y):
        estimator = make_fitter(CatBoostClassifier, loss_function=loss)(X, y)
        estimator.set_probability_threshold(0.7)
        return estimator

    return Case(fit, target, kind, "log_odds")


def fit_survival_intervals(X, y):
    return make_fitter(loss_function="SurvivalAft")(X, np.column_stack([y, y]))


def fit_with_scale_and_bias(X, y):
    estimator = make_fitter()(X, y)
    estimator.set_scale_and_bias(0.5, 3.0)
    return estimator


def fit_with_best_model(X, y):
    estimator = make_fitter(iterations=40, learning_rate=1)(
        X[:60], y[:60], eval_set=(X[60:], y[60:])
    )
    assert estimator.tree_count_ < 40
    return estimator


def make_sum_fitter(estimator_class=CatBoostRegressor, **parameters):
    def fit(X, y):
        members = [make_fitter(estimator_class, depth=d, **parameters)(X, y) for d in (1, 3)]
        return sum_models(members, [0.3, 0.7])

    return fit


CASES = {
    "RMSE": make_regressor_case("RMSE", "value", "squared_error"),
    "MAE": make_regressor_case("MAE", "value", "absolute_error"),
    "MAPE": make_regressor_case("MAPE", "positive", "absolute_percentage_error"),
    "Huber": make_regressor_case("Huber:delta=1", "value", "huber"),
    "LogCosh": make_regressor_case("LogCosh", "value", "huber"),
    "Lq": make_regressor_case("Lq:q=3", "value", "unknown"),
    "LogLinQuantile": make_regressor_case("LogLinQuantile", "positive", "unknown"),
    "Poisson": make_regressor_case("Poisson", "positive", "poisson", "log"),
    "Poisson, alias": Case(make_fitter(objective="Poisson"), "positive", "poisson", "log"),
    "Tweedie": make_regressor_case(
        "Tweedie:variance_power=1.3", "positive", "tweedie", "log", power=1.3
    ),
    "Quantile": make_regressor_case("Quantile:alpha=0.8", "value", "quantile", levels=(0.8,)),
    "MultiQuantile": make_regressor_case(
        "MultiQuantile:alpha=0.45,0.5", "value", "quantile", levels=(0.45, 0.5)
    ),
    "Expectile": make_regressor_case("Expectile:alpha=0.8", "value", "expectile", levels=(0.8,)),
    "RMSEWithUncertainty": make_regressor_case(
        "RMSEWithUncertainty", "value", "mean_variance", None
    ),
    "MultiRMSE": make_regressor_case("MultiRMSE", "two_values", "squared_error"),
    "Cox": make_regressor_case("Cox", "positive", "cox"),
    "SurvivalAft": Case(fit_survival_intervals, "positive", "aft"),
    "Logloss": make_classifier_case("Logloss", "named_classes", "binary"),
    "CrossEntropy": make_classifier_case("CrossEntropy", "fraction", "binary"),
    "Focal": make_classifier_case("Focal:focal_alpha=0.5;focal_gamma=1", "binary", "binary"),
    "MultiClass": make_classifier_case("MultiClass", "three_classes", "multi_class", "margin"),
    "OneVsAll": make_classifier_case("MultiClassOneVsAll", "three_classes", "multi_class"),
    "MultiLogloss": make_classifier_case("MultiLogloss", "two_labels", "multi_label"),
    "MultiCrossEntropy": make_classifier_case("MultiCrossEntropy", "three_labels", "multi_label"),
    "threshold": make_threshold_case("Logloss", "binary", "binary"),
    "threshold, labels": make_threshold_case("MultiLogloss", "two_labels", "multi_label"),
    "YetiRank": make_ranker_case("YetiRank"),
    "PairLogit": make_ranker_case("PairLogit"),
    "QuerySoftMax": make_ranker_case("QuerySoftMax"),
    "scale and bias": Case(fit_with_scale_and_bias, "value", "squared_error"),
    "best model": Case(fit_with_best_model, "value", "squared_error"),
    "sum_models": Case(make_sum_fitter(), "value", "squared_error"),
    "sum_models, Poisson": Case(make_sum_fitter(loss_function="Poisson"), "positive", "unknown"),
}


def save_model(estimator, file_format, directory):
    if file_format == "pickle":
        return save_pickle(estimator, directory)
    path = directory / "model.cb"
    estimator.save_model(str(path), format="json" if file_format == "json" else "cbm")
    return write_mlflow_manifest(path, "catboost") if file_format == "mlflow" else path


@pytest.mark.parametrize("file_format", ["pickle", "json", "mlflow"])
@pytest.mark.parametrize("name", CASES)
def test_saved_model_matches_estimator(name, file_format, tmp_path):
    assert_round_trip(CASES[name], save_model(fit_case(CASES[name]), file_format, tmp_path))


@pytest.mark.parametrize("file_format", ["pickle", "cbm"])
def test_sum_of_classifiers_is_a_classifier(file_format, tmp_path):
    case = Case(make_sum_fitter(CatBoostClassifier), "named_classes", "binary", "log_odds")
    model = fit_case(case)
    scores, labels = (model.predict(FEATURES, kind) for kind in ("Probability", "Class"))
    assert_matches_estimator(save_model(model, file_format, tmp_path), case, scores, labels)


def test_pickled_base_class_predicts_log_of_poisson_mean(tmp_path):
    case = Case(CatBoost(SMALL | {"loss_function": "Poisson"}).fit, "positive", "unknown")
    model = fit_case(case)
    expected = model.predict(FEATURES)
    assert_matches_estimator(save_pickle(model, tmp_path), case, expected, expected)


@pytest.mark.parametrize("name", ["YetiRank", "sum_models"])
def test_commands_accept_model_without_default_parameters(xplain, name):
    model = fit_case(CASES[name])
    files = xplain.save_input(model), xplain.save_input(FEATURES)
    actual = sum_shap_values(xplain("shap", *files))
    np.testing.assert_allclose(actual, model.predict(FEATURES), atol=1e-6)
    assert xplain("describe", *files)["features"] == list(FEATURES)
    assert xplain("importance", *files, "--method", "native")["features"] == list(FEATURES)


@pytest.mark.parametrize("loss", ["RMSE", "RMSEWithUncertainty"])
def test_shap_with_categories_adds_up_to_predict(xplain, loss):
    features = FEATURES.assign(c=np.where(FEATURES.c > 0, "high", "low"))
    estimator = make_fitter(loss_function=loss, cat_features=["c"])(features, TARGETS["value"])
    flags = ["--class", 1] if loss == "RMSEWithUncertainty" else []
    expected = estimator.predict(features).reshape(len(features), -1)[:, -1]
    actual = sum_shap_values(xplain("shap", estimator, features, *flags))
    np.testing.assert_allclose(actual, expected, atol=1e-6)


@cache
def fit_with_embedding():
    features = FEATURES[["a"]].assign(vector=FEATURES[["b", "c"]].to_numpy().tolist())
    fit = make_fitter(CatBoostClassifier, embedding_features=["vector"], iterations=10)
    return fit(features, TARGETS["two_labels"][:, 1]), features[:40]


@pytest.mark.parametrize("container", [list, np.array])
def test_shap_reads_embedding_from_csv(xplain, container):
    estimator, features = fit_with_embedding()
    result = xplain("shap", estimator, features.assign(vector=features.vector.map(container)))
    expected = estimator.predict(features, "RawFormulaVal")
    np.testing.assert_allclose(sum_shap_values(result), expected, atol=1e-6)
    assert any(row["values"]["vector"] for row in result["rows"])


def test_invalid_embedding_is_named(xplain):
    estimator, features = fit_with_embedding()
    message = xplain.get_error("shap", estimator, features.assign(vector="seven"))
    assert "'vector' is an embedding feature" in message


def test_pickle_with_categories_opens_without_trust(xplain):
    features = FEATURES.assign(c=pd.Categorical(np.where(FEATURES.c > 0, "high", "low")))
    estimator = make_fitter(CatBoostClassifier, cat_features=["c"])(features, TARGETS["binary"])
    for protocol in (3, 5):
        (path := xplain.directory / "model.pkl").write_bytes(pickle.dumps(estimator, protocol))
        actual = [row["decision"] for row in xplain("shap", path, features)["rows"]]
        assert actual == estimator.predict(features).tolist()


class ClippedRegressor(CatBoostRegressor):
    def predict(self, data):
        return super().predict(data).clip(0)


def test_subclass_is_explained_by_its_own_predict(xplain):
    estimator = make_fitter(ClippedRegressor)(FEATURES, TARGETS["value"])
    actual = sum_shap_values(xplain("shap", estimator, FEATURES[:20]))
    np.testing.assert_allclose(actual, estimator.predict(FEATURES[:20]), atol=1e-6)
