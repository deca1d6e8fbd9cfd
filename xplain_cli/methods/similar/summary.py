"""Terminal summary of `similar`."""

from xplain_cli.methods.similar.result import SimilarResult
from xplain_cli.results.summary import MAX_SUMMARY_ROWS, Summary, format_amount, format_count


def summarize_result(result: SimilarResult) -> Summary:
    """Tabulate the features that best separate the outcomes."""
    totals, notes = result.summary, []
    if totals.same_distance is not None and totals.other_distance is not None:
        notes.append(
            f"Median distance to the nearest row: {format_amount(totals.same_distance)} with the "
            f"same outcome, {format_amount(totals.other_distance)} with another. The very nearest "
            f"has another outcome for {format_count(totals.nearer_to_other, 'row')}."
        )
    if result.tolerance:
        tolerances = ", ".join(map(format_amount, result.tolerance))
        notes.append(f"Predictions within {tolerances} of each other count as the same outcome.")
    return Summary(
        title=f"Similar rows: {result.explains.format_quantity()}, "
        f"{format_count(len(result.rows), 'explanation')} from "
        f"{format_count(result.background_rows, 'background row')}",
        header=("Column", "Extra gap to another outcome", "Weight"),
        table=[
            (name, format_amount(separation), format_amount(result.weights[name]))
            for name, separation in result.measured_separating[:MAX_SUMMARY_ROWS]
        ],
        notes=notes,
    )
