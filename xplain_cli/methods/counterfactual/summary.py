"""The terminal summary of the counterfactual command."""

from xplain_cli.methods.counterfactual.result import CounterfactualResult
from xplain_cli.results.summary import MAX_SUMMARY_ROWS, Summary, format_count


def summarize_result(result: CounterfactualResult) -> Summary:
    """Summarize the statuses and the most frequently changed columns."""
    totals = result.summary
    notes = [
        f"{totals.found:,} found, {totals.not_found:,} not found, "
        f"{totals.already:,} already at the goal."
    ]
    if best := totals.best:
        notes.append(
            f"Best answers change {best.changes:.2f} columns on average, and {best.robust:.0%} "
            f"still hold when pushed 10% further. Their typicality is {best.typicality:.2f}, "
            f"against {best.original_typicality:.2f} before the change."
        )
        example = next(row for row in result.rows if row.counterfactuals)
        notes.append(f"Row {example.id}: {example.counterfactuals[0].text}")
    if result.objective == "nearest" and totals.found:
        notes.append(f"{totals.optimal:,} of the best answers are proved to be the nearest.")
    if totals.infeasible:
        notes.append(
            f"For {format_count(totals.infeasible, 'row')}, no answer exists within the "
            "constraints and the background's values."
        )
    if unproved_count := totals.not_found - totals.infeasible:
        notes.append(
            f"For {format_count(unproved_count, 'row')}, not found is no proof that no answer "
            "exists, because the search is bounded. Looser constraints or a more varied "
            "--background widen it."
        )
    return Summary(
        title=f"Counterfactuals to reach {result.goal}: {result.explains.format_quantity()}, "
        f"{format_count(len(result.rows), 'row')}",
        header=("Column", "Raised", "Lowered", "Replaced"),
        table=[
            (entry.feature, *(f"{n:,}" for n in (entry.raised, entry.lowered, entry.replaced)))
            for entry in totals.changed[:MAX_SUMMARY_ROWS]
        ],
        notes=notes,
    )
