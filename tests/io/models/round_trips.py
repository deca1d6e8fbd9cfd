"""A check that a saved model makes the expected decisions, and the rows for it."""

import numpy as np
import pandas as pd
import pytest

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(RNG.normal(5, 3, size=(120, 2)), columns=["a", "b"])
Y = FRAME.a + RNG.normal(0, 3, 120)


def assert_same_decisions(xplain, model, expected, *options):
    """The columns are swapped in the file, so the names must have survived too."""
    result = xplain("shap", model, FRAME[["b", "a"]], *options)
    assert [row["decision"] for row in result["rows"]] == pytest.approx(list(expected), abs=1e-4)
    return result
