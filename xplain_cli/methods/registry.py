"""The table of methods. An entry imports its package only when it is called.

An entry whose `compute` imports torch defers that too, so that its saved results load without it.
"""

from collections.abc import Callable
from typing import Any

from xplain_cli.methods.method import Method, PlotFunction
from xplain_cli.results.plot_data import (
    collect_background,
    collect_plotted_images,
    collect_plotted_rows,
    collect_row_count,
)
from xplain_cli.results.result import Result


def _load_anchors() -> Method:
    from xplain_cli.methods.anchors import compute, plot_data, result, summary

    def load_plot() -> PlotFunction:
        from xplain_cli.methods.anchors.plot import plot_figures

        return plot_figures

    return Method(
        [result.AnchorsResult],
        summary.summarize_result,
        load_plot,
        collect_plot_data=plot_data.collect_plot_data,
        compute=compute.compute,
    )


def _load_counterfactual() -> Method:
    from xplain_cli.methods.counterfactual import compute, result, summary

    def load_plot() -> PlotFunction:
        from xplain_cli.methods.counterfactual.plot import plot_figures

        return plot_figures

    return Method(
        [result.CounterfactualResult],
        summary.summarize_result,
        load_plot,
        collect_plot_data=collect_background,
        compute=compute.compute,
    )


def _load_describe() -> Method:
    from xplain_cli.methods.describe import compute, result, summary

    def load_plot() -> PlotFunction:
        from xplain_cli.methods.describe.plot import plot_figures

        return plot_figures

    return Method(
        [result.DescribeResult],
        summary.summarize_result,
        load_plot,
        collect_plot_data=collect_row_count,
        compute=compute.compute,
    )


def _load_effects() -> Method:
    from xplain_cli.methods.effects import compute, result, summary

    def load_plot() -> PlotFunction:
        from xplain_cli.methods.effects.plot import plot_figures

        return plot_figures

    return Method(
        [result.EffectsResult],
        summary.summarize_result,
        load_plot,
        collect_plot_data=collect_row_count,
        compute=compute.compute,
    )


def _load_evaluate() -> Method:
    from xplain_cli.methods.evaluate import compute, result, summary

    def load_plot() -> PlotFunction:
        from xplain_cli.methods.evaluate.plot import plot_figures

        return plot_figures

    return Method(
        [result.EvaluateResult], summary.summarize_result, load_plot, compute=compute.compute
    )


def _load_fairness() -> Method:
    from xplain_cli.methods.fairness import compute, result, summary

    def load_plot() -> PlotFunction:
        from xplain_cli.methods.fairness.plot import plot_figures

        return plot_figures

    return Method(
        [result.FairnessResult], summary.summarize_result, load_plot, compute=compute.compute
    )


def _load_image_lime() -> Method:
    from xplain_cli.methods.lime.image import compute, exports, result, summary

    def load_plot() -> PlotFunction:
        from xplain_cli.methods.lime.image.plot import plot_figures

        return plot_figures

    return Method(
        [result.ImageLimeResult],
        summary.summarize_result,
        load_plot,
        exports.export_files,
        collect_plot_data=collect_plotted_images,
        compute=compute.compute,
    )


def _load_image_shap() -> Method:
    from xplain_cli.methods.shap.image import compute, exports, result, summary

    def load_plot() -> PlotFunction:
        from xplain_cli.methods.shap.image.plot import plot_figures

        return plot_figures

    return Method(
        [result.ImageShapResult],
        summary.summarize_result,
        load_plot,
        exports.export_files,
        collect_plot_data=collect_plotted_images,
        compute=compute.compute,
    )


def _load_importance() -> Method:
    from xplain_cli.methods.importance import compute, result, summary

    def load_plot() -> PlotFunction:
        from xplain_cli.methods.importance.plot import plot_figures

        return plot_figures

    return Method(
        [result.ImportanceResult], summary.summarize_result, load_plot, compute=compute.compute
    )


def _load_layers() -> Method:
    from xplain_cli.methods.layers import plot_data, result, summary

    def compute_lazily(*arguments: Any) -> Result:
        from xplain_cli.methods.layers.compute import compute

        return compute(*arguments)

    def load_plot() -> PlotFunction:
        from xplain_cli.methods.layers.plot import plot_figures

        return plot_figures

    return Method(
        [result.LayersResult],
        summary.summarize_result,
        load_plot,
        collect_plot_data=plot_data.collect_plot_data,
        compute=compute_lazily,
    )


def _load_lime() -> Method:
    from xplain_cli.methods.lime import compute, result, summary

    def load_plot() -> PlotFunction:
        from xplain_cli.methods.lime.plot import plot_figures

        return plot_figures

    return Method(
        [result.LimeResult],
        summary.summarize_result,
        load_plot,
        collect_plot_data=collect_plotted_rows,
        compute=compute.compute,
    )


def _load_maximize() -> Method:
    from xplain_cli.methods.maximize import exports, plot_data, result, summary

    def compute_lazily(*arguments: Any) -> Result:
        from xplain_cli.methods.maximize.compute import compute

        return compute(*arguments)

    def load_plot() -> PlotFunction:
        from xplain_cli.methods.maximize.plot import plot_figures

        return plot_figures

    return Method(
        [result.MaximizeResult],
        summary.summarize_result,
        load_plot,
        exports.export_files,
        collect_plot_data=plot_data.collect_plot_data,
        compute=compute_lazily,
    )


