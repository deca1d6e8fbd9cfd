"""Any metric with its 95% confidence interval.

The common metrics have closed-form influence functions, so an interval costs one pass over the
rows. The others are bootstrapped.
"""

from dataclasses import replace

import numpy as np

from xplain_cli.data.columns import Floats
from xplain_cli.metrics import losses
from xplain_cli.metrics.decisions import (
    BINARY_DECISION_METRICS,
    DECISION_FORMULAS,
    measure_decision_metric,
)
from xplain_cli.metrics.metric import Metric, UndefinedMetricError, make_metric_error
from xplain_cli.metrics.ranking import measure_average_precision, measure_roc_auc
from xplain_cli.metrics.scored_rows import ScoredRows
from xplain_cli.metrics.selection import CONCORDANCE, find_domain_error, make_metric
from xplain_cli.results.estimate import Estimate
from xplain_cli.stats.measurement import (
    Measurement,
    average_measurements,
    measure_mean,
    measure_ratio,
)
from xplain_cli.stats.weights import compute_mean

_RESAMPLE_COUNT = 200
_MAX_RESAMPLE_SIZE = 10_000
"""The bootstrap of a larger table draws this many rows, and rescales the deviations."""
_RANKING_METRICS = {
    "roc_auc": measure_roc_auc,
    "roc_auc_ovr": measure_roc_auc,
    "average_precision": measure_average_precision,
}


def measure_metric(name: str, scored: ScoredRows, seed: int = 0) -> Measurement:
    """Measure the metric `name`. Raise UndefinedMetricError if it does not suit the model or rows.

    Measurements of two models on the same rows, with the same `seed`, are paired.
    """
    model = scored.model
    if name in _RANKING_METRICS and model.unit != "indicator":
        return _measure_ranking(name, scored)
    if model.task != "regression" and name in DECISION_FORMULAS:
        if name in BINARY_DECISION_METRICS and scored.positive_class_index is None:
            raise make_metric_error(name, f"it needs --class; {name}_macro covers all classes")
        return measure_decision_metric(name, *scored.get_class_indices(), scored.weights)
    if model.output_spec.is_multi_label and name in ("f1_macro", "f1_micro"):
        return _measure_multi_label_f1(name, scored)
    if model.task == "regression" and name in ("r2", "neg_mean_squared_error"):
        return _measure_squared_error(name, scored)
    metric = make_metric(name, model, scored.outputs, scored.rows)
    if metric.compute_losses is None:
        return _measure_by_bootstrap(metric, scored, seed)
    row_losses = metric.compute_losses(scored.predictions[None], scored.target)[0]
    # A classifier's first column is the overall loss, and a regressor has one for each output.
    columns = row_losses.T if model.task == "regression" else row_losses.T[:1]
    is_root = name.startswith("neg_root_")
    mean = average_measurements([_measure_loss(loss, scored.weights, is_root) for loss in columns])
    if name == "neg_brier_score":
        is_summed = model.task != "regression" and len(scored.outputs) > 1  # over the classes
        return replace(mean, max_distance=2.0 if is_summed else 1.0)
    return mean


def to_estimate(measurement: Measurement) -> Estimate:
    """Return the value of `measurement` with its interval."""
    return Estimate(measurement.value + 0.0, *measurement.compute_interval())


def describe_inversion(scored: ScoredRows) -> str | None:
    """Return a warning if a classifier ranks its rows significantly worse than chance."""
    if scored.model.task == "regression":
        return None
    try:
        auc = to_estimate(_measure_ranking("roc_auc", scored))
    except UndefinedMetricError:
        return None
    if auc.high >= 0.5:
        return None
    return (
        f"The model ranks rows worse than chance (AUC {auc.value:.2f}), so its labels may be "
        "inverted. Check that --target and the training labels encode the classes alike."
    )


def _measure_ranking(name: str, scored: ScoredRows) -> Measurement:
    """With several classes or labels: the mean over those that occur, each against the rest."""
    if scored.model.task == "regression" and not np.isin(scored.target, (0, 1)).all():
        raise make_metric_error(name, "it needs labels of 0 and 1")
    measurements = [
        _RANKING_METRICS[name](is_positive, scores, scored.weights)
        for is_positive, scores in scored.list_binary_problems()
        if is_positive.any() and not is_positive.all()
    ]
    if not measurements:
        raise make_metric_error(name, "it needs labels of both classes")
    return average_measurements(measurements)


