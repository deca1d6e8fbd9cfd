"""scikit-learn: every loss, as a pickle and as an MLflow directory, against the estimator."""

import pytest
from sklearn import ensemble, linear_model, multioutput
from sklearn.compose import TransformedTargetRegressor
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR, LinearSVC
from sklearn.tree import DecisionTreeClassifier

from tests.models.adapters.cases import (
    Case,
    assert_round_trip,
    fit_case,
    save_pickle,
    write_mlflow_manifest,
)

Logistic, Tweedie = linear_model.LogisticRegression, linear_model.TweedieRegressor
TREES = {"n_estimators": 4, "max_depth": 3, "random_state": 0}


def make_histogram_booster(loss, **parameters):
    return ensemble.HistGradientBoostingRegressor(loss=loss, max_iter=3, **parameters)


def make_booster(loss, **parameters):
    return ensemble.GradientBoostingRegressor(loss=loss, **TREES, **parameters)


def make_forest(criterion):
    return ensemble.RandomForestRegressor(criterion=criterion, **TREES)


def make_case(estimator, *arguments, **expected):
    return Case(estimator.fit, *arguments, **expected)


def make_multi_label_case(estimator, margin_unit=None, target="three_labels"):
    return Case(estimator.fit, target, "multi_label", margin_unit)


CASES = {
    "ridge": make_case(linear_model.Ridge(), "value", "squared_error"),
    "huber": make_case(linear_model.HuberRegressor(), "value", "huber"),
    "poisson": make_case(linear_model.PoissonRegressor(), "positive", "poisson", "log"),
    "gamma": make_case(linear_model.GammaRegressor(), "positive", "gamma", "log"),
    "tweedie": make_case(Tweedie(power=1.5), "positive", "tweedie", "log", power=1.5),
    "tweedie, power 0": make_case(Tweedie(power=0), "value", "squared_error"),
    "quantile": make_case(
        linear_model.QuantileRegressor(quantile=0.2, alpha=0), "value", "quantile", levels=(0.2,)
    ),
    "search over pipeline": make_case(
        GridSearchCV(
            make_pipeline(StandardScaler(), Tweedie()), {"tweedieregressor__power": [2]}, cv=2
        ),
        *("positive", "gamma", "log"),
    ),
    "transformed target": make_case(
        TransformedTargetRegressor(linear_model.Ridge(), transformer=StandardScaler()),
        *("value", "unknown", None),
    ),
    "quantile of two targets": make_case(
        multioutput.MultiOutputRegressor(make_booster("quantile", alpha=0.3)),
        *("two_values", "quantile", None),
        levels=(0.3, 0.3),
    ),
    "svr": make_case(SVR(), "value", "unknown", None),
    "forest, poisson": make_case(make_forest("poisson"), "positive", "poisson"),
    "forest, absolute": make_case(make_forest("absolute_error"), "value", "absolute_error"),
    "boosting, huber": make_case(make_booster("huber"), "value", "huber"),
    "boosting, quantile": make_case(make_booster("quantile"), "value", "quantile", levels=(0.9,)),
    "histogram, gamma": make_case(make_histogram_booster("gamma"), "positive", "gamma", "log"),
    "histogram, quantile": make_case(
        make_histogram_booster("quantile", quantile=0.1), "value", "quantile", levels=(0.1,)
    ),
    "logistic": make_case(Logistic(), "named_classes", "binary", "log_odds"),
    "logistic, three classes": make_case(Logistic(), "three_classes", "multi_class", "margin"),
    "one vs rest": make_case(
        OneVsRestClassifier(Logistic()), "three_classes", "multi_class", "margin"
    ),
    "discriminant": make_case(
        LinearDiscriminantAnalysis(), "three_classes", "multi_class", "margin"
    ),
    "modified huber": make_case(
        linear_model.SGDClassifier("modified_huber", alpha=0.1, random_state=0),
        *("binary", "binary", None),
    ),
    "svc": make_case(SVC(), "three_classes", "multi_class", None),
    "boosting, exponential": make_case(
        ensemble.GradientBoostingClassifier(loss="exponential", **TREES),
        *("binary", "binary", "margin"),
    ),
    "labels, forest": make_multi_label_case(
        ensemble.RandomForestClassifier(4, random_state=0), "probability"
    ),
    "labels, tree": make_multi_label_case(
        DecisionTreeClassifier(max_depth=3), "probability", "two_labels"
    ),
    "labels, perceptron": make_multi_label_case(
        MLPClassifier([4], max_iter=5, random_state=0), target="two_labels"
    ),
    "labels, neighbors": make_multi_label_case(KNeighborsClassifier(4)),
    "labels, ridge": make_multi_label_case(linear_model.RidgeClassifier(), "decision_score"),
    "labels, one vs rest": make_multi_label_case(OneVsRestClassifier(Logistic()), "log_odds"),
    "labels, chain": make_multi_label_case(multioutput.ClassifierChain(Logistic())),
    "labels, logistic members": make_multi_label_case(
        multioutput.MultiOutputClassifier(Logistic()), "log_odds"
    ),
    "labels, boosting members": make_multi_label_case(
        multioutput.MultiOutputClassifier(ensemble.GradientBoostingClassifier(**TREES))
    ),
    "labels, members without scores": make_multi_label_case(
        multioutput.MultiOutputClassifier(LinearSVC())
    ),
}


@pytest.mark.parametrize("file_format", ["pickle", "mlflow"])
@pytest.mark.parametrize("name", CASES)
def test_saved_model_matches_estimator(name, file_format, tmp_path):
    path = save_pickle(fit_case(CASES[name]), tmp_path)
    path = write_mlflow_manifest(path, "sklearn") if file_format == "mlflow" else path
    assert_round_trip(CASES[name], path)
