"""Goals for every model type, sentences, figures and invalid options."""

import joblib
import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.ensemble import IsolationForest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from tests.helpers.formulas import FunctionModel
from tests.helpers.frames import make_applicant_pipeline, make_applicants, make_mixed_applicants
from tests.methods.counterfactual.assertions import (
    apply_counterfactuals,
    get_statuses,
    list_counterfactuals,
)


@pytest.fixture(scope="module")
def logistic():
    frame, score = make_mixed_applicants()
    return make_applicant_pipeline(LogisticRegression()).fit(
        frame, np.where(score > 0, "good", "bad")
    ), frame


def test_nearly_every_refused_loan_gets_robust_counterfactual(xplain, samples):
    model, frame = joblib.load(samples["credit"][0]), pd.read_csv(samples["credit"][1])
    features = frame[model.feature_names_in_]
    flags = ["--desired", model.classes_.tolist()[1], "--immutable", "Age,Marital"]
    result = xplain("counterfactual", *samples["credit"], *map(str, flags))
    new = apply_counterfactuals(features, result)
    assert len(new) >= 0.99 * (model.predict(features) == model.classes_[0]).sum()
    assert (model.predict(new) == model.classes_[1]).all()
    numbers = features.select_dtypes("number").columns
    new[numbers] += 0.1 * (new[numbers] - features.loc[new.index, numbers]).fillna(0)
    assert (model.predict(new) == model.classes_[1]).mean() >= 0.95


def test_default_goal_is_next_most_likely_class(xplain, samples):
    model, frame = joblib.load(samples["penguins"][0]), pd.read_csv(samples["penguins"][1])
    result = xplain("counterfactual", *samples["penguins"])
    runners_up = list(model.classes_[model.predict_proba(frame).argsort(axis=1)[:, -2]])
    assert [row["class"] for row in result["rows"]] == runners_up
    assert list(model.predict(apply_counterfactuals(frame, result))) == runners_up


@pytest.mark.parametrize(
    ("flags", "low", "high"),
    [
        (["--desired", "good", "--threshold", 0.8], 0.8, 0.84),
        (["--desired", "good", "--margin", 0.2], 0.7, 0.74),
        (["--desired", "bad", "--threshold", 0.3, "--margin", 0.1], 0.16, 0.2),
        (["--desired", "0.6:0.9", "--margin", 0.05], 0.65, 0.85),
    ],
)
def test_counterfactuals_narrowly_exceed_threshold_and_margin(xplain, logistic, flags, low, high):
    model, frame = logistic
    result = xplain("counterfactual", model, frame, *flags, "--immutable", "city,flag,age,b")
    new = apply_counterfactuals(frame, result)
    assert len(new) > 60
    assert pd.Series(model.predict_proba(new)[:, 1]).between(low, high).all()


def test_class_option_selects_reported_prediction(xplain, logistic):
    model, frame = logistic
    result = xplain("counterfactual", model, frame, "--desired", "good", "--class", "bad")
    actual = [counterfactual["prediction"] for _, counterfactual in list_counterfactuals(result)]
    assert result["explains"] == {"unit": "probability", "class": "bad"}
    assert actual == pytest.approx(model.predict_proba(apply_counterfactuals(frame, result))[:, 0])


class HighThresholdClassifier(LogisticRegression):
    def predict(self, frame):
        return (self.predict_proba(frame)[:, 1] > 0.9).astype(int)


def test_custom_predict_threshold_defines_goal(xplain):
    frame, labels = make_applicants()
    model = HighThresholdClassifier().fit(frame, labels)
    result = xplain("counterfactual", model, frame, "--desired", 1, "--margin", 0.02)
    assert "not_found" not in get_statuses(result)
    assert model.predict_proba(apply_counterfactuals(frame, result))[:, 1].min() >= 0.92


