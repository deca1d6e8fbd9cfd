"""The waterfall and force plots: one row's contributions from base value to prediction."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from rich.cells import cell_len

from xplain_cli.data.columns import Floats, format_number
from xplain_cli.methods.shap.plot_sample import format_value_axis, truncate_text
from xplain_cli.methods.shap.result import ShapRow
from xplain_cli.plotting import figures
from xplain_cli.results.summary import format_amount, format_count

_MAX_WATERFALL_BARS = 12
_MAX_FORCE_SEGMENTS = 5
_MIN_FORCE_FRACTION = 0.025


@dataclass(frozen=True)
class FeatureContribution:
    """One bar of a waterfall plot, or one segment of a force plot."""

    name: str
    value_text: str | None
    """The feature's value. None for a sum of several features."""
    value: float
    error: float | None = None
    is_measured: bool = True

    def format_label(self, width: int) -> str:
        value_line = (
            "" if self.value_text is None else f"\n= {truncate_text(self.value_text, width - 2)}"
        )
        return truncate_text(self.name, width) + value_line


def rank_contributions(
    row: ShapRow, value_texts: dict[str, str], unmeasured_features: list[str]
) -> list[FeatureContribution]:
    """Return the contributions of `row` by descending magnitude."""
    errors = row.errors or {}
    contributions = [
        FeatureContribution(
            name,
            value_texts[name],
            row.values[name],
            errors.get(name),
            name not in unmeasured_features,
        )
        for name in row.values
    ]
    return sorted(contributions, key=lambda item: -abs(item.value))


def plot_waterfall(row: ShapRow, contributions: list[FeatureContribution], quantity: str) -> Figure:
    """Plot the ranked `contributions` as cumulative bars."""
    contributions = _merge_smallest(contributions, _MAX_WATERFALL_BARS)
    labels = [item.format_label(38) for item in contributions]
    figure = _create_row_figure(
        "What made the prediction", row, quantity, 0.5 + figures.compute_bars_height(labels)
    )
    axes = figure.subplots()
    values = np.array([item.value for item in contributions])
    # From the base value at the bottom up to the prediction at the top.
    ends = row.base_value + np.cumsum(values[::-1])[::-1]
    starts, positions = ends - values, np.arange(len(contributions))
    colors = [figures.POSITIVE_COLOR if value > 0 else figures.NEGATIVE_COLOR for value in values]
    axes.barh(positions, values, 0.7, left=starts, color=colors)
    axes.vlines(ends, positions - 0.65, positions - 0.35, color=figures.GRAY, linewidth=0.8)
    for position, (item, right) in enumerate(
        zip(contributions, np.maximum(starts, ends), strict=True)
    ):
        text = format_amount(item.value, signed=True)
        text += f" ± {item.error:.2g}" if (item.error or 0) > 1e-4 * abs(values[0]) else ""
        text = text if item.is_measured else "not measured"
        axes.annotate(
            text, (right, position), (4, 0), textcoords="offset points", va="center", size=9
        )
    axes.set_yticks(positions, figures.truncate_labels(labels))
    axes.set_ylim(len(contributions) + 0.5, -1.5)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")
    _set_x_limits(axes, [*starts, *ends], right=0.32 if row.errors else 0.2)
    bottom = len(contributions) - 0.65
    axes.vlines(row.base_value, bottom, bottom + 0.35, color=figures.GRAY, linewidth=0.8)
    base, prediction = _format_endpoints(row)
    _label_endpoint(axes, row.prediction, -1, f"prediction {prediction}", "bold")
    _label_endpoint(axes, row.base_value, len(contributions) + 0.05, f"base value {base}", "normal")
    return figure


