"""Rules over binned columns, and their translation into the table's terms."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.methods.anchors.binning import ColumnBins
from xplain_cli.methods.anchors.result import AnchorCondition
from xplain_cli.results.conditions import Condition, format_condition

type BinRange = tuple[int, int, int]
"""A column index, and the first and last code that pass."""
type Rule = tuple[BinRange, ...]
"""A conjunction, in ascending order of distinct columns."""


class Candidate(NamedTuple):
    """A rule, and the index of the decision that it is meant to preserve."""

    rule: Rule
    decision: int


def encode_rows(bins: Sequence[ColumnBins], feature_matrix: Floats) -> Ints:
    """Return the codes of rows × columns, with each column contiguous in memory."""
    dtype = np.min_scalar_type(-max(column_bins.count for column_bins in bins))
    codes = np.empty(feature_matrix.shape, dtype, order="F")
    for j, column_bins in enumerate(bins):
        codes[:, j] = column_bins.encode_values(feature_matrix[:, j])
    return codes


def match_rule(rule: Rule, codes: Ints) -> Bools:
    """Return whether each row of `codes` satisfies `rule`."""
    is_match = np.ones(len(codes), bool)
    for j, first, last in rule:
        column = codes[:, j]
        if first > 0:
            is_match &= column >= first
        is_match &= column <= last
    return is_match


@lru_cache(maxsize=4096)  # the seed of every draw derives from its rule's text
def describe_range(bins: ColumnBins, bin_range: BinRange) -> AnchorCondition:
    """Translate one range of a rule, given the `bins` of its column."""
    j, first, last = bin_range
    column, edges, ordered_count = bins.column, bins.edges, bins.ordered_count
    if first == ordered_count:
        return AnchorCondition(column.name, f"{column.name} is missing", missing=True)
    if column.is_discrete:
        categories = [column.decode_value(value) for value in np.sort(edges[first : last + 1])]
        names = ", ".join(map(str, categories))
        text = f"{column.name} = {names}" if first == last else f"{column.name} in {{{names}}}"
        return AnchorCondition(column.name, text, categories=categories)  # type: ignore[arg-type]
    if first == 0 and last == ordered_count - 1:
        return AnchorCondition(column.name, f"{column.name} is not missing", missing=False)
    codes = np.arange(ordered_count)
    condition = Condition(j, (first <= codes) & (codes <= last), False, edges)
    clause = format_condition(condition, column, has_missing=False)
    (interval,) = clause.ranges or []
    bounds = {"low": interval.above, "high": interval.at_most}
    finite_bounds = {name: bound for name, bound in bounds.items() if bound is not None}
    return AnchorCondition(column.name, clause.text, **finite_bounds)  # type: ignore[arg-type]
