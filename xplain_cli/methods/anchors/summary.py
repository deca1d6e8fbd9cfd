"""The terminal summary of the `anchors` command."""

from xplain_cli.methods.anchors.result import AnchorsResult
from xplain_cli.results.summary import Summary, format_count


def summarize_result(result: AnchorsResult) -> Summary:
    """Tabulate the rules that cover most of the batch."""
    summary, notes = result.summary, []
    if summary.mean_coverage is not None:
        notes.append(
            f"On average, an anchor has {summary.mean_conditions:.1f} conditions and covers "
            f"{format_share(summary.mean_coverage)} of the background."
        )
    if summary.not_found:
        notes.append(
            f"No rule reached the precision for {format_count(summary.not_found, 'row')}, whose "
            "status is not_found. A higher --max-conditions or a lower --min-precision may help."
        )
    if any(not rule.conditions for rule in result.rules):
        notes.append(
            "One decision is so frequent that it needs no condition. For a rule that separates "
            "it from the others, raise --min-precision."
        )
    return Summary(
        title=(
            f"Anchors of at least {result.min_precision * 100:g}% precision: found for "
            f"{summary.found:,} of {format_count(result.count_input_rows(), 'row')}"
        ),
        header=("Decision", "Rule", "Precision", "Coverage", "Rows so far"),
        table=[
            (
                str(rule.decision),
                rule.text,
                f"{rule.precision.value:.1%}",
                format_share(rule.coverage),
                f"{rule.cumulative_share:.1%}",
            )
            for rule in result.rules
        ],
        notes=notes,
    )


def format_share(share: float) -> str:
    """Format a coverage as a percentage, so that a small one does not read as zero."""
    return f"{share:.1%}" if share >= 0.001 else f"{share * 100:.2g}%"
