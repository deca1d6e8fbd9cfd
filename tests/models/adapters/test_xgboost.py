"""XGBoost: every objective, prediction parameter and file format against the saving estimator."""

import json

import numpy as np
import pytest
import xgboost
from scipy import sparse
from scipy.special import expit, softmax
from xgboost import XGBClassifier, XGBRanker, XGBRegressor

from tests.helpers.oracles import build_marginal_game, compute_shapley_values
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
from xplain_cli.exceptions import InputError
from xplain_cli.io.models.breaking_changes import check_xgboost_compatibility
from xplain_cli.io.models.native import load_xgboost
from xplain_cli.io.models.versions import VersionMismatch, parse_release
from xplain_cli.models.adapter_registry import create_adapter

pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated")

RELEASE = parse_release(xgboost.__version__)
SMALL = {"n_estimators": 4, "max_depth": 3, "n_jobs": 1}
LEVELS = (0.45, 0.5, 0.55)


def make_fitter(estimator_class=XGBRegressor, **parameters):
    return estimator_class(**SMALL | parameters).fit


def make_early_stopping_fitter(estimator_class, **parameters):
    def fit(X, y):
        estimator = estimator_class(learning_rate=1.0, early_stopping_rounds=3, **parameters)
        groups = {"qid": QUERY_IDS[:120], "eval_qid": [QUERY_IDS[120:]]}
        groups = groups if estimator_class is XGBRanker else {}
        estimator.fit(X[:120], y[:120], eval_set=[(X[120:], y[120:])], verbose=False, **groups)
        assert estimator.best_iteration + 1 < estimator.get_booster().num_boosted_rounds()
        return estimator

    return fit


def make_booster_fitter(**parameters):
    def fit(X, y):
        matrix = xgboost.DMatrix(X, y)
        if parameters["objective"] == "survival:aft":
            matrix.set_info(label_lower_bound=y, label_upper_bound=y)
        return xgboost.train({"max_depth": 3, "nthread": 1} | parameters, matrix, 4)

    return fit


def compute_squared_error_derivatives(y, predictions):
    return predictions - y, np.ones(len(y))


def make_regressor_case(objective, target, kind, margin_unit="value", **parameters):
    return Case(make_fitter(objective=objective, **parameters), target, kind, margin_unit)


def make_classifier_case(target, kind, margin_unit, **parameters):
    return Case(make_fitter(XGBClassifier, **parameters), target, kind, margin_unit)


