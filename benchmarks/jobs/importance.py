"""Permutation importance beside scikit-learn's, which is given the same shuffles."""

import numpy as np
from sklearn.inspection import permutation_importance

from benchmarks.measure import Comparison, measure_cpu_seconds
from benchmarks.workloads import load_workload
from xplain_cli.methods.importance.compute import compute
from xplain_cli.methods.importance.options import ImportanceOptions


def compare_with_peers():
    yield _compare_workload("flights", 20_000, "neg_log_loss", target=5)
    yield _compare_workload("credit", None, "neg_log_loss", target=3)
    yield _compare_workload("credit", None, "roc_auc", target=3)


def _compare_workload(name, rows, metric, target):
    workload, options = load_workload(name), ImportanceOptions(metric=metric)
    frame = workload.frame.iloc[:rows]
    path = workload.data_path.with_name(f"first_{len(frame)}.csv")
    frame.to_csv(path, index=False)
    compute(*workload.prepare_inputs(path), options)  # compiles
    model, data = workload.prepare_inputs(path)
    result, xplain_seconds = measure_cpu_seconds(lambda: compute(model, data, options))
    features = frame.drop(columns="target")
    peer, peer_seconds = measure_cpu_seconds(
        lambda: permutation_importance(
            workload.estimator, features, frame.target, scoring=metric, random_state=options.seed
        )
    )
    means = {entry.feature: entry.mean for entry in result.importances}
    expected = peer.importances_mean
    error = np.abs([means[column] for column in features] - expected).max() / expected.max()
    return Comparison(
        job=f"Permutation importance, {name}, {len(frame):,} rows, 5 repeats, {metric}",
        xplain_seconds=xplain_seconds,
        peer="scikit-learn",
        peer_seconds=peer_seconds,
        target=target,
        agreement=f"differs by {error:.0e} of the largest importance",
        agrees=error < 0.01,
    )
