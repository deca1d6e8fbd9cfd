"""Nearest counterfactuals on credit's numeric columns and complete rows, beside treecf."""

import os
import tempfile
from dataclasses import replace
from pathlib import Path

import joblib
import numpy as np
from sklearn.base import clone

from benchmarks.measure import Comparison, measure_cpu_seconds
from benchmarks.workloads import Workload, load_workload
from xplain_cli.methods.counterfactual.compute import compute
from xplain_cli.methods.counterfactual.options import CounterfactualOptions

COMPARED_ROWS = 150
COST_PER_CHANGE = 0.25


def compare_with_peers():
    os.environ["RAYON_NUM_THREADS"] = "1"  # treecf's engine is written in Rust
    with tempfile.TemporaryDirectory() as directory:
        workload = _make_numeric_credit(Path(directory))
        features = workload.features.to_numpy(dtype=float)
        refused = np.flatnonzero(workload.estimator.predict(features) == 0)
        _run_xplain(workload, refused[:COMPARED_ROWS])  # compiles the kernels
        answers, optimal_fraction, seconds = _run_xplain(workload, refused)
    originals, ranges = features[refused[:COMPARED_ROWS]], np.ptp(features, axis=0)

    def measure_changes(rows):
        """Each row's number of changes, and its distance."""
        return (rows != originals).sum(axis=1), (np.abs(rows - originals) / ranges).sum(axis=1)

    changes, distances = measure_changes(answers[:COMPARED_ROWS])
    is_valid = (workload.estimator.predict(answers) == 1).all()
    for job, is_rounded in (
        (f"Nearest counterfactuals, credit's numbers, {len(refused):,} refused rows", True),
        ("The same, with treecf free to answer 1.9999999 for an integer", False),
    ):
        peer_answers, setup_seconds, row_seconds = _run_treecf(workload, originals, is_rounded)
        peer_changes, peer_distances = measure_changes(peer_answers)
        is_no_farther = distances.mean() <= peer_distances.mean()
        yield Comparison(
            job,
            seconds,
            "treecf",
            setup_seconds + row_seconds * len(refused),
            20,
            f"{changes.mean():.3f} columns changed against {peer_changes.mean():.3f}, distance "
            f"{distances.mean():.4f} against {peer_distances.mean():.4f}; "
            f"{optimal_fraction:.1%} proved optimal",
            is_valid
            and changes.mean() <= peer_changes.mean()
            and (is_no_farther or not is_rounded),
        )


def _make_numeric_credit(directory):
    credit = load_workload("credit")
    frame = credit.frame.dropna().select_dtypes("number")
    booster = clone(credit.estimator[-1]).fit(frame.drop(columns="target"), frame.target)
    workload = Workload(directory / "model.pkl", directory / "data.csv")
    joblib.dump(booster, workload.model_path)
    frame.to_csv(workload.data_path, index=False)
    return workload


def _run_xplain(workload, row_indices):
    """The rows with their answers applied, the fraction proved optimal, and the time."""
    model, data = workload.prepare_inputs()
    data = replace(data, rows=data.rows.select_rows(row_indices))
    options = CounterfactualOptions(objective="nearest")
    rows, seconds = measure_cpu_seconds(lambda: list(compute(model, data, options).rows))
    answers = workload.features.astype(float)
    for row in rows:
        for name, change in row.counterfactuals[0].changes.items():
            answers.loc[row.id, name] = change.to
    optimal_fraction = np.mean([row.counterfactuals[0].optimal for row in rows])
    return answers.to_numpy()[row_indices], optimal_fraction, seconds


def _run_treecf(workload, rows, is_rounded):
    """treecf with the same cost. If `is_rounded`, it takes the values that the columns can have."""
    import treecf

    features = workload.features
    policy = dict.fromkeys(features, "integer") | {"Time": treecf.Grid(6)} if is_rounded else None
    ranges = np.ptp(features.to_numpy(dtype=float), axis=0)
    peer, setup_seconds = measure_cpu_seconds(
        lambda: treecf.Explainer(workload.estimator, normalizers=ranges, value_policy=policy)
    )
    target = treecf.Target.probability(range=(0.5, 1))
    answers, seconds = measure_cpu_seconds(
        lambda: [peer.explain(row, target, sparsity_weight=COST_PER_CHANGE, seed=0) for row in rows]
    )
    return np.array([answer.x_cf for answer in answers]), setup_seconds, seconds / len(rows)
