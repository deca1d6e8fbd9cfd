"""Changes in the data between two operands, found by the code that `monitor` uses."""

from collections.abc import Sequence

from xplain_cli.data.columns import Column
from xplain_cli.results.column_profile import ColumnProfile
from xplain_cli.workflows.diff.operands import ModelOperand, Operand
from xplain_cli.workflows.diff.result import DataChange, ShareChange
from xplain_cli.workflows.drift.causes import identify_cause
from xplain_cli.workflows.drift.comparison import ColumnComparison
from xplain_cli.workflows.drift.options import DEFAULT_FALSE_ALARM_RATE


def find_column_changes(
    old: Operand, new: Operand, share_changes: Sequence[ShareChange]
) -> list[DataChange] | None:
    """List the columns that changed significantly, or return None if a side has no profiles.

    The first is the one whose SHAP values changed most.
    """
    if isinstance(old, ModelOperand) and isinstance(new, ModelOperand):
        return []  # both have the rows of DATA
    old_profiles = {profile.feature: profile for profile in old.column_profiles}
    if not (old_profiles and (new_profiles := new.column_profiles)):
        return None
    comparisons = [
        _compare_profiles(old_profiles[profile.feature], profile)
        for profile in new_profiles
        if profile.feature in old_profiles and old_profiles[profile.feature].kind == profile.kind
    ]
    changes = []
    for comparison in comparisons:
        if comparison.p_value * len(comparisons) < DEFAULT_FALSE_ALARM_RATE:
            cause = identify_cause(comparison, reference_name="previously")
            name, text = comparison.column.name, f"{cause.text}."
            changes.append(DataChange(name, cause.kind, text, comparison.psi, comparison.p_value))
    effects = _measure_effects(share_changes)
    return sorted(changes, key=lambda change: (-effects.get(change.feature, 0.0), -change.psi))


def _compare_profiles(old: ColumnProfile, new: ColumnProfile) -> ColumnComparison:
    categories = tuple(dict.fromkeys(old.values + new.values)) if new.kind == "category" else ()
    return ColumnComparison(
        Column(new.feature, new.feature, new.kind, categories),
        old.to_distribution(categories),
        new.to_distribution(categories),
    )


def _measure_effects(share_changes: Sequence[ShareChange]) -> dict[str, float]:
    """Return the change of each mean SHAP value, or with several classes that of each share."""
    return {
        change.feature: abs(change.shift)
        if change.old_mean is None or change.new_mean is None
        else abs(change.new_mean - change.old_mean)
        for change in share_changes
    }
