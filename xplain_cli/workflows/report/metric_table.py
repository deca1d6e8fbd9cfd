"""The metrics of `evaluate`, with titles and meanings for readers who do not know their names."""

from dataclasses import dataclass

from xplain_cli.methods.evaluate.result import EvaluateResult
from xplain_cli.results.estimate import Estimate
from xplain_cli.results.summary import format_amount

_METRIC_TEXTS = {
    "roc_auc": ("AUC", "How well it ranks rows: 0.5 is chance, and 1 is perfect."),
    "roc_auc_ovr": ("AUC", "How well it ranks each class: 0.5 is chance, and 1 is perfect."),
    "average_precision": ("Average precision", "How clean the top of its ranking is, up to 1."),
    "accuracy": ("Accuracy", "The share of decisions that are right."),
    "balanced_accuracy": ("Balanced accuracy", "Accuracy if every class were equally common."),
    "precision": ("Precision", "Of the rows it calls {label}, the share that are."),
    "recall": ("Recall", "Of the rows that are {label}, the share that it finds."),
    "f1": ("F1", "Precision and recall in one number, up to 1."),
    "f1_macro": ("F1, by class", "Precision and recall, averaged over the classes."),
    "f1_micro": ("F1, pooled", "Precision and recall over all labels together."),
    "r2": ("R²", "The share of the outcome's variation that it accounts for."),
    "concordance": ("Concordance", "The share of pairs of rows that it puts in the right order."),
    "neg_log_loss": ("Log loss", "The error of its probabilities. Lower is better."),
    "neg_brier_score": ("Brier score", "The squared error of its probabilities. Lower is better."),
    "neg_mean_absolute_error": ("Mean absolute error", "The average size of an error."),
    "neg_root_mean_squared_error": (
        "Root mean squared error",
        "The typical error, with more weight on large ones.",
    ),
}


@dataclass(frozen=True)
class MetricRow:
    """One metric as text. A loss is positive, unlike in evaluate.json."""

    title: str
    meaning: str
    value: str
    interval: str
    baseline: str
    comparison: str
    """Whether the model is better than the baseline. Empty without one."""


def build_metric_rows(result: EvaluateResult) -> list[MetricRow]:
    """Return a row for each metric of `result`, the principal one first."""
    rows = []
    for name, estimate in result.metrics.items():
        sign = -1 if name.startswith("neg_") else 1
        title, meaning = _METRIC_TEXTS.get(name) or (
            name.removeprefix("neg_").replace("_", " ").capitalize(),
            "Lower is better." if sign < 0 else "Higher is better.",
        )
        low, high = sorted((sign * estimate.low, sign * estimate.high))
        baseline, difference = result.baseline_metrics.get(name), result.differences.get(name)
        rows.append(
            MetricRow(
                title=title,
                meaning=meaning.format(label=result.explains.class_),
                value=format_amount(sign * estimate.value + 0.0),
                interval=f"{format_amount(low + 0.0)} to {format_amount(high + 0.0)}",
                baseline=format_amount(sign * baseline.value + 0.0) if baseline else "",
                comparison=_describe_difference(difference) if difference else "",
            )
        )
    return rows


def _describe_difference(difference: Estimate) -> str:
    if difference.low > 0:
        return "Better"
    return "Worse" if difference.high < 0 else "No clear difference"
