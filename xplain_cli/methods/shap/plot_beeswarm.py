"""The beeswarm plot: each row's SHAP value for the top features, colored by feature value."""

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

from xplain_cli.data.columns import Floats
from xplain_cli.methods.shap.feature_sample import FeatureSample
from xplain_cli.methods.shap.plot_sample import (
    FEATURE_VALUE_COLORMAP,
    PlotSample,
    compute_swarm_offsets,
    format_value_axis,
    truncate_text,
)
from xplain_cli.plotting import figures

_MAX_FEATURES = 15


def plot_beeswarm(
    sample: PlotSample, ranked_names: list[str], output: int, quantity: str
) -> Figure:
    """Plot the SHAP values of `output` for the first `_MAX_FEATURES` of `ranked_names`."""
    names = ranked_names[:_MAX_FEATURES]
    features = [sample.features[name] for name in names]
    values = np.array([sample.get_shap_values(name, output) for name in names])
    labels = figures.truncate_labels(names, 30)
    label_line_count = max(label.count("\n") + 1 for label in labels)
    legend_text = "A dot is a row."
    if not all(feature.continuous_column for feature in features):
        legend_text += " Green lines are categories, with the levels at their two ends named."
    if any(feature.continuous_column and np.isnan(feature.values).any() for feature in features):
        legend_text += " Black is a missing number."
    figure = figures.create_figure(
        f"Which values raise and lower the {truncate_text(quantity, 80)}",
        f"SHAP values in {quantity}, for {sample.rows_text}. {legend_text}",
        width=9.5,
        height=1.3 + max(0.4, 0.19 * label_line_count) * max(len(names), 3),
    )
    axes = figure.subplots()
    extent = float(np.ptp(values))
    y_positions = [
        index + compute_swarm_offsets(feature_shap_values, extent)
        for index, feature_shap_values in enumerate(values)
    ]
    axes.scatter(
        values.ravel(),
        np.ravel(y_positions),
        s=9 if values.shape[1] > 100 else 28,
        c=np.concatenate([_compute_colors(feature) for feature in features]),
        linewidths=0,
    )
    axes.axvline(0, color=figures.GRAY, linewidth=0.8, zorder=0)
    axes.set_yticks(range(len(names)), labels)
    format_value_axis(axes.xaxis)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="y")
    axes.set_xlabel("← lowers          SHAP value          raises →")
    label_transform = axes.get_yaxis_transform()
    for index, (feature, feature_shap_values) in enumerate(zip(features, values, strict=True)):
        axes.text(
            1.01,
            index,
            _format_value_range(feature, feature_shap_values),
            transform=label_transform,
            va="center",
            size=8.5,
        )
    if any(feature.continuous_column for feature in features):
        colorbar = figure.colorbar(
            ScalarMappable(cmap=FEATURE_VALUE_COLORMAP),
            ax=axes,
            location="bottom",
            shrink=0.45,
            aspect=40,
        )
        colorbar.set_ticks([0, 1], labels=["low value", "high value"])
        colorbar.ax.spines["outline"].set_visible(False)
    return figure


def _compute_colors(feature: FeatureSample) -> Floats:
    """Return RGBA colors of shape (rows, 4). Categorical features have a single color."""
    if feature.continuous_column is None:
        return np.tile(to_rgba(figures.GREEN), (len(feature.feature_matrix), 1))
    low, high = feature.compute_color_range()
    return FEATURE_VALUE_COLORMAP(
        (feature.values - low) / (high - low) if low < high else feature.values * 0 + 0.5
    )


def _format_value_range(feature: FeatureSample, values: Floats) -> str:
    """Format a numeric range, or the categories with the lowest and highest mean SHAP value."""
    if column := feature.continuous_column:
        bounds = dict.fromkeys(
            column.format_value(bound) for bound in np.sort(feature.finite_values)[[0, -1]]
        )
        return (" to " if sum(map(len, bounds)) < 18 else "\nto ").join(bounds)
    names, codes = feature.get_categories(len(values))
    if len(names) == 1:
        return truncate_text(names[0], 26)
    means = np.bincount(codes, values) / np.bincount(codes)
    order = np.argsort(means, kind="stable")
    return f"← {truncate_text(names[order[0]], 26)}\n→ {truncate_text(names[order[-1]], 26)}"
