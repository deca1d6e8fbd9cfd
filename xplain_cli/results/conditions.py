"""Conditions on one column, and their text in the input's own units and labels."""

import math
from dataclasses import dataclass, field

import numpy as np
from msgspec import Struct

from xplain_cli.data.columns import Bools, Column, Floats, Value, format_number

_MAX_LISTED_CATEGORIES = 12
_MAX_ALWAYS_LISTED_CATEGORIES = 4


@dataclass(frozen=True)
class Condition:
    """A set of values of the column at `column_index`."""

    column_index: int
    passing_mask: Bools
    """Whether each category passes, or each interval between `thresholds`."""
    includes_missing: bool
    thresholds: Floats = field(default_factory=lambda: np.zeros(0))
    """Ascending. A threshold belongs to the interval below it."""

    @classmethod
    def from_categories(
        cls, column_index: int, passing_mask: Bools, includes_missing: bool
    ) -> Condition:
        return cls(
            column_index, passing_mask, includes_missing, np.arange(len(passing_mask) - 1) + 0.5
        )

    def evaluate_rows(self, feature_values: Floats) -> Bools:
        """Return whether each of `feature_values` (rows) satisfies the condition."""
        return np.where(
            np.isnan(feature_values),
            self.includes_missing,
            self.passing_mask[self.thresholds.searchsorted(feature_values)],
        )

    def __invert__(self) -> Condition:
        return Condition(
            self.column_index, ~self.passing_mask, not self.includes_missing, self.thresholds
        )

    def __and__(self, other: Condition) -> Condition:
        thresholds = np.union1d(self.thresholds, other.thresholds)
        upper_bounds = np.append(thresholds, np.inf)
        passing_mask = self.evaluate_rows(upper_bounds) & other.evaluate_rows(upper_bounds)
        return Condition(
            self.column_index,
            passing_mask,
            self.includes_missing and other.includes_missing,
            thresholds,
        )

    def get_intervals(self) -> list[tuple[float, float]]:
        """Return the maximal intervals `(low, high]` that satisfy the condition."""
        bounds = [-math.inf, *self.thresholds.tolist(), math.inf]
        passes = [False, *self.passing_mask.tolist(), False]
        edges = [bound for k, bound in enumerate(bounds) if passes[k] != passes[k + 1]]
        return list(zip(edges[::2], edges[1::2], strict=True))


class Range(Struct):
    """An interval. A null bound is unbounded."""

    above: Value
    at_most: Value


class Clause(Struct, omit_defaults=True):
    """A condition on one column, as text and as data."""

    feature: str
    text: str
    missing: bool
    """Whether a missing value passes."""
    levels: list[Value] | None = None
    ranges: list[Range] | None = None


def format_condition(condition: Condition, column: Column, has_missing: bool) -> Clause:
    """Build the Clause. It mentions missing values if `has_missing`, or if only they matter."""
    clause = Clause(column.name, "", condition.includes_missing)
    if column.is_discrete:
        codes = np.arange(2.0 if column.is_binary else len(column.categories))
        passes = condition.evaluate_rows(codes)
        clause.levels = [column.decode_value(code) for code in codes[passes]]
        clause.text = _format_categories(column, passes)
    else:
        passes, intervals = condition.passing_mask, condition.get_intervals()
        clause.ranges = [
            Range(*(_decode_bound(column, bound) for bound in bounds)) for bounds in intervals
        ]
        clause.text = " or ".join(
            _format_range(column.name, interval) for interval in clause.ranges
        )
    if not passes.any():
        clause.text = (
            f"{column.name} is {'missing' if condition.includes_missing else 'any other value'}"
        )
    elif passes.all():
        clause.text = (
            f"{column.name} is {'anything' if condition.includes_missing else 'not missing'}"
        )
    elif has_missing and column.is_discrete and not _should_list_passing(passes):
        clause.text += f" {'or is' if condition.includes_missing else 'and is not'} missing"
    elif has_missing and condition.includes_missing:
        clause.text += " or missing"
    return clause


def format_rule(texts: list[str]) -> str:
    """Join clauses, as in `Home in {rent, other} and (Income ≤ 93 or missing)`."""
    operands = [f"({text})" if " or " in text and len(texts) > 1 else text for text in texts]
    return " and ".join(operands) or "every row"


def truncate_clause(text: str, max_length: int) -> str:
    """Truncate the set of categories in a clause's text to about `max_length` characters."""
    prefix, _, remainder = text.partition(" in {")
    categories, _, suffix = remainder.rpartition("}")
    if len(categories) <= max_length:
        return text
    truncated = categories[: max_length + 2].rpartition(", ")[0] or categories[:max_length]
    return f"{prefix} in {{{truncated}, …}}{suffix}"


def find_shortest_decimal(low: float, high: float) -> float:
    """Return the number in `[low, high)` that has the fewest digits."""
    if low <= 0 < high:
        return 0.0
    min_decimals = -math.ceil(math.log10(max(abs(low), abs(high))))
    for decimals in range(min_decimals, min_decimals + 16):
        for candidate in (round((low + high) / 2, decimals), round(low, decimals)):
            if low <= candidate < high:
                return candidate
    return low


def _decode_bound(column: Column, bound: float) -> Value:
    return None if math.isinf(bound) else column.decode_value(bound)


def _format_range(name: str, interval: Range) -> str:
    (low, includes_low), (high, excludes_high) = (
        _format_bound(interval.above),
        _format_bound(interval.at_most),
    )
    if high is None:
        return f"{name} {'≥' if includes_low else '>'} {low}"
    prefix = "" if low is None else f"{low} {'≤' if includes_low else '<'} "
    return f"{prefix}{name} {'<' if excludes_high else '≤'} {high}"


def _format_bound(bound: Value) -> tuple[str | None, bool]:
    """Return its text, and whether it is one ulp below that: `≤ 55.99999999999999` reads `< 56`."""
    if bound is None or isinstance(bound, str):
        return bound, False
    next_float = math.nextafter(bound, math.inf)
    is_just_below = bound != 0 and float(f"{next_float:.15g}") == next_float
    # With fewer digits, a row next to the threshold could appear to be on its other side.
    return format_number(next_float if is_just_below else bound, 15), is_just_below


def _should_list_passing(passes: Bools) -> bool:
    """Whether to list the categories that pass, rather than the fewer that fail."""
    return int(passes.sum()) <= max(len(passes) // 2, _MAX_ALWAYS_LISTED_CATEGORIES)


def _format_categories(column: Column, passes: Bools) -> str:
    lists_passing = _should_list_passing(passes)
    codes = np.flatnonzero(passes == lists_passing)
    if len(codes) == 1:
        return f"{column.name} {'=' if lists_passing else '≠'} {column.format_value(codes[0])}"
    texts = [column.format_value(code) for code in codes[:_MAX_LISTED_CATEGORIES]]
    if len(codes) > len(texts):
        texts.append(f"… {len(codes) - len(texts):,} more")
    return f"{column.name} {'in' if lists_passing else 'not in'} {{{', '.join(texts)}}}"
