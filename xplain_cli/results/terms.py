"""The terms of a linear or additive model, in the input's own units."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Literal

import numpy as np
from msgspec import Struct, field

from xplain_cli.data.columns import SECONDS_PER_DAY, Column, Floats, Label, Value
from xplain_cli.results.summary import (
    MAX_SUMMARY_ROWS,
    SummaryTable,
    build_summary_table,
    format_amount,
)
from xplain_cli.stats.weights import select_weights


class Term(Struct, kw_only=True, omit_defaults=True):
    """A row's output is the intercept plus, for each column, the one term that applies to it.

    `slope`: `weight` times the value, a date counting as days since 1970. `level` and `missing`:
    `weight` itself; an infinite number is a level. `curve`: `effects`, interpolated over `grid`.
    """

    feature: str
    form: Literal["slope", "level", "missing", "curve"]
    text: str
    effect: float
    """A magnitude comparable among terms: a slope's over one standard deviation, a curve's from its
    lowest to its highest point, and a missing value's against a typical value."""
    class_: Label | None = field(default=None, name="class")
    kind: str | None = None
    """The surrogate that the term belongs to."""
    weight: float | None = None
    odds_ratio: float | None = None
    level: Value = None
    against: str | None = None
    """The value that this level, or being missing, is compared with."""
    share: float | None = None
    """The fraction of rows with this level, binary or missing value. Null without rows."""
    grid: list[Value] | None = None
    effects: list[float] | None = None

    @property
    def step(self) -> float:
        """The effect of one more unit, or of a category or missing value against the baseline."""
        return self.effect if self.form != "slope" or self.weight is None else self.weight

    @property
    def influence(self) -> float:
        """The standard deviation of the term's contribution, which discounts rare categories."""
        return abs(self.effect) * (
            1 if self.share is None else math.sqrt(self.share * (1 - self.share))
        )


def make_slope_term(column: Column, coefficient: float, std: float | None) -> Term:
    """Build a slope's term. Its effect is per `std`, or per unit if `std` is None."""
    if column.is_binary:
        text = f"{column.name} = {column.format_value(1)}"
        return Term(
            feature=column.name, form="slope", text=text, effect=coefficient, weight=coefficient
        )
    is_date = column.kind == "date"
    weight = coefficient * (SECONDS_PER_DAY if is_date else 1)
    return Term(
        feature=column.name,
        form="slope",
        text=f"{column.name}, per {'day' if is_date else 'unit'}",
        effect=weight if std is None else coefficient * std,
        weight=weight,
    )


def make_category_term(
    column: Column, feature_value: float, weight: float, typical_weight: float = 0.0
) -> Term:
    """Build the term of a category or of NaN. Its effect is relative to `typical_weight`."""
    is_missing = math.isnan(feature_value)
    operator = "is" if is_missing else "="
    return Term(
        feature=column.name,
        form="missing" if is_missing else "level",
        text=f"{column.name} {operator} {column.format_value(feature_value)}",
        effect=weight - typical_weight,
        weight=weight,
        level=column.decode_value(feature_value),
    )


def make_category_terms(
    column: Column, feature_values: Sequence[float], weights: Sequence[float], baseline: float
) -> list[Term]:
    """Build the terms of a categorical column. `baseline` is one of `feature_values`."""
    terms = [
        make_category_term(column, *pair) for pair in zip(feature_values, weights, strict=True)
    ]
    for term in terms:
        if term.level != column.decode_value(baseline):
            term.against = column.format_value(baseline)
    return terms


def assign_fractions(
    terms: Sequence[Term], column: Column, feature_values: Floats, weights: Floats | None
) -> None:
    """Set `share` on one column's terms: the weighted fraction of `feature_values` (rows)."""
    is_counted = slice(None) if column.is_discrete else ~np.isfinite(feature_values)
    values, indices = np.unique(feature_values[is_counted], return_inverse=True)
    counts = np.bincount(indices, select_weights(weights, is_counted))
    fractions = counts / (len(feature_values) if weights is None else weights.sum())
    fraction_by_value = dict(zip(map(column.decode_value, values), fractions.tolist(), strict=True))
    for term in terms:
        if term.form in ("level", "missing"):
            term.share = fraction_by_value.get(term.level, 0.0)
        elif column.is_binary:
            term.share = fraction_by_value.get(column.decode_value(1), 0.0)


def make_curve_term(column: Column, grid: Sequence[float], effects: list[float]) -> Term:
    """Build the term of a curve, with `effects` at the encoded values in `grid`."""
    return Term(
        feature=column.name,
        form="curve",
        text=f"{column.name}, curve",
        effect=max(effects) - min(effects),
        grid=[column.decode_value(value) for value in grid],
        effects=effects,
    )


def compute_odds_ratio(log_odds: float) -> float | None:
    """Return exp(`log_odds`), or None if it would overflow."""
    return math.exp(log_odds) if log_odds < 700 else None


def sort_by_effect(terms: Sequence[Term]) -> list[Term]:
    """Return `terms` in descending order of their absolute effect."""
    return sorted(terms, key=lambda term: -abs(term.effect))


def sort_by_influence(terms: Sequence[Term]) -> list[Term]:
    """Return `terms` in descending order of their influence."""
    return sorted(terms, key=lambda term: -term.influence)


def select_top_terms(terms: Sequence[Term], max_count: int) -> list[Term]:
    """Select the most influential terms, sorted by effect.

    A column takes at most a third of `max_count` while other columns have terms left.
    """
    counts: Counter[str] = Counter()
    preferred: list[Term] = []
    overflow: list[Term] = []
    for term in sort_by_influence(terms):
        counts[term.feature] += 1
        (preferred if counts[term.feature] <= max_count // 3 else overflow).append(term)
    return sort_by_effect((preferred + overflow)[:max_count])


def build_terms_table(terms: Sequence[Term]) -> SummaryTable:
    """Return the header and rows of a summary of the top terms, without empty columns."""

    def format_optional(value: float | None, signed: bool) -> str:
        return "" if value is None else format_amount(value, signed)

    top_terms = select_top_terms([term for term in terms if term.effect] or terms, MAX_SUMMARY_ROWS)
    has_several_classes = len({term.class_ for term in terms}) > 1
    table = {
        "Term": [term.text for term in top_terms],
        "Against": [term.against or "" for term in top_terms],
        "Class": [str(term.class_) if has_several_classes else "" for term in top_terms],
        "Weight": [format_optional(term.weight, True) for term in top_terms],
        "Odds ratio": [f"{term.odds_ratio:.5g}" if term.odds_ratio else "" for term in top_terms],
        "Effect": [format_optional(term.effect, term.form != "curve") for term in top_terms],
    }
    return build_summary_table(table)
