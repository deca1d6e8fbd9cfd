"""SHAP values of boosters behind a link, a calibrator, a target transform, a stack or ratios.

The peer is xplain's own model-agnostic sampler, which is what release 0.1.0 runs on these models.
It explains an evenly spaced subset of the rows, and its time per row is scaled up.
"""

from dataclasses import replace

import numpy as np

from benchmarks.measure import Comparison, measure_cpu_seconds
from benchmarks.workloads import load_workload
from xplain_cli.data.selection import make_even_indices
from xplain_cli.parallel import make_slices
from xplain_cli.shapley.dispatch import select_explainer
from xplain_cli.shapley.explainer import ShapleyConfig

# The workload, what is explained, the rows for xplain and for the peer, and the target ratio.
JOBS = [
    ("credit", "probability", 2000, 40, 20),
    ("calibrated", "probability", 1000, 20, 20),
    ("ratios", "margin", 2500, 40, 20),
    ("log_target", "price", 700, 8, 20),
    ("stack", "probability", 700, 24, 10),
]


def compare_with_peers():
    for name, unit, row_count, peer_row_count, target in JOBS:
        yield compare_workload(name, unit, row_count, peer_row_count, target)


def compare_workload(name, unit, row_count, peer_row_count, target):
    workload = load_workload(name)
    peer_indices = make_even_indices(row_count, peer_row_count)
    explain_rows(workload, unit, row_count, peer_indices[:1])  # compiles the kernels
    values, errors, seconds = explain_rows(workload, unit, row_count, np.arange(row_count))
    peer_values, peer_errors, peer_seconds = explain_rows(
        workload, unit, row_count, peer_indices, is_peer=True
    )
    is_precise = errors.max(axis=1) <= ShapleyConfig.precision * np.abs(values).max(axis=1)
    differences = np.abs(values[peer_indices] - peer_values)
    coverage = np.mean(differences <= 2 * np.hypot(errors[peer_indices], peer_errors))
    precision = f"{is_precise.mean():.1%} of rows at 2% precision" if errors.any() else "exact"
    return Comparison(
        job=f"SHAP of the {unit}, {name}, {row_count:,} rows",
        xplain_seconds=seconds,
        peer="model-agnostic sampling",
        peer_seconds=peer_seconds,
        target=target,
        agreement=f"{precision}; {coverage:.0%} of values within two errors of the peer's",
        agrees=coverage >= 0.9 and is_precise.mean() >= 0.99,
    )


def explain_rows(workload, unit, row_count, row_indices, is_peer=False):
    """Return the values and errors of `row_indices`, and the seconds for `row_count` rows."""
    model, data = workload.prepare_inputs()
    data = replace(data, rows=data.rows.select_rows(np.arange(row_count)))
    if is_peer:
        model.capabilities.composite = model.capabilities.derived = None
    config = ShapleyConfig(outputs=[len(model.labels) - 1], explain_prediction=unit != "margin")
    explainer, setup_seconds = measure_cpu_seconds(lambda: select_explainer(model, data, config))
    rows = data.rows.feature_matrix[row_indices]
    chunks = make_slices(len(rows), explainer.rows_per_chunk)
    results, seconds = measure_cpu_seconds(lambda: [explainer.explain(rows[s]) for s in chunks])
    values = np.concatenate([result.values[:, 0] for result in results])
    errors = np.zeros_like(values)
    if not explainer.exact:
        errors = np.concatenate([result.errors[:, 0] for result in results])
    return values, errors, setup_seconds + seconds * row_count / len(rows)
