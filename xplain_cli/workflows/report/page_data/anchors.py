"""The anchors of the table's rows, with each distinct rule stored once."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import UNSET, Struct

from xplain_cli.methods.anchors.result import AnchorCondition, AnchorRow
from xplain_cli.methods.counterfactual.result import Change, CounterfactualRow
from xplain_cli.models.model import Model


class AnchorRule(Struct, rename="camel", frozen=True):
    """One distinct rule, with its precision and coverage."""

    conditions: tuple[str, ...]
    outcome: str
    """What the rule preserves, such as `the decision bad` or `a prediction ≥ 200`."""
    is_found: bool
    precision: float
    coverage: float


class Anchors(Struct, rename="camel"):
    """The distinct rules, and the index of each row's rule."""

    rules: list[AnchorRule]
    indices: list[int]
    """For each row, an index into `rules`. -1 if the row was not searched, and no rule applies."""
    exception_rows: list[int]
    """The rows whose best counterfactual still satisfies their rule."""

    def count_confirmed_rows(self) -> int:
        return sum(index >= 0 and self.rules[index].is_found for index in self.indices)


def build_anchors(
    model: Model,
    candidates: Sequence[Sequence[AnchorRow]],
    reversals: Sequence[CounterfactualRow],
) -> Anchors:
    """Give each row the first of its `candidates` that its reversal violates, or else the first.

    A rule seems to contradict a change that satisfies it and reverses the decision. `reversals` is
    empty if counterfactuals were not searched.
    """
    rule_indices: dict[AnchorRule, int] = {}
    indices, exception_rows = [], []
    for row, entries in enumerate(candidates):
        entry = next(iter(entries), None)
        if entry and reversals and reversals[row].counterfactuals:
            changes = reversals[row].counterfactuals[0].changes
            violated = next((rule for rule in entries if _is_violated(rule, changes)), None)
            if violated is None:
                exception_rows.append(row)
            entry = violated or entry
        indices.append(
            rule_indices.setdefault(_convert_rule(model, entry), len(rule_indices)) if entry else -1
        )
    return Anchors(list(rule_indices), indices, exception_rows)


def _is_violated(rule: AnchorRow, changes: Mapping[str, Change]) -> bool:
    return not all(
        _is_satisfied(condition, changes[condition.feature].to)
        for condition in rule.conditions
        if condition.feature in changes
    )


def _is_satisfied(condition: AnchorCondition, value: Any) -> bool:
    """A date is ISO text in both `condition` and `value`, so it compares in order."""
    if condition.missing is not UNSET or value is None:
        return (value is None) is condition.missing
    if condition.categories is not UNSET:
        return value in condition.categories
    if value in ("inf", "-inf"):  # JSON has no infinity
        value = float(value)
    is_above = condition.low is UNSET or value > condition.low
    return is_above and (condition.high is UNSET or value <= condition.high)


def _convert_rule(model: Model, entry: AnchorRow) -> AnchorRule:
    # The page displays the decisions of these models in other words than `entry.decision`.
    if model.task == "anomaly" or model.output_spec.is_multi_label:
        outcome = "the same decision"
    else:
        outcome = f"{'the decision' if model.classes else 'a prediction'} {entry.decision}"
    return AnchorRule(
        tuple(condition.text for condition in entry.conditions),
        outcome,
        entry.status == "found",
        round(entry.precision.value, 5),
        round(entry.coverage, 6),
    )
