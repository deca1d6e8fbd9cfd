"""The measures by group, against fairlearn and pandas."""

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics
from scipy import stats
from sklearn.ensemble import IsolationForest, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.svm import LinearSVC

from tests.helpers.applicants import FEATURES, fit_classifier, make_applicants
from tests.helpers.figures import get_figure_text
from xplain_cli import InputError, measure_fairness, plot_result

FRAME = make_applicants()
MODEL = fit_classifier(FRAME)
RATES = {
    "selection_rate": metrics.selection_rate,
    "true_positive_rate": metrics.true_positive_rate,
    "false_positive_rate": metrics.false_positive_rate,
}


def get_values(attribute, name):
    return [getattr(group, name).value for group in attribute.groups]


def assert_equals_fairlearn(attribute, is_positive, is_selected, groups, weights=None):
    arrays = np.asarray(is_positive, int), np.asarray(is_selected, int)
    expected = metrics.MetricFrame(
        metrics=RATES,
        y_true=arrays[0],
        y_pred=arrays[1],
        sensitive_features=groups,
        sample_params={name: {"sample_weight": weights} for name in RATES},
    ).by_group
    for name in RATES:
        assert get_values(attribute, name) == pytest.approx(expected[name].tolist())
    options = {"sensitive_features": groups, "sample_weight": weights}
    assert attribute.selection_ratio.value == pytest.approx(
        metrics.demographic_parity_ratio(*arrays, **options)
    )
    assert attribute.equalized_odds_difference.value == pytest.approx(
        metrics.equalized_odds_difference(*arrays, **options)
    )


@pytest.mark.parametrize(("refused", "weight"), [("bad", None), ("good", "count")])
def test_rates_equal_fairlearn_alone_and_crossed(refused, weight):
    result = measure_fairness(
        MODEL, FRAME, sensitive=["sex", "region"], refused=refused, target="label", weight=weight
    )
    assert [item.feature for item in result.attributes] == ["sex", "region", "sex × region"]
    is_selected = MODEL.predict(FRAME[FEATURES]) != refused
    for attribute in result.attributes:
        groups = FRAME[attribute.columns]
        assert_equals_fairlearn(
            attribute, FRAME.label != refused, is_selected, groups, FRAME.get(weight)
        )
    assert len(result.to_frame()) == 2 + 3 + 6


def test_multi_class_model_selects_every_class_but_the_refused_one():
    frame = FRAME.assign(label=np.where(FRAME.debt > 0.7, "review", FRAME.label))
    model = fit_classifier(frame, RandomForestClassifier(5, max_depth=3, random_state=0))
    result = measure_fairness(model, frame, sensitive="sex", refused="bad", target="label")
    decisions = model.predict(frame[FEATURES])
    (attribute,) = result.attributes
    assert_equals_fairlearn(attribute, frame.label != "bad", decisions != "bad", frame.sex)
    expected = (frame.label == decisions).groupby(frame.sex).mean()
    assert get_values(attribute, "accuracy") == pytest.approx(expected.tolist())
    with pytest.raises(InputError, match="refused"):
        measure_fairness(model, frame, sensitive="sex")


def test_regressor_has_mean_errors_and_rates_at_a_threshold():
    frame = FRAME.assign(score=FRAME.income + FRAME.hours + (FRAME.region == "east"))
    model = LinearRegression().fit(frame[FEATURES], frame.score)
    result = measure_fairness(model, frame, sensitive="region", target="score", refused=":0")
    (attribute,) = result.attributes
    predictions = pd.Series(model.predict(frame[FEATURES]))
    errors = predictions - frame.score
    for name, values in (
        ("mean_prediction", predictions),
        ("mean_error", errors),
        ("mean_absolute_error", errors.abs()),
    ):
        expected = values.groupby(frame.region).mean().tolist()
        assert get_values(attribute, name) == pytest.approx(expected)
    actual = attribute.groups[0].mean_error
    expected = stats.ttest_1samp(errors[frame.region == "east"], 0).confidence_interval()
    assert (actual.low, actual.high) == pytest.approx(expected)
    assert_equals_fairlearn(attribute, frame.score > 0, predictions > 0, frame.region)


def test_one_label_of_a_multi_label_model_is_measured():
    frame = FRAME.assign(late=(FRAME.label == "bad") * 1, rich=(FRAME.income > 0) * 1)
    model = RandomForestClassifier(5, max_depth=3, random_state=0)
    model.fit(frame[FEATURES], frame[["rich", "late"]])
    result = measure_fairness(
        model, frame, sensitive="sex", target="rich,late", class_=1, refused=1
    )
    is_selected = model.predict(frame[FEATURES])[:, 1] == 0
    assert_equals_fairlearn(result.attributes[0], frame.late == 0, is_selected, frame.sex)


