"""Explainable boosting machines get exact SHAP values from their terms, and shape functions."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import xplain_cli
from tests.helpers.interpretable import NUMERIC_COLUMNS, assert_exact_shap, fit_ebm, make_policies
from tests.helpers.oracles import (
    build_marginal_game,
    compute_shapley_interactions,
    compute_shapley_values,
)

FRAME = make_policies()
FRAME.loc[::7, "load"] = np.nan
FRAME.loc[::9, "region"] = np.nan
INPUTS = FRAME[[*NUMERIC_COLUMNS, "region", "tier"]]
ROWS, BACKGROUND = INPUTS.head(12), INPUTS.tail(25)
TYPES = ["continuous", "continuous", "continuous", "nominal", "nominal"]
TERMS = [(0, 1), (1, 3), (1, 2, 4)]

FITS = {
    "binary": lambda: fit_ebm(INPUTS, FRAME.lapsed, feature_types=TYPES, interactions=TERMS),
    "multi_class": lambda: fit_ebm(INPUTS, FRAME.grade, interactions=TERMS[:2]),
    "regression": lambda: fit_ebm(INPUTS, FRAME.cost, False, exclude=[(3,)], interactions=0),
    "poisson": lambda: fit_ebm(INPUTS, FRAME.claims, False, objective="poisson_deviance"),
}
UNITS = {"binary": "log_odds", "multi_class": "margin", "regression": "value", "poisson": "log"}


@pytest.fixture(scope="module")
def ebms():
    return {name: fit() for name, fit in FITS.items()}


def predict_margin(ebm, rows):
    """Return the margin of the last class."""
    margins = ebm.intercept_ + ebm.eval_terms(rows).sum(axis=1)
    return margins.reshape(len(rows), -1)[:, -1]


def select_last_class(ebm):
    return {"class_": str(ebm.classes_[-1])} if hasattr(ebm, "classes_") else {}


@pytest.mark.parametrize("name", FITS)
def test_pickled_ebm_opens_without_trust_and_gets_exact_shap(xplain, ebms, name):
    ebm = ebms[name]
    path = xplain.save_input(ebm)
    model, data = xplain.prepare_inputs(path, FRAME[FRAME.columns[::-1]])
    expected = getattr(ebm, "predict_proba", ebm.predict)(INPUTS).reshape(len(INPUTS), -1)
    np.testing.assert_allclose(model.predict(data.rows.feature_matrix), expected)

    rows = ROWS.assign(region=ROWS.region.replace("west", "unseen"))
    result = xplain_cli.compute_shap_values(
        path, rows, background=BACKGROUND, **select_last_class(ebm)
    )
    assert result.explains.unit == UNITS[name]
    assert_exact_shap(result, lambda rows: predict_margin(ebm, rows), rows, BACKGROUND)


def test_interactions_of_grouped_columns_match_brute_force(xplain, ebms):
    ebm, weights = ebms["binary"], np.arange(1.0, 26)
    players = [["age", "urban"], ["load"], ["region"], ["tier"]]
    result = xplain_cli.compute_shap_values(
        ebm,
        ROWS,
        background=BACKGROUND.assign(weight=weights),
        weight="weight",
        group=["pair=age,urban"],
        interactions=True,
        class_="0",
    )
    game = build_marginal_game(
        lambda rows: -ebm.decision_function(rows), ROWS.iloc[1], BACKGROUND, players, weights
    )
    names = ["pair", "load", "region", "tier"]
    row = result.rows[1]
    assert result.method == "additive"
    np.testing.assert_allclose([row.values[name] for name in names], compute_shapley_values(game))
    np.testing.assert_allclose(
        [[row.interactions[first][second] for second in names] for first in names],
        compute_shapley_interactions(game),
        atol=1e-9,
    )


def test_ebm_after_pipeline_steps_gets_exact_shap_of_table_columns():
    encoder = make_column_transformer((OneHotEncoder(), ["tier"]), ("passthrough", ["age", "load"]))
    inputs = INPUTS[["age", "load", "tier"]]
    ebm = fit_ebm(encoder.fit_transform(inputs), FRAME.lapsed, interactions=[(0, 1), (2, 4)])
    pipeline = make_pipeline(encoder, ebm)
    result = xplain_cli.compute_shap_values(pipeline, ROWS, background=BACKGROUND, class_="1")
    assert_exact_shap(result, pipeline.decision_function, ROWS[list(inputs)], BACKGROUND)


def test_exposure_equals_init_score(xplain, ebms):
    model, data = xplain.prepare_inputs(ebms["poisson"], FRAME, exposure="years")
    expected = ebms["poisson"].predict(INPUTS, init_score=np.log(FRAME.years.to_numpy()))
    np.testing.assert_allclose(model.predict(data.rows.feature_matrix)[:, 0], expected)


def find_bin_indices(axis, values):
    if axis["edges"] is None:
        bins = {level: n for n, levels in enumerate(axis["levels"], 1) for level in levels}
        return np.array([0 if pd.isna(value) else bins[value] for value in values])
    return np.where(values.isna(), 0, np.digitize(values, axis["edges"][1:-1]) + 1)


@pytest.mark.parametrize("name", FITS)
def test_described_shapes_sum_to_margin(xplain, ebms, name):
    ebm = ebms[name]
    options = [f"--class={label}" for label in select_last_class(ebm).values()]
    additive = xplain("describe", ebm, *options)["additive"]
    (intercept,) = additive["intercepts"]
    margins = intercept["value"]
    for shape in additive["shapes"]:
        indices = tuple(find_bin_indices(axis, INPUTS[axis["feature"]]) for axis in shape["axes"])
        margins += np.array(shape["scores"])[indices]
    np.testing.assert_allclose(margins, predict_margin(ebm, INPUTS))
    if name == "binary":
        actual = [shape["importance"] for shape in additive["shapes"]]
        np.testing.assert_allclose(actual, sorted(ebm.term_importances(), reverse=True))


def test_describe_plots_shapes_and_pairs():
    ebm = fit_ebm(INPUTS[["load", "region"]], FRAME.lapsed, interactions=1)
    shapes, pairs = xplain_cli.plot_result(xplain_cli.describe_model(ebm)).values()
    panels = {axes.get_title(loc="left"): axes for axes in shapes.axes}
    heights = [bar.get_height() for bar in panels["region"].patches]
    np.testing.assert_allclose(heights, ebm.term_scores_[1][:-1])  # missing, then each category
    np.testing.assert_allclose(pairs.axes[0].images[0].get_array().T, ebm.term_scores_[2][:-1, :-1])
