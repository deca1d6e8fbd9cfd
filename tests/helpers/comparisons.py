"""Shared inputs and runners for the tests of `check` and `diff`."""

import json
import shutil

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression

GRID = pd.DataFrame(np.indices((10, 10)).reshape(2, -1).T, columns=["a", "b"])


def get_outcomes(xplain, *arguments):
    """Return the outcomes by name, and assert that the exit code is 1 exactly if one failed."""
    outcome = xplain.run_command("check", *arguments, "--no-plots")
    assert outcome.exit_code in (0, 1), outcome.output
    result = json.loads((xplain.out / "check.json").read_bytes())
    assert result["passed"] == all(check["passed"] for check in result["checks"])
    assert outcome.exit_code == (not result["passed"])
    return {check["name"]: check for check in result["checks"]}


def make_linear_model(a, b):
    return LinearRegression().fit(GRID, a * GRID.a + b * GRID.b)


def save_shap_result(xplain, *arguments):
    xplain("shap", *arguments)
    return shutil.move(
        xplain.out, xplain.directory / f"saved{len(list(xplain.directory.iterdir()))}"
    )
