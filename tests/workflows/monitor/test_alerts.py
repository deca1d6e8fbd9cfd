"""The alerts of `monitor` on normal days, planted faults and slow drift."""

import numpy as np
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression
from sklearn.metrics import accuracy_score, roc_auc_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from benchmarks.drift import FAULTS, Simulation
from tests.workflows.monitor.factories import (
    CLASSIFIER,
    FEATURES,
    REFERENCE,
    REGRESSOR,
    fit_pipeline,
    monitor_days,
    monitor_frame,
    sample_frame,
)

DAY = sample_frame(1000, seed=1)
IS_SELECTED = np.arange(len(DAY)) % 5 < 2


@pytest.fixture(scope="module")
def simulation():
    return Simulation(seed=1, reference_rows=1500)


def test_normal_days_do_not_alert(simulation):
    periods = simulation.simulate_normal_days(25, max_rows=5000)
    assert [alert.text for period in periods for alert in period.alerts] == []


@pytest.mark.parametrize("name", FAULTS)
def test_planted_fault_is_the_first_alert(simulation, name):
    (alert,) = simulation.simulate_fault(name, day_count=1)
    assert (alert.feature, alert.kind) == FAULTS[name][:2]


def test_slow_drift_is_caught_and_dated(simulation):
    periods = simulation.simulate_slow_drift(14, start=3, daily_shift=0.04)
    assert not any(period.alerts for period in periods[:4])
    assert periods[-1].alerts[0].feature == "score"
    assert 3 < int(periods[-1].alerts[0].since) < 11


@pytest.mark.parametrize(
    ("changes", "kind", "expected_text"),
    [
        ({"income": np.nan}, "missing", "income is missing in 100% of rows (reference 0%)"),
        ({"income": DAY.income.mask(IS_SELECTED)}, "missing", "missing in 40% of rows"),
        ({"income": 10.0}, "constant", "income has become constant: it is 10 in 100%"),
        ({"job": "none"}, "constant", "it is 'none' in 100% of rows (reference 10%)"),
        ({"debt": DAY.debt / 12}, "unit_change", "about 12 times smaller"),
        ({"debt": DAY.debt.mask(IS_SELECTED, -999)}, "repeated_value", "debt is -999 in 40%"),
        ({"debt": DAY.debt + 1e4 * IS_SELECTED}, "out_of_range", "range in 40% of rows"),
        ({"job": DAY.job.replace("fixed", "FIXED")}, "renamed_category", "'fixed' to 'FIXED'"),
        ({"job": DAY.job.mask(~IS_SELECTED, "?!")}, "unseen_categories", "60% of rows, such as"),
        ({"income": DAY.income - 1}, "shift", "accounts for most of the fall in the mean"),
    ],
)
def test_alert_names_the_cause(changes, kind, expected_text):
    result = monitor_frame(DAY.assign(**changes))
    (alert,) = result.alerts
    assert (alert.feature, alert.kind, result.passed) == (*changes, kind, False)
    assert expected_text in alert.text
    assert result.warnings == []


def test_impact_of_a_shift_matches_the_coefficient():
    (period,) = monitor_frame(DAY.assign(income=DAY.income + 1, debt=DAY.debt + 0.5)).periods
    income, debt = (column.change for column in period.columns[:2])
    assert (income.mean_effect, debt.mean_effect) == pytest.approx((2, -0.5), abs=0.15)
    assert income.impact == pytest.approx(income.mean_abs_effect / REFERENCE.amount.std(ddof=0))
    assert [alert.feature for alert in period.alerts] == ["income", "debt"]


def test_constant_at_the_mean_has_impact_without_moving_the_mean():
    change = monitor_frame(DAY.assign(income=10.0)).periods[0].columns[0].change
    assert change.mean_effect == pytest.approx(0, abs=0.2)
    assert change.mean_abs_effect == pytest.approx(2 * np.sqrt(2 / np.pi), rel=0.1)


@pytest.mark.parametrize(
    ("column", "options", "expected_text"),
    [
        ("unused", {"min_impact": 0}, "that changes no prediction"),
        ("income", {"ignore": ["income"]}, "It is expected to drift."),
        ("income", {"min_impact": 5}, "income has risen"),
    ],
)
def test_harmless_or_exempt_shift_is_only_listed(column, options, expected_text):
    result = monitor_frame(DAY.assign(**{column: DAY[column] + 2}), **options)
    assert (result.passed, result.alerts, result.shifts[0].feature) == (True, [], column)
    assert expected_text in result.shifts[0].text


def test_same_shift_needs_enough_rows_to_alert():
    shifted = DAY.assign(income=DAY.income + 0.4)
    small, large = monitor_days([shifted[:30], shifted]).periods
    assert (small.alerts, large.alerts[0].feature) == ([], "income")


def test_small_period_alerts_unless_allowed():
    assert [alert.kind for alert in monitor_frame(DAY[:3]).alerts] == ["row_count"]
    assert monitor_frame(DAY[:3], min_rows=0).passed


