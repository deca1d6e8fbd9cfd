"""The terminal summary of `diff` on images or text."""

from xplain_cli.results.summary import Summary, format_amount, format_count
from xplain_cli.workflows.diff.unstructured.result import ChangedInput, UnstructuredDiffResult

_MAX_TABLE_ROWS, _MAX_LISTED_COUNT = 8, 3


def summarize_result(result: UnstructuredDiffResult) -> Summary:
    """Tabulate the movers, or else the decisions' shares, with notes on flips and accuracy."""
    notes = []
    if result.flips:
        flips = (f"{f.rows:,} from {f.old} to {f.new}" for f in result.flips[:_MAX_LISTED_COUNT])
        notes.append(f"Most frequent flips: {'; '.join(flips)}.")
    if accuracy := result.accuracy:
        notes.append(
            f"Accuracy on {format_count(accuracy.row_count, 'labeled row')}: {accuracy.old:.1%} "
            f"before, {accuracy.new:.1%} now."
        )
    if not result.movers:
        shares = result.decisions[:_MAX_TABLE_ROWS]
        table = [(str(share.decision), f"{share.old:.1%}", f"{share.new:.1%}") for share in shares]
        return Summary(format_title(result), ("Decision", "Old", "New"), table, notes)
    notes.append(f"Old and New are the {result.explains.format_quantity()} of the class.")
    header = (result.input_kind.capitalize(), "Class", "Old", "New", "Similarity", "Changed most")
    rows = list(map(_format_mover, result.movers[:_MAX_TABLE_ROWS]))
    return Summary(format_title(result), header, rows, notes)


def format_title(result: UnstructuredDiffResult) -> str:
    """State the flip rate, or else how many inputs each side has."""
    if result.flip_rate is None:
        return f"{format_count(result.old_rows, result.input_kind)} before, {result.new_rows:,} now"
    return f"{result.flip_rate:.2%} of {format_count(result.paired_rows, result.input_kind)} flip"


def _format_mover(mover: ChangedInput) -> tuple[str, ...]:
    return (
        str(mover.id),
        "" if mover.class_ is None else str(mover.class_),
        format_amount(mover.old_prediction),
        format_amount(mover.new_prediction),
        "" if mover.similarity is None else f"{mover.similarity:.2f}",
        mover.causes[0].feature if mover.causes else "",
    )
