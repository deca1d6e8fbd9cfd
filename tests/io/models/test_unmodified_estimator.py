"""Loading, preparing and explaining an in-memory estimator leaves it unchanged."""

import pytest
from lightgbm import LGBMClassifier
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.feature_selection import RFE
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR, OneClassSVM
from xgboost import XGBClassifier, XGBRegressor

import xplain_cli
from tests.io.models.immutability import (
    FRAME,
    LABELS,
    assert_estimator_is_unmodified,
    serialize_estimator,
)
from xplain_cli.io.models.loading import load_model
from xplain_cli.models.options import ModelOptions


def make_forest():
    return ensemble.RandomForestClassifier(3, n_jobs=2, verbose=1, random_state=0)


def make_booster():
    return XGBClassifier(n_estimators=3, n_jobs=2)


def make_column_scaler():
    return make_column_transformer((StandardScaler(), ["a", "b"]), verbose=True)


FACTORIES = {
    "svc": SVC,
    "svr": SVR,
    "one_class_svm": OneClassSVM,
    "forest": make_forest,
    "isolation_forest": lambda: ensemble.IsolationForest(n_estimators=3, n_jobs=2, random_state=0),
    "histogram_boosting": lambda: ensemble.HistGradientBoostingClassifier(max_iter=3, verbose=1),
    "bagging": lambda: ensemble.BaggingClassifier(SVC(), 2, verbose=1, random_state=0),
    # A KD-tree would count the queries of any prediction in its own state.
    "neighbors": lambda: KNeighborsClassifier(algorithm="brute", n_jobs=2),
    "mlp": lambda: MLPClassifier(2, solver="lbfgs", tol=0.1, random_state=0),
    "xgboost": make_booster,
    "xgboost_linear": lambda: XGBRegressor(booster="gblinear", updater="coord_descent", n_jobs=2),
    "lightgbm": lambda: LGBMClassifier(n_estimators=3, min_child_samples=5, n_jobs=2, verbose=-1),
    "pipeline": lambda: make_pipeline(make_column_scaler(), SVC()),
    "search": lambda: GridSearchCV(SVC(), {"C": [1]}, cv=2),
    "rfe": lambda: RFE(SVC(kernel="linear"), n_features_to_select=2),
    "calibration": lambda: CalibratedClassifierCV(make_pipeline(StandardScaler(), SVC()), cv=2),
    "frozen": lambda: FrozenEstimator(SVC().fit(FRAME, LABELS)),
    "threshold": lambda: FixedThresholdClassifier(make_forest(), threshold=0.3),
    "transformed_target": lambda: TransformedTargetRegressor(SVR(), transformer=StandardScaler()),
    "one_vs_rest": lambda: OneVsRestClassifier(SVC()),
    "voting": lambda: ensemble.VotingClassifier(
        [("forest", make_forest()), ("booster", make_booster())], voting="soft"
    ),
    "stacking": lambda: ensemble.StackingRegressor([("svr", SVR()), ("ridge", Ridge())], cv=2),
}


@pytest.mark.parametrize("name", FACTORIES)
def test_estimator_pickles_predicts_and_refits_as_before(name):
    assert_estimator_is_unmodified(FACTORIES[name])


def test_bundle_and_bare_booster_are_unchanged_by_options():
    scaler = StandardScaler().fit(FRAME)
    classifier = LogisticRegression(verbose=1).fit(scaler.transform(FRAME), LABELS)
    for source, options in [
        ({"model": classifier, "scaler": scaler}, {"bundle": "scaler,model", "threshold": 0.3}),
        (make_booster().fit(FRAME, LABELS), {"zeros": "missing"}),
        (make_booster().fit(FRAME, LABELS).get_booster(), {"zeros": "missing"}),
    ]:
        expected = serialize_estimator(source)
        xplain_cli.compute_shap_values(source, FRAME, **options)
        assert serialize_estimator(source) == expected


def test_working_copy_is_serial_and_shares_trees():
    voting = FACTORIES["voting"]().fit(FRAME, LABELS)
    working_copy = load_model(voting, ModelOptions()).estimator
    forest, booster = working_copy.estimators_
    assert (forest.n_jobs, forest.verbose) == (None, 0)
    assert forest.estimators_ is voting.estimators_[0].estimators_
    assert '"nthread":"1"' in booster.get_booster().save_config()
    assert working_copy.named_estimators_.booster is booster
