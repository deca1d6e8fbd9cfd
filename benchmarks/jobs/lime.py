"""Tabular LIME on credit, beside the lime package."""

from dataclasses import replace

import numpy as np
import pandas as pd
from lime.lime_tabular import LimeTabularExplainer

from benchmarks.measure import Comparison, compute_relative_error, measure_cpu_seconds
from benchmarks.workloads import load_workload
from xplain_cli.methods.lime.compute import compute
from xplain_cli.methods.lime.options import LimeOptions

ROWS, PEER_ROWS, REFERENCE_ROWS = 2_000, 60, 20
REFERENCE_SAMPLES = 100_000
# xplain's rows share their sampling error, so one seed would be one observation.
SEEDS = range(5)
# Every column, so that the error is not mostly about which small weight came tenth.
TOP = 13


def compare_with_peers():
    credit = load_workload("credit")
    # The lime package takes no missing values.
    complete = credit.features.dropna()
    reference = _run_lime(credit.estimator, complete, REFERENCE_ROWS, REFERENCE_SAMPLES, seed=1)
    peer_weights, seconds = measure_cpu_seconds(
        lambda: _run_lime(credit.estimator, complete, PEER_ROWS, 5_000, 0)
    )
    peer_error = compute_relative_error(peer_weights[:REFERENCE_ROWS], reference)

    for name, samples, target, max_error_ratio in (
        ("5,000", 5_000, 100, 1.0),
        ("default", None, 40, 0.6),
    ):
        _, xplain_seconds = _run_xplain(
            credit, complete, ROWS, LimeOptions(samples=samples, top=TOP)
        )
        runs = (LimeOptions(samples=samples, top=TOP, seed=seed) for seed in SEEDS)
        xplain_weights = [
            _run_xplain(credit, complete, REFERENCE_ROWS, options)[0] for options in runs
        ]
        error = compute_relative_error(np.array(xplain_weights), reference)
        yield Comparison(
            f"LIME, credit, {ROWS:,} rows, {name} samples",
            xplain_seconds,
            "lime",
            seconds * ROWS / PEER_ROWS,
            target,
            f"{error:.1%} from a long run of lime; its own 5,000 samples {peer_error:.1%}",
            error <= max_error_ratio * peer_error,
        )


def _run_xplain(credit, complete, count, options):
    model, data = credit.prepare_inputs()
    background = data.background.select_rows(complete.index.to_numpy())
    data = replace(data, rows=background.select_rows(slice(count)), background=background)
    rows, seconds = measure_cpu_seconds(lambda: list(compute(model, data, options).rows))
    return [[row.weights.get(name, 0.0) for name in complete] for row in rows], seconds


def _run_lime(estimator, frame, count, samples, seed):
    """The usual script, except that the model is given whole numbers where the data has them."""
    categories = {name: np.unique(frame[name]) for name in frame.select_dtypes(exclude="number")}
    codes = {name: np.searchsorted(values, frame[name]) for name, values in categories.items()}
    table = frame.assign(**codes).to_numpy(float)

    def predict(rows):
        rows = pd.DataFrame(rows.round(), columns=frame.columns)
        texts = {name: values[rows[name].to_numpy(int)] for name, values in categories.items()}
        return estimator.predict_proba(rows.assign(**texts))

    text_columns = [frame.columns.get_loc(name) for name in categories]
    explainer = LimeTabularExplainer(table, categorical_features=text_columns, random_state=seed)
    weights = np.zeros((count, table.shape[1]))
    for row, row_weights in zip(table, weights, strict=False):
        explanation = explainer.explain_instance(
            row, predict, num_features=TOP, num_samples=samples
        )
        for j, weight in explanation.as_map()[1]:
            row_weights[j] = weight
    return weights
