"""SHAP values of a neural network behind a pipeline, against 50 background rows.

shapiq's estimators get the transformed rows, and so call only the network. xplain runs twice: as it
does by default, and without reading the network's first layer, as for any other model.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import shap
from shapiq.approximator import LeverageSHAP, OddSHAP

from benchmarks.measure import Comparison, compute_relative_error, measure_cpu_seconds
from benchmarks.workloads import load_workload
from xplain_cli.methods.shap.compute import compute
from xplain_cli.methods.shap.options import ShapOptions

ROWS, BACKGROUND = 8, 50
LONG_RUN = 8192
"""Coalitions of the OddSHAP run that errors are measured from. Its own error is about 1%."""
SHAPIQ_BUDGETS = {LeverageSHAP: (2048, 8192), OddSHAP: (1024, 2560)}
"""Coalitions at which each estimator's error is above and below xplain's."""
COALITIONS_PER_CALL = 64


def compare_with_peers():
    lending = load_workload("lending")
    indices = np.random.default_rng(0).choice(len(lending.frame), ROWS + BACKGROUND, replace=False)
    rows, background = indices[:ROWS], indices[ROWS:]
    groups = lending.prepare_inputs()[0].capabilities.source_column_indices
    reference = run_shapiq(OddSHAP, LONG_RUN, lending, rows, background, groups)

    def measure_error(job, *arguments):
        values, seconds = measure_cpu_seconds(lambda: job(*arguments))
        return compute_relative_error(values, reference), seconds

    run_xplain(*prepare_inputs(lending, rows[:1], background))  # imports and compiles
    error, seconds = measure_error(run_xplain, *prepare_inputs(lending, rows, background))
    peer_error, peer_seconds = measure_error(run_kernel_explainer, lending, rows, background)
    job = f"Black-box SHAP, lending, {ROWS} rows"
    yield Comparison(
        job=job,
        xplain_seconds=seconds,
        peer="KernelExplainer",
        peer_seconds=peer_seconds,
        target=5,
        agreement=f"{error:.1%} from a long run; the peer {peer_error:.1%}",
        agrees=error <= 0.06,
    )
    peers = {
        estimator.__name__: [
            measure_error(run_shapiq, estimator, budget, lending, rows, background, groups)
            for budget in budgets
        ]
        for estimator, budgets in SHAPIQ_BUDGETS.items()
    }
    yield compare_at_equal_error(job, error, seconds, peers)
    model, data = prepare_inputs(lending, rows, background)
    model.capabilities.affine_layer = None
    yield compare_at_equal_error(
        f"{job}, by predictions alone", *measure_error(run_xplain, model, data), peers
    )


def compare_at_equal_error(job, error, seconds, peers):
    """`peers` maps a name to two runs' errors and seconds, through which a power law is fitted."""
    peer_seconds = {
        name: float(np.exp(np.polyval(np.polyfit(*np.log(runs).T, 1), np.log(error))))
        for name, runs in peers.items()
    }
    best = min(peer_seconds, key=peer_seconds.get)
    measured = "; ".join(
        f"{name} " + " and ".join(f"{each:.1%} in {time:.1f} s" for each, time in runs)
        for name, runs in peers.items()
    )
    return Comparison(
        job=job,
        xplain_seconds=seconds,
        peer=f"{best} at equal error",
        peer_seconds=peer_seconds[best],
        target=10,
        agreement=f"{error:.1%} from a long run; {measured}",
        agrees=error <= 0.06,
    )


def prepare_inputs(workload, rows, background):
    model, data = workload.prepare_inputs()
    return model, replace(
        data, rows=data.rows.select_rows(rows), background=data.rows.select_rows(background)
    )


def run_xplain(model, data):
    entries = compute(model, data, ShapOptions()).rows
    return [[entry.values[column.name] for column in data.columns] for entry in entries]


def run_kernel_explainer(workload, rows, background):
    features = workload.features

    def predict_probability(feature_matrix):
        frame = pd.DataFrame(feature_matrix, columns=features.columns)
        return workload.estimator.predict_proba(frame)[:, 1]

    np.random.seed(0)
    explainer = shap.KernelExplainer(predict_probability, features.iloc[background])
    return explainer.shap_values(features.iloc[rows], l1_reg=0, silent=True)


def run_shapiq(estimator, budget, workload, rows, background, groups):
    """`groups` has the table's column of each transformed column."""
    inputs = workload.estimator[:-1].transform(workload.features.iloc[np.r_[rows, background]])
    player_count, values = workload.features.shape[1], []
    for index, row in enumerate(inputs[: len(rows)]):

        def compute_coalition_values(coalitions, row=row):
            means = []
            for start in range(0, len(coalitions), COALITIONS_PER_CALL):
                masks = coalitions[start : start + COALITIONS_PER_CALL, None, groups]
                mixed = np.where(masks, row, inputs[len(rows) :]).reshape(-1, len(groups))
                probabilities = workload.estimator[-1].predict_proba(mixed)[:, 1]
                means.append(probabilities.reshape(len(masks), -1).mean(axis=1))
            return np.concatenate(means)

        result = estimator(player_count, random_state=budget + index).approximate(
            budget, compute_coalition_values
        )
        values.append([result[(player,)] for player in range(player_count)])
    return values
