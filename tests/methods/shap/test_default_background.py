"""DATA as its own background: too few rows are refused, and constant columns are not measured."""

import numpy as np
import pytest
from sklearn.ensemble import VotingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor

from tests.helpers.figures import get_figure_text, plot_shap_figures
from tests.helpers.formulas import ArrayFunctionModel
from tests.shapley.factories import compute_sum, make_gaussian_frame

TRAINING = make_gaussian_frame(60, 3)
TARGET = TRAINING @ [1, 5, 2]
LINEAR = LinearRegression().fit(TRAINING, TARGET)
TREE = DecisionTreeRegressor(max_depth=4, random_state=0).fit(TRAINING, TARGET)
ENSEMBLE = VotingRegressor([("linear", LINEAR), ("tree", TREE)]).fit(TRAINING, TARGET)


def sum_present_values(x):
    return np.nansum(x, axis=1)


@pytest.mark.parametrize("estimator", [LINEAR, ENSEMBLE, ArrayFunctionModel(compute_sum)])
@pytest.mark.parametrize("engine", ["auto", "shap"])
def test_default_background_needs_20_rows(xplain, estimator, engine):
    message = xplain.get_error("shap", estimator, TRAINING[:19], "--engine", engine)
    assert "at least 20 reference rows, and DATA has 19" in message
    result = xplain("shap", estimator, TRAINING[:20], "--engine", engine, "--rows", 0)
    assert (result["background_rows"], result["unmeasured_features"]) == (20, [])


def test_two_row_default_background_is_rejected(xplain, samples):
    model_path, data_path = samples["penguins"]
    short_path = xplain.directory / "two.csv"
    short_path.write_text("".join(data_path.read_text().splitlines(keepends=True)[:3]))
    assert "--background" in xplain.get_error("shap", model_path, short_path)


def test_tree_covers_measure_constant_columns_of_two_rows(xplain):
    result = xplain("shap", TREE, TRAINING[:2].assign(x1=2.5))
    assert (result["reference"], result["unmeasured_features"]) == ("tree_covers", [])
    assert next(iter(result["summary"]["mean_abs"])) == "x1"


@pytest.mark.parametrize(
    ("estimator", "value"), [(LINEAR, 2.5), (ArrayFunctionModel(sum_present_values), np.nan)]
)
def test_constant_column_is_unmeasured_without_background(xplain, estimator, value):
    frame = TRAINING.assign(x1=value)
    assert xplain("shap", estimator, frame)["unmeasured_features"] == ["x1"]
    result = xplain("shap", estimator, frame, "--background", TRAINING)
    assert result["unmeasured_features"] == []
    assert result["summary"]["mean_abs"]["x1"] > 0


def test_group_with_one_varying_column_is_measured(xplain):
    result = xplain("shap", LINEAR, TRAINING.assign(x1=2.5), "--group", "pair=x1,x2")
    assert result["unmeasured_features"] == []


def test_summary_and_figures_mark_unmeasured_column(xplain):
    frame = TRAINING.assign(x1=2.5)
    lines = xplain.run_command("shap", LINEAR, frame, "--no-plots").stdout.splitlines()
    assert any(line.split()[:3] == ["x1", "not", "measured"] for line in lines)
    _, figures = plot_shap_figures(xplain, LINEAR, frame, dependence="x1")
    for name in ("", "waterfall-0", "dependence"):
        assert get_figure_text(figures[name]).lower().count("not measured") == 1
    assert "x1" not in get_figure_text(figures["beeswarm"])