fit_quantiles = make_fitter(objective="reg:quantileerror", quantile_alpha=np.array(LEVELS))
CASES = {
    "squared error": make_regressor_case("reg:squarederror", "value", "squared_error"),
    "absolute error": make_regressor_case("reg:absoluteerror", "value", "absolute_error"),
    "huber": make_regressor_case("reg:pseudohubererror", "value", "huber"),
    "squared log": make_regressor_case("reg:squaredlogerror", "positive", "squared_log_error"),
    "poisson": make_regressor_case("count:poisson", "positive", "poisson", "log"),
    "gamma": make_regressor_case("reg:gamma", "positive", "gamma", "log"),
    "cox": make_regressor_case("survival:cox", "positive", "cox", "log"),
    "logistic": make_regressor_case("reg:logistic", "fraction", "cross_entropy", "log_odds"),
    "regressor, binary": make_regressor_case(
        "binary:logistic", "binary", "cross_entropy", "log_odds"
    ),
    "regressor, softmax": make_regressor_case(
        "multi:softmax", "three_classes", "unknown", None, num_class=3
    ),
    "two outputs": make_regressor_case("reg:squarederror", "two_values", "squared_error"),
    "tweedie": Case(
        make_fitter(objective="reg:tweedie", tweedie_variance_power=1.3),
        *("positive", "tweedie", "log"),
        power=1.3,
    ),
    "quantile": Case(
        make_fitter(objective="reg:quantileerror", quantile_alpha=0.8),
        *("value", "quantile"),
        levels=(0.8,),
    ),
    "three quantiles": Case(
        fit_quantiles, "value", "quantile", None if RELEASE >= (3, 4) else "value", levels=LEVELS
    ),
    "binary": make_classifier_case("binary", "binary", "log_odds"),
    "softprob": make_classifier_case("three_classes", "multi_class", "margin"),
    "softmax": make_classifier_case(
        "three_classes", "multi_class", "margin", objective="multi:softmax"
    ),
    "two labels": make_classifier_case("two_labels", "multi_label", "log_odds"),
    "three labels": make_classifier_case("three_labels", "multi_label", "log_odds"),
    "two labels, reg:logistic": make_classifier_case(
        "two_labels", "multi_label", "log_odds", objective="reg:logistic"
    ),
    "dart": make_classifier_case("binary", "binary", "log_odds", booster="dart", rate_drop=0.5),
    "parallel trees": make_classifier_case(
        "three_classes", "multi_class", "margin", num_parallel_tree=2, subsample=0.7
    ),
    "base score": make_classifier_case("binary", "binary", "log_odds", base_score=0.1),
    "gblinear": Case(make_fitter(booster="gblinear"), "value", "squared_error"),
    "gblinear, three classes": make_classifier_case(
        "three_classes", "multi_class", "margin", booster="gblinear"
    ),
    "early stopping": Case(make_early_stopping_fitter(XGBRegressor), "value", "squared_error"),
    "early stopping, dart": Case(
        make_early_stopping_fitter(XGBClassifier, booster="dart", rate_drop=0.1),
        *("three_classes", "multi_class", "margin"),
    ),
    "early stopping, ranker": Case(make_early_stopping_fitter(XGBRanker), "binary", "ranking"),
}
if RELEASE >= (3, 5):
    CASES |= {
        "logitraw": make_classifier_case(
            "binary", "binary", "log_odds", objective="binary:logitraw"
        ),
        "logitraw, two labels": make_classifier_case(
            "two_labels", "multi_label", "log_odds", objective="binary:logitraw"
        ),
        "normal": make_regressor_case("reg:normal", "value", "mean_variance"),
        "squared log1p": make_regressor_case(
            "reg:squaredlog1perror", "positive", "squared_log_error", "log_of_value_plus_1"
        ),
        "expectile": Case(
            make_fitter(objective="reg:expectileerror", expectile_alpha=0.8),
            *("value", "expectile"),
            levels=(0.8,),
        ),
        "three expectiles": Case(
            make_fitter(objective="reg:expectileerror", expectile_alpha=np.array(LEVELS)),
            *("value", "expectile", None),
            levels=LEVELS,
        ),
    }


def save_model(estimator, file_format, directory):
    if file_format == "pickle":
        return save_pickle(estimator, directory)
    path = directory / ("model.json" if file_format == "json" else "model.ubj")
    estimator.save_model(path)
    return write_mlflow_manifest(path, "xgboost") if file_format == "mlflow" else path


@pytest.mark.parametrize("file_format", ["pickle", "json", "mlflow"])
@pytest.mark.parametrize("name", CASES)
def test_saved_model_matches_estimator(name, file_format, tmp_path):
    assert_round_trip(CASES[name], save_model(fit_case(CASES[name]), file_format, tmp_path))


@pytest.mark.parametrize("file_format", ["pickle", "ubj"])
@pytest.mark.parametrize(
    ("parameters", "target", "kind", "margin_unit"),
    [
        ({"objective": "survival:aft"}, "positive", "aft", "log"),
        ({"objective": "binary:logistic"}, "binary", "binary", "log_odds"),
        ({"objective": "binary:logistic"}, "two_labels", "multi_label", "log_odds"),
        ({"objective": "binary:logitraw"}, "binary", "binary", "decision_score"),
        ({"objective": "binary:hinge"}, "binary", "binary", "decision_score"),
        ({"objective": "binary:hinge"}, "two_labels", "multi_label", "decision_score"),
        ({"objective": "multi:softmax", "num_class": 3}, "three_classes", "multi_class", "margin"),
    ],
)
def test_saved_booster_matches_its_predict(
    parameters, target, kind, margin_unit, file_format, tmp_path
):
    case = Case(make_booster_fitter(**parameters), target, kind, margin_unit)
    booster, matrix = fit_case(case), xgboost.DMatrix(FEATURES)
    values, margins = booster.predict(matrix), booster.predict(matrix, output_margin=True)
    scores, decisions = {
        "survival:aft": lambda: (values, values),
        "binary:logistic": lambda: (values, values > 0.5),
        "binary:logitraw": lambda: (values, values > 0),
        "binary:hinge": lambda: (margins, values),
        "multi:softmax": lambda: (softmax(margins, axis=1), values),
    }[parameters["objective"]]()
    assert_matches_estimator(save_model(booster, file_format, tmp_path), case, scores, decisions)