def test_models_without_probabilities_have_rates_and_no_calibration():
    model = fit_classifier(FRAME, LinearSVC())
    result = measure_fairness(model, FRAME, sensitive="sex", refused="bad", target="label")
    is_selected = model.predict(FRAME[FEATURES]) == "good"
    assert_equals_fairlearn(result.attributes[0], FRAME.label == "good", is_selected, FRAME.sex)
    assert result.attributes[0].groups[0].calibration_error is None

    detector = IsolationForest(n_estimators=5, random_state=0).fit(FRAME[FEATURES])
    (attribute,) = measure_fairness(detector, FRAME, sensitive="sex").attributes
    expected = pd.Series(detector.predict(FRAME[FEATURES]) == 1).groupby(FRAME.sex).mean()
    assert get_values(attribute, "selection_rate") == pytest.approx(expected.tolist())


def test_miscalibration_is_found_in_the_one_group_that_has_it():
    is_relabeled = (FRAME.region == "east") & (FRAME.index % 2 == 0)
    frame = FRAME.assign(label=FRAME.label.mask(is_relabeled, "bad"))
    (attribute,) = measure_fairness(MODEL, frame, sensitive="region", target="label").attributes
    assert [group.calibration_error.low > 0.1 for group in attribute.groups] == [True, False, False]
    assert [group.mean_error.low > 0.1 for group in attribute.groups] == [True, False, False]


def test_small_group_is_marked_and_missing_values_are_a_group(xplain):
    frame = FRAME.copy()
    frame.loc[frame.nsmallest(29, "income").index, "region"] = "south"
    frame.loc[frame.nlargest(30, "income").index, "region"] = None
    frame.loc[::3, "label"] = None
    flags = ("--sensitive", "region", "--refused", "bad", "--target", "label")
    (attribute,) = xplain("fairness", MODEL, frame, *flags)["attributes"]
    groups = {group["group"]: group for group in attribute["groups"]}
    assert [name for name, group in groups.items() if group["too_small"]] == ["south"]
    assert (attribute["excluded_groups"], groups["missing"]["row_count"]) == (["south"], 30)
    is_selected = pd.Series(MODEL.predict(frame[FEATURES]) == "good")
    rates = is_selected.groupby(frame.region.fillna("missing")).mean().drop("south")
    assert attribute["selection_ratio"]["value"] == pytest.approx(rates.min() / rates.max())
    expected = is_selected[(frame.region == "east") & (frame.label == "bad")].mean()
    assert groups["east"]["false_positive_rate"]["value"] == pytest.approx(expected)


def test_measures_that_need_no_labels_are_given_without_target_or_refused(xplain):
    result = xplain("fairness", MODEL, FRAME, "--sensitive", "income", "--bins", "income=0")
    (attribute,) = result["attributes"]
    expected = pd.Series(MODEL.predict_proba(FRAME[FEATURES])[:, 1]).groupby(FRAME.income > 0)
    actual = [group["mean_prediction"]["value"] for group in attribute["groups"]]
    assert actual == pytest.approx(expected.mean().tolist())
    assert attribute["selection_ratio"] is attribute["equalized_odds_difference"] is None
    assert next(iter(attribute["gap_attribution"])) == "income"
    assert {proxy["feature"] for proxy in attribute["proxies"]} == {"debt", "hours"}
    assert result["warnings"] == []


def test_too_few_rows_give_a_warning_and_no_comparison():
    result = measure_fairness(MODEL, FRAME[:40], sensitive="sex", refused="bad")
    assert result.attributes[0].selection_ratio is result.attributes[0].gap is None
    assert "fewer than two groups of 30 rows" in result.warnings[0]


def test_ratio_is_null_if_no_row_is_selected():
    model = LogisticRegression().fit(FRAME[FEATURES], FRAME.label)
    model.intercept_ -= 50
    (attribute,) = measure_fairness(model, FRAME, sensitive="sex", refused="bad").attributes
    assert (attribute.selection_ratio, attribute.selection_difference.value) == (None, 0)


def test_invalid_sensitive_option_is_rejected(xplain):
    assert "--sensitive" in xplain.get_error("fairness", MODEL, FRAME)
    assert "'region'" in xplain.get_error("fairness", MODEL, FRAME, "--sensitive", "regoin")


def test_figures_name_the_groups_and_the_parts():
    frame = FRAME.assign(sex=FRAME.sex.replace("f", "$f_{1$"))
    result = measure_fairness(MODEL, frame, sensitive="sex", refused="bad")
    groups_text, gap_text = map(get_figure_text, plot_result(result).values())
    assert f"$f_{{1$ ({(FRAME.sex == 'f').sum()})" in groups_text
    assert f"{result.attributes[0].gap_attribution['hours']:+.3g}" in gap_text
