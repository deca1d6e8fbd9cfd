"""The attribution of gaps and the proxies, against closed forms and planted columns."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline

from tests.helpers.applicants import FEATURES, fit_classifier, make_applicants
from xplain_cli import compute_shap_values, measure_fairness

FRAME = make_applicants()
MODEL = fit_classifier(FRAME)


def compute_gap(values, frame, weights=None):
    """Return the mean of `values`, shape (rows, ...), for `m` minus that for `f`."""
    weights = np.ones(len(frame)) if weights is None else weights
    means = [np.average(values, 0, weights * (frame.sex == sex)) for sex in "mf"]
    return means[0] - means[1]


def get_parts(parts):
    return np.array([parts[name] for name in FEATURES])


@pytest.mark.parametrize("weight", [None, "count"])
def test_linear_parts_are_coefficients_times_mean_differences(weight):
    result = measure_fairness(MODEL, FRAME, sensitive="sex", refused="bad", weight=weight)
    (attribute,) = result.attributes
    expected = MODEL.coef_[0] * compute_gap(FRAME[FEATURES], FRAME, FRAME.get(weight))
    assert get_parts(attribute.gap_attribution) == pytest.approx(expected)
    assert (attribute.gap.highest_group, attribute.gap.lowest_group) == ("m", "f")
    assert (result.explains.unit, result.exact) == ("log_odds", True)


def test_tree_parts_equal_mean_shap_values_and_sum_to_the_gap():
    model = fit_classifier(FRAME, GradientBoostingClassifier(n_estimators=10, random_state=0))
    background = FRAME[:100]
    (attribute,) = measure_fairness(model, FRAME, sensitive="sex", background=background).attributes
    values = compute_shap_values(model, FRAME, background=background).values
    assert get_parts(attribute.gap_attribution) == pytest.approx(
        compute_gap(values, FRAME), abs=1e-6
    )
    expected = compute_gap(model.decision_function(FRAME[FEATURES]), FRAME)
    assert attribute.gap.value == pytest.approx(expected, abs=1e-6)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_sampled_parts_sum_to_the_gap_and_match_enumeration_within_their_errors():
    model = fit_classifier(
        FRAME, MLPClassifier((4,), "tanh", solver="lbfgs", max_iter=20, random_state=0)
    )
    options = {"sensitive": "sex", "background": FRAME[:40], "weight": "count"}
    exact_result = measure_fairness(model, FRAME, **options)
    expected = get_parts(exact_result.attributes[0].gap_attribution)
    expected_gap = compute_gap(model.predict_proba(FRAME[FEATURES])[:, 1], FRAME, FRAME["count"])
    assert exact_result.method == "enumeration"

    standard_scores = []
    for seed in range(10):
        result = measure_fairness(model, FRAME, seed=seed, samples=512, **options)
        parts = get_parts(result.attributes[0].gap_attribution)
        assert (result.exact, parts.sum()) == (False, pytest.approx(expected_gap))
        assert parts == pytest.approx(expected, abs=0.1 * expected_gap)
        errors = get_parts(result.attributes[0].gap_attribution_errors)
        standard_scores += list((parts - expected) / errors)
    assert 0.4 < np.sqrt(np.mean(np.square(standard_scores))) < 1.5


def test_unit_probability_splits_the_gap_in_probability():
    result = measure_fairness(MODEL, FRAME, sensitive="sex", unit="probability", samples=256)
    (attribute,) = result.attributes
    expected = compute_gap(MODEL.predict_proba(FRAME[FEATURES])[:, 1], FRAME)
    assert sum(attribute.gap_attribution.values()) == pytest.approx(expected)
    assert attribute.mean_prediction_difference.value == pytest.approx(expected)


def test_planted_proxy_of_an_absent_column_is_named():
    sex, region, _ = measure_fairness(MODEL, FRAME, sensitive="sex,region").attributes
    assert [proxy.feature for proxy in sex.proxies if proxy.above_chance] == ["hours"]
    # Unit normals whose means differ by 2 have an AUC of 0.921.
    assert sex.proxies[0].strength == pytest.approx(2 * 0.921 - 1, abs=0.04)
    assert sex.proxies[0].gap_attribution == max(sex.gap_attribution.values())
    assert not any(proxy.above_chance for proxy in region.proxies)


def test_codes_and_missingness_are_proxies_and_many_random_values_are_not():
    generator = np.random.default_rng(0)
    is_female = (FRAME.sex == "f").to_numpy()
    features = pd.DataFrame(
        {
            "postal_code": 2 * generator.integers(50, size=len(FRAME)) + is_female,
            "random_code": generator.integers(200, size=len(FRAME)),
            "service": np.where(is_female, np.nan, generator.normal(size=len(FRAME))),
        }
    )
    model = make_pipeline(SimpleImputer(), LinearRegression()).fit(features, FRAME.income)
    (attribute,) = measure_fairness(
        model, features.assign(sex=FRAME.sex), sensitive="sex"
    ).attributes
    strengths = {proxy.feature: proxy.strength for proxy in attribute.proxies}
    assert strengths == pytest.approx({"postal_code": 1, "service": 1, "random_code": 0}, abs=0.1)
