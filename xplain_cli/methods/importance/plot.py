"""Bar charts of feature importance."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from xplain_cli.data.dataset import ExplanationData
from xplain_cli.exceptions import format_list
from xplain_cli.methods.importance.result import ImportanceResult
from xplain_cli.methods.importance.summary import describe_change, describe_metric, describe_output
from xplain_cli.plotting import figures
from xplain_cli.plotting.figures import NamedFigure
from xplain_cli.plotting.segments import plot_segment_heatmap

_MAX_BY_CLASS_FEATURES = 10


def plot_figures(result: ImportanceResult, data: ExplanationData) -> Iterator[NamedFigure]:
    """Yield the overall ranking and, where they apply, those by class and by segment."""
    yield "", _plot_overall(result)
    if result.by_class:
        yield "by-class", _plot_by_class(result)
    if any(segment.importances for segment in result.segments):
        yield "segments", _plot_segments(result)


def _plot_segments(result: ImportanceResult) -> Figure:
    measure = "Mean absolute SHAP value"
    if result.method == "permutation":
        measure = f"{describe_change(result)} when the column takes values from the background"
    return plot_segment_heatmap(
        f"What the model relies on, by {result.by}",
        f"{measure}. Explains: {describe_output(result)}.",
        result.segments,
        lambda segment: {entry.feature: entry.mean for entry in segment.importances},
    )


def _plot_overall(result: ImportanceResult) -> Figure:
    entries = result.importances[: figures.MAX_BARS]
    correlated = {name for pair in result.correlated for name in pair.features}
    names = [entry.feature + " †" * (entry.feature in correlated) for entry in entries]
    has_error_bars = result.has_repeats
    figure = _create_figure(
        result, "What the model relies on", len(entries), figures.compute_bars_height(names)
    )
    axes = figure.subplots()
    stds = [entry.std for entry in entries] if has_error_bars else None
    figures.plot_bars(axes, names, [entry.mean for entry in entries], stds)
    notes = ["Lines: one standard deviation over the repeats."] * has_error_bars
    if any(entry.feature in correlated for entry in entries):
        notes.append("† Strongly correlated with another column, which can hide it.")
    if result.unmeasured_features:
        note = (
            f"Not measured, being constant in DATA: {format_list(result.unmeasured_features, 4)}."
        )
        notes += figures.wrap_text(note, 70)
    axes.set_xlabel("\n".join(notes), size=9, loc="left")
    return figure


def _plot_by_class(result: ImportanceResult) -> Figure:
    names = [entry.feature for entry in result.importances[:_MAX_BY_CLASS_FEATURES]]
    means = {(entry.class_, entry.feature): entry.mean for entry in result.by_class}
    all_labels = list(dict.fromkeys(entry.class_ for entry in result.by_class))
    labels = all_labels[: len(figures.PALETTE)]
    height = max(figures.compute_bars_height(names), 0.8 + len(names) * 0.12 * (len(labels) + 1))
    title = "What the model relies on, class by class"
    if len(labels) < len(all_labels):
        title += f" (first {len(labels)} of {len(all_labels)})"
    figure = _create_figure(result, title, len(names), height)
    axes, positions, thickness = figure.subplots(), np.arange(len(names)), 0.8 / len(labels)
    bars = [
        axes.barh(
            positions - 0.4 + (class_index + 0.5) * thickness,
            [means[label, name] for name in names],
            thickness,
        )
        for class_index, label in enumerate(labels)
    ]
    axes.set_yticks(positions, figures.truncate_labels(names))
    axes.invert_yaxis()
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x")
    texts = figures.truncate_labels([str(label) for label in labels], 20)
    axes.legend(bars, texts, loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def _create_figure(
    result: ImportanceResult, title: str, feature_count: int, height: float
) -> Figure:
    subtitle = f"{describe_metric(result)}. Explains: {describe_output(result)}."
    if feature_count < len(result.importances):
        subtitle += f" Top {feature_count} of {len(result.importances):,} columns."
    return figures.create_figure(title, subtitle, height=height + 0.3)
