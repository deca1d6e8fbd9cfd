"""Per-column constraints from --immutable, --only-up, --only-down, --range and --step."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from xplain_cli.data.columns import SECONDS_PER_DAY, Bools, Column, Floats, to_json_scalar
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.data.groups import resolve_columns, resolve_names
from xplain_cli.exceptions import InputError
from xplain_cli.methods.counterfactual.options import CounterfactualOptions
from xplain_cli.stats.distance import mark_differences


@dataclass
class FeatureConstraint:
    """The permitted directions, range and step size of changes to one column."""

    column: Column
    can_increase: bool = True
    can_decrease: bool = True
    low: float = -math.inf
    high: float = math.inf
    step: float | None = None

    @property
    def is_immutable(self) -> bool:
        return not (self.can_increase or self.can_decrease)

    @property
    def is_unconstrained(self) -> bool:
        """Whether the direction and step size are unrestricted. A range may still apply."""
        return self.can_increase and self.can_decrease and not self.step

    def is_out_of_range(self, values: Floats) -> Bools:
        """Return a mask of the `values` that violate --range. A missing value never does."""
        numbers = self.to_numbers(values)
        return (numbers < self.low) | (numbers > self.high)

    @np.errstate(invalid="ignore")  # an unchanged infinite value gives inf - inf
    def is_change_allowed(self, old: Floats, new: Floats) -> Bools:
        """Return whether `old` may become `new`, elementwise. Equal values are allowed."""
        change = self.to_numbers(new) - self.to_numbers(old)
        is_allowed = np.full(change.shape, self.can_increase and self.can_decrease)
        if self.can_increase != self.can_decrease:
            is_allowed = change > 0 if self.can_increase else change < 0
        if self.step:
            steps = np.where(np.isfinite(old), change, self.to_numbers(new)) / self.step
            is_allowed &= np.abs(steps - np.round(steps)) < 1e-6
        return is_allowed | ~mark_differences(old, new)

    def round_to_steps(
        self, old: Floats, new: Floats, low: Floats | float, high: Floats | float
    ) -> Floats:
        """Round `new` away from `old` to an integer number of steps from `old`.

        A result outside [`low`, `high`] is rounded toward `old` instead, or else equals `old`.
        """
        assert self.step
        start = np.where(np.isfinite(old), old, 0.0)
        steps = np.round((new - start) / self.step, 9)
        direction, steps = np.sign(steps), np.ceil(np.abs(steps))
        rounded_up, rounded_down = (
            start + direction * count * self.step for count in (steps, steps - 1)
        )
        if self.column.kind == "number" and not self.column.is_integer:
            # Remove floating-point error, as in 0.30000000000000004.
            decimals = max(self.column.decimals, -math.floor(math.log10(self.step))) + 4
            rounded_up, rounded_down = rounded_up.round(decimals), rounded_down.round(decimals)
        values = np.where((rounded_up >= low) & (rounded_up <= high), rounded_up, rounded_down)
        is_changed = (np.abs(values - start) > self.step / 2) | ~np.isfinite(old)
        return np.where((values >= low) & (values <= high) & is_changed, values, old)

    def to_numbers(self, values: Floats) -> Floats:
        """Convert `values` to the scale of --range: category codes become their numeric labels."""
        if self.column.kind != "category" or not _has_order(self.column):
            return values
        numbers = np.array([*self.column.categories, np.nan], dtype=float)
        return numbers[np.nan_to_num(values, nan=-1).astype(np.intp)]


def parse_constraints(
    options: CounterfactualOptions, data: ExplanationData, offset_columns: Sequence[int]
) -> list[FeatureConstraint]:
    """Return one constraint per column. `offset_columns` (--exposure, --offset) are immutable."""
    columns = data.columns
    constraints = [FeatureConstraint(column) for column in columns]
    for j in offset_columns:
        constraints[j].can_increase = constraints[j].can_decrease = False
    groups = {group.name: group.column_indices for group in data.groups}
    columns_by_name = groups | {column.name: (j,) for j, column in enumerate(columns)}
    for index in resolve_names(options.immutable, list(columns_by_name), "--immutable"):
        for j in list(columns_by_name.values())[index]:
            constraints[j].can_increase = constraints[j].can_decrease = False
    for j in _find_ordered_columns(options.only_up, columns, "--only-up"):
        constraints[j].can_decrease = False
    for j in _find_ordered_columns(options.only_down, columns, "--only-down"):
        constraints[j].can_increase = False
    for j, text in _iter_assignments(options.range, columns, "--range", "A=LOW:HIGH"):
        bounds = parse_range(text, _parse_timestamp if columns[j].kind == "date" else float)
        if bounds is None:
            raise InputError(
                f"--range: {text!r} is not a range for {columns[j].name!r}. Write LOW:HIGH with "
                "the lower end first; either end may be left out."
            )
        constraints[j].low = max(constraints[j].low, bounds[0])
        constraints[j].high = min(constraints[j].high, bounds[1])
    for j, text in _iter_assignments(options.step, columns, "--step", "A=N"):
        constraints[j].step = _parse_step(text, columns[j])
    if all(constraint.is_immutable for constraint in constraints):
        raise InputError("Every column is immutable, so nothing can change. Relax --immutable.")
    return constraints


def parse_range(
    text: str, parse_bound: Callable[[str], float] = float
) -> tuple[float, float] | None:
    """Parse `LOW:HIGH`, where either bound is optional. Return None if `text` is not a range."""
    try:
        low_text, high_text = (end.strip() for end in text.split(":"))
        low = parse_bound(low_text) if low_text else -math.inf
        high = parse_bound(high_text) if high_text else math.inf
    except ValueError:
        return None
    return (low, high) if low <= high and (math.isfinite(low) or math.isfinite(high)) else None


def _iter_assignments(
    specs: Sequence[str], columns: Sequence[Column], flag: str, syntax: str
) -> Iterator[tuple[int, str]]:
    """Yield (column index, value text) for each `NAMES=VALUE` in `specs`."""
    for spec in specs:
        names, _, text = spec.rpartition("=")
        if not names:
            raise InputError(f"{flag} {spec!r} is not of the form {syntax}. Name the column first.")
        yield from ((j, text) for j in _find_ordered_columns([names], columns, flag))


def _find_ordered_columns(names: Sequence[str], columns: Sequence[Column], flag: str) -> list[int]:
    column_indices = resolve_columns(names, columns, flag)
    if unordered := [columns[j].name for j in column_indices if not _has_order(columns[j])]:
        raise InputError(
            f"{flag}: {unordered[0]!r} is a category, whose values have no order. "
            "Use --immutable to keep it as it is."
        )
    return column_indices


def _has_order(column: Column) -> bool:
    return not any(isinstance(to_json_scalar(category), str) for category in column.categories)


def _parse_step(text: str, column: Column) -> float:
    try:
        step = float(text) * (SECONDS_PER_DAY if column.kind == "date" else 1)
    except ValueError:
        step = math.nan
    if not 0 < step < math.inf:
        raise InputError(f"--step: {text!r} is not a positive number. Write {column.name}=N.")
    if column.kind == "number" and column.is_integer and not step.is_integer():
        raise InputError(
            f"--step: {column.name!r} has integer values, so it needs an integer step; got {text}."
        )
    return step


def _parse_timestamp(date: str) -> float:
    return pd.Timestamp(date).timestamp()
