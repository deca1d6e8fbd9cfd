"""Figures of effect curves, with the data's density below each."""

from collections.abc import Iterator, Sequence
from itertools import batched, islice
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from msgspec import structs

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.methods.effects.axis_ticks import (
    AxisTicks,
    convert_to_numbers,
    get_rotation_properties,
    make_categorical_ticks,
    make_numeric_ticks,
)
from xplain_cli.methods.effects.ice import sample_ice_curves
from xplain_cli.methods.effects.plot_pairs import plot_pair
from xplain_cli.methods.effects.result import (
    Curve,
    EffectsResult,
    EffectsSegment,
    Infinity,
    Missing,
)
from xplain_cli.methods.effects.summary import KIND_TITLES
from xplain_cli.plotting import figures
from xplain_cli.plotting.figures import NamedFigure
from xplain_cli.results.segments import format_selection_suffix, select_largest_segments
from xplain_cli.results.summary import format_count

_PANELS_PER_PAGE, _MAX_PAGES = 9, 12
_MAX_CATEGORIES, _MAX_ICE_CURVES = 15, 100
_MAX_CLASSES = len(figures.PALETTE)
_MARKERS = "os^Dv<>P"
_DENSITY_HEIGHT = 0.14
_MAX_MARKERS = 40


def plot_figures(result: EffectsResult, data: ExplanationData) -> Iterator[NamedFigure]:
    """Yield pages of curves, then of segments, then a figure for each pair and class."""
    labels = list(dict.fromkeys(curve.class_ for curve in result.curves))
    class_count = len(labels)
    by_feature = [
        result.curves[start : start + class_count]
        for start in range(0, len(result.curves), class_count)
    ]
    ice_curves = (
        None
        if result.rows is None
        else sample_ice_curves(result, _MAX_ICE_CURVES, data.rows.weights)
    )
    for page, start in enumerate(range(0, len(by_feature), _PANELS_PER_PAGE)[:_MAX_PAGES]):
        panels, suffix = by_feature[start : start + _PANELS_PER_PAGE], [str(page + 1)] * (page > 0)
        if ice_curves is None or class_count > 1:
            yield "-".join(suffix), _plot_page(result, [curves[:_MAX_CLASSES] for curves in panels])
        for class_index, label in enumerate(labels[:_MAX_CLASSES] if ice_curves else []):
            class_panels = [[curves[class_index]] for curves in panels]
            name = [f"class-{label}"] * (class_count > 1)
            class_ice_curves = (ice_curves or [])[start * class_count + class_index :: class_count]
            yield "-".join(name + suffix), _plot_page(result, class_panels, class_ice_curves)
            yield (
                "-".join(["centred", *name, *suffix]),
                _plot_page(result, class_panels, class_ice_curves, centered=True),
            )
    if result.segments:
        yield from _plot_segment_pages(result, labels)
    for number, pair in enumerate(result.pairs):
        if number % class_count < _MAX_CLASSES:
            name = [*pair.features, *[f"class-{pair.class_}"] * (class_count > 1)]
            yield "-".join(["pair", *name]), plot_pair(pair, result.explains)


def _plot_segment_pages(result: EffectsResult, labels: Sequence[Any]) -> Iterator[NamedFigure]:
    """Yield pages that compare the largest segments with all rows, for each class."""
    segments = select_largest_segments(result.segments, len(figures.PALETTE) - 1)
    for class_index, label in enumerate(labels[:_MAX_CLASSES]):
        all_panels = [
            [result.curves[index], *(_mask_curve(segment.curves[index]) for segment in segments)]
            for index in range(class_index, len(result.curves), len(labels))
        ]
        pages = islice(batched(all_panels, _PANELS_PER_PAGE, strict=False), _MAX_PAGES)
        for page, panels in enumerate(pages):
            name = [
                "segments",
                *[f"class-{label}"] * (len(labels) > 1),
                *[f"{page + 1}"] * (page > 0),
            ]
            yield "-".join(name), _plot_page(result, panels, segments=segments)


def _mask_curve(curve: Curve) -> Curve:
    """Replace a segment's ALE by NaN outside the range of its rows, where it is not measured."""
    if curve.kind != "ale":
        return curve
    is_measured = np.array(curve.density.shares) > 0
    if curve.density.edges is not None:
        positions, edges = (
            convert_to_numbers(values, curve.scale) for values in (curve.grid, curve.density.edges)
        )
        low = edges[:-1][is_measured].min(initial=np.inf)
        high = edges[1:][is_measured].max(initial=-np.inf)
        is_measured = (low <= positions) & (positions <= high)
    return structs.replace(curve, mean=np.where(is_measured, curve.mean, np.nan).tolist())


