"""Figures of `prototypes`: the PCA map and the MMD² curve."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from xplain_cli.data.dataset import ExplanationData
from xplain_cli.methods.prototypes.result import Example, ProjectionAxis, PrototypesResult
from xplain_cli.methods.prototypes.summary import describe_prediction
from xplain_cli.plotting import figures, fonts
from xplain_cli.plotting.figures import NamedFigure
from xplain_cli.results.summary import format_count

_MAX_LABELS = 24
_MAX_COLORS = 6
_WIDTH, _HEIGHT = 9.0, 5.8
_LABEL_SIZE = 9


def plot_figures(result: PrototypesResult, data: ExplanationData) -> Iterator[NamedFigure]:
    """Yield the map and the MMD² curve."""
    yield "", _plot_map(result, len(data.rows))
    yield "mmd", _plot_mmd_curve(result)


def _plot_map(result: PrototypesResult, row_count: int) -> Figure:
    point_count = len(result.map.x)
    rows = (
        f"{point_count:,} of {row_count:,} rows"
        if point_count < row_count
        else format_count(row_count, "row")
    )
    examples = [*sorted(result.prototypes, key=lambda row: -row.share), *result.criticisms]
    label_description = (
        "row ids" if len(examples) <= _MAX_LABELS else f"the ids of the {_MAX_LABELS} largest"
    )
    figure = figures.create_figure(
        "Typical rows, and rows that they represent badly",
        f"{rows}, with similar rows close together. A larger circle stands for more rows; labels "
        f"are {label_description}. The model gives the {describe_prediction(result)}.",
        _WIDTH,
        _HEIGHT,
    )
    axes = figure.subplots()
    _plot_sampled_rows(figure, axes, result)
    max_fraction = max(row.share for row in result.prototypes)
    sizes = [50 + 250 * row.share / max_fraction for row in result.prototypes]
    x, y = zip(*(row.place for row in result.prototypes), strict=True)
    axes.scatter(
        x, y, sizes, "#FFFFFFB0", edgecolors=figures.TEXT_COLOR, linewidths=1.8, label="Prototype"
    )
    if result.criticisms:
        x, y = zip(*(row.place for row in result.criticisms), strict=True)
        axes.scatter(
            x, y, 90, figures.TEXT_COLOR, marker="X", edgecolors="white", label="Criticism"
        )
    axes.set(xticks=[], yticks=[])
    axes.margins(0.08)
    axes.set_xlabel(_format_axis_label(result.map.axes[0]))
    axes.set_ylabel(_format_axis_label(result.map.axes[1]))
    legend = figure.legend(loc="outside lower center", ncols=4)
    for handle in legend.legend_handles:
        handle.set(sizes=[70], alpha=1)  # type: ignore[union-attr]
    _label_examples(axes, examples)
    return figure


def _plot_sampled_rows(figure: Figure, axes: Axes, result: PrototypesResult) -> None:
    projection = result.map
    x, y = np.array(projection.x), np.array(projection.y)
    if projection.decisions is None:
        scatter = axes.scatter(
            x, y, 14, projection.predictions, cmap="cividis", linewidths=0, alpha=0.8
        )
        figure.colorbar(scatter, label=describe_prediction(result).capitalize(), shrink=0.8)
        return
    frequent_classes = [
        label for label, _ in Counter(projection.decisions).most_common(_MAX_COLORS)
    ]
    is_other = np.ones(len(x), dtype=bool)
    labels = sorted(frequent_classes)
    texts = figures.truncate_labels([f"Predicted {label}" for label in labels], 24)
    for label, text, color in zip(labels, texts, figures.PALETTE, strict=False):
        is_member = np.array([decision == label for decision in projection.decisions])
        axes.scatter(x[is_member], y[is_member], 14, color, linewidths=0, alpha=0.55, label=text)
        is_other &= ~is_member
    if is_other.any():
        axes.scatter(
            x[is_other], y[is_other], 14, figures.GRAY, linewidths=0, label="Other classes"
        )


def _format_axis_label(axis: ProjectionAxis) -> str:
    names = ", ".join(fonts.truncate_text(name, 21) for name in axis.features)
    return f"Mostly {names}\n({axis.variance_share:.0%} of the variation)" if names else ""


def _label_examples(axes: Axes, rows: Sequence[Example]) -> None:
    """Put each label at the nearest free position around its row. Lengths are in points."""
    low, high = np.transpose([axes.get_xlim(), axes.get_ylim()])
    axes_size = np.array([_WIDTH - 1.8, _HEIGHT - 1.2]) * 72
    positions = (np.array([row.place for row in rows]) - low) / (high - low) * axes_size
    occupied_boxes = [(position, np.array([8.0, 8.0])) for position in positions]
    angles = np.arange(12) * np.pi / 6
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    for row, position in zip(rows[:_MAX_LABELS], positions, strict=False):
        text = fonts.truncate_text(str(row.id), 17)
        half_size = np.array([0.35 * _LABEL_SIZE * len(text) + 2, 0.6 * _LABEL_SIZE + 2])
        offsets = np.vstack([directions * (half_size + margin) for margin in range(11, 110, 12)])
        candidates = position + offsets
        is_free = ((candidates > half_size) & (candidates < axes_size - half_size)).all(axis=1)
        for center, extent in occupied_boxes:
            is_free &= (np.abs(candidates - center) >= half_size + extent).any(axis=1)
        best = int(is_free.argmax())
        occupied_boxes.append((candidates[best], half_size))
        arrow_properties = {"arrowstyle": "-", "linewidth": 0.6, "shrinkA": 0, "shrinkB": 4}
        axes.annotate(
            text,
            row.place,
            tuple(offsets[best]),
            textcoords="offset points",
            ha="center",
            va="center",
            size=_LABEL_SIZE,
            weight="bold",
            bbox={"boxstyle": "round,pad=0.15", "facecolor": "#FFFFFFD0", "linewidth": 0},
            arrowprops=arrow_properties if best >= len(directions) else None,
        ).set_in_layout(False)


def _plot_mmd_curve(result: PrototypesResult) -> Figure:
    per_class = result.sets[0].class_ is not None
    rows = "the rows of each predicted class" if per_class else "all rows"
    figure = figures.create_figure(
        "How many prototypes it takes",
        f"MMD² between the prototypes and {rows}; 0 is a perfect match. It compares the rows' "
        f"values, not the {describe_prediction(result)}.",
        height=3.8,
    )
    axes = figure.subplots()
    row_sets = sorted(result.sets, key=lambda row_set: -row_set.rows)[:_MAX_COLORS]
    row_sets = [row_set for row_set in result.sets if row_set in row_sets]
    names = figures.truncate_labels([f"Predicted {row_set.class_}" for row_set in row_sets], 24)
    for row_set, name in zip(row_sets, names, strict=True):
        counts = range(1, len(row_set.mmd2_by_count) + 1)
        axes.plot(
            counts, row_set.mmd2_by_count, marker="o" if len(counts) <= 40 else "", label=name
        )
    if per_class:
        axes.legend(title="The largest classes" if len(row_sets) < len(result.sets) else None)
    axes.set(xlabel="Prototypes", ylabel="MMD²", ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.grid(axis="y")
    return figure
