"""The figures of `diff` on images or text."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from xplain_cli.plotting import figures
from xplain_cli.plotting.figures import NamedFigure
from xplain_cli.plotting.images import SIGNED_COLORMAP, plot_faded_image, plot_image
from xplain_cli.results.plot_data import PlotData
from xplain_cli.results.result import Explains
from xplain_cli.results.summary import format_amount
from xplain_cli.workflows.diff.plot import plot_dumbbells
from xplain_cli.workflows.diff.unstructured.compute import PLOTTED_MOVER_COUNT
from xplain_cli.workflows.diff.unstructured.occlusion import GRID_SIDE
from xplain_cli.workflows.diff.unstructured.result import ChangedInput, UnstructuredDiffResult
from xplain_cli.workflows.diff.unstructured.summary import format_title

_MAX_WORD_COUNT = 10
_PANEL_SIDE = 2.2
_BLANK_IMAGE = np.full((GRID_SIDE, GRID_SIDE, 3), 220, np.uint8)
"""A saved result has maps, but no images."""


def plot_figures(result: UnstructuredDiffResult, data: PlotData) -> Iterator[NamedFigure]:
    """Yield the decisions' shares, and the effects in the inputs that moved most."""
    if result.decisions:
        yield "", _plot_decisions(result)
    movers = [mover for mover in result.movers[:PLOTTED_MOVER_COUNT] if mover.effects]
    if movers and result.input_kind == "image":
        yield "movers", _plot_image_movers(result, movers, data)
    elif movers:
        yield from ((f"row-{mover.id}", _plot_words(result, mover)) for mover in movers)


def _plot_decisions(result: UnstructuredDiffResult) -> Figure:
    shares = sorted(result.decisions, key=lambda share: -abs(share.new - share.old))
    shares = shares[: figures.MAX_BARS]
    names = [str(share.decision) for share in shares]
    figure = figures.create_figure(
        "How the decisions changed",
        f"Each class's share of the decisions; {format_title(result)}",
        height=figures.compute_bars_height(names) + 0.3,
    )
    axes = figure.subplots()
    notes = [f"{100 * (share.new - share.old):+z.1f} points" for share in shares]
    plot_dumbbells(axes, names, [(share.old, share.new) for share in shares], notes)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return figure


def _plot_image_movers(
    result: UnstructuredDiffResult, movers: Sequence[ChangedInput], data: PlotData
) -> Figure:
    unit = Explains(result.effect_unit or "").format_quantity()
    figure = figures.create_figure(
        "The images that moved most",
        f"Orange regions raise the class's {unit} and blue ones lower it. The two maps of an "
        "image share one scale.",
        max(7.2, _PANEL_SIDE * len(movers)),
        3 * _PANEL_SIDE + 0.8,
    )
    panels = figure.subplots(3, len(movers), squeeze=False)
    quantity = result.explains.format_quantity()
    for rank, (mover, (image_axes, *map_axes)) in enumerate(zip(movers, panels.T, strict=True)):
        pixels = data.arrays.get(f"image-{rank}", _BLANK_IMAGE) / 255
        plot_image(image_axes, pixels)
        lines = [str(mover.id), *([] if mover.class_ is None else [f"class {mover.class_}"])]
        image_axes.set_title("\n".join(figures.truncate_labels(lines, 26)), size=9)
        effects = np.array([(effect.old, effect.new) for effect in mover.effects]).T
        limit, extent = np.abs(effects).max() or 1, image_axes.images[0].get_extent()
        sides = ("Old", mover.old_prediction), ("New", mover.new_prediction)
        for axes, values, (name, prediction) in zip(map_axes, effects, sides, strict=True):
            plot_faded_image(axes, pixels)
            grid = values.reshape(GRID_SIDE, GRID_SIDE)
            axes.imshow(grid, SIGNED_COLORMAP, vmin=-limit, vmax=limit, extent=extent)
            axes.set_title(f"{name}: {quantity} {format_amount(prediction)}", size=9)
    return figure


def _plot_words(result: UnstructuredDiffResult, mover: ChangedInput) -> Figure:
    effects = sorted(mover.effects, key=lambda effect: -abs(effect.new - effect.old))
    effects = effects[:_MAX_WORD_COUNT]
    names = [effect.feature for effect in effects]
    old, new = map(format_amount, (mover.old_prediction, mover.new_prediction))
    figure = figures.create_figure(
        f"Row {mover.id}: from {old} to {new} in {result.explains.format_quantity(mover.class_)}",
        "The words whose effect changed most, as the decrease in "
        f"{Explains(result.effect_unit or '').format_quantity()} when each is removed",
        height=figures.compute_bars_height(names) + 0.3,
    )
    notes = [format_amount(effect.new - effect.old, signed=True) for effect in effects]
    plot_dumbbells(figure.subplots(), names, [(e.old, e.new) for e in effects], notes)
    return figure
