"""A rule that was not exercised gives exit code 2, and a similar one that was exercised passes."""

import joblib
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from tests.helpers.comparisons import GRID, get_outcomes, make_linear_model
from xplain_cli.workflows.check import interventions
from xplain_cli.workflows.diff.operands import ModelOperand
from xplain_cli.workflows.diff.options import FlipOptions

ROWS = GRID.assign(age=20 + np.random.default_rng(0).permutation(100) % 40)
LABELS = ROWS.a > 4
AGE_RULES = ["--protected", "age", "--increasing", "age", "--not-in-top", "age", "--top", 1]


def drop_age(rows):
    return rows.drop(columns="age")


def overwrite_age(rows):
    return rows.assign(age=30)


def keep_columns(rows):
    return rows


class Wrapper(ClassifierMixin, BaseEstimator):
    def __init__(self, prepare, estimator):
        self.prepare, self.estimator = prepare, estimator

    def fit(self, rows, labels):
        self.estimator.fit(self.prepare(rows), labels)
        self.classes_, self.feature_names_in_ = self.estimator.classes_, np.array(rows.columns)
        return self

    def predict(self, rows):
        return self.estimator.predict(self.prepare(rows))

    def predict_proba(self, rows):
        return self.estimator.predict_proba(self.prepare(rows))


class Formula:
    def predict(self, rows):
        return 2.0 * rows.a + rows.b


def make_transformer_pipeline(prepare):
    return make_pipeline(FunctionTransformer(prepare), DecisionTreeClassifier())


def make_wrapper(prepare):
    return Wrapper(prepare, DecisionTreeClassifier())


def make_nested_wrapper(prepare):
    inner = make_wrapper(prepare)
    return CalibratedClassifierCV(inner, cv=2)


FACTORIES = [make_transformer_pipeline, make_wrapper, make_nested_wrapper]


@pytest.mark.parametrize("prepare", [drop_age, overwrite_age])
@pytest.mark.parametrize("make_model", FACTORIES)
def test_a_column_that_user_code_discards_is_untested(xplain, make_model, prepare):
    message = xplain.get_error("check", make_model(prepare).fit(ROWS, LABELS), ROWS, *AGE_RULES)
    assert "protected:age, not-in-top:age, increasing:age" in message
    assert "drops 'age'" in message


@pytest.mark.parametrize("make_model", FACTORIES[:2])
def test_a_tree_that_receives_the_column_and_never_splits_on_it_passes(xplain, make_model):
    assert xplain("check", make_model(keep_columns).fit(ROWS, LABELS), ROWS, *AGE_RULES)["passed"]


def test_a_native_booster_that_never_splits_on_the_column_passes(xplain):
    parameters = {"objective": "binary:logistic", "max_depth": 1}
    booster = xgboost.train(parameters, xgboost.DMatrix(ROWS, LABELS), 3)
    assert set(booster.get_score()) == {"a"}
    assert xplain("check", booster, ROWS, *AGE_RULES)["passed"]


def test_user_code_that_never_reads_the_column_is_untested(xplain):
    assert "drops 'age'" in xplain.get_error("check", Formula(), ROWS, "--increasing", "age")
    assert xplain("check", Formula(), ROWS, "--increasing", "b")["passed"]


def test_values_on_one_side_of_every_split_are_untested(xplain):
    tree = DecisionTreeClassifier().fit(ROWS, LABELS & (ROWS.age > 25))
    older = ROWS[ROWS.age > 40]
    assert "none of the values" in xplain.get_error("check", tree, older, "--protected", "age")
    outcomes = get_outcomes(xplain, tree, older, "--protected", "age", "--background", ROWS)
    assert not outcomes["protected:age"]["passed"]


@pytest.mark.parametrize("age", [0, np.resize([40, np.nan], 100)])
def test_a_number_with_one_value_is_untested(xplain, age):
    tree = DecisionTreeClassifier().fit(ROWS, LABELS & (ROWS.age < 55))
    flags = ["--protected", "age", "--max-flip-rate", 0.9]
    assert "one value" in xplain.get_error("check", tree, ROWS.assign(age=age), *flags)


def test_three_rows_cannot_be_their_own_background(xplain, samples, credit):
    model, rows = samples["credit"][0], credit[credit.Records == "yes"][:3]
    for flags in (["--not-in-top", "Records"], ["--increasing", "Income"], ["--protected", "Age"]):
        assert "at least 20" in xplain.get_error("check", model, rows, *flags)
    assert "at least 20" in xplain.get_error("diff", model, model, rows)
    outcomes = get_outcomes(
        xplain, model, rows, "--not-in-top", "Records", "--background", credit[:200]
    )
    assert not outcomes["not-in-top:Records"]["passed"]


