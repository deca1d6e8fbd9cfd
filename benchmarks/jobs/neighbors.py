"""SHAP values of a nearest-neighbor classifier, with every row as the background.

The peer is xplain's sampler when it calls the estimator, as release 0.1.0 does.
"""

import numpy as np

from benchmarks.measure import Comparison, measure_cpu_seconds
from benchmarks.workloads import load_workload
from xplain_cli.data.selection import make_even_indices
from xplain_cli.shapley.dispatch import select_explainer
from xplain_cli.shapley.explainer import ShapleyConfig

ROW_COUNT = 16


def compare_with_peers():
    workload = load_workload("neighbors")
    explain_rows(workload, 1)  # compiles the kernel
    values, seconds = explain_rows(workload, ROW_COUNT)
    peer_values, peer_seconds = explain_rows(workload, ROW_COUNT, is_peer=True)
    difference = np.abs(values - peer_values).max()
    yield Comparison(
        job=f"SHAP of the probability, neighbors, {ROW_COUNT} rows",
        xplain_seconds=seconds,
        peer="model-agnostic sampling",
        peer_seconds=peer_seconds,
        target=5,
        agreement=f"the same draws; values differ by {difference:.0e}",
        agrees=difference < 1e-9,
    )


def explain_rows(workload, row_count, is_peer=False):
    """Return the values of `row_count` evenly spaced rows, and the seconds, set-up included."""
    model, data = workload.prepare_inputs()
    if is_peer:
        model.capabilities.neighbors = None
    rows = data.rows.feature_matrix[make_even_indices(len(data.rows), row_count)]
    config = ShapleyConfig(outputs=[1])
    return measure_cpu_seconds(lambda: select_explainer(model, data, config).explain(rows).values)
