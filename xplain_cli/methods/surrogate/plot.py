"""Figures of surrogates: trees, leaf distributions, terms and fidelity."""

import textwrap
from collections.abc import Iterator

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from msgspec.structs import astuple

from xplain_cli.data.dataset import ExplanationData
from xplain_cli.exceptions import format_list
from xplain_cli.methods.surrogate.fidelity import MIN_R2
from xplain_cli.methods.surrogate.result import Fidelity, SurrogateResult
from xplain_cli.plotting import figures, fonts
from xplain_cli.plotting import terms as term_pictures
from xplain_cli.plotting.figures import NamedFigure
from xplain_cli.plotting.tree import plot_tree
from xplain_cli.results.conditions import format_rule, truncate_clause
from xplain_cli.results.rules import Rule, Spread

_MAX_LEAVES, _MAX_CLASSES = 24, 4
_LABEL_WIDTH, _CATEGORY_LIST_WIDTH = 64, 28
_MARKERS = "os^Dv<"
_KIND_TITLES = {"tree": "Tree", "linear": "Linear", "gam": "GAM"}


def plot_figures(result: SurrogateResult, data: ExplanationData) -> Iterator[NamedFigure]:
    """Yield each surrogate's figures, then the fidelity figure. The first is the main one."""
    for kind_index, fidelity in enumerate(result.comparison):
        plot_kind = _plot_tree_figures if fidelity.kind == "tree" else _plot_term_figures
        for figure_index, (name, figure) in enumerate(plot_kind(result, fidelity)):
            yield name if kind_index or figure_index else "", figure
    yield "fidelity", _plot_fidelity(result)


def _describe_output(result: SurrogateResult) -> str:
    """Name the explained class and unit, including for several classes."""
    noun = result.explains.get_output_noun()
    return result.explains.format_quantity() + (
        f" of each {noun}" if len(result.classes) > 1 else ""
    )


def _describe_fidelity(fidelity: Fidelity) -> str:
    return f"Held-out R² {fidelity.r2:.2f}{'' if fidelity.trusted else '; too poor to trust'}."


def _describe_unmeasured(result: SurrogateResult) -> str:
    names = result.unmeasured_features
    return f" Not measured, being constant in these rows: {format_list(names, 4)}." if names else ""


def _plot_tree_figures(result: SurrogateResult, fidelity: Fidelity) -> Iterator[NamedFigure]:
    subtitle = (
        f"Each box: share of rows | mean {_describe_output(result)}. {_describe_fidelity(fidelity)}"
    )
    subtitle += _describe_unmeasured(result)
    title = "The model, approximated by a tree"
    yield "tree", plot_tree(title, subtitle, result.nodes, result.classes, result.explains.unit)
    yield "leaves", _plot_leaves(result)