def test_an_empty_column_is_not_measured(xplain, samples, credit):
    model, rows = samples["credit"][0], xplain.save_input(credit[:60].assign(Income=np.nan))
    for flags in (["--not-in-top", "Income"], ["--in-top", "Income"]):
        assert "not measured" in xplain.get_error("check", model, rows, *flags)
    flags = ["--not-in-top", "Income", "--background", credit[:60]]
    assert "empty in every row" in xplain.get_error("check", model, rows, *flags)
    flags = [
        "--max-share",
        0.9,
        "--min-fidelity",
        -9,
        "--baseline",
        model,
        "--max-share-shift",
        0.1,
    ]
    message = xplain.get_error("check", model, rows, *flags)
    assert "(max-share, min-fidelity, share-shift): the effect of 'Income'" in message

    result = xplain("diff", model, model, rows)
    (income,) = (change for change in result["changes"] if change["feature"] == "Income")
    assert result["unmeasured_features"] == ["Income"]
    assert (income["old_rank"], income["new_rank"], income["new_mean"]) == (None, None, None)


def test_a_constant_column_blocks_only_rules_that_it_could_change(xplain):
    unused = DecisionTreeRegressor().fit(ROWS.assign(age=30), 2 * ROWS.a + ROWS.b)
    result = xplain("check", unused, ROWS.assign(age=30), "--max-share", 0.9)
    assert result["unmeasured_features"] == ["age"]
    used = LinearRegression().fit(ROWS, 2 * ROWS.a + ROWS.b + ROWS.age)
    flags = [used, ROWS.assign(age=30), "--in-top", "a", "--top"]
    assert "'age' is not measured" in xplain.get_error("check", *flags, 1)
    assert xplain("check", *flags, 2)["passed"]
    assert xplain("check", used, ROWS.assign(age=0), "--max-share", 0.9)["passed"]


def test_a_leak_cannot_be_spread_over_dummies(xplain):
    rows = pd.get_dummies(GRID.assign(b=GRID.b % 5).astype({"b": str}), dtype=int)
    effects = pd.DataFrame({"a": 0.1 * GRID.a, "b": GRID.b % 5})
    model = LinearRegression().fit(rows, effects.sum(axis=1))
    outcome = get_outcomes(xplain, model, rows, "--max-share", 0.5)["max-share"]
    magnitudes = (effects - effects.mean()).abs().mean()
    assert (outcome["passed"], outcome["feature"]) == (False, "b")
    assert outcome["value"] == pytest.approx(magnitudes.b / magnitudes.sum())


def test_a_constant_model_passes_no_rule(xplain):
    model = DecisionTreeRegressor().fit(GRID, np.ones(100))
    assert "same prediction" in xplain.get_error("check", model, GRID, "--increasing", "a")
    assert "same prediction" in xplain.get_error("check", model, GRID, "--min-fidelity", 0.9)


def test_a_rate_needs_twenty_rows_unless_they_are_named(xplain):
    flags = ["--baseline", make_linear_model(1, 1.1), "--max-flip-rate", 0, "--tolerance", 5]
    assert "at least 20 rows" in xplain.get_error(
        "check", make_linear_model(1, 1), GRID[:19], *flags
    )
    assert xplain("check", make_linear_model(1, 1), GRID[:20], *flags)["passed"]
    assert xplain("check", make_linear_model(1, 1), GRID, *flags, "--rows", "0-2")["passed"]
    assert not get_outcomes(xplain, make_linear_model(1, 9), GRID[:19], *flags)["baseline-flips"][
        "passed"
    ]
    flags = ["--baseline", make_linear_model(2, 1.1), "--max-reason-change", 0.5, "--refused"]
    assert "got 2" in xplain.get_error("check", make_linear_model(2, 1), GRID, *flags, "25.5:")
    assert "refused too" in xplain.get_error("check", make_linear_model(2, 1), GRID, *flags, "-1:")


def test_violations_are_listed_beside_untested_rules(xplain):
    message = xplain.get_error("check", Formula(), ROWS, "--increasing", "age", "--decreasing", "a")
    assert "Not tested (increasing:age)" in message
    assert "Failed (decreasing:a)" in message


