"""The confusion matrix and the counts by threshold of a classifier, and a regressor's residuals."""

import numpy as np

from xplain_cli.data.columns import Bools, Floats, Label
from xplain_cli.methods.evaluate.result import ClassScores, ResidualBin, Residuals, ThresholdCounts
from xplain_cli.metrics.calibration import split_into_bins
from xplain_cli.metrics.estimates import to_estimate
from xplain_cli.metrics.scored_rows import ScoredRows
from xplain_cli.metrics.selection import find_domain_error
from xplain_cli.results.estimate import Estimate
from xplain_cli.stats.measurement import measure_mean, measure_proportion
from xplain_cli.stats.weights import (
    compute_mean,
    compute_quantiles,
    fill_weights,
    select_weights,
)

_RESIDUAL_LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)
_THRESHOLD_LEVELS = np.arange(1, 20) / 20


def compute_confusion(scored: ScoredRows) -> list[ClassScores]:
    """Tabulate the model's own decisions against the labels, for all its classes."""
    if scored.model.task == "regression" or scored.decisions is None:
        return []
    classes: tuple[Label, ...] = scored.model.classes
    labels, decisions, weights = scored.target[:, 0], scored.decisions, scored.weights
    is_correct, entries = labels == decisions, []
    for index, label in enumerate(classes):
        has_label, has_decision = labels == index, decisions == index
        label_weights = select_weights(weights, has_label)
        totals = np.bincount(decisions[has_label], label_weights, len(classes))
        entries.append(
            ClassScores(
                class_=label,
                row_count=int(has_label.sum()),
                decisions=totals.astype(float).tolist(),
                precision=_estimate_rate(
                    is_correct[has_decision], select_weights(weights, has_decision)
                )
                if has_decision.any()
                else None,
                recall=_estimate_rate(is_correct[has_label], label_weights)
                if has_label.any()
                else None,
            )
        )
    return entries


def count_by_threshold(scored: ScoredRows) -> list[ThresholdCounts]:
    """Count the outcomes of one class at quantiles of its score, and at round probabilities."""
    model = scored.model
    if scored.positive_class_index is None or model.unit == "indicator":
        return []
    [(is_positive, scores)] = scored.list_binary_problems()
    weights = fill_weights(scored.weights, len(scores))
    candidates = list(_THRESHOLD_LEVELS) if model.unit == "probability" else []
    for mask in (is_positive, ~is_positive):
        if mask.any():
            quantiles = np.quantile(scores[mask], _THRESHOLD_LEVELS)
            candidates += [float(f"{quantile:.4g}") for quantile in quantiles]
    if model.threshold is not None and scored.outputs[-1] == len(model.labels) - 1:
        candidates.append(model.threshold)
    thresholds = np.unique(candidates)
    intervals = thresholds.searchsorted(scores, side="right")
    positives, negatives = (
        np.bincount(intervals, weights * mask, len(thresholds) + 1)
        for mask in (is_positive, ~is_positive)
    )
    return [
        ThresholdCounts(
            threshold=threshold,
            true_positives=float(positives[stop:].sum()),
            false_positives=float(negatives[stop:].sum()),
            false_negatives=float(positives[:stop].sum()),
            true_negatives=float(negatives[:stop].sum()),
        )
        for stop, threshold in enumerate(thresholds.tolist(), 1)
    ]


def summarize_residuals(scored: ScoredRows) -> list[Residuals]:
    """Describe each output's residuals, if the model predicts labels in their own unit."""
    model, weights = scored.model, scored.weights
    if scored.decisions is not None or model.objective.kind == "ranking":
        return []
    if find_domain_error("r2", model, scored.target):
        return []
    levels = model.objective.levels if model.objective.kind == "quantile" else ()
    entries = []
    for labels, output in zip(scored.target.T, scored.outputs, strict=True):
        predictions = scored.predictions[:, output]
        residuals = labels - predictions
        entries.append(
            Residuals(
                class_=model.labels[output],
                mean=to_estimate(measure_mean(residuals, weights)),
                quantiles=_compute_residual_quantiles(residuals, weights),
                fraction_below=_estimate_rate(residuals <= 0, weights),
                quantile_level=levels[output % len(levels)] if levels else None,
                bins=[
                    _summarize_bin(
                        predictions[rows], residuals[rows], select_weights(weights, rows)
                    )
                    for rows in split_into_bins(predictions, weights)
                ],
            )
        )
    return entries


def _summarize_bin(predictions: Floats, residuals: Floats, weights: Floats | None) -> ResidualBin:
    return ResidualBin(
        row_count=len(residuals),
        mean_prediction=float(compute_mean(predictions, weights)),
        mean=to_estimate(measure_mean(residuals, weights)),
        quantiles=_compute_residual_quantiles(residuals, weights),
    )


def _compute_residual_quantiles(residuals: Floats, weights: Floats | None) -> dict[str, float]:
    quantiles = compute_quantiles(residuals, _RESIDUAL_LEVELS, weights).tolist()
    return dict(zip(map(str, _RESIDUAL_LEVELS), quantiles, strict=True))


def _estimate_rate(is_counted: Bools, weights: Floats | None) -> Estimate:
    return to_estimate(measure_proportion(1.0 * is_counted, weights))
