"""The measures of each attribute's groups, and its gap beside its proxies."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from xplain_cli.methods.fairness.result import MIN_GROUP_ROWS, Attribute, FairnessResult, Group
from xplain_cli.methods.fairness.summary import (
    MEASURE_TITLES,
    describe_gap,
    describe_outcome,
    format_estimate,
    list_measures,
    select_largest_groups,
)
from xplain_cli.plotting import figures
from xplain_cli.plotting.figures import NamedFigure
from xplain_cli.results.plot_data import PlotData

_MAX_GROUPS, _MAX_PANELS, _MAX_GAP_FEATURES, _MAX_ADDED_PROXIES = 24, 5, 12, 3


def plot_figures(result: FairnessResult, plot_data: PlotData) -> Iterator[NamedFigure]:
    """Yield two figures for each attribute. The first attribute's groups are the main figure."""
    for number, attribute in enumerate(result.attributes, 1):
        name = f"{number}-{attribute.feature}"  # distinct names can have one sanitized form
        yield f"groups-{name}" if number > 1 else "", _plot_groups(result, attribute)
        if attribute.gap:
            yield f"gap-{name}", _plot_gap(result, attribute)


def _plot_groups(result: FairnessResult, attribute: Attribute) -> Figure:
    measures = list_measures(result)
    if len(measures) > _MAX_PANELS:
        measures.remove("mean_prediction")
    groups = select_largest_groups(attribute, _MAX_GROUPS)
    labels = [f"{group.group} ({group.row_count:,})" for group in groups]
    sentences = [f"The model gives the {describe_outcome(result)}. Lines are 95% intervals."]
    if attribute.selection_ratio:
        sentences.append(f"Selection ratio: {format_estimate(attribute.selection_ratio)}.")
    if difference := attribute.equalized_odds_difference:
        sentences.append(f"Equalized odds difference: {format_estimate(difference)}.")
    if any(group.too_small for group in groups):
        sentences.append(f"Gray groups have under {MIN_GROUP_ROWS} rows, too few to judge.")
    if len(groups) < len(attribute.groups):
        sentences.append(f"{len(groups)} of {len(attribute.groups):,} groups are shown.")
    figure = figures.create_figure(
        f"Measures by {attribute.feature}",
        " ".join(sentences),
        width=max(8.0, 2.5 + 1.9 * len(measures)),
        height=figures.compute_bars_height(labels),
    )
    panels = figure.subplots(1, len(measures), sharey=True, squeeze=False)[0]
    for axes, name in zip(panels, measures, strict=True):
        _plot_intervals(axes, groups, name)
    panels[0].set_yticks(range(len(groups)), figures.truncate_labels(labels))
    panels[0].set_ylim(len(groups) - 0.4, -0.6)
    return figure


def _plot_intervals(axes: Axes, groups: list[Group], name: str) -> None:
    """The axis fits the compared groups' intervals, so a small group's wide one may be cut off."""
    limits = []
    for index, group in enumerate(groups):
        if estimate := getattr(group, name):
            color = figures.GRAY if group.too_small else figures.BLUE
            axes.hlines(index, estimate.low, estimate.high, color, linewidth=1.6)
            axes.plot(estimate.value, index, "o", color=color, markersize=5)
            limits += [estimate.value] if group.too_small else [estimate.low, estimate.high]
    if name in ("mean_error", "calibration_error"):
        axes.axvline(0, color=figures.GRAY, linewidth=0.8)
        limits.append(0.0)
    if limits and (padding := 0.08 * float(np.ptp(limits))):
        axes.set_xlim(min(limits) - padding, max(limits) + padding)
    axes.set_title(MEASURE_TITLES[name])
    axes.locator_params(axis="x", nbins=4)
    axes.tick_params(axis="y", length=0)
    axes.grid()


def _plot_gap(result: FairnessResult, attribute: Attribute) -> Figure:
    """Plot the largest parts and the strongest proxies. One bar holds the sum of the others."""
    parts, errors = attribute.gap_attribution, attribute.gap_attribution_errors
    proxies = {proxy.feature: proxy for proxy in attribute.proxies}
    strongest = [name for name, proxy in proxies.items() if proxy.above_chance]
    names = list(dict.fromkeys([*list(parts)[:_MAX_GAP_FEATURES], *strongest[:_MAX_ADDED_PROXIES]]))
    labels, values = [*names], [parts[name] for name in names]
    error_bars = [errors[name] for name in names] if errors else None
    if other_names := [name for name in parts if name not in names]:
        has_one_other = len(other_names) == 1
        labels.append(other_names[0] if has_one_other else f"{len(other_names):,} other columns")
        names += other_names * has_one_other
        values.append(sum(parts[name] for name in other_names))
        error_bars = [*error_bars, 0.0] if error_bars else None
    figure = figures.create_figure(
        f"The gap by {attribute.feature}, and its proxies",
        f"{describe_gap(result, attribute)}, and the parts sum to that."
        f"{' Lines are standard errors.' * bool(errors)} Strength is how well the column predicts "
        "a group on held-out rows; gray is within chance.",
        width=9.0,
        height=figures.compute_bars_height(labels) + 0.2,
    )
    gap_axes, proxy_axes = figure.subplots(1, 2, sharey=True, width_ratios=(2, 1))
    figures.plot_bars(gap_axes, labels, values, error_bars, signed=True)
    gap_axes.margins(x=0.22)
    gap_axes.set_title("Part of the gap")
    for index, name in enumerate(names):
        if proxy := proxies.get(name):
            color = figures.GREEN if proxy.above_chance else figures.GRAY
            bars = proxy_axes.barh(index, proxy.strength, 0.7, color=color)
            proxy_axes.bar_label(bars, [f"{proxy.strength:.2f}"], padding=3, size=9)
        else:
            proxy_axes.text(0.02, index, "sensitive column", va="center", size=9, style="italic")
    proxy_axes.set(title="Strength as a proxy", xlim=(0, 1.2), xticks=(0, 0.5, 1))
    proxy_axes.tick_params(axis="y", length=0)
    proxy_axes.grid(axis="x")
    return figure