def test_anomalies_are_changed_to_normal(xplain):
    frame, _ = make_applicants()
    model = IsolationForest(n_estimators=10, contamination=0.1, random_state=0).fit(frame)
    result = xplain("counterfactual", model, frame)
    new = apply_counterfactuals(frame, result)
    assert list(new.index) == list(frame.index[model.predict(frame) == -1])
    assert (model.predict(new) == 1).all()
    assert "would be normal (anomaly score 0." in list_counterfactuals(result)[0][1]["text"]


def classify_bands(rows):
    return np.select([rows.a < -0.5, rows.a < 0.5], ["low", "mid"], "high")


def test_any_other_class_is_accepted_without_scores(xplain):
    frame, _ = make_applicants()
    result = xplain("counterfactual", FunctionModel(classify_bands, frame), frame)
    new = apply_counterfactuals(frame, result)
    assert get_statuses(result) == {"found"}
    assert set(classify_bands(new[classify_bands(frame) != "mid"])) == {"mid"}


def test_range_applies_to_selected_output(xplain):
    frame, _ = make_applicants()
    model = LinearRegression().fit(frame, frame[["a", "b"]])
    assert "--class" in xplain.get_error("counterfactual", model, frame, "--desired", ":-1")
    result = xplain("counterfactual", model, frame, "--desired", ":-1.005", "--class", 1)
    assert apply_counterfactuals(frame, result).b.between(-1.03, -1.005).all()
    assert [entry["feature"] for entry in result["summary"]["changed"]] == ["b"]


def test_sentence_uses_original_column_names_and_labels(xplain):
    frame = pd.DataFrame({"Amount": range(0, 2000, 50)})
    model = LogisticRegression().fit(frame, np.where(frame.Amount < 1000, "good", "bad"))
    model.coef_, model.intercept_ = np.array([[-0.01]]), np.array([9.75])
    result = xplain("counterfactual", model, frame, "--rows", 28)
    expected = "If Amount were 950 instead of 1400, the prediction would be good (0.56)."
    assert list_counterfactuals(result)[0][1]["text"] == expected


def test_missing_values_are_filled_only_when_necessary(xplain, logistic):
    model, frame = logistic
    missing_row_ids = ",".join(map(str, frame.index[frame.b.isna()]))
    unconstrained = xplain("counterfactual", model, frame, "--rows", missing_row_ids)
    assert (
        get_statuses(unconstrained) == {"found"}
        and apply_counterfactuals(frame, unconstrained).b.isna().mean() > 0.8
    )
    constrained = xplain(
        "counterfactual", model, frame, "--rows", missing_row_ids, "--immutable", "a,age,city,flag"
    )
    assert {
        counterfactual["changes"]["b"]["from"]
        for _, counterfactual in list_counterfactuals(constrained)
    } == {None}


def test_unseen_category_is_not_proposed(xplain):
    frame = pd.DataFrame({"city": ["Oslo", "Lima", "Pune"] * 20})
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LinearRegression())
    model.fit(frame, frame.city.map({"Oslo": 0, "Lima": 0, "Pune": 9}))
    frame.loc[0, "city"] = "Atlantis"
    assert 1 < model.predict(frame)[0] < 8
    result = xplain("counterfactual", model, frame, "--desired", "1:8", "--rows", "1-3")
    assert get_statuses(result) == {"not_found"}


def test_numeric_categories_are_ordered(xplain):
    frame = pd.DataFrame({"grade": [30, 10, 20] * 20})
    model = make_pipeline(OneHotEncoder(), LogisticRegression()).fit(frame, frame.grade != 20)
    result = xplain("counterfactual", model, frame, "--rows", "0-2", "--only-up", "grade")
    assert apply_counterfactuals(frame, result).grade.to_dict() == {1: 20, 2: 30}


def compute_days_since_new_year(frame):
    return (frame.joined - pd.Timestamp("2024-01-01")).dt.days.to_frame()


