"""Terminal summary of `describe`."""

from collections import Counter
from collections.abc import Sequence

from xplain_cli.exceptions import join_names
from xplain_cli.methods.describe.result import DescribeResult, LinearDescription, ShapeFunction
from xplain_cli.models.fitted_terms import Coefficient
from xplain_cli.models.introspection import Step
from xplain_cli.results.rules import build_rules_table
from xplain_cli.results.summary import (
    Summary,
    SummaryTable,
    build_summary_table,
    format_amount,
    format_count,
)
from xplain_cli.results.terms import build_terms_table

_MAX_STEPS, _MAX_TERMS = 20, 10
_KIND_DESCRIPTIONS = {
    "number": "numeric",
    "category": "categorical",
    "date": "of dates",
    None: "of any kind",
}

"""A header and its rows."""


def summarize_result(result: DescribeResult) -> Summary:
    """Tabulate the model's terms or rules, or else its steps."""
    notes = _list_properties(result)
    header: Sequence[str] = ("Step", "Takes", "Settings")
    table: Sequence[Sequence[str]] = [
        ("  " * step.depth + step.type, join_names(step.columns or []), format_settings(step))
        for step in result.steps[:_MAX_STEPS]
    ]
    if len(result.steps) > 1 and (result.linear or result.tree):
        notes.insert(0, f"Steps: {join_names([step.type for step in result.steps], _MAX_STEPS)}.")
    if result.coefficients:
        header, table = _tabulate_coefficients(result.coefficients)
        notes.append(f"Coefficients are per unit of a design column. {_format_fit(result)}".strip())
    elif result.additive:
        header, table = _tabulate_shapes(result.additive.shapes)
        notes.append(
            f"Importance is the mean absolute {result.explains.format_quantity()} that a term adds "
            f"to a training row. There are {format_count(len(result.additive.shapes), 'term')}."
        )
    elif result.linear:
        header, table = build_terms_table(result.linear.terms)
        notes.append(_describe_coefficients(result, result.linear))
    elif result.tree:
        header, table = build_rules_table(result.tree.rules, result.explained, result.explains.unit)
        notes.append(
            f"Predictions are the {result.explains.format_quantity()}; coverage is of "
            f"{result.tree.coverage_of} rows."
        )
        notes += [f"Row {row.id}: {' → '.join(row.path) or 'no split'}." for row in result.rows[:1]]
    elif result.input_kind:
        notes.append("`xplain layers` lists every layer, with the shape of its output.")
    else:
        notes.append("For an account in the table's columns, try `xplain surrogate`.")
    return Summary(format_title(result), header, table, notes)


def format_title(result: DescribeResult) -> str:
    """Name the estimator, its task and its number of columns."""
    task = {"anomaly": "anomaly detection", None: "predictions"}.get(result.task, result.task)
    if result.multi_label:
        task = "multi-label classification"
    columns = f" from {format_count(len(result.columns), 'column')}" if result.columns else ""
    inputs = f" from {result.input_kind}s" if result.input_kind else columns
    return f"{result.model}: {task}{inputs}"


def format_settings(step: Step) -> str:
    """Format a step's non-default parameters as `name=value` pairs."""
    return ", ".join(f"{name}={value}" for name, value in step.settings.items())


def _format_fit(result: DescribeResult) -> str:
    settings = format_settings(result.steps[-1])
    return f"Settings: {settings}." if settings else ""


def _tabulate_coefficients(coefficients: Sequence[Coefficient]) -> SummaryTable:
    top = sorted(coefficients, key=lambda entry: -entry.strength)[:_MAX_TERMS]
    return build_summary_table(
        {
            "Term": [entry.name for entry in top],
            "Class": ["" if entry.class_ is None else str(entry.class_) for entry in top],
            "Coefficient": [format_amount(entry.value, True) for entry in top],
            "95% interval": [
                ""
                if entry.low is None or entry.high is None
                else f"{format_amount(entry.low)} to {format_amount(entry.high)}"
                for entry in top
            ],
            "p": ["" if entry.p_value is None else f"{entry.p_value:.2g}" for entry in top],
        }
    )


def _tabulate_shapes(shapes: Sequence[ShapeFunction]) -> SummaryTable:
    top = shapes[:_MAX_TERMS]
    return build_summary_table(
        {
            "Term": [shape.text for shape in top],
            "Class": ["" if shape.class_ is None else str(shape.class_) for shape in top],
            "Importance": [format_amount(shape.importance) for shape in top],
        }
    )


def _list_properties(result: DescribeResult) -> list[str]:
    kinds = Counter(_KIND_DESCRIPTIONS[column.kind] for column in result.columns)
    counts = ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common())
    size = result.size
    properties = {
        "Columns": f"{join_names(result.features)} ({counts})" if counts else "",
        "Classes": join_names(result.classes),
        "Size": f"{format_count(size.trees, 'tree')}, "
        f"{format_count(size.leaves - size.trees, 'split')}"
        if size
        else "",
        "Libraries here": ", ".join(" ".join(pair) for pair in result.libraries.items()),
    }
    return [f"{name}: {text}." for name, text in properties.items() if text]


def _describe_coefficients(result: DescribeResult, linear: LinearDescription) -> str:
    note = f"Weights are in {result.explains.format_quantity()}, per unit of the CSV."
    if linear.has_scale:
        note += " A slope's effect is per standard deviation."
    if linear.odds_against is not None:
        note += f" Odds are against class {linear.odds_against}."
    return note
