"""The terminal summary of the `reasons` command."""

from xplain_cli.methods.reasons.result import ReasonsResult
from xplain_cli.results.summary import MAX_SUMMARY_ROWS, Summary, format_count


def summarize_result(result: ReasonsResult) -> Summary:
    """List the most frequent reasons, with the first refused row as an example."""
    summary = result.summary
    refused_count = summary.rows_refused
    title = (
        f"Reasons: {refused_count:,} of {format_count(summary.rows_checked, 'row')} "
        f"{describe_refusal(result)}"
    )
    if not refused_count:
        return Summary(title, notes=["No row needs reasons."])
    first = result.rows[0]
    example = "; ".join(reason.text for reason in first.reasons) or "nothing counts against it"
    notes = [
        f"Row {first.id}: {example}.",
        f"From {'exact' if result.exact else 'estimated'} SHAP values in "
        f"{result.explains.format_quantity()}, against {describe_background(result)}.",
    ]
    if summary.rows_with_near_ties:
        tied_text = format_count(summary.rows_with_near_ties, "row")
        notes.append(
            f"The order of reasons is a near-tie in {tied_text}; those reasons are marked."
        )
    table = [
        (entry.feature, f"{entry.share:.1%}", f"{entry.first_share:.1%}")
        for entry in summary.frequencies[:MAX_SUMMARY_ROWS]
    ]
    return Summary(title, ("Column", "A reason for", "First reason for"), table, notes)


def describe_refusal(result: ReasonsResult) -> str:
    """Describe the adverse outcome, as in "refused (class bad)"."""
    if result.prediction_unit == "anomaly_score":
        return "flagged as anomalous" if result.refused == -1 else "passed as normal"
    if result.prediction_unit != "value":
        return f"refused (class {result.refused})"
    low, _, high = str(result.refused).partition(":")
    return f"predicted at {low} or more" if low else f"predicted at {high} or less"


def describe_background(result: ReasonsResult) -> str:
    """Describe the rows that the refused rows are compared with."""
    if result.reference == "tree_covers":
        return "the training rows (tree covers)"
    noun = "narrowly accepted row" if result.reference_group == "cutoff" else "background row"
    return format_count(result.background_rows or 0, noun)
