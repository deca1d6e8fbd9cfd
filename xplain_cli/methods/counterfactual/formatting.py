"""Format a counterfactual as a sentence."""

from collections.abc import Sequence

from xplain_cli.data.columns import Column, Floats
from xplain_cli.data.groups import FeatureGroup
from xplain_cli.results.summary import join_with_and
from xplain_cli.stats.distance import mark_differences


def format_counterfactual(
    groups: Sequence[FeatureGroup],
    columns: Sequence[Column],
    old: Floats,
    new: Floats,
    outcome: str,
) -> str:
    """Describe the change from row `old` to row `new`, which differ in `groups`."""
    clauses = [clause for group in groups for clause in _format_changes(group, columns, old, new)]
    return f"If {join_with_and(clauses)}, the prediction would be {outcome}."


def _format_value_pair(column: Column, old: float, new: float) -> tuple[str, str]:
    """Format both values. `new` keeps full precision, since a rounded value might miss the goal."""
    before, after = column.format_value(old), column.format_value(new, 15)
    return column.format_value(old, 15) if before == after else before, after


def _format_changes(
    group: FeatureGroup, columns: Sequence[Column], old: Floats, new: Floats
) -> list[str]:
    if group.is_dummy_encoded(columns):
        changes = [(group.name, group.format_value(old, columns), group.format_value(new, columns))]
    else:
        changed_columns = [j for j in group.column_indices if mark_differences(old[j], new[j])]
        changes = [
            (columns[j].name, *_format_value_pair(columns[j], old[j], new[j]))
            for j in changed_columns
        ]
    return [f"{name} were {after} instead of {before}" for name, before, after in changes]