def _load_probe() -> Method:
    from xplain_cli.methods.probe import result, summary

    def compute_lazily(*arguments: Any) -> Result:
        from xplain_cli.methods.probe.compute import compute

        return compute(*arguments)

    def load_plot() -> PlotFunction:
        from xplain_cli.methods.probe.plot import plot_figures

        return plot_figures

    return Method([result.ProbeResult], summary.summarize_result, load_plot, compute=compute_lazily)


def _load_prototypes() -> Method:
    from xplain_cli.methods.prototypes import compute, result, summary

    def load_plot() -> PlotFunction:
        from xplain_cli.methods.prototypes.plot import plot_figures

        return plot_figures

    return Method(
        [result.PrototypesResult],
        summary.summarize_result,
        load_plot,
        collect_plot_data=collect_row_count,
        compute=compute.compute,
    )


def _load_reasons() -> Method:
    from xplain_cli.methods.reasons import compute, exports, plot_data, result, summary

    def load_plot() -> PlotFunction:
        from xplain_cli.methods.reasons.plot import plot_figures

        return plot_figures

    return Method(
        [result.ReasonsResult],
        summary.summarize_result,
        load_plot,
        exports.export_files,
        collect_plot_data=plot_data.collect_plot_data,
        compute=compute.compute,
    )


def _load_saliency() -> Method:
    from xplain_cli.methods.saliency import compute, exports, result, summary

    def load_plot() -> PlotFunction:
        from xplain_cli.methods.saliency.plot import plot_figures

        return plot_figures

    return Method(
        [result.ImageSaliency, result.TableSaliency],
        summary.summarize_result,
        load_plot,
        exports.export_files,
        collect_plot_data=collect_plotted_images,
        compute=compute.compute,
    )


def _load_shap() -> Method:
    from xplain_cli.methods.shap import compute, plot_data, result, summary

    def load_plot() -> PlotFunction:
        from xplain_cli.methods.shap.plot import plot_figures

        return plot_figures

    return Method(
        [result.ShapResult],
        summary.summarize_result,
        load_plot,
        collect_plot_data=plot_data.collect_plot_data,
        compute=compute.compute,
    )


def _load_similar() -> Method:
    from xplain_cli.methods.similar import compute, result, summary

    def load_plot() -> PlotFunction:
        from xplain_cli.methods.similar.plot import plot_figures

        return plot_figures

    return Method(
        [result.SimilarResult],
        summary.summarize_result,
        load_plot,
        collect_plot_data=collect_row_count,
        compute=compute.compute,
    )


def _load_surrogate() -> Method:
    from xplain_cli.methods.surrogate import compute, result, summary

    def load_plot() -> PlotFunction:
        from xplain_cli.methods.surrogate.plot import plot_figures

        return plot_figures

    return Method(
        [result.SurrogateResult], summary.summarize_result, load_plot, compute=compute.compute
    )


def _load_text_lime() -> Method:
    from xplain_cli.methods.lime.text import compute, result, summary

    def load_plot() -> PlotFunction:
        from xplain_cli.methods.lime.text.plot import plot_figures

        return plot_figures

    return Method(
        [result.TextLimeResult],
        summary.summarize_result,
        load_plot,
        collect_plot_data=collect_plotted_rows,
        compute=compute.compute,
    )


def _load_text_saliency() -> Method:
    from xplain_cli.methods.saliency.text import result, summary

    def compute_lazily(*arguments: Any) -> Result:
        from xplain_cli.methods.saliency.text.compute import compute

        return compute(*arguments)

    def load_plot() -> PlotFunction:
        from xplain_cli.methods.saliency.text.plot import plot_figures

        return plot_figures

    return Method(
        [result.TextSaliency],
        summary.summarize_result,
        load_plot,
        collect_plot_data=collect_row_count,
        compute=compute_lazily,
    )


def _load_text_shap() -> Method:
    from xplain_cli.methods.shap.text import compute, result, summary

    def load_plot() -> PlotFunction:
        from xplain_cli.methods.shap.text.plot import plot_figures

        return plot_figures

    return Method(
        [result.TextShapResult],
        summary.summarize_result,
        load_plot,
        collect_plot_data=collect_row_count,
        compute=compute.compute,
    )


METHODS: dict[str, Callable[[], Method]] = {
    "anchors": _load_anchors,
    "counterfactual": _load_counterfactual,
    "describe": _load_describe,
    "effects": _load_effects,
    "evaluate": _load_evaluate,
    "fairness": _load_fairness,
    "image_lime": _load_image_lime,
    "image_shap": _load_image_shap,
    "importance": _load_importance,
    "layers": _load_layers,
    "lime": _load_lime,
    "maximize": _load_maximize,
    "probe": _load_probe,
    "prototypes": _load_prototypes,
    "reasons": _load_reasons,
    "saliency": _load_saliency,
    "shap": _load_shap,
    "similar": _load_similar,
    "surrogate": _load_surrogate,
    "text_lime": _load_text_lime,
    "text_saliency": _load_text_saliency,
    "text_shap": _load_text_shap,
}


def load_method(name: str) -> Method:
    """Import and return the method `name`, a key of METHODS."""
    return METHODS[name]()
