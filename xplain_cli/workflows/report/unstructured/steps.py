"""The methods that a report runs on images or text, and the number of rows that each gets."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from xplain_cli.data.arrays import ArrayExplanationData
from xplain_cli.data.columns import Ints
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.methods.layers.options import LayersOptions
from xplain_cli.methods.lime.image.options import ImageLimeOptions
from xplain_cli.methods.lime.text.options import TextLimeOptions
from xplain_cli.methods.registry import load_method
from xplain_cli.methods.saliency.options import SaliencyOptions
from xplain_cli.methods.saliency.text.options import TextSaliencyOptions
from xplain_cli.methods.shap.image.options import ImageShapOptions
from xplain_cli.methods.shap.text.options import TextShapOptions
from xplain_cli.models.model import Model
from xplain_cli.models.networks.array_model import PreparedArrayModel
from xplain_cli.models.text.adapters import get_text_network
from xplain_cli.results.result import Result
from xplain_cli.workflows.report.unstructured.options import UnstructuredReportOptions

FEATURED_ROW_COUNT = 12
"""The rows of a method that costs a few passes each."""
_SAMPLED_ROW_COUNT = 2
"""The rows of a method that costs hundreds of a network's predictions each."""
_PIPELINE_ROW_COUNT = _LAYER_ROW_COUNT = 200
_PLOTTED_TEXT_COUNT = 4
_MIN_GRADCAM_SIDE = 64
"""A smaller image leaves too few positions in the last feature maps, and is cheap to occlude."""


@dataclass(frozen=True)
class UnstructuredStep:
    """One method of a report on images or text."""

    command: str
    options: Any
    max_row_count: int
    run: Callable[[Ints], tuple[Result, Any]]
    """Maps row indices to the result, and to what its figures need."""


def plan_image_steps(
    prepared: PreparedArrayModel, report: UnstructuredReportOptions
) -> list[UnstructuredStep]:
    """Plan `saliency`, `shap` and `lime`, and for a PyTorch network `layers`."""
    shared: dict[str, Any] = {"seed": report.seed, "class_": report.class_}
    shared["baseline"] = report.image_baseline

    def make_step(method: str, options: Any, max_row_count: int) -> UnstructuredStep:
        def run(indices: Ints) -> tuple[Result, Any]:
            data = _select_rows(prepared.data, indices, 1 if method == "layers" else len(indices))
            result = load_method(method).compute(prepared.model, data, options)
            return result, prepared._replace(data=data) if method == "layers" else data

        return UnstructuredStep(method.removeprefix("image_"), options, max_row_count, run)

    saliency = SaliencyOptions(method=_select_saliency_method(prepared), **shared)
    steps = [
        make_step("saliency", saliency, FEATURED_ROW_COUNT),
        make_step("image_shap", ImageShapOptions(**shared), _SAMPLED_ROW_COUNT),
        make_step("image_lime", ImageLimeOptions(**shared), _SAMPLED_ROW_COUNT),
    ]
    if prepared.model.original_network:
        steps.append(make_step("layers", LayersOptions(seed=report.seed), _LAYER_ROW_COUNT))
    return steps


def plan_text_steps(
    model: Model,
    data: ExplanationData,
    read_texts: Callable[[], ArrayExplanationData],
    report: UnstructuredReportOptions,
) -> list[UnstructuredStep]:
    """Plan `shap` and `lime`, and for a transformer `saliency` on the rows of `read_texts`."""
    shared: dict[str, Any] = {"seed": report.seed, "class_": report.class_}
    network = get_text_network(model)

    def make_word_step(command: str, options: Any) -> UnstructuredStep:
        def run(indices: Ints) -> tuple[Result, Any]:
            selected = _select_rows(data, indices, _PLOTTED_TEXT_COUNT)
            return load_method(f"text_{command}").run(model, selected, options), selected

        max_row_count = _SAMPLED_ROW_COUNT if network else _PIPELINE_ROW_COUNT
        return UnstructuredStep(command, options, max_row_count, run)

    saliency = TextSaliencyOptions(method="integrated", **shared)

    def run_saliency(indices: Ints) -> tuple[Result, Any]:
        selected = _select_rows(read_texts(), indices, _PLOTTED_TEXT_COUNT)
        return load_method("text_saliency").compute(network, selected, saliency), selected

    saliency_step = UnstructuredStep("saliency", saliency, FEATURED_ROW_COUNT, run_saliency)
    return [
        *([saliency_step] if network else []),
        make_word_step("shap", TextShapOptions(**shared)),
        make_word_step("lime", TextLimeOptions(**shared)),
    ]


def _select_saliency_method(prepared: PreparedArrayModel) -> Any:
    """Prefer maps that are easier to read than a gradient. None selects the command's default."""
    network = prepared.model.original_network
    if network is None or min(prepared.data.rows.shape[:2]) < _MIN_GRADCAM_SIDE:
        return "occlusion"
    from xplain_cli.methods.saliency.layer_maps import find_attention_inputs, list_spatial_layers

    layers = list_spatial_layers(network, prepared.data.rows.read(slice(1)))
    return "gradcam" if layers and not find_attention_inputs(layers) else None


def _select_rows[T: (ExplanationData, ArrayExplanationData)](
    data: T, indices: Ints, plotted_count: int
) -> T:
    plotted_indices = np.arange(min(plotted_count, len(indices))).tolist()
    return replace(data, rows=data.rows.select_rows(indices), plotted_row_indices=plotted_indices)