def test_shap_explains_predict_where_quantiles_cross(xplain):
    estimator = fit_case(CASES["three quantiles"])
    margins = estimator.predict(FEATURES, output_margin=True)
    is_crossed = (np.diff(margins) < 0).any(axis=1)
    # No explained row and no background row crosses, but their hybrids do.
    rows, background = FEATURES[~is_crossed][:10], FEATURES[~is_crossed][10:30]
    assert is_crossed.any()
    result = xplain("shap", estimator, rows, "--background", background, "--class", 1)
    expected = [
        compute_shapley_values(
            build_marginal_game(lambda X: estimator.predict(X)[:, 1], row, background)
        )
        for _, row in rows.iterrows()
    ]
    actual = [list(row["values"].values()) for row in result["rows"]]
    np.testing.assert_allclose(actual, expected, atol=1e-5)
    assert result["warnings"] == []


@pytest.mark.parametrize("file_format", ["pickle", "json", "ubj"])
def test_several_quantiles_are_refused_across_the_release_that_sorts(file_format, tmp_path):
    def check_versions(name, saved, installed):
        path = save_model(fit_case(CASES[name]), file_format, tmp_path)
        check_xgboost_compatibility(
            path, path.read_bytes(), [VersionMismatch("xgboost", saved, installed)]
        )

    for versions in [("3.3.0", "3.4.0"), ("3.4.0", "3.3.0")]:
        with pytest.raises(InputError, match="several quantiles"):
            check_versions("three quantiles", *versions)
        check_versions("quantile", *versions)
    check_versions("three quantiles", "2.1.4", "3.3.0")
    check_versions("three quantiles", "3.4.0", "3.5.1")


def test_logitraw_takes_threshold_where_predict_proba_applies_sigmoid(xplain):
    estimator = make_fitter(XGBClassifier, objective="binary:logitraw")(FEATURES, TARGETS["binary"])
    margins = estimator.predict(FEATURES, output_margin=True)
    result = xplain("shap", estimator, FEATURES)
    np.testing.assert_allclose(sum_shap_values(result), margins, atol=1e-5)
    assert [row["decision"] for row in result["rows"]] == estimator.predict(FEATURES).tolist()
    if RELEASE < (3, 5):
        assert "--threshold" in xplain.get_error("shap", estimator, FEATURES, "--threshold", 0.3)
    else:
        rows = xplain("shap", estimator, FEATURES, "--threshold", 0.3)["rows"]
        assert [row["decision"] for row in rows] == (expit(margins) >= 0.3).tolist()


def test_custom_objective_is_unknown():
    fit = make_fitter(objective=compute_squared_error_derivatives)
    assert create_adapter(fit(FEATURES, TARGETS["value"])).get_objective().kind == "unknown"


def test_adapter_accepts_every_sparse_format_that_estimator_does():
    matrix = sparse.csc_matrix(FEATURES.clip(lower=0))
    estimator = make_fitter()(matrix, TARGETS["value"])
    adapter = create_adapter(estimator)
    actual = adapter.predict_scores(matrix, adapter.infer_output_spec(matrix))
    np.testing.assert_array_equal(actual, estimator.predict(matrix))


def test_native_file_keeps_missing_where_xgboost_1_stored_it(tmp_path):
    features = FEATURES.clip(lower=0).to_numpy()
    estimator = make_fitter(missing=0.0)(-features, TARGETS["value"])
    booster = estimator.get_booster().copy()
    booster.set_attr(scikit_learn=json.dumps({"_estimator_type": "regressor", "missing": 0.0}))
    content = bytes(booster.save_raw("json"))
    loaded = load_xgboost(content)
    np.testing.assert_array_equal(loaded.predict(-features), estimator.predict(-features))
