"""Rates by group beside fairlearn's bootstrap. `overhead` times the whole command."""

import numpy as np

from benchmarks.measure import Comparison, measure_cpu_seconds
from benchmarks.workloads import load_workload
from xplain_cli.methods.fairness.groups import build_attribute, find_sensitive_groups, measure_rates
from xplain_cli.methods.fairness.options import FairnessOptions
from xplain_cli.methods.fairness.row_outcomes import predict_row_outcomes

_RESAMPLE_COUNT, _TIMED_RESAMPLE_COUNT = 1000, 4
_SENSITIVE = "origin"


def compare_with_peers():
    yield _compare_group_rates(load_workload("flights"))


def _compare_group_rates(workload):
    """Both sides start from the decisions, the labels and the sensitive column."""
    from fairlearn import metrics
    from sklearn.metrics import precision_score

    model, data = workload.prepare_inputs()
    outcomes = predict_row_outcomes(model, data, refused="0", class_=None)

    def measure_groups():
        (groups,) = find_sensitive_groups(data.rows, FairnessOptions(sensitive=[_SENSITIVE]))
        return build_attribute(groups, measure_rates(outcomes, groups.segmentation), model.unit)

    attribute, seconds = measure_cpu_seconds(measure_groups)
    functions = {
        "selection_rate": metrics.selection_rate,
        "true_positive_rate": metrics.true_positive_rate,
        "false_positive_rate": metrics.false_positive_rate,
        "precision": precision_score,
    }
    decisions = workload.estimator.predict(workload.features)
    frame, peer_seconds = measure_cpu_seconds(
        lambda: metrics.MetricFrame(
            metrics=functions,
            y_true=workload.frame["target"],
            y_pred=decisions,
            sensitive_features=workload.frame[_SENSITIVE],
            n_boot=_TIMED_RESAMPLE_COUNT,
            ci_quantiles=[0.025, 0.975],
            random_state=0,
        )
    )
    actual = [[getattr(group, name).value for name in functions] for group in attribute.groups]
    difference = np.abs(actual - frame.by_group.to_numpy()).max()
    return Comparison(
        "Four rates by group, with intervals, flights",
        seconds,
        f"fairlearn, {_RESAMPLE_COUNT:,} resamples",
        peer_seconds * (_RESAMPLE_COUNT + 1) / (_TIMED_RESAMPLE_COUNT + 1),
        500,
        f"rates differ by {difference:.0e}",
        difference < 1e-12,
    )
