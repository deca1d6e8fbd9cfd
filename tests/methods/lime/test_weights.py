"""Sample weights, and features that a default background cannot measure."""

import numpy as np
import pandas as pd
import pytest

from tests.helpers.formulas import FormulaModel
from tests.helpers.frames import make_normal_frame


@pytest.mark.parametrize(("engine", "tolerance"), [("auto", 0.02), ("lime", 0.2)])
def test_integer_weights_match_repeated_rows(xplain, engine, tolerance):
    frame = make_normal_frame(400, "abcd").assign(kind=np.tile(list("xyzz"), 100))
    model = FormulaModel("a + (b > 0) * c + 2 * (kind == 'x') + d", frame)
    weights = (frame.a > 0) * 4 + (frame.kind == "x") * 2 + (frame.d > 0)
    flags = [frame[:3], "--group", "cd=c,d", "--engine", engine, "--background"]
    expected = xplain("lime", model, *flags, frame.loc[frame.index.repeat(weights)])["rows"]
    actual = xplain("lime", model, *flags, frame.assign(w=weights), "--weight", "w")["rows"]
    unweighted = xplain("lime", model, *flags, frame)["rows"]
    for row, expected_row, unweighted_row in zip(actual, expected, unweighted, strict=True):
        assert row["weights"] == pytest.approx(expected_row["weights"], abs=tolerance)
        assert row["weights"] != pytest.approx(unweighted_row["weights"], abs=tolerance)


def test_mean_abs_is_weighted_over_explained_rows(xplain):
    frame = make_normal_frame(60, "ab")
    weights = np.arange(60) % 3
    result = xplain(
        "lime", FormulaModel("a**3 + b", frame), frame.assign(w=weights), "--weight", "w"
    )
    magnitudes = pd.DataFrame([row["weights"] for row in result["rows"]]).abs()
    expected = {name: np.average(magnitudes[name], weights=weights) for name in "ab"}
    assert result["summary"]["mean_abs"] == pytest.approx(expected)
    assert result["background_rows"] == 40


def test_constant_column_of_default_background_is_unmeasured(xplain):
    frame = make_normal_frame(40, "ab")
    model = FormulaModel("a + 5 * b", frame)
    assert xplain("lime", model, frame.assign(b=2.0))["unmeasured_features"] == ["b"]
    result = xplain("lime", model, frame.assign(b=2.0), "--background", frame)
    assert (result["unmeasured_features"], next(iter(result["summary"]["mean_abs"]))) == ([], "b")
