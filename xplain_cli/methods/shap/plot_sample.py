"""The sample of rows in the beeswarm and dependence plots, and helpers that the plots share."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axis import Axis
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import MaxNLocator

from xplain_cli.data.columns import Floats, format_number
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.methods.shap.feature_sample import FeatureSample
from xplain_cli.methods.shap.plot_data import sample_row_indices
from xplain_cli.methods.shap.result import ShapResult
from xplain_cli.plotting import figures, fonts
from xplain_cli.results.summary import format_count

FEATURE_VALUE_COLORMAP = LinearSegmentedColormap.from_list(
    "low to high", [figures.BLUE, "#C9A9C4", figures.ORANGE]
).with_extremes(bad=figures.TEXT_COLOR)


@dataclass(frozen=True)
class PlotSample:
    """The feature values and SHAP values of the sampled rows."""

    features: dict[str, FeatureSample]
    shap_values: Floats
    """Shape (rows, outputs, features)."""
    rows_text: str

    def get_shap_values(self, name: str, output: int) -> Floats:
        return self.shap_values[:, output, list(self.features).index(name)]


def sample_plotted_rows(result: ShapResult, data: ExplanationData) -> PlotSample:
    """Sample at most `MAX_PLOTTED_ROWS` rows of `data` with their values in `result`."""
    row_count = len(data.rows)
    row_indices = sample_row_indices(row_count, data.rows.weights)
    feature_matrix, columns = data.rows.feature_matrix[row_indices], list(data.columns)
    shap_values = result.select_values(row_indices)
    # Autoscaling would magnify an unused feature's rounding errors into a pattern.
    shap_values[np.abs(shap_values) < 1e-9 * np.abs(shap_values).max()] = 0
    return PlotSample(
        features={
            group.name: FeatureSample(group, feature_matrix, columns) for group in data.groups
        },
        shap_values=shap_values,
        rows_text=("" if row_count == len(row_indices) else f"{len(row_indices):,} of ")
        + format_count(row_count, "row"),
    )


def compute_swarm_offsets(values: Floats, extent: float) -> Floats:
    """Return offsets in [-0.4, 0.4] that stack similar `values` on an axis of length `extent`."""
    bins = np.round(values / (extent or 1) * 120)
    order = np.argsort(bins, kind="stable")
    rank = np.empty(len(values))
    rank[order] = np.arange(len(values)) - np.searchsorted(bins[order], bins[order])
    offsets = np.ceil(rank / 2) * np.where(rank % 2, 1, -1)
    return offsets * 0.4 / max(np.abs(offsets).max(initial=0), 4)


def format_value_axis(axis: Axis) -> None:
    """Limit the number of ticks, so that large numbers written in full do not overlap."""
    axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]))
    axis.set_major_formatter(lambda value, _: format_number(value))


def truncate_text(text: str, max_width: int) -> str:
    """Collapse whitespace, and elide the middle of a text wider than `max_width`."""
    return fonts.truncate_text(" ".join(text.split()), max_width)
