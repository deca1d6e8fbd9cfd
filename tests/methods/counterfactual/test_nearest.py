"""--objective nearest, proofs and valid ranges, against brute force and closed forms."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import (
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    IsolationForest,
    RandomForestClassifier,
)
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from xgboost import XGBClassifier, XGBRegressor

from tests.methods.counterfactual import brute_force
from tests.methods.counterfactual.assertions import apply_counterfactuals, list_counterfactuals
from tests.methods.counterfactual.brute_force import FRAME, GRID, SCORE
from xplain_cli.methods.counterfactual import tree_search

NEAREST = ("--objective", "nearest")
IS_HIGH, TERCILE = SCORE > 1.2, pd.qcut(SCORE, 3, labels=False)
ESTIMATORS = {
    "votes": (RandomForestClassifier(4, random_state=0), IS_HIGH * 1),
    "three_votes": (RandomForestClassifier(4, random_state=0), TERCILE),
    "booster": (HistGradientBoostingClassifier(max_iter=12, learning_rate=0.3), IS_HIGH * 1),
    "softmax": (LGBMClassifier(n_estimators=6, learning_rate=0.4, verbose=-1), TERCILE),
    "regressor": (XGBRegressor(n_estimators=12, max_depth=3), SCORE),
    "anomaly": (IsolationForest(n_estimators=6, contamination=0.5, random_state=0), None),
    "calibrated": (CalibratedClassifierCV(XGBClassifier(n_estimators=6), cv=2), IS_HIGH * 1),
    "logistic": (LogisticRegression(), IS_HIGH * 1),
}
GOALS = [
    ("votes", "--desired=1", lambda model: model.predict(GRID) == 1),
    ("votes", "--desired=0", lambda model: model.predict(GRID) == 0),
    ("three_votes", "--desired=1", lambda model: model.predict(GRID) == 1),
    ("booster", "--desired=1 --margin=0.4", lambda model: model.predict_proba(GRID)[:, 1] >= 0.9),
    ("booster", "--desired=0 --threshold=0.2", lambda model: model.predict_proba(GRID)[:, 1] < 0.2),
    ("softmax", "--desired=2", lambda model: model.predict(GRID) == 2),
    ("regressor", "--desired=1.5:1.52", lambda model: abs(model.predict(GRID) - 1.51) <= 0.01),
    ("regressor", "--desired=2.9:", lambda model: model.predict(GRID) >= 2.9),
    ("anomaly", "--desired=normal", lambda model: model.predict(GRID) == 1),
]
CONSTRAINTS = [
    {},
    {"immutable": ["city"], "only_up": ["b"], "max_changes": 2},
    {"ranges": {"a": (5, 17), "term": (20, 50)}},
    {"steps": {"a": 4}, "immutable": ["term"]},
    {"max_changes": 1},
]


@cache
def fit_model(name):
    estimator, target = ESTIMATORS[name]
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    preprocessor = make_column_transformer((OneHotEncoder(), ["city"]), remainder=numbers)
    return make_pipeline(preprocessor, estimator).fit(FRAME, target)


def iter_searched_rows(result, is_reached, constraints):
    """Yield each row that needs a change, with the cost of every valid row of GRID."""
    rows = [row for row in result["rows"] if row["status"] != "already"]
    assert rows
    for row in rows:
        costs = brute_force.compute_costs(FRAME.loc[row["id"]], **constraints)
        yield row, np.where(is_reached, costs, np.inf)


def get_cost(row, counterfactual, costs):
    changed_row = brute_force.apply_changes(FRAME.loc[row["id"]], counterfactual)
    return costs[brute_force.mark_grid_rows(changed_row)].item()


def assert_valid_ranges(row, counterfactual, is_reached, constraints):
    changed_row = brute_force.apply_changes(FRAME.loc[row["id"]], counterfactual)
    for name, change in counterfactual["changes"].items():
        if name == "city":
            assert "valid_range" not in change
        elif name not in constraints.get("steps", {}):
            bounds = constraints.get("ranges", {}).get(name, ())
            expected = brute_force.compute_valid_range(is_reached, changed_row, name, *bounds)
            assert change["valid_range"] == expected


@pytest.mark.parametrize("case_index", range(2 * len(GOALS)))
def test_nearest_on_trees_matches_brute_force(xplain, case_index):
    name, goal_flags, mark_reached = GOALS[case_index // 2]
    model, constraints = fit_model(name), CONSTRAINTS[case_index % len(CONSTRAINTS)]
    flags = [*goal_flags.split(), *brute_force.to_flags(**constraints), "--sample", 24]
    result = xplain("counterfactual", model, FRAME, *NEAREST, *flags)
    is_reached = mark_reached(model)
    for row, costs in iter_searched_rows(result, is_reached, constraints):
        assert row["infeasible"] == (row["status"] == "not_found") == np.isinf(costs.min())
        for counterfactual in row["counterfactuals"]:
            assert get_cost(row, counterfactual, costs) == pytest.approx(costs.min())
            assert counterfactual["optimal"]
            if name != "anomaly":  # its threshold is only enclosed, so ranges may be narrower
                assert_valid_ranges(row, counterfactual, is_reached, constraints)
    summary = result["summary"]
    assert (summary["optimal"], summary["infeasible"]) == (summary["found"], summary["not_found"])


def test_further_answers_are_the_nearest_without_an_earlier_column_set(xplain):
    model = fit_model("regressor")
    flags = ["--desired", "2:", "--count", 3, "--sample", 10]
    result = xplain("counterfactual", model, FRAME.dropna(), *NEAREST, *flags)
    frame = FRAME.dropna()
    for row in result["rows"]:
        original = frame.iloc[row["id"]]
        costs = np.where(model.predict(GRID) >= 2, brute_force.compute_costs(original), np.inf)
        min_cost = costs.min()
        for counterfactual in row["counterfactuals"]:
            names = list(counterfactual["changes"])
            cost = 0.25 * len(names) + counterfactual["distance"]
            assert cost == pytest.approx(costs.min())
            assert counterfactual["optimal"] == (cost == pytest.approx(min_cost))
            costs[(GRID[names] != original[names]).all(axis=1)] = np.inf
        assert (
            row["status"] == "already" or len(row["counterfactuals"]) == 3 or costs.min() == np.inf
        )


def test_exhausted_budget_proves_only_costs_up_to_three_quarters(xplain, monkeypatch):
    monkeypatch.setattr(tree_search, "_GENERAL_BUDGET", 0)
    model = fit_model("regressor")
    result = xplain("counterfactual", model, FRAME, *NEAREST, "--desired=2.5:", "--sample", 40)
    optimal_flags = set()
    for row, costs in iter_searched_rows(result, model.predict(GRID) >= 2.5, {}):
        [counterfactual] = row["counterfactuals"]
        cost = get_cost(row, counterfactual, costs)
        assert np.isfinite(cost) and counterfactual["optimal"] == (cost <= 0.75)
        optimal_flags.add(counterfactual["optimal"])
    assert optimal_flags == {False, True}


def test_default_objective_misses_no_narrow_range_on_trees(xplain):
    model, constraints = fit_model("regressor"), {"max_changes": 2}
    predictions = model.predict(GRID)
    center = np.sort(predictions)[len(GRID) // 2].item()
    is_reached = abs(predictions - center) <= 0.001
    flags = [f"--desired={center - 0.001}:{center + 0.001}", "--max-changes=2", "--sample", 30]
    result = xplain("counterfactual", model, FRAME, *flags)
    for row, costs in iter_searched_rows(result, is_reached, constraints):
        assert row["infeasible"] == (row["status"] == "not_found") == np.isinf(costs.min())
        for counterfactual in row["counterfactuals"]:
            assert np.isfinite(get_cost(row, counterfactual, costs))
            assert_valid_ranges(row, counterfactual, is_reached, constraints)
    assert 0 < result["summary"]["infeasible"] < 30


@pytest.mark.parametrize("constraints", CONSTRAINTS[:4])
def test_other_models_get_near_answers_without_proofs(xplain, constraints):
    model = fit_model("logistic")
    flags = ["--desired=1", *brute_force.to_flags(**constraints), "--sample", 24]
    result = xplain("counterfactual", model, FRAME, *NEAREST, *flags)
    is_reached, excesses = model.predict(GRID) == 1, []
    for row, costs in iter_searched_rows(result, is_reached, constraints):
        assert not row["infeasible"] and (row["status"] == "found") == np.isfinite(costs.min())
        for counterfactual in row["counterfactuals"]:
            assert not counterfactual["optimal"]
            excesses.append(get_cost(row, counterfactual, costs) - costs.min())
            assert_valid_ranges(row, counterfactual, is_reached, constraints)
    assert np.mean(excesses) < 0.005


def test_calibrated_trees_get_the_ranges_of_brute_force(xplain):
    model = fit_model("calibrated")
    result = xplain("counterfactual", model, FRAME, "--desired=1", "--sample", 24)
    is_reached = model.predict(GRID) == 1
    assert result["summary"]["found"] > 0 == result["summary"]["not_found"]
    for row, counterfactual in list_counterfactuals(result):
        assert_valid_ranges(row, counterfactual, is_reached, {})


def test_range_on_a_function_of_trees_stops_at_a_narrow_gap(xplain):
    frame = pd.DataFrame({"a": np.arange(200)})
    model = TransformedTargetRegressor(DecisionTreeRegressor(), func=np.log, inverse_func=np.exp)
    model.fit(frame, 1 + ((frame.a >= 20) & (frame.a != 70)))
    result = xplain("counterfactual", model, frame, "--desired=1.5:", "--rows=10")
    [(_, counterfactual)] = list_counterfactuals(result)
    assert counterfactual["changes"]["a"]["valid_range"] == [20, 69]


@pytest.mark.parametrize("has_threshold", [False, True])
def test_range_on_calibrated_trees_stops_at_a_gap_between_candidate_values(xplain, has_threshold):
    frame = pd.DataFrame({"a": np.arange(3000)})  # its candidate values are multiples of 5
    labels = (frame.a >= 200) & (frame.a != 703)
    tree = FrozenEstimator(DecisionTreeClassifier().fit(frame, labels))
    model = CalibratedClassifierCV(tree, ensemble=False).fit(frame, labels)
    if has_threshold:
        model = FixedThresholdClassifier(FrozenEstimator(model), threshold=0.3).fit(frame, labels)
    result = xplain("counterfactual", model, frame, *NEAREST, "--rows=10")
    [(_, counterfactual)] = list_counterfactuals(result)
    assert counterfactual["changes"]["a"]["valid_range"] == [200, 702]


def make_continuous_frame():
    generator = np.random.default_rng(0)
    return pd.DataFrame(generator.uniform(0, 100, (200, 3)).round(4), columns=["x", "y", "z"])


def test_linear_model_matches_closed_form_at_full_precision(xplain):
    frame, weights = make_continuous_frame(), np.array([3.0, -2.0, 0.1])
    model = LinearRegression().fit(frame, frame @ weights)
    result = xplain("counterfactual", model, frame, *NEAREST, "--desired=200:", "--sample", 40)
    spans = np.ptp(frame.to_numpy(), axis=0)
    for row, counterfactual in list_counterfactuals(result):
        original = frame.loc[row["id"]]
        shortfall = 200 - original @ weights
        x_change = min(shortfall / 3, frame.x.max() - original.x)
        y_change = (shortfall - 3 * x_change) / 2
        expected = 0.25 * (1 + (y_change > 1e-9)) + x_change / spans[0] + y_change / spans[1]
        actual = 0.25 * len(counterfactual["changes"]) + counterfactual["distance"]
        assert actual <= expected + 1e-5
    assert (model.predict(apply_counterfactuals(frame, result)) >= 200).all()
    assert result["summary"]["not_found"] == 0


@pytest.mark.parametrize(
    ("function", "is_provable"), [(np.log1p, True), (np.negative, True), (np.sin, False)]
)
def test_thresholds_are_located_through_nonlinear_transformers(xplain, function, is_provable):
    frame = make_continuous_frame()[["x"]]
    booster = GradientBoostingRegressor(n_estimators=5, learning_rate=0.5)
    model = make_pipeline(FunctionTransformer(function), booster).fit(frame, np.sin(frame.x / 7))
    result = xplain("counterfactual", model, frame, *NEAREST, "--desired=0.2:", "--sample", 20)
    grid = np.arange(round(frame.x.min() * 1e4), round(frame.x.max() * 1e4) + 1) / 1e4
    valid_values = grid[model.predict(pd.DataFrame({"x": grid})) >= 0.2]
    assert list_counterfactuals(result)
    for _, counterfactual in list_counterfactuals(result):
        change = counterfactual["changes"]["x"]
        assert change["to"] == valid_values[np.abs(valid_values - change["from"]).argmin()]
        assert counterfactual["optimal"] == is_provable


def mark_unrounded(amounts):
    return amounts % 100 != 0


def test_periodic_transformer_that_is_constant_on_round_values_is_not_proved(xplain):
    amounts = np.random.default_rng(0).integers(1, 1000, 200) * 100 + np.arange(200) % 2 * 37
    frame = pd.DataFrame({"amount": np.r_[0, amounts, 100_000]})
    model = make_pipeline(FunctionTransformer(mark_unrounded), DecisionTreeRegressor())
    model.fit(frame, mark_unrounded(frame.amount))
    result = xplain("counterfactual", model, frame, *NEAREST, "--desired=0.5:", "--sample", 20)
    assert result["summary"]["found"] > 0 == result["summary"]["not_found"]
    assert result["summary"]["optimal"] == 0


def test_step_fills_a_missing_value_with_zero(xplain):
    frame = pd.DataFrame({"debt": np.r_[np.nan, np.arange(100)]})
    model = DecisionTreeRegressor().fit(frame, frame.debt < 5)
    flags = [*NEAREST, "--desired=1:", "--step=debt=10", "--rows=0"]
    [(_, answer)] = list_counterfactuals(xplain("counterfactual", model, frame, *flags))
    assert (answer["changes"]["debt"]["to"], answer["optimal"]) == (0, True)


def test_answer_that_preserves_an_order_is_preferred_but_not_optimal(xplain):
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(np.sort(generator.integers(0, 100, (300, 2))), columns=["low", "high"])
    frame.loc[0], frame["other"] = (48, 49), np.r_[0, generator.integers(0, 100, 299)]
    model = DecisionTreeRegressor().fit(frame, (frame.low > 52) | (frame.other > 80))
    flags = [*NEAREST, "--desired=1:", "--rows=0"]
    [(_, ordered)] = list_counterfactuals(xplain("counterfactual", model, frame, *flags))
    assert (ordered["breaks"], ordered["optimal"]) == ([], False)
    result = xplain("counterfactual", model, frame, *flags, "--immutable=other,high")
    [(_, violating)] = list_counterfactuals(result)
    assert (violating["breaks"], violating["optimal"]) == (["low ≤ high"], True)


def test_nearest_does_not_depend_on_batch_or_jobs(xplain):
    frame = FRAME.head(40).assign(key=[f"k{n}" for n in range(40)])
    flags = [*NEAREST, "--background", FRAME, "--id", "key", "--count", 2]

    def compute_rows(data, *extra_flags):
        result = xplain("counterfactual", fit_model("softmax"), data, *flags, *extra_flags)
        return {row["id"]: row for row in result["rows"]}

    expected = compute_rows(frame, "--jobs", 1)
    assert compute_rows(frame.iloc[::-1], "--jobs", 2) == expected
    assert compute_rows(frame.iloc[[9]]) == {"k9": expected["k9"]}


def test_exposure_shifts_each_rows_goal_on_trees(xplain):
    features, years = FRAME[["a"]], np.resize([0.5, 1.0, 2.0], len(FRAME))
    model = XGBRegressor(n_estimators=12, objective="count:poisson")
    model.fit(features, features.a * years, base_margin=np.log(years))
    flags = ["--exposure=years", "--desired=14:", "--sample", 20]
    result = xplain("counterfactual", model, features.assign(years=years), *NEAREST, *flags)
    values = pd.DataFrame({"a": range(26)})
    for row in result["rows"]:
        is_reached = model.predict(values, base_margin=np.log([years[row["id"]]] * 26)) >= 14
        assert row["infeasible"] == (not is_reached.any())
        for counterfactual in row["counterfactuals"]:
            assert counterfactual["changes"]["a"]["to"] == is_reached.argmax()
    assert result["summary"]["optimal"] and result["summary"]["infeasible"]


def test_each_rows_own_label_is_flipped_at_the_nearest_value(xplain):
    frame = pd.DataFrame({"a": np.arange(100)})
    labels = np.column_stack([frame.a >= 30, frame.a >= 70]).astype(int)
    model = XGBClassifier(n_estimators=8).fit(frame, labels)
    result = xplain("counterfactual", model, frame, *NEAREST, "--sample", 20)
    assert result["summary"]["optimal"] == 20
    for row, counterfactual in list_counterfactuals(result):
        threshold = (30, 70)[row["class"]]
        assert counterfactual["changes"]["a"]["to"] == threshold - (row["id"] >= threshold)
