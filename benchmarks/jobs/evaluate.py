"""The AUC's interval beside a bootstrap of scikit-learn's, and error slices beside sliceline's."""

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sliceline.slicefinder import Slicefinder

from benchmarks.measure import Comparison, measure_cpu_seconds
from benchmarks.workloads import load_workload
from xplain_cli.methods.evaluate.evaluation import Evaluation
from xplain_cli.methods.evaluate.options import DEFAULT_MAX_SLICES
from xplain_cli.methods.evaluate.slices import find_error_slices
from xplain_cli.metrics.estimates import measure_metric, to_estimate

_RESAMPLE_COUNT, _TIMED_RESAMPLE_COUNT = 1000, 100
_SLICELINE_ALPHA = 0.95
"""The weight of a slice's loss against its size, as in the SliceLine paper's experiments."""
_SLICELINE_MIN_SUPPORT = 0.01
_SLICELINE_STRIDE = 10
"""sliceline gets every tenth row, since its cost is linear in the rows and all take over 13 GB."""


def compare_with_peers():
    evaluation = Evaluation.from_model(*load_workload("flights").prepare_inputs(), [1], [])
    yield _compare_auc(evaluation.scored)
    yield _compare_slices(evaluation)


def _compare_auc(scored):
    auc, xplain_seconds = measure_cpu_seconds(
        lambda: to_estimate(measure_metric("roc_auc", scored))
    )
    labels, scores, generator = (
        scored.target[:, 0],
        scored.predictions[:, 1],
        np.random.default_rng(0),
    )
    resamples = (
        generator.integers(len(labels), size=len(labels)) for _ in range(_TIMED_RESAMPLE_COUNT)
    )
    replicates, peer_seconds = measure_cpu_seconds(
        lambda: [roc_auc_score(labels[rows], scores[rows]) for rows in resamples]
    )
    difference = abs(auc.value - roc_auc_score(labels, scores))
    width_ratio = (auc.high - auc.low) / (2 * 1.96 * np.std(replicates, ddof=1))
    return Comparison(
        job=f"AUC with an interval, flights, against {_RESAMPLE_COUNT:,} resamples",
        xplain_seconds=xplain_seconds,
        peer="scikit-learn",
        peer_seconds=peer_seconds * _RESAMPLE_COUNT / _TIMED_RESAMPLE_COUNT,
        target=50,
        agreement=f"differs by {difference:.0e}; {width_ratio:.2f} times the bootstrap's width",
        agrees=difference < 1e-9 and 0.8 < width_ratio < 1.25,
    )


def _compare_slices(evaluation):
    """Both sides' slices get sliceline's score, on all rows."""
    columns, (_, row_losses) = (
        evaluation.list_slice_columns(None),
        evaluation.compute_row_losses(None),
    )
    slices, xplain_seconds = measure_cpu_seconds(
        lambda: find_error_slices(columns, row_losses, DEFAULT_MAX_SLICES, seed=0)
    )
    frame, losses = pd.DataFrame({c.column.name: c.values for c in columns}), row_losses.losses

    deciles = frame.apply(pd.qcut, q=10, labels=False, duplicates="drop").fillna(-1).to_numpy(int)
    finder = Slicefinder(_SLICELINE_ALPHA, DEFAULT_MAX_SLICES, 3, _SLICELINE_MIN_SUPPORT, False)
    _, peer_seconds = measure_cpu_seconds(
        lambda: finder.fit(deciles[::_SLICELINE_STRIDE], losses[::_SLICELINE_STRIDE])
    )
    peer_score = max(_score_slice(losses, mask > 0) for mask in finder.transform(deciles).T)
    score = max(_score_slice(losses, _select_rows(frame, entry.conditions)) for entry in slices)
    return Comparison(
        job="Error slices of up to 3 conditions, flights",
        xplain_seconds=xplain_seconds,
        peer="sliceline",
        peer_seconds=peer_seconds * _SLICELINE_STRIDE,
        target=50,
        agreement=f"the best slice scores {score:.2f}, and sliceline's {peer_score:.2f}",
        agrees=score >= peer_score,
    )


def _select_rows(frame, clauses):
    mask = np.ones(len(frame), bool)
    for clause in clauses:
        values = frame[clause.feature]
        passes = values.isin(clause.levels or ()) | (values.isna() & clause.missing)
        for bounds in clause.ranges or ():
            low = -np.inf if bounds.above is None else bounds.above
            high = np.inf if bounds.at_most is None else bounds.at_most
            passes |= values.between(low, high, inclusive="right")
        mask &= passes.to_numpy()
    return mask


def _score_slice(losses, mask):
    excess, size_penalty = losses[mask].mean() / losses.mean() - 1, 1 / mask.mean() - 1
    return _SLICELINE_ALPHA * excess - (1 - _SLICELINE_ALPHA) * size_penalty
