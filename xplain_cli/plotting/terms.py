"""Figures of a linear or additive model's terms."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from xplain_cli.data.columns import Label
from xplain_cli.plotting import figures, fonts
from xplain_cli.results.summary import format_amount
from xplain_cli.results.terms import Term, select_top_terms, sort_by_influence

_MAX_CLASSES, _MAX_PANELS, _MAX_CATEGORIES = 6, 12, 8
_MAX_CATEGORY_LENGTH = 21
_LINE_COLORS = {"missing": figures.ORANGE, "inf": figures.GREEN, "-inf": figures.PINK}


def group_by_class(terms: Sequence[Term]) -> list[tuple[Label | None, list[Term]]]:
    """Group `terms` by class, for the first `_MAX_CLASSES` classes."""
    terms_by_class = defaultdict(list)
    for term in terms:
        terms_by_class[term.class_].append(term)
    return list(terms_by_class.items())[:_MAX_CLASSES]


def plot_weights(title: str, subtitle: str, terms: Sequence[Term]) -> Figure:
    """Plot the effects of the most influential terms as bars."""
    terms = [term for term in terms if term.effect]
    top_terms = select_top_terms(terms, figures.MAX_BARS)
    if len(top_terms) < len(terms):
        subtitle += f" The {len(top_terms)} most influential of {len(terms):,} terms."
    labels = [_format_bar_label(term) for term in top_terms]
    baselines = {f"{term.feature} = {term.against}": None for term in top_terms if term.against}
    if baselines:
        subtitle += f" Levels are compared with {'; '.join(baselines)}."
    figure = figures.create_figure(title, subtitle, height=figures.compute_bars_height(labels))
    axes = figure.subplots()
    figures.plot_bars(axes, labels, [term.effect for term in top_terms], signed=True)
    axes.locator_params(axis="x", nbins=5)
    return figure


def plot_shapes(title: str, subtitle: str, terms: Sequence[Term]) -> Figure:
    """Plot a panel for each of the most influential columns, on a shared y-axis."""
    features = list(dict.fromkeys(term.feature for term in sort_by_influence(terms)))
    if len(features) > _MAX_PANELS:
        subtitle += f" The first {_MAX_PANELS} of {len(features):,} columns."
        del features[_MAX_PANELS:]
    column_count = min(len(features), 3)
    row_count = -(-len(features) // column_count)
    figure = figures.create_figure(title, subtitle, max(3.6 * column_count, 7), 2.7 * row_count)
    panels = figure.subplots(row_count, column_count, sharey=True, squeeze=False).ravel()
    for axes, name, label in zip(panels, features, figures.truncate_labels(features), strict=False):
        axes.set_title(label, weight="bold")
        axes.axhline(0, color=figures.GRAY, linewidth=0.8)
        axes.grid(axis="y")
        axes.tick_params(labelsize=8)
        _plot_shape(axes, [term for term in terms if term.feature == name])
    for axes in panels[len(features) :]:
        axes.set_visible(False)
    return figure


def _format_bar_label(term: Term) -> str:
    if term.form != "slope" or term.weight is None or term.weight == term.effect:
        return term.text
    return f"{term.feature} ({format_amount(term.weight, True)} {term.text.rpartition(', ')[2]})"


def _plot_shape(axes: Axes, terms: Sequence[Term]) -> None:
    curve = next((term for term in terms if term.form == "curve"), None)
    category_terms = [term for term in terms if term.form != "curve"]
    if curve is None:
        if len(category_terms) > _MAX_CATEGORIES:
            axes.set_xlabel(
                f"The {_MAX_CATEGORIES} commonest of {len(category_terms)} levels", size=8
            )
        category_terms = sorted(category_terms, key=lambda term: -(term.share or 0))[
            :_MAX_CATEGORIES
        ]
        category_terms.sort(key=lambda term: term.effect)
        names = [
            "missing" if term.form == "missing" else str(term.level) for term in category_terms
        ]
        colors = [
            figures.POSITIVE_COLOR if term.effect > 0 else figures.NEGATIVE_COLOR
            for term in category_terms
        ]
        axes.bar(
            range(len(category_terms)), [term.effect for term in category_terms], 0.7, color=colors
        )
        labels = [
            fonts.truncate_text(fonts.to_renderable(name), _MAX_CATEGORY_LENGTH) for name in names
        ]
        axes.set_xticks(
            range(len(category_terms)), labels, rotation=35, ha="right", rotation_mode="anchor"
        )
        return
    grid = np.array(curve.grid)
    if grid.dtype.kind == "U":
        grid = pd.to_datetime(grid, format="ISO8601").tz_localize(None).to_numpy()
        axes.tick_params(axis="x", labelrotation=35)
    else:
        axes.locator_params(axis="x", nbins=5)
        if len(grid) > 10:  # outliers must not dominate the axis range
            padding = (grid[-2] - grid[1]) / 3
            low, high = max(grid[0], grid[1] - padding), min(grid[-1], grid[-2] + padding)
            axes.set_xlim(low - padding / 10, high + padding / 10)
    axes.plot(grid, np.array(curve.effects), marker=".", markersize=4)
    for term in category_terms:
        label = "missing" if term.form == "missing" else str(term.level)
        axes.axhline(term.weight or 0, linestyle="--", label=label, color=_LINE_COLORS[label])
        axes.legend(fontsize=8)
