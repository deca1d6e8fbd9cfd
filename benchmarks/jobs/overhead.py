"""Whole commands on flights, in wall-clock time, beside a script that only predicts."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from benchmarks.measure import Comparison, build_xplain_arguments, measure_wall_seconds
from benchmarks.workloads import load_workload

_SCRIPT = Path(__file__).parent.parent / "prediction_script.py"
_REPEATS = 5


def _compare_shap(directory, frame, probabilities):
    rows = pd.read_parquet(directory / "shap.parquet")
    margins = rows.base_value + rows.filter(like="values.").sum(axis=1)
    return np.abs(expit(margins) - probabilities).max()


def _compare_evaluate(directory, frame, probabilities):
    metrics = json.loads((directory / "evaluate.json").read_bytes())["metrics"]
    return abs(metrics["roc_auc"]["value"] - roc_auc_score(frame.target, probabilities))


def _compare_fairness(directory, frame, probabilities):
    attribute = json.loads((directory / "fairness.json").read_bytes())["attributes"][0]
    actual = sorted(group["selection_rate"]["value"] for group in attribute["groups"])
    return np.abs(np.sort((probabilities <= 0.5).groupby(frame.origin).mean()) - actual).max()


def _compare_monitor(directory, frame, probabilities):
    period = json.loads((directory / "monitor.json").read_bytes())["periods"][-1]
    return abs(period["row_count"] - len(probabilities))


def compare_with_peers():
    workload = load_workload("flights")
    inputs = workload.model_path, workload.data_path
    with TemporaryDirectory() as name:
        directory = Path(name)
        history = ["--background", workload.data_path, "--history", directory / "history"]
        script = [_SCRIPT, *inputs, directory / "predictions.parquet"]
        for command, flags, max_slowdown, compare in (
            ("shap", ["--format", "parquet"], 1.5, _compare_shap),
            ("evaluate", [], 3, _compare_evaluate),
            ("fairness", ["--sensitive", "origin", "--refused", "1"], 3, _compare_fairness),
            ("monitor", history, 3, _compare_monitor),
        ):
            flags = [*flags, "--target", "target", "--no-plots"]
            arguments = build_xplain_arguments(command, *inputs, directory, *flags)
            # The runs alternate, so that a change in the machine's speed affects both sides.
            times = [
                [measure_wall_seconds(run, 1) for run in (arguments, script)]
                for _ in range(_REPEATS)
            ]
            seconds, script_seconds = np.min(times, axis=0)
            difference = compare(directory, workload.frame, pd.read_parquet(script[-1]).probability)
            yield Comparison(
                f"`{command}`, flights: {seconds / script_seconds:.2f} times the script's time",
                seconds,
                "script",
                script_seconds,
                1 / max_slowdown,
                f"differs by {difference:.0e}",
                difference < 1e-4,
            )