def _plot_page(
    result: EffectsResult,
    panels: Sequence[Sequence[Curve]],
    ice_curves: Sequence[Floats] | None = None,
    centered: bool = False,
    segments: Sequence[EffectsSegment] = (),
) -> Figure:
    """Plot a panel for each feature, on a shared y-axis.

    A panel has a curve for each class, or else for all rows and for each of `segments`.
    """
    column_count = 2 if len(panels) == 4 else min(len(panels), 3)
    row_count = -(-len(panels) // column_count)
    title = "How the prediction changes with each column"
    subtitle = _format_subtitle(result, panels[0][: 1 if segments else None], ice_curves, centered)
    legend_labels = [str(curve.class_) for curve in panels[0]]
    if segments:
        title += f", by {result.by}"
        subtitle += format_selection_suffix(len(segments), len(result.segments))
        legend_labels = ["all rows", *(f"{s.segment} ({s.row_count:,})" for s in segments)]
    categories = [
        point for first, *_ in panels if first.scale == "category" for point in first.grid
    ]
    has_long_categories = any(len(str(category)) > 12 for category in categories)
    figure = figures.create_figure(
        title,
        subtitle,
        width=(7.0, 9.0, 11.0)[column_count - 1],
        height=(4.0 if column_count == 1 else 2.9) * row_count
        + 0.35 * (len(legend_labels) > 1)
        + 0.9 * has_long_categories,
    )
    figure.get_layout_engine().set(hspace=0.07)  # type: ignore[union-attr, call-arg]
    first = None
    for index, curves in enumerate(panels):
        axes = figure.add_subplot(row_count, column_count, index + 1, sharey=first)
        first = first or axes
        _plot_panel(
            axes, curves, None if ice_curves is None else ice_curves[index], centered, column_count
        )
        if curves[0].feature in result.unmeasured_features:
            axes.set_xlabel("Not measured: constant in DATA", size=8)
        axes.tick_params(labelleft=index % column_count == 0, labelsize=9)
    assert first is not None
    low, high = first.get_ylim()
    if high - low < 1e-6 * abs(high):  # constant up to rounding
        low, high = high - 0.05 * abs(high), high + 0.05 * abs(high)
        first.set_ylim(low, high)
    # Reserve a strip below the curves for the density.
    ticks = [tick for tick in first.get_yticks() if low <= tick <= high]
    first.set_yticks(ticks)
    first.set_ylim(low - (high - low) * 1.25 * _DENSITY_HEIGHT, high)
    if len(legend_labels) > 1:
        handles = [
            Line2D([], [], color=f"C{index}", marker=_MARKERS[index])
            for index in range(len(legend_labels))
        ]
        texts = figures.truncate_labels(legend_labels, 26 if segments else 20)
        figure.legend(
            handles,
            texts,
            loc="outside lower center",
            ncols=min(len(legend_labels), 2 + column_count),
        )
    return figure


def _format_subtitle(
    result: EffectsResult,
    curves: Sequence[Curve],
    ice_curves: Sequence[Floats] | None,
    centered: bool,
) -> str:
    output = result.explains.format_quantity(curves[0].class_ if len(curves) == 1 else None)
    if len(curves) > 1:
        total = len({curve.class_ for curve in result.curves})
        output += (
            " of each class" if total == len(curves) else f" of {len(curves)} of {total} classes"
        )
    rows, density_note = format_count(result.row_count, "row"), "Grey bars show where the rows are."
    if ice_curves is not None:
        centering_note = ", less its value at the first point" * centered
        return (
            f"{KIND_TITLES['ice']}: {output}{centering_note}. A thin line for each of "
            f"{format_count(len(ice_curves[0]), 'row')}; the thick one is the mean of {rows}. "
            f"{density_note}"
        )
    if curves[0].kind == "ale":
        return (
            f"{KIND_TITLES['ale']}: change in the {output} from its average, over {rows}. "
            f"{density_note}"
        )
    return (
        f"{KIND_TITLES['pdp']}: mean {output} over {rows}, were all to take the value shown. "
        f"{density_note}"
    )


def _plot_panel(
    axes: Axes,
    curves: Sequence[Curve],
    ice_curves: Floats | None,
    centered: bool,
    column_count: int,
) -> None:
    first = curves[0]
    point_indices, ticks = _compute_layout(first)
    is_continuous = first.density.edges is not None
    evaluated_indices = [*point_indices, *[-1] * bool(first.missing)]
    if ice_curves is not None:
        ice_curves = (ice_curves - ice_curves[:, :1] * centered)[:, evaluated_indices]
        alpha = max(0.15, 1 / len(ice_curves) ** 0.5)
        paths = [
            np.column_stack([ticks.positions[: len(point_indices)], line[: len(point_indices)]])
            for line in ice_curves
        ]
        axes.add_collection(LineCollection(paths, color=figures.BLUE, alpha=alpha, linewidth=0.6))
        if first.missing:
            missing_positions = np.full(len(ice_curves), ticks.positions[-1])
            axes.plot(
                missing_positions,
                ice_curves[:, -1],
                "_",
                color=figures.BLUE,
                alpha=alpha,
                markersize=12,
            )
    for index, curve in enumerate(curves):
        values = np.array([*curve.mean, *(entry.mean for _, entry in _list_extra_points(curve))])
        values = (values - values[:1] * centered)[
            [*point_indices, *range(len(curve.mean), len(values))]
        ]
        style: dict[str, Any] = {
            "color": f"C{index}" if ice_curves is None else figures.ORANGE,
            "marker": _MARKERS[index],
        }
        line: dict[str, Any] = {"markersize": 3, "linewidth": 1.8}
        if not is_continuous:
            line = {"linestyle": ""}
        elif curve.undersampled:
            line = {"markersize": 1.5, "linestyle": ""}
        elif len(point_indices) > _MAX_MARKERS:
            line = {"markersize": 0, "linewidth": 1.1}
        axes.plot(
            ticks.positions[: len(point_indices)], values[: len(point_indices)], **style, **line
        )
        axes.plot(
            ticks.positions[len(point_indices) :],
            values[len(point_indices) :],
            linestyle="",
            **style,
        )
    if first.kind == "ale" or centered:
        axes.axhline(0, color=figures.GRAY, linewidth=0.8, zorder=1)
    _plot_density(axes, first, point_indices, ticks)
    axes.set_xticks(
        ticks.ticks, ticks.labels, **get_rotation_properties(ticks.labels, 26 + 72 / column_count)
    )
    axes.set_xlim(*ticks.limits)
    axes.set_title(figures.truncate_labels([first.feature], 34)[0], weight="bold", y=1)
    if len(point_indices) < len(first.grid):
        omission = (
            "Outliers left out" if is_continuous else f"The {len(point_indices)} commonest levels"
        )
        axes.set_xlabel(omission, size=8)
    if first.undersampled:
        axes.set_xlabel("Oscillates faster than these points resolve", size=8)
    axes.grid(axis="y")


def _list_extra_points(curve: Curve) -> list[tuple[str, Infinity | Missing]]:
    """List the labeled points that are plotted beside the grid, with missing last."""
    points: list[tuple[str, Infinity | Missing]] = [(i.value, i) for i in curve.infinities]
    return [*points, ("missing", curve.missing)] if curve.missing else points


def _compute_layout(curve: Curve) -> tuple[Ints, AxisTicks]:
    """Return the indices of the grid points to plot, and their axis ticks."""
    extra_labels = [label for label, _ in _list_extra_points(curve)]
    if curve.density.edges is not None:
        positions, edges = (
            convert_to_numbers(v, curve.scale) for v in (curve.grid, curve.density.edges)
        )
        point_indices = np.flatnonzero((edges[0] <= positions) & (positions <= edges[-1]))
        return point_indices, make_numeric_ticks(
            [curve.grid[index] for index in point_indices], curve.scale, extra_labels
        )
    point_indices = np.sort(
        np.argsort(-np.array(curve.density.shares), kind="stable")[:_MAX_CATEGORIES]
    )
    return point_indices, make_categorical_ticks(
        [curve.grid[index] for index in point_indices], curve.scale, extra_labels
    )


def _plot_density(axes: Axes, curve: Curve, point_indices: Ints, ticks: AxisTicks) -> None:
    fractions, half_width = np.array(curve.density.shares), ticks.bar_width / 2
    if curve.density.edges is None:
        fractions = fractions[point_indices]
        starts = ticks.positions[: len(point_indices)] - half_width
        ends = ticks.positions[: len(point_indices)] + half_width
    else:
        edges = convert_to_numbers(curve.density.edges, curve.scale)
        edges = edges.clip(ticks.limits[0], ticks.positions[len(point_indices) - 1] + half_width)
        starts, ends = edges[:-1], edges[1:]
    extra_positions = ticks.positions[len(point_indices) :]
    fractions = np.append(fractions, [entry.share for _, entry in _list_extra_points(curve)])
    starts = np.append(starts, extra_positions - half_width)
    ends = np.append(ends, extra_positions + half_width)
    heights = fractions / (fractions.max(initial=0) or 1) * _DENSITY_HEIGHT
    outline = np.column_stack([starts, starts, ends, ends]).ravel()
    tops = np.outer(heights, [0, 1, 1, 0]).ravel()
    axes.fill(outline, tops, color="#C9CDD3", linewidth=0, transform=axes.get_xaxis_transform())
