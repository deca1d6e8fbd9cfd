"""Explanations of wrapped estimators match the predictions of the saved object."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    IsolationForest,
    RandomForestClassifier,
    RandomForestRegressor,
    StackingRegressor,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.feature_selection import RFE, SelectKBest, f_regression
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    Normalizer,
    OneHotEncoder,
    PolynomialFeatures,
    SplineTransformer,
    StandardScaler,
)
from sklearn.svm import SVC, OneClassSVM
from xgboost import XGBClassifier

from tests.helpers.oracles import (
    build_marginal_game,
    compute_shapley_interactions,
)
from tests.models.wrapper_cases import (
    LABEL,
    MIXED,
    NUMBERS,
    VALUE,
    assert_shap_matches_brute_force,
)


def make_forest():
    return RandomForestRegressor(3, max_depth=4, random_state=0)


def make_preprocessed(final):
    encode = make_column_transformer((OneHotEncoder(), ["region"]), remainder=StandardScaler())
    return make_pipeline(encode, final)


def select_second_output(method):
    return lambda rows: method(rows)[:, 1]


def add_ratio(frame):
    return frame.assign(ratio=frame.a / (1 + frame.c**2))


def mix_columns_in_one_row(frame):
    return frame.assign(a=frame.a.where(frame.a_b != NUMBERS.a_b[7], frame.c))


@pytest.mark.parametrize(
    "step",
    [
        KNNImputer(),
        Normalizer(),
        PCA(3),
        PolynomialFeatures(2),
        FunctionTransformer(add_ratio),
        FunctionTransformer(mix_columns_in_one_row),
    ],
    ids=lambda step: getattr(getattr(step, "func", type(step)), "__name__", None),
)
def test_column_mixing_steps_keep_values_exact(xplain, step):
    features = NUMBERS.copy()
    if isinstance(step, KNNImputer):
        features.loc[::4, "a"] = np.nan
    pipeline = make_pipeline(step, make_forest()).fit(features, VALUE)
    result = assert_shap_matches_brute_force(xplain, pipeline, features, pipeline.predict)
    assert (result["method"], result["exact"]) == ("tree", True)


@pytest.mark.parametrize(
    "steps",
    [
        ["passthrough", StandardScaler()],
        [SimpleImputer(), SelectKBest(f_regression, k=2)],
        [SplineTransformer()],
        [FunctionTransformer(np.tanh), StandardScaler()],
        [make_union(StandardScaler(), SplineTransformer())],
        [StandardScaler().set_output(transform="pandas")],
        [make_column_transformer((PolynomialFeatures(3), [1]), remainder="passthrough")],
    ],
    ids=["passthrough", "selection", "splines", "function", "union", "frames", "own powers"],
)
def test_columnwise_steps_keep_tree_method(xplain, steps):
    pipeline = make_pipeline(*steps, make_forest()).fit(NUMBERS, VALUE)
    assert (
        assert_shap_matches_brute_force(xplain, pipeline, NUMBERS, pipeline.predict)["method"]
        == "tree"
    )


def test_categories_are_preserved_after_custom_step(xplain):
    pipeline = make_pipeline(FunctionTransformer(add_ratio), make_preprocessed(make_forest())).fit(
        MIXED, VALUE
    )
    assert_shap_matches_brute_force(xplain, pipeline, MIXED, pipeline.predict)


def test_grid_search_is_explained_through_best_pipeline(xplain):
    pipeline = make_preprocessed(RandomForestClassifier(3, random_state=0))
    search = GridSearchCV(pipeline, {"randomforestclassifier__max_depth": [1, 4]}, cv=2)
    result = assert_shap_matches_brute_force(
        xplain, search.fit(MIXED, LABEL), MIXED, select_second_output(search.predict_proba)
    )
    assert result["method"] == "tree"
    assert result["explains"] == {"unit": "probability", "class": "ok"}


@pytest.mark.parametrize(
    "classifier",
    [
        CalibratedClassifierCV(make_preprocessed(RandomForestClassifier(3, random_state=0)), cv=2),
        VotingClassifier([("a", make_preprocessed(LogisticRegression()))], voting="soft"),
    ],
    ids=["calibration", "voting"],
)
def test_classifiers_around_pipelines(xplain, classifier):
    assert_shap_matches_brute_force(
        xplain, classifier.fit(MIXED, LABEL), MIXED, select_second_output(classifier.predict_proba)
    )


@pytest.mark.parametrize(
    "regressor",
    [
        TransformedTargetRegressor(
            make_preprocessed(make_forest()), func=np.arcsinh, inverse_func=np.sinh
        ),
        StackingRegressor(
            [("a", make_preprocessed(make_forest())), ("b", make_preprocessed(LinearRegression()))],
            cv=2,
        ),
    ],
    ids=["target transform", "stacking"],
)
def test_regressors_around_pipelines(xplain, regressor):
    assert_shap_matches_brute_force(xplain, regressor.fit(MIXED, VALUE), MIXED, regressor.predict)


def test_single_wrapped_pipeline_is_encoded_once(xplain):
    calibrated = CalibratedClassifierCV(make_preprocessed(SVC()), ensemble=False).fit(MIXED, LABEL)
    assert_shap_matches_brute_force(
        xplain, calibrated, MIXED, select_second_output(calibrated.predict_proba)
    )
    scaled = TransformedTargetRegressor(
        make_preprocessed(make_forest()), transformer=StandardScaler()
    )
    for wrapper in calibrated, scaled.fit(MIXED, VALUE):
        model, _ = xplain.prepare_inputs(wrapper, MIXED)
        assert model.capabilities.encoding.source_column_indices.tolist() == [3, 3, 3, 0, 1, 2]


def make_booster():
    return LGBMRegressor(n_estimators=3, verbose=-1)


@pytest.mark.parametrize(
    "regressor",
    [
        make_preprocessed(
            VotingRegressor(
                [("a", make_forest()), ("b", "drop"), ("c", Ridge())], weights=[1, 5, 3]
            )
        ),
        VotingRegressor(
            [("a", make_preprocessed(make_forest())), ("b", make_preprocessed(make_booster()))]
        ),
        make_preprocessed(StackingRegressor([("a", make_booster()), ("b", Ridge())], cv=2)),
    ],
    ids=["trees and weights", "pipelines", "stacking"],
)
def test_weighted_sum_of_exact_models_is_exact(xplain, regressor):
    result = assert_shap_matches_brute_force(
        xplain, regressor.fit(MIXED, VALUE), MIXED, regressor.predict, "--interactions"
    )
    assert (result["method"], result["exact"]) == ("blend", True)
    actual = [
        list(row_interactions.values())
        for row_interactions in result["rows"][0]["interactions"].values()
    ]
    game = build_marginal_game(regressor.predict, MIXED.iloc[0], MIXED[3:15])
    np.testing.assert_allclose(actual, compute_shapley_interactions(game), atol=2e-6)


def test_soft_vote_is_weighted_ensemble_only_with_additive_probabilities(xplain):
    forests = [(str(seed), RandomForestClassifier(2, random_state=seed)) for seed in (0, 1)]
    for members, method in (
        (forests, "blend"),
        ([*forests, ("c", LogisticRegression())], "enumeration"),
    ):
        vote = make_preprocessed(VotingClassifier(members, voting="soft")).fit(MIXED, LABEL)
        assert (
            assert_shap_matches_brute_force(
                xplain, vote, MIXED, select_second_output(vote.predict_proba)
            )["method"]
            == method
        )


def test_each_output_matches_its_member_model(xplain):
    both = MultiOutputRegressor(make_forest()).fit(NUMBERS, np.column_stack([VALUE, NUMBERS.c]))
    result = xplain("shap", both, NUMBERS, "--rows", "0", "--class", "1")
    alone = xplain("shap", both.estimators_[1], NUMBERS, "--rows", "0")
    assert (result["method"], result["reference"]) == ("blend", "tree_covers")
    assert result["rows"][0]["values"] == alone["rows"][0]["values"]


@pytest.mark.parametrize("final", [LogisticRegression(), SVC()], ids=["weights", "svm"])
def test_steps_after_the_encoding_may_mix_columns(xplain, final):
    pipeline = make_preprocessed(make_pipeline(PCA(4), StandardScaler(), final)).fit(MIXED, LABEL)
    result = assert_shap_matches_brute_force(xplain, pipeline, MIXED, pipeline.decision_function)
    assert result["method"] == ("enumeration" if isinstance(final, SVC) else "linear")
    model, _ = xplain.prepare_inputs(pipeline, MIXED)
    assert len(model.capabilities.encoding.remaining_steps) == 2


def test_wrappers_of_linear_models_keep_the_closed_form(xplain):
    selected = make_preprocessed(RFE(LogisticRegression(), n_features_to_select=3)).fit(
        MIXED, LABEL
    )
    assert (
        assert_shap_matches_brute_force(xplain, selected, MIXED, selected.decision_function)[
            "method"
        ]
        == "linear"
    )
    rest = make_preprocessed(OneVsRestClassifier(LogisticRegression())).fit(
        MIXED, np.digitize(VALUE, [0, 1])
    )
    result = assert_shap_matches_brute_force(
        xplain, rest, MIXED, select_second_output(rest.decision_function), "--class", "1"
    )
    assert (result["method"], result["explains"]["unit"]) == ("linear", "margin")


def test_decision_follows_threshold(xplain):
    pipeline = make_preprocessed(LogisticRegression()).fit(MIXED, LABEL)
    expected = np.where(pipeline.predict_proba(MIXED)[:, 1] >= 0.8, "ok", "fraud").tolist()
    assert expected != pipeline.predict(MIXED).tolist()
    wrapper = FixedThresholdClassifier(pipeline, threshold=0.8).fit(MIXED, LABEL)
    for arguments in [(pipeline, MIXED, "--threshold", 0.8), (wrapper, MIXED)]:
        assert [row["decision"] for row in xplain("shap", *arguments)["rows"]] == expected


def test_classifier_without_probabilities_explains_decision_score(xplain):
    svm = make_preprocessed(SVC()).fit(MIXED, LABEL)
    result = assert_shap_matches_brute_force(xplain, svm, MIXED, svm.decision_function)
    assert result["explains"] == {"unit": "decision_score", "class": "ok"}
    assert "predict_proba" in xplain.get_error("shap", svm, MIXED, "--unit", "probability")


def test_booster_probabilities_match_brute_force(xplain):
    booster = make_preprocessed(XGBClassifier(n_estimators=5)).fit(MIXED, LABEL == "ok")
    assert_shap_matches_brute_force(
        xplain, booster, MIXED, select_second_output(booster.predict_proba), "--unit", "probability"
    )


def test_scaled_margin_is_not_labeled_log_odds(xplain):
    booster = LGBMClassifier(n_estimators=3, sigmoid=0.7, verbose=-1).fit(NUMBERS, LABEL)
    result = assert_shap_matches_brute_force(
        xplain, booster, NUMBERS, lambda rows: booster.predict(rows, raw_score=True)
    )
    assert (result["method"], result["explains"]["unit"]) == ("tree", "margin")


def test_unsupported_trees_are_explained_through_predict(xplain):
    linear_leaves = LGBMRegressor(n_estimators=3, linear_tree=True, verbose=-1).fit(NUMBERS, VALUE)
    assert_shap_matches_brute_force(xplain, linear_leaves, NUMBERS, linear_leaves.predict)


def restore_categories(frame):
    return frame.assign(region=pd.Categorical(frame.region, ["US", "EU", "X"]))


def test_pipeline_step_can_restore_xgboost_categories(xplain):
    features = MIXED.replace({"NA": "US", "007": "X"})
    booster = XGBClassifier(n_estimators=3, enable_categorical=True)
    pipeline = make_pipeline(FunctionTransformer(restore_categories), booster)
    pipeline.fit(features, LABEL == "ok")
    result = assert_shap_matches_brute_force(
        xplain, pipeline, features, lambda x: pipeline.predict(x, output_margin=True)
    )
    assert result["method"] == "tree"


def test_anomaly_score_increases_with_anomaly(xplain):
    detector = OneClassSVM().fit(NUMBERS)
    result = assert_shap_matches_brute_force(
        xplain, detector, NUMBERS, lambda rows: -detector.score_samples(rows)
    )
    assert result["explains"] == {"unit": "anomaly_score", "class": None}
    model, data = xplain.prepare_inputs(
        IsolationForest(random_state=0).fit(NUMBERS), NUMBERS[:2].mul([0, 50], axis=0)
    )
    typical, anomalous = model.predict(data.rows.feature_matrix)[:, 0]
    assert anomalous > 0.5 > typical


class Rule:
    def predict(self, rows):
        return np.where(rows["a"] + (rows["region"] == "EU") > 0.3, "yes", "no")


class Halved(RandomForestRegressor):
    def predict(self, rows):
        return super().predict(rows) / 2


def test_shap_accepts_any_object_with_predict(xplain):
    features = MIXED.replace({"NA": "US"})
    result = assert_shap_matches_brute_force(
        xplain, Rule(), features, lambda rows: Rule().predict(rows) == "yes"
    )
    assert result["explains"] == {"unit": "indicator", "class": "yes"}


def test_shap_uses_overridden_predict_of_subclass(xplain):
    halved = Halved(3, random_state=0).fit(NUMBERS, VALUE)
    assert_shap_matches_brute_force(xplain, halved, NUMBERS, halved.predict)


@pytest.mark.parametrize(
    ("estimator", "cause"),
    [
        (RandomForestRegressor(), "is not fitted"),
        (XGBClassifier(), "is not fitted"),
    ],
)
def test_unfitted_models_are_rejected(xplain, estimator, cause):
    assert cause in xplain.get_error("shap", estimator, NUMBERS)


def test_unknown_class_error_lists_valid_classes(xplain):
    message = xplain.get_error(
        "shap", LogisticRegression().fit(NUMBERS, LABEL), NUMBERS, "--class", "x"
    )
    assert "'fraud', 'ok'" in message
