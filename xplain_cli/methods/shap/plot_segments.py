"""The figures of `shap --by`."""

from collections.abc import Iterator

from matplotlib.figure import Figure

from xplain_cli.methods.shap.result import ShapResult, ShapSegment
from xplain_cli.methods.shap.summary import describe_averaged_quantity
from xplain_cli.plotting.figures import NamedFigure
from xplain_cli.plotting.segments import plot_segment_heatmap

_MAX_CLASSES = 6


def plot_segment_figures(result: ShapResult) -> Iterator[NamedFigure]:
    """Yield a comparison of the mean absolute values, and of the signed means of each class."""
    yield (
        "segments",
        plot_segment_heatmap(
            f"What moves the predictions most, by {result.by}",
            f"Mean absolute SHAP value, in {describe_averaged_quantity(result)}.",
            result.segments,
            lambda segment: _drop_unmeasured(result, segment.summary.mean_abs),
        ),
    )
    labels: list[str | None] = [*(result.summary.by_class or ())]
    for label in labels[:_MAX_CLASSES] or [None]:
        name = "segments-signed" if label is None else f"segments-signed-{label}"
        yield name, _plot_signed_means(result, label)


def _plot_signed_means(result: ShapResult, label: str | None) -> Figure:
    def get_means(segment: ShapSegment) -> dict[str, float]:
        return _drop_unmeasured(result, segment.summary.get_signed_means(label))

    return plot_segment_heatmap(
        f"What raises and lowers the predictions, by {result.by}",
        f"Mean SHAP value, in {result.explains.format_quantity(label)}. All segments have the "
        "same base value, so the differences between two add up to their gap.",
        result.segments,
        get_means,
        signed=True,
    )


def _drop_unmeasured(result: ShapResult, values: dict[str, float]) -> dict[str, float]:
    return {name: value for name, value in values.items() if name not in result.unmeasured_features}
