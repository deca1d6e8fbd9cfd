"""Terminal summary of feature importance."""

from xplain_cli.methods.importance.result import (
    LINEAR_TERM_STD,
    PREDICTION_CHANGE,
    ImportanceResult,
    ImportanceSegment,
)
from xplain_cli.results.segments import describe_segments
from xplain_cli.results.summary import Summary, format_amount, format_count

_MAX_TABLE_ROWS, _MAX_CORRELATED_PAIRS, _MAX_SEGMENT_FEATURES = 10, 3, 3
_LOSS_NAMES = {
    "neg_log_loss": "log loss",
    "neg_brier_score": "Brier score",
    "neg_root_mean_squared_error": "root mean squared error",
    "neg_root_mean_squared_log_error": "root mean squared log error",
    "neg_mean_absolute_error": "mean absolute error",
    "neg_mean_absolute_percentage_error": "mean absolute percentage error",
    "neg_mean_poisson_deviance": "mean Poisson deviance",
    "neg_mean_gamma_deviance": "mean gamma deviance",
    "neg_mean_tweedie_deviance": "mean Tweedie deviance",
    "neg_mean_pinball_loss": "mean pinball loss",
    "neg_mean_expectile_loss": "mean expectile loss",
}


def summarize_result(result: ImportanceResult) -> Summary:
    """Tabulate the most important features."""
    has_stds = result.has_repeats
    notes = [f"{describe_metric(result)}."]
    if result.metric == PREDICTION_CHANGE:
        notes.append(
            "This is how much the predictions move, not how much accuracy is lost. "
            "Pass --target COLUMN for that."
        )
    if result.method == "native" and result.metric != LINEAR_TERM_STD:
        notes.append("These come from training, and favor columns with many distinct values.")
    if result.correlated:
        notes.append(f"{describe_correlations(result)} Treat them as one with --group NAME=A,B.")
    notes += describe_segments(result.segments, _describe_segment)
    return Summary(
        title=f"Importance ({result.method}): {describe_output(result)}",
        header=("Column", "Importance", "± over repeats")[: 2 + has_stds],
        table=[
            (entry.feature, format_amount(entry.mean), format_amount(entry.std or 0))[
                : 2 + has_stds
            ]
            for entry in result.importances[:_MAX_TABLE_ROWS]
        ],
        notes=notes,
    )


def describe_output(result: ImportanceResult) -> str:
    """Name the model output that the importances refer to."""
    explains = result.explains
    if explains.unit in ("value", "log"):
        return explains.format_quantity() + ", all outputs" * bool(result.by_class)
    has_single_output = explains.class_ is not None or explains.unit in (
        "anomaly_score",
        "path_length",
    )
    return explains.format_quantity() + (
        "" if has_single_output else f", all {explains.get_output_noun(plural=True)}"
    )


def describe_metric(result: ImportanceResult) -> str:
    """Describe the importance measure, as a sentence without a final period."""
    rows = format_count(result.row_count or 0, "row")
    if result.method == "shap":
        return f"Mean absolute SHAP value over {rows}"
    if result.metric == LINEAR_TERM_STD:
        return "Standard deviation of the column's term in the linear model"
    if result.method == "native":
        return "Share of the model's own importance score"
    start = ""
    if result.baseline is not None:
        is_loss = result.metric.startswith("neg_")
        start = f" from {format_amount(abs(result.baseline) if is_loss else result.baseline)}"
    return (
        f"{describe_change(result)}{start} when the column is shuffled "
        f"({rows}, {format_count(result.repeats or 0, 'repeat')})"
    )


def describe_change(result: ImportanceResult) -> str:
    """Name what permutation importance measures, such as "Rise in log loss"."""
    if result.baseline is None:
        return "Mean absolute change in the prediction"
    if result.metric.startswith("neg_"):
        return f"Rise in {_LOSS_NAMES.get(result.metric, result.metric.removeprefix('neg_'))}"
    return f"Fall in {result.metric}"


def describe_correlations(result: ImportanceResult) -> str:
    """List the most strongly correlated pairs of features."""
    pairs = [
        f"{' and '.join(pair.features)} ({pair.strength:.2f})"
        for pair in result.correlated[:_MAX_CORRELATED_PAIRS]
    ]
    if omitted_count := len(result.correlated) - len(pairs):
        pairs.append(f"{omitted_count:,} more")
    return f"Strongly correlated columns can hide each other: {'; '.join(pairs)}."


def _describe_segment(segment: ImportanceSegment) -> str:
    entries = segment.importances[:_MAX_SEGMENT_FEATURES]
    texts = [f"{entry.feature} {format_amount(entry.mean)}" for entry in entries]
    return ", ".join(texts) or "undefined"
