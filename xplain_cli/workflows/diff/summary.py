"""The terminal summary of `diff`."""

from xplain_cli.exceptions import format_list
from xplain_cli.results.summary import Summary, format_amount, format_count
from xplain_cli.workflows.diff.result import DiffResult

_MAX_TABLE_ROWS = 8


def summarize_result(result: DiffResult) -> Summary:
    """Return a table of the largest share shifts, with notes on the flips and the predictions."""
    table = [
        (
            change.feature,
            *("-" if share is None else f"{share:.1%}" for share in result.get_shares(change)),
            result.format_shift(change),
            f"{change.old_rank or '-'} to {change.new_rank or '-'}",
        )
        for change in result.changes[:_MAX_TABLE_ROWS]
    ]
    return Summary(
        title=f"Each column's share of the SHAP values: {result.explains.format_quantity()}",
        header=("Column", "Old", "New", "Shift", "Rank"),
        table=table,
        notes=_make_notes(result),
    )


def _make_notes(result: DiffResult) -> list[str]:
    column_changes = result.column_changes or []
    notes = [change.text for change in column_changes[:_MAX_TABLE_ROWS]]
    if others := [change.feature for change in column_changes[_MAX_TABLE_ROWS:]]:
        notes.append(f"The values of {format_list(others)} changed too.")
    if result.flip_rate is not None:
        flip_texts = "; ".join(
            f"{flip.rows:,} from {flip.old} to {flip.new}" for flip in result.flips[:3]
        )
        rows = format_count(result.paired_rows, "row")
        notes.append(f"{result.flip_rate:.2%} of {rows} flip{flip_texts and ': '}{flip_texts}.")
    else:
        shares = result.decisions[:3]
        notes += [
            f"Decided {entry.decision}: {entry.old:.1%} before, {entry.new:.1%} now."
            for entry in shares
        ]
    if result.old_predictions and result.new_predictions:
        old, new = (
            format_amount(entry.mean) for entry in (result.old_predictions, result.new_predictions)
        )
        notes.append(f"Mean {result.explains.format_quantity()}: {old} before, {new} now.")
    notes += [f"Added: {format_list(result.added)}."] if result.added else []
    notes += [f"Dropped: {format_list(result.dropped)}."] if result.dropped else []
    for mover in result.movers[:1]:
        old, new = format_amount(mover.old_prediction), format_amount(mover.new_prediction)
        cause = mover.main_cause[0]
        notes.append(
            f"Row {mover.id} moved most, from {old} to {new} in "
            f"{result.explains.format_quantity(mover.class_)}, chiefly through {cause}."
        )
    return notes
