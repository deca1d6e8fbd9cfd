"""Anchors, compared with planted rules and with precisions computed by enumeration."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import IsolationForest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import xplain_cli
from tests.helpers.frames import make_applicant_pipeline, make_mixed_applicants, make_normal_frame
from xplain_cli.data.columns import Column
from xplain_cli.methods.anchors import decisions, screening, search
from xplain_cli.methods.anchors.binning import ColumnBins


class RuleClassifier:
    """Predicts 1 for the rows that satisfy a pandas expression."""

    classes_ = np.array([0, 1])

    def __init__(self, expression, frame):
        self.expression, self.feature_names_in_ = expression, np.array(frame.columns)

    def predict(self, frame):
        return frame.eval(self.expression, engine="python").to_numpy(int)


def match_condition(condition, values):
    if isinstance(condition.missing, bool):
        return values.isna() == condition.missing
    if isinstance(condition.categories, list):
        return values.isin(condition.categories)
    is_match = values.notna()
    for bound, compare in ((condition.low, values.gt), (condition.high, values.le)):
        is_match &= compare(bound) if isinstance(bound, int | float | str) else True
    return is_match


def match_rule(rule, frame):
    masks = [match_condition(condition, frame[condition.feature]) for condition in rule.conditions]
    return np.all([np.ones(len(frame), bool), *masks], axis=0)


def compute_true_precision(model, frame, weights, rule):
    """Sum over every background row and every combination of replacement values."""
    rows = frame.assign(probability=weights / weights.sum())
    for condition in rule.conditions:
        name = condition.feature
        passes = match_condition(condition, frame[name])
        shares = weights[passes].groupby(frame[name][passes]).sum() / weights[passes].sum()
        is_kept = match_condition(condition, rows[name])
        replaced = [
            rows[~is_kept].assign(
                **{name: value, "probability": rows.probability[~is_kept] * share}
            )
            for value, share in shares.items()
        ]
        rows = pd.concat([rows[is_kept], *replaced])
        rows = rows.groupby(list(frame), as_index=False).probability.sum()
    return rows.probability[model.predict(rows[list(frame)]) == rule.decision].sum()


def test_precision_and_coverage_equal_weighted_enumeration():
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(generator.integers(0, 7, (500, 4)), columns=list("abcd"))
    frame["b"] = (frame.a + frame.b) // 2
    weights = pd.Series(generator.uniform(0.1, 1, 500) * (1 + frame.c))
    model = LogisticRegression().fit(frame, frame @ [2, -3, 1, 1] > 3)
    result = xplain_cli.find_anchors(
        model, frame.assign(w=weights), weight="w", min_precision=0.9, sample=60
    )
    for row in result.rows:
        is_match = match_rule(row, frame)
        assert is_match[row.id]
        assert row.decision == model.predict(frame.loc[[row.id]])[0]
        assert row.coverage == pytest.approx(np.average(is_match, weights=weights))
        assert (row.status == "found") == (row.precision.low >= 0.9)
    anchors = list({row.text: row for row in result.rows if row.status == "found"}.values())
    expected = np.array([compute_true_precision(model, frame, weights, row) for row in anchors])
    lows, highs = np.array([(row.precision.low, row.precision.high) for row in anchors]).T
    assert len(anchors) >= 20
    assert np.mean((lows <= expected + 1e-9) & (expected - 1e-9 <= highs)) >= 0.85
    assert np.mean(expected >= 0.9) >= 0.95


@pytest.fixture(scope="module")
def table():
    generator = np.random.default_rng(0)
    frame = make_normal_frame(1500, "abc").round(2)
    return frame.assign(
        proxy=(frame.a + generator.normal(0, 0.01, 1500)).round(3),
        ratio=np.resize([-np.inf, np.inf, *frame.a[:61]], 1500),
        city=generator.choice(["Oslo", "Lima", "Pune", "Kyiv"], 1500),
        income=np.where(generator.random(1500) < 0.3, np.nan, generator.integers(0, 99, 1500)),
        day=pd.Timestamp("2024-01-01") + pd.to_timedelta(generator.integers(0, 300, 1500), "D"),
    )


@pytest.mark.parametrize(
    ("expression", "expected_features"),
    [
        ("a > 0.37 and city in ['Oslo', 'Pune']", ["a", "city"]),
        ("income != income and b < 0", ["b", "income"]),
        ("income == income", ["income"]),
        ("ratio < -9", ["ratio"]),
        ("-0.5 < c < 0.7 and day.dt.month > 4", ["c", "day"]),
    ],
)
def test_planted_rule_is_recovered(table, expression, expected_features):
    model = RuleClassifier(expression, table)
    is_positive = model.predict(table) == 1
    result = xplain_cli.find_anchors(model, table, rows=np.flatnonzero(is_positive)[:30])
    rule = result.rules[0]
    assert [condition.feature for condition in rule.conditions] == expected_features
    assert np.mean(match_rule(rule, table) == is_positive) > 0.97
    assert all(match_rule(row, table)[row.id] for row in result.rows)


def test_values_and_decisions_that_the_background_lacks(table):
    model = RuleClassifier("city == 'Rome' and b != b", table)
    rows = table[:1].assign(city="Rome", b=np.nan)
    (row,) = xplain_cli.find_anchors(model, rows, background=table).rows
    assert (row.text, row.coverage, row.precision.value) == ("b is missing and city = Rome", 0, 1)


def test_parity_has_no_anchor_within_max_conditions(xplain):
    frame = pd.DataFrame(list(product((0, 1), repeat=4)) * 20, columns=list("abcd"))
    model = DecisionTreeClassifier().fit(frame, (frame.a + frame.b + frame.c) % 2)
    result = xplain("anchors", model, frame, "--rows", "0", "--max-conditions", 2, plots=True)
    (row,) = result["rows"]
    assert (row["status"], result["rules"], result["summary"]["not_found"]) == ("not_found", [], 1)
    assert row["precision"]["value"] == pytest.approx(0.5, abs=0.05)
    (row,) = xplain("anchors", model, frame, "--rows", "0")["rows"]
    assert (row["text"], row["coverage"]) == ("a = 0 and b = 0 and c = 0", 1 / 8)


def test_rules_omit_the_columns_that_the_model_ignores():
    frame = make_normal_frame(600, ["a", "b", *(f"noise{index}" for index in range(20))])
    result = xplain_cli.find_anchors(RuleClassifier("a + b > 0", frame), frame, sample=60)
    assert {c.feature for row in result.rows for c in row.conditions} == {"a", "b"}


def test_wide_table_keeps_a_column_that_matters_only_in_an_interaction():
    codes = np.random.default_rng(0).integers(6, size=(600, 300))
    a, b = codes[:, -2:].T
    is_hit = np.where(a < 2, b < 3, (a < 4) | (b >= 3))  # b has no marginal effect
    bins = [ColumnBins(Column("x", "x"), 6, np.arange(5.0))] * 300
    selected = screening.select_columns(bins, ((7, 0, 5),), [], codes, is_hit).tolist()
    assert {7, 298, 299} <= set(selected) and len(selected) < 40


def test_wide_table_keeps_both_columns_of_an_xor():
    sample = np.random.default_rng(0).normal(size=(200, 300))

    def predict_decisions(rows):
        return (rows[:, 40] * rows[:, 250] > 0).astype(int)

    decisions = predict_decisions(sample)
    sensitive = screening.find_sensitive_columns(predict_decisions, sample, decisions)
    assert sorted(sensitive) == [40, 250]
    bins = [ColumnBins(Column("x", "x"), 2, np.zeros(1))] * 300
    selected = screening.select_columns(bins, (), sensitive, (sample > 0) * 1, decisions == 1)
    assert {40, 250} <= set(selected.tolist())


def test_frequent_decision_needs_no_condition(table):
    result = xplain_cli.find_anchors(RuleClassifier("a > 2.5", table), table, rows=[0])
    assert (result.rows[0].text, result.rows[0].coverage) == ("every row", 1)


def test_one_hot_columns_are_replaced_together(table):
    frame = pd.get_dummies(table[["a", "city"]], dtype=int)
    model = RuleClassifier("city_Oslo == 1 and city_Lima + city_Pune + city_Kyiv == 0", frame)
    result = xplain_cli.find_anchors(model, frame, where="city_Oslo=1", sample=1)
    assert (result.rows[0].text, result.rows[0].precision.value) == ("city_Oslo = 1", 1)


def test_batch_rules_cover_the_rows_that_they_count_and_survive_csv(xplain):
    frame, score = make_mixed_applicants(300)
    model = make_applicant_pipeline(DecisionTreeClassifier(max_depth=3, random_state=0))
    model.fit(frame, pd.qcut(score, 3, ["low", "mid", "high"]).astype(str))
    result = xplain_cli.find_anchors(model, frame, min_coverage=0.05, top=4)
    is_covered = np.zeros(len(frame), bool)
    for rule in result.rules:
        is_new = match_rule(rule, frame) & (model.predict(frame) == rule.decision) & ~is_covered
        is_covered |= is_new
        assert (rule.row_count, rule.cumulative_share) == (is_new.sum(), is_covered.mean())
    assert len(result.rules) == 4
    assert min(row.coverage for row in result.rows) >= 0.05
    xplain("anchors", model, frame, "--min-coverage", 0.05, "--format", "csv")
    loaded_rows = xplain_cli.load_result(xplain.out / "anchors.json").rows
    for actual, expected in zip(loaded_rows, result.rows, strict=True):
        assert (actual.text, actual.precision) == (expected.text, expected.precision)
        assert len(actual.conditions) == len(expected.conditions)


def test_row_has_the_same_anchor_in_any_file(table):
    model = RuleClassifier("a + b > 0 and city != 'Lima'", table)
    rows = table[:3].assign(city=["Bern", "Rome", "Oslo"])
    expected = xplain_cli.find_anchors(model, rows, background=table).rows[1]
    (actual,) = xplain_cli.find_anchors(model, rows[1:2], background=table).rows
    assert (actual.text, actual.precision) == (expected.text, expected.precision)


@pytest.mark.parametrize(
    ("refused", "expected"),
    [("11:", {"< 11", "≥ 11"}), (":9", {"> 9", "≤ 9"}), (None, {"< 10", "≥ 10"})],
)
def test_regressor_decides_by_a_bound(refused, expected):
    frame = make_normal_frame(1000)
    model = LinearRegression().fit(frame, 10 + frame.a - frame.a.median())
    result = xplain_cli.find_anchors(model, frame, refused=refused, sample=30)
    assert {row.decision for row in result.rows} == expected
    assert {c.feature for rule in result.rules for c in rule.conditions} == {"a"}


def test_leaf_masks_give_the_anchors_of_the_model_itself(monkeypatch):
    frame = make_normal_frame(300)
    model = DecisionTreeRegressor(max_depth=5).fit(frame, np.sign(frame.a) + np.sign(frame.b))
    actual = xplain_cli.find_anchors(model, frame, refused="0:", sample=20).rows
    monkeypatch.setattr(decisions, "build_mixture_predictor", lambda *_: None)
    assert actual == xplain_cli.find_anchors(model, frame, refused="0:", sample=20).rows


def test_multi_label_classifier_and_anomaly_detector():
    frame = make_normal_frame(200, "ab")
    model = KNeighborsClassifier().fit(frame, (frame > 0).astype(int))
    with pytest.raises(xplain_cli.XplainError, match="Choose one with class_="):
        xplain_cli.find_anchors(model, frame)
    (row,) = xplain_cli.find_anchors(model, frame, class_=1, rows=[frame.b.argmax()]).rows
    assert (row.decision, [condition.feature for condition in row.conditions]) == (1, ["b"])
    detector = IsolationForest(n_estimators=5, contamination=0.2, random_state=0).fit(frame)
    with pytest.raises(xplain_cli.XplainError, match="applies to a regressor"):
        xplain_cli.find_anchors(detector, frame, refused="-1")
    rows = xplain_cli.find_anchors(detector, frame, rows=range(8)).rows
    assert [row.decision for row in rows] == detector.predict(frame[:8]).tolist()


def test_stopping_failed_seeding_saves_searches_and_loses_no_anchors(monkeypatch):
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(generator.normal(size=(400, 4)), columns=list("abcd"))
    model = KNeighborsClassifier(1).fit(frame[:60], np.arange(60) % 6)
    search_rule, search_counts, found_counts = search.search_rule, [], []

    def count_search(*arguments):
        search_counts[-1] += 1
        return search_rule(*arguments)

    monkeypatch.setattr(search, "search_rule", count_search)
    for min_failed_seeds in (search._MIN_FAILED_SEEDS, np.inf):
        monkeypatch.setattr(search, "_MIN_FAILED_SEEDS", min_failed_seeds)
        search_counts.append(0)
        result = xplain_cli.find_anchors(model, frame[:6], background=frame, jobs=1)
        found_counts.append(result.summary.found)
    assert search_counts[0] < search_counts[1]
    assert found_counts[0] == found_counts[1] > 0
