"""The weights against enumeration and against the lime package."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lime.lime_tabular import LimeTabularExplainer
from sklearn.linear_model import LinearRegression

from tests.helpers.formulas import FormulaModel
from tests.helpers.frames import make_normal_frame
from tests.helpers.workspace import Workspace
from xplain_cli.methods.lime.compute import compute
from xplain_cli.methods.lime.options import LimeOptions

NONLINEAR_EXPRESSION = "np.tanh(a * b) + 2 * (c > 0.4) + a + 0.3 * d**2"


def fit_by_enumeration(model, frame, row):
    """LIME's weighted regression over every combination of levels, with its exact probability."""
    frequencies = [frame[name].value_counts(normalize=True) for name in frame]
    grid = pd.DataFrame(
        product(*(frequency.index for frequency in frequencies)), columns=frame.columns
    )
    probabilities = np.prod(list(product(*frequencies)), axis=1)
    design = (grid == row).to_numpy(float)
    kernel = np.sqrt(np.exp(-(1 - design).sum(axis=1) / (0.75**2 * frame.shape[1])))
    arguments = (design, model.predict(grid), probabilities * kernel)
    fit = LinearRegression().fit(*arguments)
    return fit, fit.score(*arguments)


def explain_with_lime_package(model, frame, row, seed, **arguments):
    explainer = LimeTabularExplainer(frame.to_numpy(), mode="regression", random_state=seed)
    return explainer.explain_instance(
        frame.to_numpy()[row],
        lambda rows: model.predict(pd.DataFrame(rows, columns=frame.columns)),
        **arguments,
    )


@settings(max_examples=12)
@given(seed=st.integers(0, 10_000), rare=st.sampled_from([0.005, 0.02, 0.3]))
def test_weights_fit_and_local_prediction_match_enumeration(tmp_path_factory, seed, rare):
    generator = np.random.default_rng(seed)
    frame = pd.DataFrame({n: generator.choice(list("xyz"), 400, p=[0.6, 0.3, 0.1]) for n in "ab"})
    frame["c"] = np.where(np.arange(400) < 400 * rare, "x", "y")
    k = generator.normal(size=4).round(2)
    model = FormulaModel(
        f"{k[0]} * (a == 'x') + {k[1]} * (a == b) + {k[2]} * (c == 'x') * (b != 'y') "
        f"+ {k[3]} * (c == 'x') * (a == 'z')",
        frame,
    )
    loaded = Workspace(tmp_path_factory.mktemp("lime")).prepare_inputs(
        model, frame, rows=["0-1,397-399"]
    )
    for row in compute(*loaded, LimeOptions(seed=seed)).rows:
        fit, r2 = fit_by_enumeration(model, frame, frame.iloc[row.id])
        for name, weight in zip(frame, fit.coef_, strict=True):
            assert row.weights[name] == pytest.approx(weight, abs=5 * row.errors[name] + 1e-6)
        assert row.r2 == pytest.approx(r2, abs=0.04)
        assert row.intercept == pytest.approx(fit.intercept_, abs=0.1 * np.abs(k).max())
        assert row.local_prediction == pytest.approx(row.intercept + sum(row.weights.values()))


@pytest.mark.parametrize("top", [10, 2])
def test_agrees_with_a_long_run_of_the_package(xplain, top):
    frame = make_normal_frame(names="abcd")
    model = FormulaModel(NONLINEAR_EXPRESSION, frame)
    for row in xplain("lime", model, frame, "--rows", "0-2", "--top", top)["rows"]:
        expected = explain_with_lime_package(
            model, frame, row["id"], 1, num_samples=100_000, num_features=top
        )
        weights = {frame.columns[j]: weight for j, weight in expected.local_exp[1]}
        assert row["weights"].keys() == weights.keys()
        for name, weight in weights.items():
            assert row["weights"][name] == pytest.approx(weight, abs=5 * row["errors"][name])
        assert row["r2"] == pytest.approx(expected.score, abs=0.015)
        assert row["local_prediction"] == pytest.approx(expected.local_pred[0], abs=0.06)


def test_small_top_selects_by_explained_variance(xplain):
    frame = make_normal_frame(names="abcdefg").assign(flag=np.arange(200) < 2)
    model = FormulaModel("3 * flag + 2 * (a > 0.6)", frame)
    frame.loc[0, "a"] = 2.0

    def get_top_feature(top):
        return next(
            iter(xplain("lime", model, frame, "--rows", 0, "--top", top)["rows"][0]["weights"])
        )

    assert (get_top_feature(1), get_top_feature(7)) == ("a", "flag")


@pytest.mark.filterwarnings("ignore::UserWarning:lime")
@pytest.mark.parametrize(("engine", "samples"), [("auto", 4000), ("lime", 1000)])
def test_standard_errors_match_variation_across_seeds(xplain, engine, samples):
    frame = make_normal_frame(names="abcd").assign(e=np.arange(200) < 2)
    loaded = xplain.prepare_inputs(
        FormulaModel(f"{NONLINEAR_EXPRESSION} + e * (1 + b)", frame), frame, rows=["0,5"]
    )
    runs = [
        list(compute(*loaded, LimeOptions(samples=samples, seed=seed, engine=engine)).rows)
        for seed in range(30)
    ]
    weights, errors = (
        np.array([[[getattr(row, field)[n] for n in frame] for row in rows] for rows in runs])
        for field in ("weights", "errors")
    )
    ratios = weights.std(axis=0, ddof=1) / errors.mean(axis=0)
    assert 0.75 < np.median(ratios) < 1.25
    assert ratios.max() < 1.7


def test_lime_engine_matches_package_exactly(xplain):
    frame = make_normal_frame(names="abcd")
    model = FormulaModel(NONLINEAR_EXPRESSION, frame)
    result = xplain("lime", model, frame, "--rows", "3,4", "--engine", "lime", "--seed", 7)
    for row in result["rows"]:
        expected = explain_with_lime_package(model, frame, row["id"], 7)
        weights = {frame.columns[j]: weight for j, weight in expected.local_exp[1]}
        assert row["weights"] == pytest.approx(weights, rel=1e-9)
        assert list(row["weights"]) == list(weights)
        assert row["r2"] == pytest.approx(expected.score)
        assert row["local_prediction"] == pytest.approx(expected.local_pred[0])
    default_result = xplain("lime", model, frame, "--rows", "3,4")
    assert default_result.keys() == result.keys()
    assert default_result["rows"][0].keys() == result["rows"][0].keys()
    assert default_result["rows"][0]["conditions"] == result["rows"][0]["conditions"]
