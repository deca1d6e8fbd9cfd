"""Saliency of images or table rows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from xplain_cli.data.arrays import ArrayExplanationData
from xplain_cli.data.columns import Floats
from xplain_cli.exceptions import InputError
from xplain_cli.io.results.image_result import build_map_result_fields, describe_entries
from xplain_cli.methods.saliency.attribution import Attributor, sample_antithetic_noise
from xplain_cli.methods.saliency.engines import get_attributor_class
from xplain_cli.methods.saliency.integration import (
    check_completeness,
    integrate_adaptively,
    measure_completeness_error,
)
from xplain_cli.methods.saliency.options import LAYER_METHODS, SaliencyOptions
from xplain_cli.methods.saliency.result import (
    ImageSaliency,
    SaliencyMapRow,
    SaliencyRow,
    SaliencySummary,
    TableSaliency,
)
from xplain_cli.models.networks.array_model import ArrayModel
from xplain_cli.models.networks.attribution_maps import (
    AttributionEntry,
    InputAttribution,
    TargetSelector,
    explain_inputs,
    make_batch_pass,
)
from xplain_cli.models.networks.batches import check_allocation_size
from xplain_cli.models.networks.faithfulness import build_faithfulness_test
from xplain_cli.models.networks.quantity import ExplainedQuantity
from xplain_cli.results.result import ChunkedRows, rank_by_magnitude
from xplain_cli.stats.weights import compute_mean, compute_std, fill_weights

_BATCHES_PER_CHUNK = 8
_VALUES_PER_WINDOW = 32
"""The memory taken by the slices of one occlusion window, in array elements."""


@dataclass(frozen=True)
class _SaliencyExplainer:
    """One saliency method with its resolved settings."""

    method: str
    attributor: Attributor
    make_baseline: Callable[[Floats], Floats]
    noise: Any
    steps: int | None
    window: int
    stride: int
    groups: Sequence[Sequence[int]]

    def explain_batch(self, arrays: Floats, targets: Any) -> list[InputAttribution]:
        if self.method == "occlusion" and not self.groups:
            occlude = partial(
                self.attributor.compute_window_occlusion, window=self.window, stride=self.stride
            )
            attributions = [
                occlude(image, image_targets, self.make_baseline(image))
                for image, image_targets in zip(arrays, targets, strict=True)
            ]
            return [(values, {}) for values in np.concatenate(attributions).astype(np.float32)]
        inputs, targets = np.repeat(arrays, targets.shape[1], axis=0), targets.ravel()
        extra_fields: list[dict[str, Any]] = [{}] * len(inputs)
        if self.method == "gradient":
            values = self.attributor.compute_gradients(inputs, targets)
        elif self.method == "smoothgrad":
            values = self.attributor.compute_smoothgrad(inputs, targets, self.noise)
        elif self.method == "integrated":
            values, extra_fields = integrate_adaptively(
                self.attributor, inputs, targets, self._make_baselines(inputs), self.steps
            )
        else:
            baselines = self._make_baselines(inputs)
            values = self.attributor.compute_column_occlusion(
                inputs, targets, baselines, self.groups
            )
        return list(zip(self._sum_by_group(values).astype(arrays.dtype), extra_fields, strict=True))

    def run_gradient_pass(
        self, arrays: Floats, select_targets: TargetSelector
    ) -> tuple[Floats, list[InputAttribution]]:
        """Predict and differentiate in one pass, given one target per input."""
        quantity, network = self.attributor.quantity, self.attributor.gradient_evaluator.network
        raw, values = network.compute_gradients(
            arrays,
            lambda raw, rows: quantity.compute_output_gradients(
                raw, select_targets(raw, rows)[:, 0]
            ),
        )
        return raw, [(row, {}) for row in self._sum_by_group(values)]

    def _sum_by_group(self, values: Floats) -> Floats:
        if not self.groups:
            return values
        return np.column_stack([values[:, list(group)].sum(axis=1) for group in self.groups])

    def _make_baselines(self, inputs: Floats) -> Floats:
        return np.stack([self.make_baseline(row) for row in inputs])


def compute(
    model: ArrayModel, data: ArrayExplanationData, options: SaliencyOptions
) -> ImageSaliency | TableSaliency:
    """Attribute the selected quantity to the pixels or feature groups of `data.rows`."""
    quantity = ExplainedQuantity(model.output_spec, options.of)
    _validate_options(options, is_table=data.rows.preprocessing is None)
    if layer_result := _compute_layer_maps(model, data, quantity, options):
        return layer_result
    explainer = _build_explainer(model, data, quantity, options)
    relative_cost = {"gradient": 4, "occlusion": 64}.get(explainer.method, 32)
    chunk_size = max(1, _BATCHES_PER_CHUNK * model.batch_size // relative_cost)
    explain = make_batch_pass(model, explainer.explain_batch)
    has_one_target = model.output_spec.count_targets(options.class_) == 1
    if explainer.method == "gradient" and has_one_target and options.engine == "auto":
        explain = explainer.run_gradient_pass
    uses_baseline = explainer.method in ("integrated", "occlusion")
    test = build_faithfulness_test(
        model, data, quantity, options, ranks_by_magnitude=not uses_baseline
    )
    chunks = explain_inputs(
        model, data.rows, quantity, options.class_, explain, chunk_size, "Saliency", test
    )
    max_error = None
    if explainer.method == "integrated":
        max_error = max(measure_completeness_error(entry) for chunk in chunks for entry in chunk)
    common_fields: dict[str, Any] = {
        "method": explainer.method,
        "worst_completeness": max_error,
        "warnings": check_completeness(max_error),
    }
    if data.rows.preprocessing is None:
        means = compute_mean(data.background.read(), data.background.weights).tolist()
        baseline = dict(zip(data.rows.columns, means, strict=True)) if uses_baseline else None
        return TableSaliency(
            baseline=baseline,
            # A constant column equals its baseline, but it still has a gradient.
            unmeasured_features=data.find_unmeasured_features() if uses_baseline else [],
            **common_fields,
            **_build_table_fields(chunks, data, quantity),
        )
    is_occlusion = explainer.method == "occlusion"
    return ImageSaliency(
        baseline=(options.baseline or "zero") if uses_baseline else None,
        window=explainer.window if is_occlusion else None,
        stride=explainer.stride if is_occlusion else None,
        **common_fields,
        **build_map_result_fields(
            "saliency", SaliencyMapRow, chunks, data.rows, quantity, options.view
        ),
    )


def _validate_options(options: SaliencyOptions, is_table: bool) -> None:
    is_layer_method = options.method in LAYER_METHODS
    if is_table and is_layer_method:
        raise InputError(f"--method {options.method} applies to images. Use another --method.")
    if is_table and (options.view or options.faithfulness is not None):
        raise InputError("--view and --faithfulness apply to images. Leave them out.")
    if options.layer is not None and not is_layer_method:
        raise InputError("--layer applies to --method gradcam and relevance. Give one of them.")
    if is_layer_method and options.engine == "captum":
        raise InputError(f"--engine captum does not apply to --method {options.method}.")


def _compute_layer_maps(
    model: ArrayModel,
    data: ArrayExplanationData,
    quantity: ExplainedQuantity,
    options: SaliencyOptions,
) -> ImageSaliency | None:
    """Return the result of gradcam or relevance, or None if another method applies."""
    is_network_default = (
        options.method is None
        and options.engine == "auto"
        and data.rows.preprocessing is not None
        and model.original_network is not None
    )
    if not (options.method in LAYER_METHODS or is_network_default):
        return None
    method = options.method or "relevance"
    network = model.get_network(f"--method {method}", original=True)
    from xplain_cli.methods.saliency import layer_maps

    example = data.rows.read(slice(1))
    spatial_layers = layer_maps.list_spatial_layers(network, example)
    if is_network_default and not layer_maps.find_attention_inputs(spatial_layers):
        return None
    explainer = layer_maps.build_layer_map_explainer(
        method, model, quantity, example, spatial_layers, options.layer
    )
    chunk_size, test = 2 * model.batch_size, build_faithfulness_test(model, data, quantity, options)
    chunks = explain_inputs(
        model, data.rows, quantity, options.class_, explainer.run_pass, chunk_size, "Saliency", test
    )
    return ImageSaliency(
        method=method,
        baseline=None,
        window=None,
        stride=None,
        worst_completeness=None,
        layers=[layer.name for layer in explainer.layers],
        **build_map_result_fields(
            "saliency", SaliencyMapRow, chunks, data.rows, quantity, options.view
        ),
    )


def _build_explainer(
    model: ArrayModel,
    data: ArrayExplanationData,
    quantity: ExplainedQuantity,
    options: SaliencyOptions,
) -> _SaliencyExplainer:
    method = options.method or ("gradient" if model.optimized_network else "occlusion")
    if method != "occlusion":
        model.get_network(f"--method {method}")
    preprocessing, noise, window, stride = data.rows.preprocessing, None, 0, 0
    make_baseline: Callable[[Floats], Floats]
    if preprocessing is None:
        if options.baseline or options.window or options.stride:
            raise InputError(
                "--baseline, --window and --stride apply to images. On a table the baseline is "
                "the mean of --background."
            )
        if method != "gradient":
            data.validate_default_background(f"--method {method}")
        background, weights = data.background.read(), data.background.weights
        means, input_scale = compute_mean(background, weights), compute_std(background, weights)

        def make_baseline(row: Floats) -> Floats:
            return means
    else:
        make_baseline = partial(preprocessing.make_baseline, options.baseline or "zero")
        input_scale = np.broadcast_to(
            preprocessing.scale / np.array(preprocessing.std, np.float32), preprocessing.shape
        )
        window, stride = _resolve_window(min(preprocessing.height, preprocessing.width), options)
        if method == "occlusion":
            window_count = math.prod(math.ceil(side / stride) for side in preprocessing.shape[:2])
            values_per_window = _VALUES_PER_WINDOW + model.output_spec.output_count
            check_allocation_size(
                window_count, values_per_window, f"--stride {stride}", "Raise it."
            )
    if method == "smoothgrad":
        check_allocation_size(options.samples, 2 * input_scale.size, f"--samples {options.samples}")
        noise = sample_antithetic_noise(options.samples, options.noise * input_scale, options.seed)
    return _SaliencyExplainer(
        method=method,
        attributor=get_attributor_class(options.engine)(model, quantity),
        make_baseline=make_baseline,
        noise=noise,
        steps=options.steps,
        window=window,
        stride=stride,
        groups=[group.column_indices for group in data.groups],
    )


def _resolve_window(side: int, options: SaliencyOptions) -> tuple[int, int]:
    window = options.window or max(1, round(side / 5))
    stride = options.stride or max(1, window // 2)
    if not stride <= window <= side:
        raise InputError(
            f"--window {window} with --stride {stride} would skip pixels or overrun the image. "
            f"--stride must be at most --window, and --window at most {side}."
        )
    return window, stride


def _build_table_fields(
    chunks: Sequence[list[AttributionEntry]],
    data: ArrayExplanationData,
    quantity: ExplainedQuantity,
) -> dict[str, Any]:
    names = [group.name for group in data.groups]
    explains, count = describe_entries(chunks, quantity)
    weights = fill_weights(data.rows.weights, len(data.rows))
    totals = []
    for chunk in chunks:
        entry_weights = weights[[entry.row_index for entry in chunk]]
        totals.append(entry_weights @ np.abs([entry.values for entry in chunk]))
    magnitudes = np.sum(totals, axis=0) / (weights.sum() * count / len(weights))

    def expand_chunk(chunk: list[AttributionEntry]) -> list[SaliencyRow]:
        return [
            SaliencyRow(
                id=entry.id,
                class_=entry.class_,
                decision=entry.decision,
                prediction=entry.prediction,
                values=dict(zip(names, entry.values.tolist(), strict=True)),
                **entry.extra_fields,
            )
            for entry in chunk
        ]

    return {
        "features": names,
        "explains": explains,
        "model_outputs": quantity.output_spec.kind,
        "summary": SaliencySummary(rank_by_magnitude(names, magnitudes)),
        "rows": ChunkedRows(chunks, expand_chunk, count),
    }
