"""Grids that resolve cycles, and the calendar ticks of dates."""

import numpy as np
import pandas as pd
import pytest

from tests.helpers.formulas import FormulaModel
from tests.helpers.frames import make_normal_frame
from tests.methods.effects.factories import get_only_curve
from xplain_cli.methods.effects.axis_ticks import make_numeric_ticks


class SeasonalModel:
    feature_names_in_ = np.array(["day", "a"], dtype=object)

    def __init__(self, period_days):
        self.period_days = period_days

    def predict(self, rows):
        days = (pd.to_datetime(rows["day"]) - pd.Timestamp("2010")).dt.days.to_numpy()
        return np.sin(2 * np.pi * days / self.period_days) + days / 2000 + rows["a"].to_numpy()


def make_days():
    days = pd.date_range("2010", "2023-12-31")
    return pd.DataFrame({"day": days, "a": np.resize([-1.0, 1.0], len(days))})


@pytest.mark.parametrize("kind", ["pdp", "ale"])
def test_yearly_cycle_is_resolved_on_every_day(xplain, kind):
    table, model = make_days(), SeasonalModel(365.25)
    curve = get_only_curve(xplain("effects", model, table, "--features", "day", "--kind", kind))
    days = table.day[60:-60]
    grid = pd.to_datetime(curve["grid"]).to_numpy("datetime64[D]").astype(float)
    actual = np.interp(days.to_numpy("datetime64[D]").astype(float), grid, curve["mean"])
    assert np.std(actual - model.predict(pd.DataFrame({"day": days, "a": 0}))) < 0.15
    assert len(grid) <= 200


def test_cycle_beyond_the_largest_grid_is_marked_and_not_aliased(xplain):
    flags = ["--features", "day", "--sample", 30]
    result = xplain("effects", SeasonalModel(5), make_days(), *flags, plots=True)
    curve = get_only_curve(result)
    assert curve["undersampled"]
    assert "oscillates faster" in result["notes"][-1]
    assert np.abs(np.diff(curve["mean"])).mean() > 0.5


@pytest.mark.parametrize(
    ("expression", "flags", "is_refined"),
    [
        ("0.05 * np.sin(40 * a) + b", [], True),
        ("(a % 0.3 < 0.04) + 0.1 * b", [], True),
        ("np.sin(40 * a)", ["--grid", 20], False),
        ("np.sin(2 * a)", [], False),
        ("a > 0.3", [], False),
        ("np.floor(3 * a)", [], False),
        ("np.float32(a + 1e3 * b) - a", [], False),
    ],
)
def test_grid_is_refined_only_where_the_default_aliases(xplain, expression, flags, is_refined):
    X = make_normal_frame(1500, "ab")
    flags = ["--features", "a", "--sample", 30, *flags]
    grid = get_only_curve(xplain("effects", FormulaModel(expression, X), X, *flags))["grid"]
    assert (len(grid) > 20) == is_refined
    assert np.isclose(np.array(grid)[:, None], X.a.to_numpy()).any(axis=1).all()


def test_oversized_pair_is_rejected(xplain):
    X = make_normal_frame(1000, [f"x{index}" for index in range(260)]).round(6)
    flags = ["--pair", "x0,x1", "--grid", 1000, "--rows", 0]
    assert "smaller --grid" in xplain.get_error("effects", FormulaModel("x0", X), X, *flags)


@pytest.mark.parametrize(
    ("first", "last", "expected"),
    [
        ("2010-02-20", "2023-11-10", ["2012", "2016", "2020"]),
        ("2023-01-20", "2023-05-10", ["2023-02", "2023-03", "2023-04", "2023-05"]),
        ("2023-01-20 05:00:00", "2023-01-22 07:00:00", ["2023-01-21", "2023-01-22"]),
    ],
)
def test_date_ticks_are_at_calendar_boundaries(first, last, expected):
    ticks = make_numeric_ticks([first, last], "date", [])
    assert ticks.labels == expected
    assert list(pd.to_datetime(ticks.ticks, unit="s")) == list(pd.to_datetime(expected))
