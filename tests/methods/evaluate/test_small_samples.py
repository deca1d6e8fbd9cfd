"""Intervals on a few rows."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression


def test_brier_interval_stays_in_the_range_of_the_metric(xplain):
    frame = pd.DataFrame({"x": np.r_[-5:0, 1:6] * 3.0, "y": [0] * 5 + [1] * 5})
    model = LogisticRegression().fit(frame[["x"]], frame.y)
    frame.loc[0, "y"] = 1  # one confident mistake
    result = xplain("evaluate", model, frame, "--target", "y", "--metric", "neg_brier_score")
    estimate = result["metrics"]["neg_brier_score"]
    assert -1 == estimate["low"] < estimate["value"] < estimate["high"] <= 0