def _measure_multi_label_f1(name: str, scored: ScoredRows) -> Measurement:
    assert scored.decisions is not None
    if not np.isin(scored.target, (0, 1)).all():
        raise make_metric_error(name, "it needs labels of 0 and 1")
    labels, decisions = scored.target.astype(np.intp), scored.decisions[:, scored.outputs]
    if name == "f1_macro":
        columns = zip(labels.T, decisions.T, strict=True)
        return average_measurements(
            [measure_decision_metric("f1", *pair, scored.weights) for pair in columns]
        )
    weights = None if scored.weights is None else np.repeat(scored.weights, labels.shape[1])
    pooled = measure_decision_metric("f1", labels.ravel(), decisions.ravel(), weights)
    # The labels of one row are not independent.
    return replace(pooled, deviations=pooled.deviations.reshape(labels.shape).sum(axis=1))


def _measure_loss(row_losses: Floats, weights: Floats | None, is_root: bool) -> Measurement:
    """Measure the negated mean of `row_losses`, or its negated square root."""
    mean = measure_mean(row_losses, weights)
    if is_root and mean.value > 0:
        root = float(np.sqrt(mean.value))
        return Measurement(-root, -mean.deviations / (2 * root), "log")
    return Measurement(-mean.value, -mean.deviations, "log")


def _measure_squared_error(name: str, scored: ScoredRows) -> Measurement:
    if cause := find_domain_error(name, scored.model, scored.target):
        raise make_metric_error(name, cause)
    weights, measurements = scored.weights, []
    for labels, output in zip(scored.target.T, scored.outputs, strict=True):
        errors = losses.compute_squared_errors(scored.predictions[:, output], labels)
        score = _measure_loss(errors, weights, is_root=False)
        if name == "r2":
            if not np.ptp(labels):
                raise make_metric_error(name, "every label is the same")
            variance = measure_mean(np.square(labels - compute_mean(labels, weights)), weights)
            ratio = measure_ratio(score, variance)
            score = Measurement(1 + ratio.value, ratio.deviations, "log", bound=1.0)
        measurements.append(score)
    return average_measurements(measurements)


def _measure_by_bootstrap(metric: Metric, scored: ScoredRows, seed: int) -> Measurement:
    value = _compute_score(metric, scored)
    # The metrics read no features, so the resamples need not copy them.
    rows = replace(scored.rows, feature_matrix=scored.rows.feature_matrix[:, :0])
    scored = replace(scored, rows=rows)
    generator, size = np.random.default_rng(seed), min(len(scored), _MAX_RESAMPLE_SIZE)
    replicates = np.full(_RESAMPLE_COUNT, np.nan)
    for index in range(_RESAMPLE_COUNT):
        resample = scored.select_rows(generator.integers(len(scored), size=size))
        try:
            resampled_metric = make_metric(metric.name, scored.model, scored.outputs, resample.rows)
            replicates[index] = _compute_score(resampled_metric, resample)
        except UndefinedMetricError:  # the resample lacks a class
            continue
    is_defined = np.isfinite(replicates)
    if is_defined.sum() < _RESAMPLE_COUNT / 2:
        raise make_metric_error(metric.name, "there are too few rows for an interval")
    deviations = np.where(is_defined, replicates - replicates[is_defined].mean(), 0.0)
    deviations *= np.sqrt(size / len(scored) / (is_defined.sum() - 1))
    if metric.name == CONCORDANCE or metric.name.startswith(("roc_auc", "f1", "top_k")):
        return Measurement(value, deviations, "proportion", sample_size=len(scored))
    return Measurement(value, deviations, "log" if metric.name.startswith("neg_") else "linear")


def _compute_score(metric: Metric, scored: ScoredRows) -> float:
    variant = scored.predictions
    if metric.uses_decisions:
        assert scored.decisions is not None
        variant = 1.0 * scored.decisions[:, None]
    reduced = metric.reduce_chunk(variant[None], scored.target, scored.weights)
    return float(metric.compute_scores(reduced)[0, 0])
