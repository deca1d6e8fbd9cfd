"""API calls on 100 rows of the sample credit model, in a process that has made one before."""

import numpy as np
import pandas as pd

import xplain_cli as xplain
from benchmarks.measure import Comparison, measure_cpu_seconds
from sample_models.train import DATA, train_credit

_ROWS, _REPEATS, _ALLOWED_SECONDS = 100, 9, 0.2


def compare_with_peers():
    estimator, frame = train_credit(), pd.read_csv(DATA / "credit.csv")
    rows = frame.drop(columns="Status").head(_ROWS)
    for command, function, expected in (
        ("shap", xplain.compute_shap_values, estimator.decision_function(rows)),
        ("lime", xplain.compute_lime_weights, estimator.predict_proba(rows)[:, 1]),
    ):

        def call_function(function=function):
            return function(estimator, rows, background=frame)

        actual = [row.prediction for row in call_function().rows]
        seconds = np.median([measure_cpu_seconds(call_function)[1] for _ in range(_REPEATS)])
        difference = np.abs(actual - expected).max()
        yield Comparison(
            f"A warm `{command}` call, credit, {_ROWS} rows",
            seconds,
            "allowed:",
            _ALLOWED_SECONDS,
            1,
            f"predictions differ by {difference:.0e}",
            difference < 1e-6,
        )
