"""The types and helpers that all rules share."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from xplain_cli.data.columns import Bools, Floats
from xplain_cli.data.dataset import RowId
from xplain_cli.results.estimate import Estimate
from xplain_cli.results.summary import format_amount
from xplain_cli.workflows.check.result import MAX_EXAMPLES, CheckOutcome

ROUNDING_TOLERANCE = 1e-12
"""A value that equals its limit, such as 0.24 / 0.3 and 0.8, must pass."""


class RuleEvaluation(NamedTuple):
    """A rule's outcome, with the reasons why a pass would be vacuous."""

    outcome: CheckOutcome
    coverage_gaps: Iterable[str]
    """Evaluated lazily, because a violation is valid regardless."""


type Rule = Callable[[], RuleEvaluation]
"""Constructing a rule validates its options and calling it evaluates it, so errors come early."""


def select_example_ids(ids: Sequence[RowId], scores: Floats | Bools) -> list[RowId]:
    """Return the ids of the rows with the largest positive `scores`."""
    order = np.argsort(-scores.astype(float), kind="stable")[:MAX_EXAMPLES]
    return [ids[row] for row in order.tolist() if scores[row] > 0]


def format_percent(fraction: float) -> str:
    """Format `fraction` with enough digits that a rare flip is not shown as 0%."""
    return f"{100 * fraction:.3g}%"


def format_interval(
    estimate: Estimate, format_value: Callable[[float], str] = format_amount
) -> str:
    """Format as in `0.85 (95% interval 0.83 to 0.87)`."""
    value, low, high = map(format_value, (estimate.value, estimate.low, estimate.high))
    return f"{value} (95% interval {low} to {high})"
