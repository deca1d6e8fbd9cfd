"""The metrics and the per-row loss that suit a model."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from xplain_cli.data.columns import Floats
from xplain_cli.metrics.scored_rows import ScoredRows
from xplain_cli.metrics.selection import (
    CONCORDANCE,
    find_domain_error,
    make_metric,
    select_default_metric_name,
)

ERROR_RATE = "error_rate"
_PROBABILITY_METRICS = ["neg_log_loss", "neg_brier_score"]
_REGRESSION_METRICS = ["neg_root_mean_squared_error", "neg_mean_absolute_error", "r2"]
_BINARY_METRICS = ["accuracy", "balanced_accuracy", "precision", "recall", "f1"]
_LOSS_NAMES = {
    "neg_root_mean_squared_error": "squared_error",
    "neg_root_mean_squared_log_error": "squared_log_error",
}


@dataclass(frozen=True)
class RowLoss:
    """A non-negative loss of single rows."""

    name: str
    metric_name: str | None
    """The metric that is a function of this loss's mean. None for the error rate."""

    def bind_model(self, scored: ScoredRows) -> Callable[[Floats, Floats], Floats]:
        """Return a function of variants × rows × outputs and the target, to variants × rows."""
        assert self.metric_name is not None
        compute = make_metric(
            self.metric_name, scored.model, scored.outputs, scored.rows
        ).compute_losses
        assert compute is not None
        if scored.model.task == "regression":
            return lambda variants, target: compute(variants, target).mean(axis=-1)
        return lambda variants, target: compute(variants, target)[..., 0]

    def compute_losses(self, scored: ScoredRows) -> Floats:
        """Return the loss of each row."""
        if self.metric_name is not None:
            return np.maximum(
                self.bind_model(scored)(scored.predictions[None], scored.target)[0], 0
            )
        if scored.model.output_spec.is_multi_label:
            assert scored.decisions is not None
            return (scored.decisions[:, scored.outputs] != scored.target).mean(axis=1)
        return 1.0 * np.not_equal(*scored.get_class_indices())


def select_row_loss(scored: ScoredRows) -> RowLoss | None:
    """Select the loss of the model's objective, or the error rate if there are no probabilities.

    Survival and ranking models have no loss of single rows.
    """
    name = select_default_metric_name(scored.model, scored.outputs, scored.rows)
    if name == CONCORDANCE:
        return None
    if not name.startswith("neg_"):
        return RowLoss(ERROR_RATE, None)
    if name == "neg_mean_absolute_percentage_error":
        name = "neg_mean_absolute_error"
    return RowLoss(_LOSS_NAMES.get(name, name.removeprefix("neg_").removeprefix("mean_")), name)


def list_default_metric_names(scored: ScoredRows) -> list[str]:
    """List the metrics that suit the model, the principal one first.

    Some may be undefined on these rows, as the AUC is if only one class occurs.
    """
    model = scored.model
    objective_metric = select_default_metric_name(model, scored.outputs, scored.rows)
    probability_metrics = _PROBABILITY_METRICS * (model.unit == "probability")
    has_scores = model.unit != "indicator"
    if model.output_spec.is_multi_label:
        ranking_metrics = ["roc_auc", "average_precision"] * has_scores
        return [*ranking_metrics, *probability_metrics, "f1_macro", "f1_micro"]
    if model.task == "regression":
        names = [objective_metric]
        if objective_metric == "neg_log_loss":
            names += ["neg_brier_score"] + ["roc_auc"] * bool(np.isin(scored.target, (0, 1)).all())
        elif model.objective.kind != "ranking" and not model.objective.levels:
            names += _REGRESSION_METRICS * (not find_domain_error("r2", model, scored.target))
        return list(dict.fromkeys(names))
    if scored.positive_class_index is not None:
        ranking_metrics = ["roc_auc", "average_precision"] * has_scores
        return [*ranking_metrics, *probability_metrics, *_BINARY_METRICS]
    ranking_metrics = ["roc_auc_ovr"] * has_scores
    return ["accuracy", "balanced_accuracy", "f1_macro", *ranking_metrics, *probability_metrics]
