"""Figures of `describe`: coefficients, a tree with decision paths, or pipeline steps."""

import textwrap
from collections.abc import Iterator
from itertools import chain, groupby, islice

from matplotlib.figure import Figure

from xplain_cli.data.dataset import ExplanationData
from xplain_cli.exceptions import join_names
from xplain_cli.methods.describe.plot_terms import plot_coefficients, plot_shape_figures
from xplain_cli.methods.describe.result import DescribeResult, LinearDescription, TreeDescription
from xplain_cli.methods.describe.summary import format_settings, format_title
from xplain_cli.plotting import figures
from xplain_cli.plotting import terms as term_pictures
from xplain_cli.plotting.figures import NamedFigure
from xplain_cli.plotting.tree import plot_tree
from xplain_cli.results.rules import get_node_path
from xplain_cli.results.summary import format_amount

_MAX_STEPS, _MAX_SPLITS = 25, 30


def plot_figures(result: DescribeResult, data: ExplanationData) -> Iterator[NamedFigure]:
    """Yield the model's parameters if they were extracted, and otherwise its steps."""
    parameter_figures: Iterator[NamedFigure] = iter(())
    if result.linear:
        parameter_figures = _plot_coefficient_figures(result, result.linear)
    elif result.tree:
        parameter_figures = _plot_tree_figures(result, result.tree, len(data.plotted_row_indices))
    elif result.additive:
        parameter_figures = plot_shape_figures(result, result.additive)
    if result.coefficients:
        coefficient_figure = ("coefficients", plot_coefficients(result.coefficients))
        parameter_figures = chain(parameter_figures, [coefficient_figure])
    _, main = next(parameter_figures, ("", None))
    yield "", main or _plot_steps(result)
    yield from parameter_figures


def _plot_coefficient_figures(
    result: DescribeResult, linear: LinearDescription
) -> Iterator[NamedFigure]:
    step_description = "one standard deviation" if linear.has_scale else "one unit"
    for label, terms in term_pictures.group_by_class(linear.terms):
        unit = result.explains.format_quantity(label)
        suffix = f"-{label}" if len(result.explained) > 1 else ""
        nonlinear_features = {term.feature for term in terms if term.form == "curve"}
        if linear_terms := [term for term in terms if term.feature not in nonlinear_features]:
            subtitle = f"Change in {unit} for {step_description} of a number, or for a level."
            if result.unmeasured_features:
                subtitle += (
                    " Not measured, being constant in DATA: "
                    f"{join_names(result.unmeasured_features, 4)}."
                )
            yield (
                f"weights{suffix}",
                term_pictures.plot_weights("The model's own weights", subtitle, linear_terms),
            )
        if nonlinear_features:
            nonlinear_terms = [term for term in terms if term.feature in nonlinear_features]
            subtitle = f"Change in {unit} from the column's median."
            heading = "Columns that the model bends before it weighs them"
            yield f"curves{suffix}", term_pictures.plot_shapes(heading, subtitle, nonlinear_terms)


def _plot_tree_figures(
    result: DescribeResult, tree: TreeDescription, plotted_row_count: int
) -> Iterator[NamedFigure]:
    subtitle = f"Each box: share of training rows | {result.explains.format_quantity()}."
    unit = result.explains.unit
    yield "tree", plot_tree("The model's own tree", subtitle, tree.nodes, result.explained, unit)
    entries = (row_entries for _, row_entries in groupby(result.rows, key=lambda row: row.id))
    for row_entries in islice(entries, plotted_row_count):
        row = max(row_entries, key=lambda row: row.prediction)  # the most probable class
        path = [tree.nodes[node_index] for node_index in get_node_path(tree.nodes, row.node)][
            -_MAX_SPLITS:
        ]
        class_index = result.explained.index(row.class_)
        values = [
            node.prediction[class_index] if isinstance(node.prediction, list) else node.prediction
            for node in path
        ]
        labels = [f"{node.condition} ({node.coverage:.1%})" for node in path]
        figure = figures.plot_bar_figure(
            f"The path of row {row.id}",
            f"The {result.explains.format_quantity(row.class_)} after each split, ending at "
            f"{format_amount(row.prediction)}. Brackets: share of training rows.",
            labels,
            values,
        )
        yield f"row-{row.id}", figure


def _plot_steps(result: DescribeResult) -> Figure:
    steps = result.steps[:_MAX_STEPS]
    details = [
        [
            line
            for text in (
                step.columns and f"Takes {join_names(step.columns)}",
                format_settings(step),
            )
            for line in textwrap.wrap(text or "", 105 - 5 * min(step.depth, 8), max_lines=4)
        ]
        for step in steps
    ]
    height = sum(0.36 + 0.17 * len(lines) for lines in details) + 0.1
    classes = f"Classes: {join_names(result.classes)}. " if result.classes else ""
    gives = f"Gives the {result.explains.format_quantity()}. " if result.explained else ""
    figure = figures.create_figure(
        format_title(result), f"{classes}{gives}Its steps, in order:", 8, height
    )
    figure.set_layout_engine("none")
    axes = figure.add_axes((0, 0, 1, height / figure.get_figheight()))
    axes.set(xlim=(0, 8), ylim=(height, 0))
    axes.set_axis_off()
    top = 0.05
    for step, lines in zip(steps, details, strict=True):
        left, bottom = 0.15 + 0.35 * min(step.depth, 8), top + 0.24 + 0.17 * len(lines)
        axes.vlines(left, top, bottom, color=figures.BLUE, linewidth=3)
        axes.text(left + 0.1, top + 0.04, step.type, va="top", weight="bold")
        axes.text(left + 0.1, top + 0.25, "\n".join(lines), va="top", size=8.5)
        top = bottom + 0.12
    return figure
