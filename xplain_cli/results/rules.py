"""A single decision tree over the input's columns, and its nodes and rules in results."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from xplain_cli.data.columns import Bools, Column, Floats, Ints, Label
from xplain_cli.results.conditions import Clause, Condition, format_condition, format_rule
from xplain_cli.results.summary import MAX_SUMMARY_ROWS, SummaryTable, format_amount


@dataclass
class Branch:
    """A node with its subtree."""

    prediction: Floats
    """For each of the model's outputs."""
    coverage: float
    condition: Condition | None = None
    children: Sequence[Branch] = ()
    """For the rows that satisfy `condition`, then for the others."""


class Node(Struct, kw_only=True):
    """Nodes are listed parents first, and numbered by their index in that list."""

    parent: int | None
    depth: int
    condition: str
    """The condition that leads here from the parent."""
    coverage: float
    prediction: float | list[float]
    """A list, in the order of `classes`, where several are explained."""
    decision: Label | None = None


class Spread(Struct):
    """The model's own predictions among a rule's rows."""

    p5: float
    p25: float
    median: float
    p75: float
    p95: float


class Rule(Struct, kw_only=True, omit_defaults=True):
    node: int
    text: str
    conditions: list[Clause]
    coverage: float
    prediction: float | list[float]
    decision: Label | None = None
    rows: int | None = None
    spread: list[Spread] | None = None
    """One for each class explained."""


def traverse_tree(root: Branch, feature_matrix: Floats) -> Iterator[tuple[Branch, int, Ints]]:
    """Yield each node in preorder, with its depth and the indices of the rows that reach it."""
    stack: list[tuple[Branch, int, Ints]] = [(root, 0, np.arange(len(feature_matrix)))]
    while stack:
        branch, depth, row_indices = stack.pop()
        yield branch, depth, row_indices
        if branch.condition:
            passes = branch.condition.evaluate_rows(
                feature_matrix[row_indices, branch.condition.column_index]
            )
            stack.append((branch.children[1], depth + 1, row_indices[~passes]))
            stack.append((branch.children[0], depth + 1, row_indices[passes]))


def predict_tree(root: Branch, feature_matrix: Floats) -> Floats:
    """Predict `feature_matrix` (rows × columns). Returns rows × outputs."""
    predictions = np.empty((len(feature_matrix), len(root.prediction)))
    for branch, _, row_indices in traverse_tree(root, feature_matrix):
        if branch.condition is None:
            predictions[row_indices] = branch.prediction
    return predictions


def serialize_tree(
    root: Branch, columns: Sequence[Column], has_missing: Bools, outputs: Sequence[int]
) -> tuple[list[Node], list[Rule]]:
    """Return the nodes in preorder, and a rule for each leaf with at most one clause per column."""
    nodes: list[Node] = []
    rules: list[Rule] = []
    stack: list[tuple[Branch, int | None, dict[int, tuple[Condition, Clause]], str]]
    stack = [(root, None, {}, "all rows")]
    while stack:
        branch, parent, path_conditions, text = stack.pop()
        values = branch.prediction[list(outputs)].tolist()
        node = Node(
            parent=parent,
            depth=0 if parent is None else nodes[parent].depth + 1,
            condition=text,
            coverage=branch.coverage,
            prediction=values if len(values) > 1 else values[0],
        )
        nodes.append(node)
        if branch.condition is None:
            rules.append(
                _build_rule(
                    len(nodes) - 1, node, [clause for _, clause in path_conditions.values()]
                )
            )
            continue
        column_index = branch.condition.column_index
        for child, condition in zip(
            branch.children[::-1], (~branch.condition, branch.condition), strict=True
        ):
            narrowed = (
                path_conditions[column_index][0] & condition
                if column_index in path_conditions
                else condition
            )
            clause = format_condition(
                narrowed, columns[column_index], bool(has_missing[column_index])
            )
            stack.append(
                (
                    child,
                    len(nodes) - 1,
                    path_conditions | {column_index: (narrowed, clause)},
                    clause.text,
                )
            )
    return nodes, rules


def _build_rule(node_index: int, node: Node, clauses: list[Clause]) -> Rule:
    return Rule(
        node=node_index,
        text=format_rule([clause.text for clause in clauses]),
        conditions=clauses,
        coverage=node.coverage,
        prediction=node.prediction,
    )


def format_prediction(item: Node | Rule, classes: Sequence[Label | None], unit: str) -> str:
    """Format a prediction: of several classes the most probable, of several outputs the first 3."""
    if not isinstance(item.prediction, list):
        amount = format_amount(item.prediction)
        return amount if item.decision is None else f"{amount} → {item.decision}"
    if unit in ("value", "log"):
        ellipsis = ", …" if len(item.prediction) > 3 else ""
        return ", ".join(map(format_amount, item.prediction[:3])) + ellipsis
    class_index = int(np.argmax(item.prediction))
    return f"{classes[class_index]} {format_amount(item.prediction[class_index])}"


def build_rules_table(
    rules: Sequence[Rule], classes: Sequence[Label | None], unit: str
) -> SummaryTable:
    """Return the header and rows of a summary of the rules with the most coverage."""
    top_rules = sorted(rules, key=lambda rule: -rule.coverage)[:MAX_SUMMARY_ROWS]
    rows = [
        (rule.text, f"{rule.coverage:.1%}", format_prediction(rule, classes, unit))
        for rule in top_rules
    ]
    return ("Rule", "Coverage", "Prediction"), rows


def get_node_path(nodes: Sequence[Node], node_index: int) -> list[int]:
    """Return the indices of the nodes from the root to `node_index`."""
    path = [node_index]
    while (parent := nodes[path[-1]].parent) is not None:
        path.append(parent)
    return path[::-1]
