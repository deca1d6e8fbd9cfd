"""Validation of the `shap` options, and of the precision of estimated values."""

import numpy as np

from xplain_cli.data.groups import resolve_names
from xplain_cli.exceptions import InputError
from xplain_cli.methods.shap.options import ShapOptions
from xplain_cli.results.summary import format_count
from xplain_cli.shapley.explainer import Attribution

_MAX_INTERACTION_VALUES = 100_000_000
_ABSOLUTE_TOLERANCE = 1e-30


def resolve_dependence_features(options: ShapOptions, names: list[str]) -> tuple[str, ...]:
    """Return the feature names that --dependence and --partner select, if they are given."""
    if options.partner is not None and options.dependence in (None, options.partner):
        raise InputError(
            f"--partner {options.partner} requires --dependence with a different column: it colors "
            "the dependence plot of that column."
        )
    selected = []
    for flag, name in (("--dependence", options.dependence), ("--partner", options.partner)):
        if name is not None:
            first, *others = resolve_names([name], names, flag)
            if others:
                raise InputError(
                    f"{flag} takes one column; got {name!r}. Use --dependence A --partner B."
                )
            selected.append(names[first])
    return tuple(selected)


def validate_interaction_size(row_count: int, output_count: int, group_count: int) -> None:
    """Raise InputError if --interactions would exceed `_MAX_INTERACTION_VALUES` values."""
    values_per_row = output_count * group_count**2
    if row_count * values_per_row > _MAX_INTERACTION_VALUES:
        raise InputError(
            f"--interactions would give {row_count * values_per_row:,} values, and the limit is "
            f"{_MAX_INTERACTION_VALUES:,}. Explain fewer rows, as with --sample "
            f"{max(1, _MAX_INTERACTION_VALUES // values_per_row)}, or join columns with --group."
        )


def count_imprecise_rows(attribution: Attribution, precision: float) -> int:
    """Count the rows with a standard error above `precision` times their largest value."""
    if attribution.errors is None:
        return 0
    tolerance = precision * np.abs(attribution.values).max(axis=-1) + _ABSOLUTE_TOLERANCE
    return int((attribution.errors.max(axis=-1) > tolerance).any(axis=-1).sum())


def build_precision_warnings(imprecise_count: int, precision: float) -> list[str]:
    """Return a warning if `imprecise_count` rows did not reach --precision, or else none."""
    if not imprecise_count:
        return []
    return [
        f"{format_count(imprecise_count, 'row')} stopped with a standard error above "
        f"{precision * 100:g}% of the largest value; rows[].errors has each. A smaller --precision "
        "raises the budget, and a smaller --background needs less."
    ]