def test_changed_dependence_alerts_through_the_predictions():
    columns = ["income", "unused"]
    product = make_pipeline(PolynomialFeatures(), LinearRegression())
    product.fit(REFERENCE[columns], (REFERENCE.income - 10) * REFERENCE.unused)
    day = DAY.assign(income=np.sort(DAY.income), unused=np.sort(DAY.unused))
    assert [alert.kind for alert in monitor_frame(day, product).alerts] == ["predictions"]


def test_rounding_of_a_constant_model_does_not_alert():
    model = DummyRegressor(strategy="constant", constant=0.48).fit(DAY[["income"]], DAY.amount)
    assert monitor_frame(DAY.assign(income=DAY.income + 1), model).passed


def test_measures_match_direct_computation():
    day = DAY.assign(income=DAY.income + 1, job=DAY.job.mask(IS_SELECTED, "new"))
    (period,) = monitor_frame(day, shap_rows=len(day)).periods
    income, _, job, unused = period.columns
    edges = np.quantile(REFERENCE.income, np.arange(1, 10) / 10, method="inverted_cdf")
    expected, actual = (
        np.bincount(np.searchsorted(edges, frame.income), minlength=10) / len(frame)
        for frame in (REFERENCE, day)
    )
    assert income.psi == pytest.approx(((actual - expected) * np.log(actual / expected)).sum())
    assert income.out_of_range_rate == pytest.approx((day.income > REFERENCE.income.max()).mean())
    assert job.unseen_rate == pytest.approx(0.4)
    shap_values = 2 * (day.income - REFERENCE.income.mean())
    assert income.mean_shap == pytest.approx(shap_values.mean())
    assert income.mean_abs_shap == pytest.approx(shap_values.abs().mean())
    assert unused.mean_abs_shap == 0
    assert period.predictions[0].mean == pytest.approx(REGRESSOR.predict(day[FEATURES]).mean())


def test_weights_define_the_population():
    day = DAY.assign(income=DAY.income.mask(IS_SELECTED), weight=np.where(IS_SELECTED, 3, 1))
    (period,) = monitor_frame(day, weight="weight").periods
    assert period.columns[0].missing_rate == pytest.approx(1.2 / 1.8)
    assert period.effective_size == pytest.approx(1800**2 / 4200)
    assert monitor_frame(day.assign(weight=1 - IS_SELECTED), weight="weight").passed


@pytest.mark.parametrize("class_count", [2, 3])
def test_estimate_follows_the_true_score_under_covariate_shift(class_count):
    reference, day = sample_frame(5000, seed=2), sample_frame(20_000, seed=3)
    for frame in (reference, day):
        frame["label"] = frame.repaid * (1 + (class_count > 2) * (frame.income > 10.5))
    model = fit_pipeline(GaussianNB(), reference, "label")  # poorly calibrated
    day = day[model.predict_proba(day[FEATURES]).max(axis=1) < 0.75]  # the harder rows
    result = monitor_frame(day.drop(columns="label"), model, background=reference, target="label")
    (period,) = result.periods
    actual = accuracy_score(day.label, model.predict(day[FEATURES]))
    assert (period.metrics, period.label_count) == ({}, 0)
    assert period.estimated_metrics["accuracy"] == pytest.approx(actual, abs=0.04)
    assert period.reference_metrics["accuracy"].value > actual + 0.06


def flip_labels(frame):
    return frame.assign(repaid=frame.repaid ^ (np.arange(len(frame)) % 4 == 0))


def test_score_on_training_rows_is_no_standard_for_periods():
    forest = fit_pipeline(RandomForestClassifier(10, random_state=0), REFERENCE, "repaid")
    days = [DAY, sample_frame(1000, seed=2), flip_labels(DAY)]
    first, second, third = monitor_days(days, forest, target="repaid").periods
    assert (first.alerts, first.shifts[0].kind, second.alerts) == ([], "performance", [])
    assert [alert.kind for alert in third.alerts] == ["performance"]
    assert "earlier periods" in third.alerts[0].text


def test_late_labels_replace_the_estimate_and_can_alert(tmp_path):
    options = {"model": CLASSIFIER, "target": "repaid", "history": tmp_path}
    monitor_frame(DAY, period="1", **options)
    monitor_days([DAY[:0], DAY[:0], DAY[FEATURES], DAY[FEATURES]], **options)
    result = monitor_frame(flip_labels(DAY), period="2", **options)
    _, second, third = result.periods
    expected = roc_auc_score(flip_labels(DAY).repaid, CLASSIFIER.predict_proba(DAY[FEATURES])[:, 1])
    assert second.metrics["roc_auc"].value == pytest.approx(expected)
    assert (second.estimated_metrics, third.metrics) == ({}, {})
    assert [(alert.kind, alert.period) for alert in result.current_alerts] == [("performance", "2")]
    assert monitor_frame(DAY[FEATURES], period="4", **options).passed


def test_fault_that_saturates_the_predictions_does_not_hide_another():
    day = sample_frame(1000, seed=3)
    blank_jobs = day.assign(job="unknown")
    [expected] = monitor_frame(blank_jobs, CLASSIFIER).alerts
    alerts = monitor_frame(blank_jobs.assign(income=100 * day.income), CLASSIFIER).alerts
    assert [alert.feature for alert in alerts] == ["income", "job"]
    assert alerts[1].impact == pytest.approx(expected.impact, rel=0.1)
