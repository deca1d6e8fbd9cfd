"""Each row's reasons and counterfactuals, as the text that the page displays.

Results are matched to rows by index, since ids need not be unique.
"""

import re
from collections.abc import Sequence
from itertools import chain
from typing import Any

from xplain_cli.methods.counterfactual.result import (
    Counterfactual,
    CounterfactualResult,
    CounterfactualRow,
)
from xplain_cli.methods.reasons.result import Reason
from xplain_cli.workflows.report.findings import join_names
from xplain_cli.workflows.report.supplements import Reversals

_FINAL_PROBABILITY = re.compile(r"\(([01]\.\d+)\)\.$")


def list_reasons(result: Any, feature_names: Sequence[str]) -> dict[int, list[tuple[int, str]]]:
    """Map each refused row's index to its reasons: an index into `feature_names`, and a text."""
    feature_indices = {name: index for index, name in enumerate(feature_names)}
    row_indices = chain.from_iterable(chunk.row_indices.tolist() for chunk in result.rows.chunks)
    return {
        row_index: [(feature_indices[item.feature], _format_reason(item)) for item in row.reasons]
        for row_index, row in zip(row_indices, result.rows, strict=True)
    }


def _format_reason(reason: Reason) -> str:
    return f"{reason.code}: " * bool(reason.code) + reason.text + " (near-tie)" * reason.near_tie


def merge_reversals(
    result: CounterfactualResult, reversals: Reversals | None
) -> list[CounterfactualRow]:
    """Return the rows of `result`, with its reversal for each that is already at the goal."""
    rows = list(result.rows)
    if reversals:
        for index, row in zip(reversals.row_indices.tolist(), reversals.rows, strict=True):
            if row.status != "already":
                rows[index] = row
    return rows


def list_changes(
    result: CounterfactualResult, reversals: Reversals | None, unit: str
) -> list[list[str]]:
    """Return each row's sentences on what would change its decision, or on why nothing does."""
    max_changes = reversals.max_changes if reversals else None
    return [
        _format_changes(row, unit, max_changes if original.status == "already" else None)
        for original, row in zip(result.rows, merge_reversals(result, reversals), strict=True)
    ]


def _format_changes(row: CounterfactualRow, unit: str, max_changes: int | None) -> list[str]:
    if row.status == "found":
        return [_format_counterfactual(entry, unit) for entry in row.counterfactuals]
    if row.status == "already":
        return [f"The prediction is already {row.desired}."]
    scope = {None: "", 1: " to a single column"}.get(max_changes, f" to {max_changes} columns")
    if row.infeasible:
        return [f"No permitted change{scope} would make the prediction {row.desired}."]
    return [f"No change{scope} was found that would make the prediction {row.desired}."]


def _format_counterfactual(counterfactual: Counterfactual, unit: str) -> str:
    text = counterfactual.text
    if unit == "probability":  # the page displays every probability as a percentage
        text = _FINAL_PROBABILITY.sub(lambda p: f"(probability {100 * float(p[1]):g}%).", text)
    if not counterfactual.breaks:
        return text
    orders = join_names(counterfactual.breaks)
    return f"{text} That is unusual: the reference rows have {orders}."
