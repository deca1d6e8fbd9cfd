"""Partial dependence beside Woodelf and scikit-learn."""

import numpy as np
from sklearn.inspection import partial_dependence
from woodelf.pdp import woodelf_pdp

from benchmarks.measure import Comparison, measure_cpu_seconds
from benchmarks.workloads import load_workload
from xplain_cli.methods.effects.compute import compute
from xplain_cli.methods.effects.options import EffectsOptions

ROWS, POINTS = 10_000, 20


def compare_with_peers():
    workload = load_workload("flights")
    path = workload.data_path.with_name(f"first_{ROWS}.csv")
    workload.frame.iloc[:ROWS].to_csv(path, index=False)
    features = workload.features.iloc[:ROWS].astype(float)
    options = EffectsOptions(features=list(features), grid=POINTS)
    compute(*workload.prepare_inputs(path), options)  # compiles
    model, data = workload.prepare_inputs(path)
    result, xplain_seconds = measure_cpu_seconds(lambda: compute(model, data, options))

    def compute_expected_curve(curve):
        grid = {curve.feature: np.array(curve.grid, dtype=float)}
        dependence = partial_dependence(
            workload.estimator, features, [curve.feature], custom_values=grid
        )
        return dependence["average"][0]

    expected, sklearn_seconds = measure_cpu_seconds(
        lambda: [compute_expected_curve(curve) for curve in result.curves]
    )
    error = max(np.abs(c.mean - e).max() for c, e in zip(result.curves, expected, strict=True))
    _, woodelf_seconds = measure_cpu_seconds(
        lambda: woodelf_pdp(workload.estimator, features, POINTS, verbose=False)
    )
    name = f"PDP, flights, {ROWS:,} rows, {features.shape[1]} features by {POINTS} points"
    agreement, agrees = f"within {error:.0e} of scikit-learn's probabilities", error < 1e-5
    yield Comparison(
        name, xplain_seconds, "Woodelf (log-odds only)", woodelf_seconds, 10, agreement, agrees
    )
    yield Comparison(name, xplain_seconds, "scikit-learn", sklearn_seconds, 10, agreement, agrees)