def test_dates_change_by_days(xplain):
    frame = pd.DataFrame({"joined": pd.date_range("2024-01-01", periods=100)})
    model = make_pipeline(FunctionTransformer(compute_days_since_new_year), LinearRegression())
    model.fit(frame, range(100))
    flags = ["--rows", "0", "--desired", "30.5:"]
    for extra_flags, date, last_date in (
        ([], "2024-02-01", "2024-04-09"),
        (["--step", "joined=7"], "2024-02-05", "2024-04-08"),
    ):
        result = xplain("counterfactual", model, frame, *flags, *extra_flags, plots=True)
        assert list_counterfactuals(result)[0][1]["changes"] == {
            "joined": {"from": "2024-01-01", "to": date, "valid_range": [date, last_date]}
        }
    result = xplain("counterfactual", model, frame, *flags, "--range", "joined=2024-03-01:")
    assert list_counterfactuals(result)[0][1]["changes"]["joined"]["to"] == "2024-03-01"


def test_figures_and_summary_cover_solved_rows(xplain, logistic):
    model, frame = logistic
    result = xplain("counterfactual", model, frame, "--desired", "good", "--count", 3, plots=True)
    found = [row for row in result["rows"] if row["status"] == "found"]
    expected_files = {"counterfactual.png"} | {
        f"counterfactual-row-{r['id']}.png" for r in found[:3]
    }
    assert {path.name for path in xplain.out.glob("*.png")} == expected_files
    changed_features = pd.Series([n for row in found for n in row["counterfactuals"][0]["changes"]])
    changed = result["summary"]["changed"]
    totals = {e["feature"]: e["raised"] + e["lowered"] + e["replaced"] for e in changed}
    assert totals == changed_features.value_counts().to_dict()


def test_row_already_at_goal_gets_result_and_figure(xplain, logistic):
    model, frame = logistic
    row = frame[model.predict(frame) == "good"].head(1)
    flags = ["--background", frame, "--desired", "good"]
    assert get_statuses(xplain("counterfactual", model, row, *flags, plots=True)) == {"already"}
    assert (xplain.out / "counterfactual-row-0.png").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--desired great", "no class 'great'"),
        ("--immutable agee", "Did you mean 'age'"),
        ("--immutable a,b,age,city,flag", "Every column is immutable"),
        ("--only-up city", "no order"),
        ("--range age", "A=LOW:HIGH"),
        ("--range age=40:30", "lower end first"),
        ("--range age=200:300", "leaves no value"),
        ("--step age=0.5", "integer step"),
        ("--step a=0", "positive number"),
        ("--margin 0.6", "probability of 1 or more"),
    ],
)
def test_invalid_options_report_the_cause(xplain, logistic, flags, message):
    error_message = xplain.get_error("counterfactual", *logistic, *flags.split())
    assert message in " ".join(error_message.split())


def test_regressor_needs_range_and_single_row_needs_background(xplain):
    frame, _ = make_applicants()
    model = LinearRegression().fit(frame, frame.a)
    assert "--desired" in xplain.get_error("counterfactual", model, frame)
    assert "--background" in xplain.get_error("counterfactual", model, frame[:1], "--desired", "1:")


@pytest.mark.parametrize("flags", [[], ["--step", "a=0.5"]])
def test_infinite_value_is_replaced_by_a_finite_one(xplain, flags):
    frame, _ = make_applicants(60)
    frame.loc[::6, "a"] = np.inf
    model = LGBMClassifier(n_estimators=5, min_child_samples=5, verbose=-1)
    model.fit(frame, frame.a > 0.5)
    result = xplain("counterfactual", model, frame, *flags, plots=not flags)
    changed = apply_counterfactuals(frame, result)
    assert result["rows"][0]["counterfactuals"][0]["changes"]["a"]["from"] == "inf"
    assert np.isfinite(changed.a).all()
    assert (model.predict(changed) != model.predict(frame)).all()
