"""The figures of the `shap` command."""

from collections.abc import Iterator
from itertools import islice

from matplotlib.figure import Figure

from xplain_cli.data.dataset import Dataset, ExplanationData
from xplain_cli.methods.shap.partner import select_partner
from xplain_cli.methods.shap.plot_beeswarm import plot_beeswarm
from xplain_cli.methods.shap.plot_dependence import plot_dependence
from xplain_cli.methods.shap.plot_row import plot_force, plot_waterfall, rank_contributions
from xplain_cli.methods.shap.plot_sample import PlotSample, sample_plotted_rows, truncate_text
from xplain_cli.methods.shap.plot_segments import plot_segment_figures
from xplain_cli.methods.shap.result import Pair, ShapResult
from xplain_cli.methods.shap.summary import describe_averaged_quantity
from xplain_cli.plotting import figures
from xplain_cli.plotting.figures import NamedFigure
from xplain_cli.results.summary import format_count, format_unmeasured_suffix

_MAX_CLASSES = 6
_MAX_PAIRS = 15


def plot_figures(result: ShapResult, data: ExplanationData) -> Iterator[NamedFigure]:
    """Yield the name and figure of each summary plot, then of each plotted row."""
    yield "", _plot_mean_magnitudes(result, data.rows)
    if result.summary.pairs:
        yield "interactions", _plot_interactions(result, result.summary.pairs[:_MAX_PAIRS])
    if result.segments:
        yield from plot_segment_figures(result)
    if data.columns and (len(data.rows) > 1 or result.dependence):
        yield from _plot_sample_figures(result, sample_plotted_rows(result, data))
    yield from _plot_row_figures(result, data)


def _plot_sample_figures(result: ShapResult, sample: PlotSample) -> Iterator[NamedFigure]:
    """Yield the beeswarm and dependence plots, for the classes with the largest values."""
    by_class = result.summary.by_class
    labels = list(by_class) if by_class else [None]
    magnitudes = list(by_class.values()) if by_class else [result.summary.mean_abs]
    ranked_outputs = sorted(
        range(len(magnitudes)), key=lambda output: -sum(magnitudes[output].values())
    )
    for output in sorted(ranked_outputs[:_MAX_CLASSES]):
        label = labels[output]
        # Constant features have no distribution to plot. The bar chart lists them.
        names = [name for name in magnitudes[output] if name not in result.unmeasured_features]
        figure = plot_beeswarm(
            sample,
            names or list(magnitudes[output]),
            output,
            result.explains.format_quantity(label),
        )
        yield "beeswarm" if label is None else f"beeswarm-{label}", figure

    name = result.dependence[0] if result.dependence else next(iter(result.summary.mean_abs))
    output = max(range(len(magnitudes)), key=lambda output: magnitudes[output][name])
    partners = [*result.dependence[1:]]
    for pair in result.summary.pairs or ():
        if name in pair.features and pair.mean_abs > 1e-6 * magnitudes[output][name]:
            partners.append(pair.features[pair.features[0] == name])
    values = sample.get_shap_values(name, output)
    ranked = [sample.features[candidate] for candidate in magnitudes[output]]
    partner = partners[0] if partners else select_partner(sample.features[name], values, ranked)
    quantity = result.explains.format_quantity(labels[output])
    is_measured = name not in result.unmeasured_features
    yield "dependence", plot_dependence(sample, name, partner, output, quantity, is_measured)


def _plot_row_figures(result: ShapResult, data: ExplanationData) -> Iterator[NamedFigure]:
    stop_index = max(data.plotted_row_indices, default=-1) + 1
    entries = islice(result.iter_decision_entries(len(data.rows)), stop_index)
    for row_index, row in enumerate(entries):
        if row_index in data.plotted_row_indices:
            feature_values = data.rows.feature_matrix[row_index]
            value_texts = {
                group.name: group.format_value(feature_values, data.columns)
                for group in data.groups
            }
            contributions = rank_contributions(row, value_texts, result.unmeasured_features)
            quantity = result.explains.format_quantity(row.class_)
            yield f"waterfall-{row.id}", plot_waterfall(row, contributions, quantity)
            yield f"force-{row.id}", plot_force(row, contributions, quantity)


def _plot_mean_magnitudes(result: ShapResult, rows: Dataset) -> Figure:
    magnitudes = result.summary.mean_abs
    names = list(magnitudes)[: figures.MAX_BARS]
    rows_text = format_count(len(rows), "row" if rows.weights is None else "weighted row")
    subtitle = (
        f"Mean absolute SHAP value over {rows_text}, in {describe_averaged_quantity(result)}."
    )
    if len(names) < len(magnitudes):
        subtitle += f" The largest {len(names)} of {len(magnitudes):,} columns."
    omitted = [name for name in result.unmeasured_features if name not in names]
    subtitle += format_unmeasured_suffix(omitted, 3)
    figure = figures.create_figure(
        "What moves the predictions most", subtitle, height=figures.compute_bars_height(names)
    )
    axes = figure.subplots()
    figures.plot_bars(axes, names, [magnitudes[name] for name in names])
    for name, bar_label in zip(names, axes.texts, strict=True):
        if name in result.unmeasured_features:
            bar_label.set_text("not measured")
    return figure


def _plot_interactions(result: ShapResult, pairs: list[Pair]) -> Figure:
    labels = [" × ".join(truncate_text(name, 36) for name in pair.features) for pair in pairs]
    return figures.plot_bar_figure(
        "Which columns act together",
        "Mean absolute effect of each pair beyond its two columns' own, in "
        f"{describe_averaged_quantity(result)}.",
        labels,
        [pair.mean_abs for pair in pairs],
    )
