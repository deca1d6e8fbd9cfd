"""Sentences for non-technical readers about the results of `evaluate`, `fairness` and `diff`."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from xplain_cli.methods.evaluate.result import ErrorSlice, EvaluateResult
from xplain_cli.methods.fairness.result import Attribute, FairnessResult
from xplain_cli.methods.fairness.summary import describe_gap
from xplain_cli.results.summary import format_amount, format_count
from xplain_cli.workflows.diff.result import DiffResult
from xplain_cli.workflows.report.findings import format_percent, join_names
from xplain_cli.workflows.report.metric_table import build_metric_rows
from xplain_cli.workflows.report.result import Finding

_MIN_NOTABLE_CALIBRATION_ERROR = 0.02
_MIN_NOTABLE_SHIFT = 0.01
_MAX_NAMED_FEATURES = 2


def build_validation_findings(results: Mapping[str, Any]) -> list[Finding]:
    """Describe the performance, the worst slice, the groups and the change from the baseline."""
    describers: list[tuple[str, Callable[[Any], Iterator[str]]]] = [
        ("evaluate", describe_performance),
        ("evaluate", describe_worst_slice),
        ("evaluate", describe_score_change),
        ("fairness", describe_groups),
        ("diff", describe_model_change),
    ]
    return [
        Finding(method, text)
        for method, describe_result in describers
        if method in results
        for text in describe_result(results[method])
    ]


def describe_performance(result: EvaluateResult) -> Iterator[str]:
    """State the scores that need no statistical training, or else the principal one."""
    metrics = result.metrics
    if accuracy := metrics.get("accuracy"):
        totals = [sum(entry.decisions) for entry in result.confusion]
        majority_text = format_percent(max(totals) / sum(totals))
        yield (
            f"The model decides {format_percent(accuracy.value)} of the rows correctly. Always "
            f"choosing the most common outcome would get {majority_text}."
        )
    elif error := metrics.get("neg_mean_absolute_error"):
        yield f"Predictions are off by {format_amount(-error.value)} on average."
    elif not metrics.get("roc_auc"):
        row = build_metric_rows(result)[0]
        yield f"{row.title}: {row.value} (95% interval {row.interval}). {row.meaning}"
    if auc := metrics.get("roc_auc"):
        yield (
            f"It ranks two rows with different outcomes in the right order "
            f"{format_percent(auc.value)} of the time (AUC)."
        )
    if r2 := metrics.get("r2"):
        yield f"They account for {format_percent(max(r2.value, 0))} of the outcome's variation."
    if result.calibration and result.calibration.error.low > _MIN_NOTABLE_CALIBRATION_ERROR:
        points = 100 * result.calibration.error.value
        yield f"Its probabilities are miscalibrated, by {points:.1f} percentage points on average."


def describe_worst_slice(result: EvaluateResult) -> Iterator[str]:
    """If error slices were searched, yield a sentence on the worst, or on finding none."""
    if result.slices:
        yield f"Where {result.slices[0].text}: {describe_slice_loss(result, result.slices[0])}."
    elif result.slice_loss:
        reference = "the older model" if result.slice_reference == "baseline" else "on the rest"
        yield f"No set of rows was confirmed on which it does clearly worse than {reference}."


def describe_slice_loss(result: EvaluateResult, entry: ErrorSlice) -> str:
    """Return text such as `1.8 times the average error, on 120 rows`."""
    reference = "older model's" if result.slice_reference == "baseline" else "average"
    rows_text = format_count(entry.row_count, "row")
    return f"{entry.loss_ratio.value:,.1f} times the {reference} error, on {rows_text}"


def describe_score_change(result: EvaluateResult) -> Iterator[str]:
    """Compare the principal metric with the baseline's."""
    for row in [row for row in build_metric_rows(result) if row.comparison][:1]:
        yield (
            f"{row.title} is {row.value}, against {row.baseline} for the older model: "
            f"{row.comparison.lower()}."
        )


def describe_groups(result: FairnessResult) -> Iterator[str]:
    """Name the extreme groups of each sensitive column."""
    for attribute in result.attributes:
        if len(attribute.columns) == 1 and attribute.gap:
            yield _describe_attribute(result, attribute)


def _describe_attribute(result: FairnessResult, attribute: Attribute) -> str:
    rates = {
        group.condition: group.selection_rate.value
        for group in attribute.groups
        if group.selection_rate and not group.too_small
    }
    if not attribute.selection_ratio:
        return f"{describe_gap(result, attribute)}."
    lowest, *_, highest = sorted(rates, key=rates.__getitem__)
    return (
        f"{format_percent(rates[lowest]).capitalize()} are accepted where {lowest}, and "
        f"{format_percent(rates[highest])} where {highest}: a ratio of "
        f"{attribute.selection_ratio.value:.2f}."
    )


def describe_gap_causes(attribute: Attribute) -> Iterator[str]:
    """Name the columns that make up most of a gap, and those that reveal the sensitive one."""
    parts = attribute.gap_attribution
    causes = [
        name for name, part in parts.items() if attribute.gap and part * attribute.gap.value > 0
    ]
    if attribute.gap and causes:
        yield (
            f"The gap between {attribute.gap.highest_group} and {attribute.gap.lowest_group} comes "
            f"mostly from {join_names(causes[:_MAX_NAMED_FEATURES])}."
        )
    if proxies := [proxy.feature for proxy in attribute.proxies if proxy.above_chance]:
        yield (
            f"A row's group can partly be inferred from other columns, most of all from "
            f"{join_names(proxies[:_MAX_NAMED_FEATURES])}."
        )


def describe_model_change(result: DiffResult) -> Iterator[str]:
    """State how many decisions differ from the baseline's, and which columns gained influence."""
    if result.flip_rate is not None:
        yield (
            f"The decision differs from the older model's for {format_percent(result.flip_rate)} "
            f"of {format_count(result.paired_rows, 'row')}."
        )
    elif result.old_predictions and result.new_predictions:
        yield (
            f"The average prediction is {format_amount(result.new_predictions.mean)}, against "
            f"{format_amount(result.old_predictions.mean)} for the older model."
        )
    shifts = [
        f"{change.feature} ({result.format_shift(change)})"
        for change in result.changes[:_MAX_NAMED_FEATURES]
        if abs(change.shift) >= _MIN_NOTABLE_SHIFT
    ]
    if shifts:
        yield f"The share of influence changed most for {join_names(shifts)}."
