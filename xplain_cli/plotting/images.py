"""Figures of images and attribution heatmaps."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_rgba

from xplain_cli.data.columns import Floats
from xplain_cli.io.images.options import MapView
from xplain_cli.io.results.image_result import iter_entries
from xplain_cli.models.networks.attribution_maps import AttributionEntry
from xplain_cli.models.networks.faithfulness import MAX_PLOTTED_MAPS_PER_IMAGE, Faithfulness
from xplain_cli.plotting import figures
from xplain_cli.plotting.figures import NamedFigure
from xplain_cli.results.plot_data import PlotData
from xplain_cli.results.result import Explains
from xplain_cli.results.summary import format_amount

_LEGENDS = {
    "signed": "Orange raises the {} and blue lowers it.",
    "absolute": "Orange: what moves the {} most, up or down.",
    "positive": "Orange raises the {}; what lowers it is not shown.",
}
_GRADIENT_LEGENDS = {
    "signed": "Brightening an orange pixel raises the {}, and a blue one lowers it.",
    "absolute": "Orange: where a small change moves the {} most, up or down.",
    "positive": "Brightening an orange pixel raises the {}.",
}
_VIEW_FUNCTIONS: dict[str, Callable[[Floats], Floats]] = {
    "signed": np.asarray,
    "absolute": np.abs,
    "positive": lambda values: values.clip(min=0),
}
_FAITHFULNESS_LEGEND = " A faithful map has deletion below a random order, and insertion above it."
_MAPS_PER_FIGURE = 6
_PIXELS_PER_BLUR = 90


def _make_alpha_ramp(color: str) -> list[Any]:
    return [to_rgba(color, 0), to_rgba(color, 0.92)]


_MAGNITUDE_COLORMAP = LinearSegmentedColormap.from_list(
    "size", _make_alpha_ramp(figures.POSITIVE_COLOR)
)
SIGNED_COLORMAP = LinearSegmentedColormap.from_list(
    "signed",
    list(
        zip(
            (0, 0.5, 0.5, 1),
            _make_alpha_ramp(figures.NEGATIVE_COLOR)[::-1]
            + _make_alpha_ramp(figures.POSITIVE_COLOR),
            strict=True,
        )
    ),
)


class _MapStyle(NamedTuple):
    view: MapView
    is_gradient: bool
    per_pixel: bool
    caption: Callable[[AttributionEntry], str]


def plot_image(axes: Axes, pixels: Floats) -> None:
    """Show `pixels` of shape (height, width, 1 or 3), with values in [0, 1]."""
    axes.imshow(np.broadcast_to(pixels, (*pixels.shape[:2], 3)))
    axes.set_axis_off()


def plot_faded_image(axes: Axes, pixels: Floats) -> None:
    """Show `pixels` in light gray, as the background of a heatmap."""
    plot_image(axes, 0.55 + 0.45 * pixels.mean(axis=-1, keepdims=True))


def plot_attribution_maps(
    result: Any,
    data: PlotData,
    title: str,
    *,
    per_pixel: bool,
    default_view: MapView = "signed",
    is_gradient: bool = False,
    caption: Callable[[AttributionEntry], str] = lambda entry: "",
) -> Iterator[NamedFigure]:
    """Yield figures of the plotted images and their maps."""
    style = _MapStyle(result.view or default_view, is_gradient, per_pixel, caption)
    legend = (_GRADIENT_LEGENDS if is_gradient else _LEGENDS)[style.view]
    by_row: dict[int, list[AttributionEntry]] = {row: [] for row in data.plotted_row_indices}
    for entry in iter_entries(result) if by_row else ():
        if entry.row_index in by_row:
            ranked = sorted([*by_row[entry.row_index], entry], key=lambda e: -e.prediction)
            by_row[entry.row_index] = ranked[:MAX_PLOTTED_MAPS_PER_IMAGE]
    entries = [entry for row_entries in by_row.values() for entry in row_entries]
    unit = Explains(result.explains.unit).format_quantity()
    subtitle = f"{legend.format(unit)} Each map has its own scale."
    is_tested = any(entry.extra_fields.get("faithfulness") for entry in entries)
    subtitle += _FAITHFULNESS_LEGEND if is_tested else ""
    for page, start in enumerate(range(0, len(entries), _MAPS_PER_FIGURE), 1):
        page_entries = entries[start : start + _MAPS_PER_FIGURE]
        row_count, column_count = (2, len(page_entries)) if len(page_entries) > 1 else (1, 2)
        side = max(2.1, 7.2 / column_count)
        aspect_ratio = min(1.5, result.preprocessing.height / result.preprocessing.width)
        figure = figures.create_figure(
            title,
            subtitle,
            side * column_count,
            row_count * side * aspect_ratio + 1.4 + 0.4 * is_tested,
        )
        panels = figure.subplots(row_count, column_count).reshape(2, -1)
        _plot_page(panels, page_entries, data, result, style)
        yield "" if page == 1 else str(page), figure


def _plot_page(
    panels: Any,
    entries: Sequence[AttributionEntry],
    data: PlotData,
    result: Any,
    style: _MapStyle,
) -> None:
    preprocessing, signed = result.preprocessing, style.view == "signed"
    names = figures.truncate_labels([str(entry.id) for entry in entries], 26)
    for entry, name, image_axes, map_axes in zip(entries, names, *panels, strict=True):
        pixels = preprocessing.to_pixels(data.get_image(entry.row_index))
        plot_image(image_axes, pixels)
        image_axes.set_title(name, size=9)
        plot_faded_image(map_axes, pixels)
        heatmap = _compute_heatmap(entry.values, style)
        # A few extreme pixels would otherwise leave the rest invisible.
        limit = (
            np.quantile(np.abs(heatmap), 0.995 if style.per_pixel else 1)
            or np.abs(heatmap).max()
            or 1
        )
        colormap, low = (SIGNED_COLORMAP, -limit) if signed else (_MAGNITUDE_COLORMAP, 0)
        overlay = map_axes.imshow(heatmap, cmap=colormap, vmin=low, vmax=limit)
        colorbar = map_axes.figure.colorbar(
            overlay, cax=map_axes.inset_axes((0.1, -0.09, 0.8, 0.05)), orientation="horizontal"
        )
        colorbar.set_ticks([low, limit], labels=[f"{low:.2g}", f"{limit:.2g}"], size=8)
        colorbar.outline.set_edgecolor(figures.GRAY)
        if test := entry.extra_fields.get("faithfulness"):
            colorbar.set_label(_format_faithfulness(test), size=8)
        caption = _format_caption(entry, result.explains.unit, style.caption(entry))
        map_axes.set_title(caption, size=9)


def _format_caption(entry: AttributionEntry, unit: str, suffix: str) -> str:
    """The class, its probability and its explained value, then the faithfulness."""
    lines = [] if entry.class_ is None else figures.truncate_labels([f"class {entry.class_}"], 26)
    value = f"{Explains(unit).format_quantity()} {format_amount(entry.prediction)}"
    probability = entry.extra_fields.get("probability")
    if probability is not None and unit != "probability":
        value = f"probability {probability:.2g}, {value}"
    lines.append(value + suffix)
    return "\n".join(lines)


def _format_faithfulness(test: Faithfulness) -> str:
    return (
        f"deletion {test.deletion:.2g}, insertion {test.insertion:.2g}\n"
        f"random order {test.random:.2g}"
    )


def _compute_heatmap(values: Floats, style: _MapStyle) -> Floats:
    if style.is_gradient and style.view == "absolute":
        heatmap = np.abs(values).max(axis=-1)
    else:
        heatmap = _VIEW_FUNCTIONS[style.view](values.sum(axis=-1))
    blur = min(heatmap.shape) / _PIXELS_PER_BLUR
    if not style.per_pixel or blur < 1:
        return heatmap
    from scipy.ndimage import gaussian_filter

    return gaussian_filter(heatmap, blur)