def _plot_leaves(result: SurrogateResult) -> Figure:
    rules = sorted(result.rules, key=lambda rule: -rule.coverage)[:_MAX_LEAVES]
    rules.sort(key=lambda rule: rule.prediction, reverse=True)
    labels = [_format_leaf_label(rule) for rule in rules]
    line_count = max(label.count("\n") + 1 for label in labels)
    classes = result.classes[:_MAX_CLASSES]
    omission = f" The {len(rules)} largest leaves." if len(rules) < len(result.rules) else ""
    figure = figures.create_figure(
        "What the model predicts in each leaf",
        f"The model's own {_describe_output(result)}. Boxes hold the middle half of a leaf's "
        f"rows, and whiskers 90%: a wide box is a rule that hides much.{omission}",
        width=8.5 + 1.5 * len(classes),
        height=0.9 + len(rules) * (0.12 + 0.14 * line_count),
    )
    panels = figure.subplots(1, len(classes), sharey=True, squeeze=False)[0]
    for k, (axes, label) in enumerate(zip(panels, classes, strict=True)):
        _plot_boxes(axes, [rule.spread[k] for rule in rules if rule.spread])
        axes.set_xlabel(
            textwrap.fill(result.explains.format_quantity(label), 60 // len(classes) + 5)
        )
    panels[0].set_yticks(range(len(rules)), labels, size=8.5)
    panels[0].set_ylim(len(rules) - 0.4, -0.6)
    return figure


def _format_leaf_label(rule: Rule) -> str:
    """Format a rule. A long one is cut in the middle, since leaves differ in the last clauses."""
    text = format_rule(
        [truncate_clause(clause.text, _CATEGORY_LIST_WIDTH) for clause in rule.conditions]
    )
    text = f"{fonts.truncate_text(text, 3 * _LABEL_WIDTH)} ({rule.coverage:.1%})"
    return "\n".join(figures.wrap_text(text, _LABEL_WIDTH))


def _plot_boxes(axes: Axes, boxes: list[Spread]) -> None:
    """Plot box plots with three artists in total; `Axes.bxp` creates six per box."""
    positions = range(len(boxes))
    low, first, median, third, high = zip(*map(astuple, boxes), strict=True)
    axes.hlines(positions, low, high, color=figures.GRAY)
    axes.hlines(positions, first, third, color=figures.BLUE, linewidth=10, alpha=0.75)
    axes.plot(median, positions, "|", color=figures.TEXT_COLOR, markersize=14, markeredgewidth=1.6)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x")


def _plot_term_figures(result: SurrogateResult, fidelity: Fidelity) -> Iterator[NamedFigure]:
    kind = fidelity.kind
    for label, terms in term_pictures.group_by_class([t for t in result.terms if t.kind == kind]):
        unit = result.explains.replace_unit(result.terms_unit or "").format_quantity(label)
        if kind == "linear":
            figure = term_pictures.plot_weights(
                "The model, approximated by a linear one",
                f"Change in {unit} for one standard deviation of a number, or for a level. "
                f"{_describe_fidelity(fidelity)}{_describe_unmeasured(result)}",
                terms,
            )
        else:
            figure = term_pictures.plot_shapes(
                "The model, approximated by one shape for each column",
                f"What each value adds to the {unit}. {_describe_fidelity(fidelity)}"
                f"{_describe_unmeasured(result)}",
                terms,
            )
        yield kind if len(result.classes) == 1 else f"{kind}-{label}", figure


def _plot_fidelity(result: SurrogateResult) -> Figure:
    panel_count = len(result.comparison) + bool(result.by_depth)
    column_count, row_count = min(panel_count, 2), (panel_count + 1) // 2
    figure = figures.create_figure(
        "How closely the surrogate follows the model",
        f"On {result.held_out_rows:,} held-out rows, in {_describe_output(result)}",
        width=max(4.6 * column_count, 6.5),
        height=3.9 * row_count,
    )
    panels = figure.subplots(row_count, column_count, squeeze=False).ravel()
    for axes, fidelity in zip(panels, result.comparison, strict=False):
        _plot_held_out_points(axes, result, fidelity)
    if result.by_depth:
        _plot_fidelity_by_depth(panels[-1], result)
    return figure


def _plot_held_out_points(axes: Axes, result: SurrogateResult, fidelity: Fidelity) -> None:
    names = figures.truncate_labels([str(points.class_) for points in result.held_out], 20)
    artists = [
        axes.plot(points.model, points.surrogates[fidelity.kind], marker, ms=3, alpha=0.45)[0]
        for points, marker in zip(result.held_out, _MARKERS, strict=False)
    ]
    limits = min(min(p.model) for p in result.held_out), max(max(p.model) for p in result.held_out)
    axes.plot(limits, limits, color=figures.GRAY, linewidth=0.9)
    axes.set(
        title=f"{_KIND_TITLES[fidelity.kind]}. {_describe_fidelity(fidelity)}",
        xlabel="Model",
        ylabel="Surrogate",
    )
    if len(artists) > 1:
        axes.legend(
            artists, names, fontsize=8, markerscale=2, loc="upper left", bbox_to_anchor=(1, 1)
        )


def _plot_fidelity_by_depth(axes: Axes, result: SurrogateResult) -> None:
    depths = [entry.depth for entry in result.by_depth]
    axes.plot(depths, [entry.r2 for entry in result.by_depth], "o-", label="R²")
    if result.fidelity.agreement is not None:
        agreements = [entry.agreement or 0 for entry in result.by_depth]
        axes.plot(depths, agreements, "s-", label="same decision")
    axes.axhline(MIN_R2, color=figures.GRAY, linestyle=":", label="least R² to trust")
    tree_depth = max(node.depth for node in result.nodes)
    axes.axvline(tree_depth, color=figures.GRAY, linestyle="--", label="this tree")
    axes.set(title="Fidelity of the tree against depth", xlabel="Depth", xticks=depths)
    axes.set_ylim(min(0, *(entry.r2 for entry in result.by_depth)), 1.03)
    axes.legend(fontsize=8)