def plot_force(row: ShapRow, contributions: list[FeatureContribution], quantity: str) -> Figure:
    """Plot the ranked `contributions` as segments on either side of the prediction."""
    figure = _create_row_figure(
        "What pushes the prediction up and down", row, quantity, 3.3, width=10
    )
    axes = figure.subplots()
    min_magnitude = _MIN_FORCE_FRACTION * sum(abs(item.value) for item in contributions)

    def select_by_sign(sign: int) -> list[FeatureContribution]:
        selected = [item for item in contributions if sign * item.value > 0]
        labeled_count = max(1, sum(abs(item.value) >= min_magnitude for item in selected))
        return _merge_smallest(selected, min(labeled_count + 1, _MAX_FORCE_SEGMENTS))

    positive, negative = select_by_sign(1), select_by_sign(-1)
    extents = [
        row.prediction - sum(item.value for item in selected) for selected in (positive, negative)
    ]
    _set_x_limits(axes, [*extents, row.base_value], right=0.04)
    # Positive contributions lie to the left and are labeled above; negative ones lie to the right
    # and are labeled below.
    _plot_force_segments(axes, row.prediction, positive, 1)
    _plot_force_segments(axes, row.prediction, negative, -1)
    base, prediction = _format_endpoints(row)
    prediction_line = axes.vlines(
        row.prediction, -0.3, 0.3, color=figures.TEXT_COLOR, linewidth=2.5
    )
    base_line = axes.vlines(row.base_value, -0.3, 0.3, color=figures.TEXT_COLOR, linestyles=":")
    figure.legend(
        [prediction_line, base_line],
        [f"prediction {prediction}", f"base value {base}"],
        loc="outside lower center",
        ncols=2,
    )
    axes.set_ylim(-1.4 if negative else -0.5, 1.4 if positive else 0.5)
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)
    return figure


def _plot_force_segments(
    axes: Axes, prediction: float, contributions: list[FeatureContribution], sign: int
) -> None:
    if not contributions:
        return
    color = figures.POSITIVE_COLOR if sign > 0 else figures.NEGATIVE_COLOR
    values = np.array([item.value for item in contributions])
    starts = prediction - np.cumsum(values)
    axes.barh(0, values, 0.36, left=starts, color=color, edgecolor="white", linewidth=1.2)
    low, high = axes.get_xlim()
    centers = (starts + values / 2 - low) / (high - low)
    labels = [
        f"{item.format_label(20)}\n{format_amount(item.value, signed=True)}"
        for item in contributions
    ]
    label_width = max(cell_len(line) for label in labels for line in label.splitlines())
    label_positions = _separate_labels(
        centers[::-sign], min(0.01 * label_width + 0.01, 1 / len(contributions))
    )[::-sign]
    for label, center, label_position in zip(labels, centers, label_positions, strict=True):
        x = low + np.array([center, center, label_position]) * (high - low)
        axes.plot(x, sign * np.array([0.18, 0.32, 0.58]), color=color, linewidth=0.8)
        alignment = "bottom" if sign > 0 else "top"
        axes.text(x[-1], sign * 0.63, label, ha="center", va=alignment, size=9)


def _separate_labels(positions: Floats, label_width: float) -> Floats:
    """Shift ascending `positions` in [0, 1] so that labels neither overlap nor leave that range."""
    spacing = label_width * np.arange(len(positions))
    slack = positions - spacing
    slack = (np.maximum.accumulate(slack) + np.minimum.accumulate(slack[::-1])[::-1]) / 2
    return slack.clip(label_width / 2, 1 - label_width / 2 - spacing[-1]) + spacing


def _create_row_figure(
    title: str, row: ShapRow, quantity: str, height: float, width: float = 8
) -> Figure:
    subtitle = f"SHAP values in {quantity}."
    if not isinstance(row.decision, float | list):
        subtitle += f" The model's decision: {row.decision}."
    return figures.create_figure(
        f"{title} for row {truncate_text(str(row.id), 40)}", subtitle, width, height
    )


def _merge_smallest(
    contributions: list[FeatureContribution], max_count: int
) -> list[FeatureContribution]:
    if len(contributions) <= max_count:
        return contributions
    smallest = contributions[max_count - 1 :]
    merged = FeatureContribution(
        format_count(len(smallest), "other column"), None, sum(item.value for item in smallest)
    )
    return [*contributions[: max_count - 1], merged]


def _format_endpoints(row: ShapRow) -> tuple[str, str]:
    return format_number(row.base_value, 4), format_number(row.prediction, 4)


def _set_x_limits(axes: Axes, points: list[float], right: float) -> None:
    width = (max(points) - min(points)) or abs(points[0]) or 1
    axes.set_xlim(min(points) - 0.04 * width, max(points) + right * width)
    format_value_axis(axes.xaxis)


def _label_endpoint(axes: Axes, value: float, height: float, text: str, weight: str) -> None:
    low, high = axes.get_xlim()
    alignment = ("left", "center", "center", "center", "right")[
        int(4.99 * (value - low) / (high - low))
    ]
    axes.text(value, height, text, ha=alignment, va="center", weight=weight)