def test_violations_are_listed_if_no_row_is_refused_by_both_models(xplain):
    flags = ["--baseline", make_linear_model(2, 1), "--refused", "20:", "--max-reason-change", 0.5]
    message = xplain.get_error("check", make_linear_model(0, 0.1), GRID, *flags, "--max-share", 0.9)
    assert "Not tested (reason-change)" in message and "Failed (max-share)" in message


def test_a_limit_within_the_error_of_estimates_is_untested(xplain):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 12))).add_prefix("x")
    estimator = KNeighborsRegressor(3).fit(rows, rows.x0)
    shares = {}
    for precision in (0.5, 0.001):
        model, data = xplain.prepare_inputs(estimator, rows, rows=["0-1"])
        options = FlipOptions(precision=precision)
        shares[precision] = ModelOperand.from_model(model, data, {}, {}).get_attributions(
            "value", options
        )
    estimated, exact = shares[0.5], shares[0.001]
    assert estimated.mean_abs_errors.any() and not exact.mean_abs_errors.any()
    for name, (low, high) in estimated.share_bounds.items():
        assert low <= exact.shares[name] <= high
    flags = [estimator, rows, "--rows", "0-1", "--precision", 0.5, "--max-share"]
    assert "--precision" in xplain.get_error("check", *flags, max(estimated.shares.values()) + 1e-6)
    assert xplain("check", *flags, 0.9)["passed"]


def test_screening_finds_one_decisive_category_among_many(xplain, monkeypatch):
    codes = [f"c{n:05}" for n in range(6000)]
    training = pd.DataFrame({"code": codes, "a": np.arange(6000) % 10})
    encoder = make_column_transformer((OneHotEncoder(), ["code"]), remainder="passthrough")
    model = make_pipeline(encoder, LogisticRegression()).fit(training, training.a > 4)
    model[-1].coef_[0, :-1] = np.random.default_rng(0).normal(0, 0.01, 6000)
    value_counts, build_intervention = [], interventions.Intervention.from_group

    def record_intervention(model, data, group, values):
        value_counts.append(len(values))
        return build_intervention(model, data, group, values)

    monkeypatch.setattr(interventions.Intervention, "from_group", record_intervention)
    outcome = get_outcomes(xplain, model, training[:30], "--protected", "code")["protected:code"]
    assert outcome["passed"]
    assert "500 of its 6,000 values tried" in outcome["text"]
    model[-1].coef_[0, 4321] = 99
    flags = ["--protected", "code", "--max-values", 10]
    assert get_outcomes(xplain, model, training[:30], *flags)["protected:code"]["value"] == 0.5
    assert value_counts == [500, 10]


def test_each_model_decides_by_its_own_threshold(xplain, samples, credit):
    estimator, data = joblib.load(samples["credit"][0]), samples["credit"][1]
    probabilities = estimator.predict_proba(credit)[:, 1]
    expected = np.mean((probabilities >= 0.5) != (probabilities >= 0.8))
    assert expected == pytest.approx(0.254, abs=0.01)
    old, new = (xplain.save_input({"model": estimator, "threshold": p}) for p in (0.5, 0.8))

    def get_flip_rate(*arguments):
        return get_outcomes(xplain, *arguments, "--max-flip-rate", 0.01)["baseline-flips"]["value"]

    assert get_flip_rate(new, data, "--baseline", old) == expected
    assert get_flip_rate(new, data, "--baseline", old, "--threshold", 0.8) == expected
    flags = [estimator, data, "--baseline", estimator, "--threshold", 0.8]
    assert get_flip_rate(*flags) == 0
    assert get_flip_rate(*flags, "--baseline-threshold", 0.5) == expected
    flags = [(estimator, 0.8), data, "--baseline", (estimator, 0.5)]
    assert "--threshold-key" in xplain.get_error("check", *flags, "--max-flip-rate", 0.01)
    assert get_flip_rate(*flags, "--threshold-key", 1) == expected

    background_flags = ["--background", xplain.save_input(credit[:20])]
    assert xplain("diff", old, new, data, *background_flags)["flip_rate"] == expected
    refused = xplain("reasons", new, data, "--refused", "bad", *background_flags)["summary"][
        "rows_refused"
    ]
    assert refused == (probabilities < 0.8).sum() == pytest.approx(2096, abs=50)
    xplain("shap", old, data)
    assert get_flip_rate(new, data, "--baseline", xplain.out) == expected
