"""Figures of effect curves and pairs."""

import numpy as np
import pytest
from matplotlib.text import Text
from sklearn.linear_model import LogisticRegression

from tests.helpers.formulas import FormulaModel
from tests.helpers.frames import make_normal_frame
from xplain_cli.methods.effects.axis_ticks import format_point_labels
from xplain_cli.methods.effects.compute import compute
from xplain_cli.methods.effects.options import EffectsOptions
from xplain_cli.methods.effects.plot import plot_figures


@pytest.mark.parametrize(
    ("kind", "names"),
    [("pdp", [""]), ("ale", [""]), ("ice", ["", "centred"])],
)
def test_every_figure_names_class_and_unit(xplain, kind, names):
    X = make_normal_frame()
    model, data = xplain.prepare_inputs(
        LogisticRegression().fit(X, np.where(X.a > 0, "fraud", "ok")), X
    )
    options = EffectsOptions(kind=kind, pair=["a,b"], class_="fraud", grid=4)
    figures = dict(plot_figures(compute(model, data, options), data))
    assert list(figures) == [*names, "pair-a-b"]
    for figure in figures.values():
        heading = " ".join(text.get_text() for text in figure.findobj(Text)).replace("\n", " ")
        assert "probability of class fraud" in heading


@pytest.mark.parametrize("kind", ["ice", "ale"])
def test_constant_and_empty_columns_are_plotted(xplain, kind):
    X = make_normal_frame(40, "ab").assign(same=1.5, empty=np.nan)
    flags = ["--kind", kind, "--pair", "same,empty"]
    result = xplain("effects", FormulaModel("a + same", X), X, *flags, plots=True)
    same, empty = result["curves"]
    assert (same["grid"], empty["grid"], empty["missing"]["share"]) == ([1.5], [], 1)
    assert result["pairs"][0]["h2"] == 0
    assert "effects-pair-same-empty.png" in result["run"]["files"]


def test_point_labels_are_short_and_distinct():
    times = ["2024-01-01 09:30:00+01:00", "2024-01-01 11:00:00+01:00", None]
    assert format_point_labels(times, "date") == ["2024-01-01 09:30", "2024-01-01 11:00", "missing"]
    assert format_point_labels([42.0301, 42.0304], "number") == ["42.0301", "42.0304"]
    assert format_point_labels(["a supercalifragilistic one"], "category") == [
        "a supercalifragilistic one"
    ]
