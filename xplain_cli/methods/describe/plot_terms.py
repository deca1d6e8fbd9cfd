"""Figures of the terms that a model stores: coefficients with intervals, and shape functions."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from xplain_cli.data.columns import Ints, format_number
from xplain_cli.methods.describe.result import (
    AdditiveDescription,
    DescribeResult,
    ShapeAxis,
    ShapeFunction,
)
from xplain_cli.models.fitted_terms import Coefficient
from xplain_cli.plotting import figures, fonts
from xplain_cli.plotting.figures import NamedFigure
from xplain_cli.results.summary import format_amount

_MAX_CLASSES, _MAX_PANELS, _MAX_PAIR_PANELS, _MAX_CATEGORIES = 6, 12, 6, 10
_MAX_LABEL_LENGTH, _TICK_COUNT = 18, 5
_COLOR_MAP = LinearSegmentedColormap.from_list(
    "signed", [figures.NEGATIVE_COLOR, "white", figures.POSITIVE_COLOR]
)


def plot_coefficients(coefficients: Sequence[Coefficient]) -> Figure:
    """Plot the most significant coefficients, without the intercept, and their intervals."""
    slopes = [entry for entry in coefficients if not entry.is_intercept]
    top = sorted(slopes, key=lambda entry: -entry.strength)[: figures.MAX_BARS]
    has_several_classes = len({entry.class_ for entry in slopes}) > 1
    labels = [f"{e.name} ({e.class_})" if has_several_classes else e.name for e in top]
    label = None if has_several_classes else top[0].class_
    of_class = "" if label is None else f" of class {label}"
    subtitle = f"Change in the linear predictor{of_class} for one unit of each design column."
    if any(entry.low is not None for entry in top):
        subtitle += " Lines are 95% confidence intervals; the most significant come first."
    if len(top) < len(slopes):
        subtitle += f" {len(top)} of {len(slopes):,} coefficients."
    figure = figures.create_figure(
        "The model's own coefficients", subtitle, height=figures.compute_bars_height(labels)
    )
    errors = [
        (0, 0) if e.low is None or e.high is None else (e.value - e.low, e.high - e.value)
        for e in top
    ]
    values = [entry.value for entry in top]
    figures.plot_bars(figure.subplots(), labels, values, np.abs(errors).T, signed=True)
    return figure


def plot_shape_figures(
    result: DescribeResult, additive: AdditiveDescription
) -> Iterator[NamedFigure]:
    """Yield, for each class, a figure of the main effects and one of the pairs."""
    for label in result.explained[:_MAX_CLASSES]:
        quantity = result.explains.format_quantity(label)
        suffix = f"-{label}" if len(result.explained) > 1 else ""
        shapes = [shape for shape in additive.shapes if shape.class_ == label]
        if main_effects := [shape for shape in shapes if len(shape.axes) == 1]:
            subtitle = f"What each column adds to the {quantity}."
            if any(any(shape.standard_deviations or ()) for shape in main_effects):
                subtitle += " Bands and lines span one standard deviation among the bagged models."
            figure, panels = _create_panels("shape functions", subtitle, main_effects, _MAX_PANELS)
            for axes, shape in zip(panels, main_effects, strict=False):
                if axes is not panels[0]:
                    axes.sharey(panels[0])
                _plot_main_effect(axes, shape)
            yield f"shapes{suffix}", figure
        if pairs := [shape for shape in shapes if len(shape.axes) == 2]:
            subtitle = (
                f"What each pair adds to the {quantity}, beyond its columns' shape functions. "
                "Each cell is a bin, so numeric axes are not linear."
            )
            figure, panels = _create_panels("pairs", subtitle, pairs, _MAX_PAIR_PANELS)
            for axes, shape in zip(panels, pairs, strict=False):
                _plot_pair(figure, axes, shape)
            yield f"pairs{suffix}", figure


def _create_panels(
    subject: str, subtitle: str, shapes: Sequence[ShapeFunction], max_count: int
) -> tuple[Figure, list[Axes]]:
    panel_count = min(len(shapes), max_count)
    if panel_count < len(shapes):
        subtitle += f" The {panel_count} most important of {len(shapes):,}."
    column_count = min(panel_count, 3)
    row_count = -(-panel_count // column_count)
    figure = figures.create_figure(
        f"The model's own {subject}", subtitle, max(3.8 * column_count, 7), 2.9 * row_count
    )
    panels = [figure.add_subplot(row_count, column_count, n + 1) for n in range(panel_count)]
    for axes in panels:
        axes.tick_params(labelsize=8)
        axes.use_sticky_edges = False
    return figure, panels


def _plot_main_effect(axes: Axes, shape: ShapeFunction) -> None:
    (axis,) = shape.axes
    scores = np.array(shape.scores)
    deviations = np.array(shape.standard_deviations or np.zeros(len(scores)))
    axes.set_title(figures.truncate_labels([axis.feature])[0], weight="bold")
    axes.axhline(0, color=figures.GRAY, linewidth=0.8)
    axes.grid(axis="y")
    if axis.edges is None:
        bins = _select_bins(axis)
        colors = np.where(scores[bins] > 0, figures.POSITIVE_COLOR, figures.NEGATIVE_COLOR)
        axes.bar(range(len(bins)), scores[bins], 0.7, color=colors, yerr=deviations[bins])
        axes.set_xticks(*_list_ticks(axis, bins), rotation=35, ha="right", rotation_mode="anchor")
        if (level_count := len(axis.levels or ())) > _MAX_CATEGORIES:
            axes.set_xlabel(f"The {_MAX_CATEGORIES} commonest of {level_count} levels", size=8)
        return
    low, high = (scores - deviations)[1:-1], (scores + deviations)[1:-1]
    axes.stairs(high, axis.edges, baseline=low, fill=True, color=figures.BLUE, alpha=0.2)
    axes.stairs(scores[1:-1], axis.edges, baseline=None, color=figures.BLUE, linewidth=1.5)
    axes.locator_params(axis="x", nbins=_TICK_COUNT)
    if axis.shares[0]:
        label = f"missing: {format_amount(scores[0], True)}"
        axes.axhline(scores[0], linestyle="--", color=figures.ORANGE, label=label)
        axes.legend(fontsize=8)


def _plot_pair(figure: Figure, axes: Axes, shape: ShapeFunction) -> None:
    x_axis, y_axis = shape.axes
    x_bins, y_bins = _select_bins(x_axis), _select_bins(y_axis)
    scores = np.array(shape.scores)[np.ix_(x_bins, y_bins)].T
    limit = np.abs(scores).max() or 1.0
    image = axes.imshow(scores, _COLOR_MAP, aspect="auto", origin="lower", vmin=-limit, vmax=limit)
    figure.colorbar(image, ax=axes).ax.tick_params(labelsize=8)
    axes.margins(0)
    axes.set_xticks(*_list_ticks(x_axis, x_bins), rotation=35, ha="right", rotation_mode="anchor")
    axes.set_yticks(*_list_ticks(y_axis, y_bins))
    x_label, y_label = figures.truncate_labels([x_axis.feature, y_axis.feature], 30)
    axes.set(xlabel=x_label, ylabel=y_label)


def _select_bins(axis: ShapeAxis) -> Ints:
    """Return the bins to plot: all of a number's, or the commonest categories; and missing."""
    bins = np.arange(1, len(axis.shares) - 1)
    if axis.edges is None:
        bins = np.sort(bins[np.argsort(-np.array(axis.shares)[bins])[:_MAX_CATEGORIES]])
    return np.r_[0, bins] if axis.shares[0] else bins


def _list_ticks(axis: ShapeAxis, bins: Ints) -> tuple[list[float], list[str]]:
    """Return tick positions and labels, for an axis that has one unit for each of `bins`."""
    start = int(bins[0] == 0)
    ticks: dict[float, str] = {0: "missing"} if start else {}
    if axis.edges is None:
        for position, index in enumerate(bins[start:], start):
            text = fonts.to_renderable(", ".join(map(str, (axis.levels or [])[index - 1])))
            ticks[position] = fonts.truncate_text(text, _MAX_LABEL_LENGTH)
    else:
        edge_indices = np.unique(np.linspace(0, len(axis.edges) - 1, _TICK_COUNT).round())
        for index in edge_indices[start:].astype(int).tolist():
            ticks[start + index - 0.5] = format_number(axis.edges[index], 4)
    return list(ticks), list(ticks.values())
