"""Terminal summary of an evaluation."""

from xplain_cli.exceptions import format_list
from xplain_cli.methods.evaluate.result import ErrorSlice, EvaluateResult
from xplain_cli.results.estimate import Estimate
from xplain_cli.results.summary import Summary, format_amount, format_count, join_with_and

_MAX_LISTED_SLICES, _MAX_LISTED_FEATURES = 3, 3
_MIN_NOTABLE_CALIBRATION_ERROR = 0.02


def summarize_result(result: EvaluateResult) -> Summary:
    """Tabulate the metrics, and state the main findings."""
    column_count = 4 if result.differences else 2
    table = [
        (
            name,
            format_estimate(estimate),
            format_amount(result.baseline_metrics[name].value)
            if name in result.differences
            else "",
            format_estimate(result.differences[name], True) if name in result.differences else "",
        )[:column_count]
        for name, estimate in result.metrics.items()
    ]
    return Summary(
        title=f"Evaluation on {format_count(result.row_count, 'row')}: {describe_output(result)}",
        header=("Metric", "Value (95% interval)", "Baseline", "Difference")[:column_count],
        table=table,
        notes=[
            *_describe_calibration(result),
            *_describe_slices(result),
            *_describe_attribution(result),
            *_describe_segments(result),
        ],
    )


def format_estimate(estimate: Estimate, signed: bool = False) -> str:
    """Format as in `0.85 (0.83 to 0.87)`."""
    value, low, high = (
        format_amount(number, signed) for number in (estimate.value, estimate.low, estimate.high)
    )
    return f"{value} ({low} to {high})"


def describe_output(result: EvaluateResult) -> str:
    """Name the model output that was scored."""
    return result.explains.format_quantity()


def describe_slice(entry: ErrorSlice) -> str:
    """Return the slice's text, size and loss ratio."""
    rows = format_count(entry.row_count, "row")
    return f"{entry.text} ({rows}), loss ratio {format_estimate(entry.loss_ratio)}"


def format_loss_name(name: str) -> str:
    """Convert a name such as `log_loss` to words."""
    words = name.replace("_", " ")
    return words.capitalize() if words.startswith(("brier", "poisson", "tweedie")) else words


def _describe_calibration(result: EvaluateResult) -> list[str]:
    notes = [
        f"{entry.fraction_below.value:.1%} of the labels are at most the predicted "
        f"{entry.quantile_level:g} quantile."
        for entry in result.residuals
        if entry.quantile_level is not None
    ]
    if calibration := result.calibration:
        is_miscalibrated = calibration.error.low > _MIN_NOTABLE_CALIBRATION_ERROR
        notes.append(
            f"Calibration error: {format_estimate(calibration.error)}."
            + " The probabilities are miscalibrated." * is_miscalibrated
        )
    elif len(result.residuals) == 1 and not notes:
        mean = format_estimate(result.residuals[0].mean, signed=True)
        notes.append(f"Mean residual (label minus prediction): {mean}.")
    return notes


def _describe_slices(result: EvaluateResult) -> list[str]:
    if result.slice_loss is None:
        return []
    reference = "the baseline's" if result.slice_reference == "baseline" else "that of all rows"
    loss = format_loss_name(result.slice_loss)
    if not result.slices:
        return [f"No slice was confirmed to have a {loss} above {reference}."]
    return [
        f"Slices whose {loss} is above {reference}:",
        *(
            f"{rank}. {describe_slice(entry)}"
            for rank, entry in enumerate(result.slices[:_MAX_LISTED_SLICES], 1)
        ),
    ]


def _describe_attribution(result: EvaluateResult) -> list[str]:
    if result.loss is None:
        return []
    estimates, loss = result.loss_attribution_intervals, format_loss_name(result.loss.name)
    helpful = [name for name, estimate in estimates.items() if estimate.low > 0]
    harmful = [name for name, estimate in reversed(estimates.items()) if estimate.high < 0]
    return [
        f"{subject}: "
        + join_with_and(
            [
                f"{name} ({format_amount(estimates[name].value, signed=True)})"
                for name in names[:_MAX_LISTED_FEATURES]
            ]
        )
        + "."
        for subject, names in (
            (f"Columns that reduce the {loss} most", helpful),
            (f"Columns that increase the {loss}", harmful),
        )
        if names
    ]


def _describe_segments(result: EvaluateResult) -> list[str]:
    name = next(iter(result.metrics))
    scored = [entry for entry in result.segments if name in entry.metrics and not entry.is_small]
    notes = []
    if len(scored) > 1:
        scored.sort(key=lambda entry: entry.metrics[name].value)
        worst, best = (
            f"{format_estimate(entry.metrics[name])} where {entry.condition}"
            for entry in (scored[0], scored[-1])
        )
        notes.append(f"By {result.by}, {name} ranges from {worst} to {best}.")
    if small := [entry.segment for entry in result.segments if entry.is_small]:
        notes.append(f"Segments of {result.by} that are too small to judge: {format_list(small)}.")
    return notes
