"""Partition, gradient and deep SHAP on images."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from xplain_cli import parallel
from xplain_cli.data.arrays import ArrayExplanationData
from xplain_cli.data.columns import Floats, Ints
from xplain_cli.exceptions import InputError
from xplain_cli.io.results.image_result import build_map_result_fields
from xplain_cli.methods.shap.image.options import ImageShapOptions
from xplain_cli.methods.shap.image.result import ImageShapResult, ImageShapRow
from xplain_cli.models.networks.array_model import ArrayModel
from xplain_cli.models.networks.attribution_maps import (
    InputAttribution,
    explain_inputs,
    make_per_input_pass,
)
from xplain_cli.models.networks.batches import check_allocation_size
from xplain_cli.models.networks.faithfulness import build_faithfulness_test
from xplain_cli.models.networks.gradients import GradientEvaluator, expand_row_scalars
from xplain_cli.models.networks.quantity import ExplainedQuantity

_DEFAULT_SAMPLE_COUNTS = {"partition": 500, "gradient": 200, "deep": 20}
_MAX_BACKGROUND_IMAGES = 50
_DEEP_TOLERANCE = 0.01


def compute(
    model: ArrayModel, data: ArrayExplanationData, options: ImageShapOptions
) -> ImageShapResult:
    """Estimate Shapley values of the pixels of each image in `data.rows`."""
    method, preprocessing = options.method or "partition", data.rows.preprocessing
    assert preprocessing is not None
    samples = options.samples or _DEFAULT_SAMPLE_COUNTS[method]
    quantity = ExplainedQuantity(
        model.output_spec, "score" if options.unit == "auto" else "probability"
    )
    if method == "partition":
        references = None
    else:
        model.get_network(f"--method {method}")
        references = _sample_background(data, options, samples)
    baseline_kind = options.baseline or "zero"
    reference_outputs = (
        None if references is None else quantity.compute_all_outputs(model.predict(references))
    )

    def explain_image(image: Floats, targets: Ints) -> list[InputAttribution]:
        compute_values: Callable[[int], Floats]
        if references is None or reference_outputs is None:
            baselines = preprocessing.make_baseline(baseline_kind, image)[None]
            baseline_outputs = quantity.compute_all_outputs(model.predict(baselines))
        else:
            baselines, baseline_outputs = references, reference_outputs
        if method == "partition":
            from xplain_cli.methods.shap.image.partition import compute_partition_values

            compute_values = partial(
                compute_partition_values, model, quantity, image, baselines[0], samples=samples
            )
        elif method == "deep":
            compute_values = partial(_compute_deep_shap, model, quantity, image, baselines)
        else:
            compute_values = partial(
                _compute_expected_gradients,
                model,
                quantity,
                image,
                baselines,
                samples,
                options.seed,
            )
        outputs = quantity.compute_all_outputs(model.predict(image[None]))[0]
        base = baseline_outputs.mean(axis=0)
        attributions = []
        for target in targets:
            attribution = compute_values(target)
            error = float(attribution.sum(dtype=float) - (outputs[target] - base[target]))
            if method == "deep":
                _check_completeness(
                    error, np.abs(outputs[target] - baseline_outputs[:, target]).mean()
                )
            fields = {"base_value": float(base[target]), "completeness_error": error}
            attributions.append((attribution.astype(np.float32), fields))
        return attributions

    chunk_size = max(1, model.batch_size // 32)
    chunks = explain_inputs(
        model,
        data.rows,
        quantity,
        options.class_,
        make_per_input_pass(model, explain_image),
        chunk_size,
        "SHAP values",
        build_faithfulness_test(model, data, quantity, options),
    )
    return ImageShapResult(
        method=method,
        reference="baseline" if references is None else "background",
        baseline=baseline_kind if references is None else None,
        background_rows=None if references is None else len(references),
        samples=samples,
        **build_map_result_fields("shap", ImageShapRow, chunks, data.rows, quantity, options.view),
    )


def _sample_background(
    data: ArrayExplanationData, options: ImageShapOptions, samples: int
) -> Floats | None:
    """Sample background images, or return None if the reference is --baseline."""
    if options.baseline and data.has_explicit_background:
        raise InputError(f"--method {options.method} takes --background or --baseline, not both.")
    if options.baseline or not data.has_background:
        return None
    max_count = samples if options.method == "deep" else min(samples, _MAX_BACKGROUND_IMAGES)
    references = data.background.sample_rows(max_count, options.seed)
    check_allocation_size(len(references), math.prod(references.shape), f"--samples {samples}")
    return references.read()


def _compute_expected_gradients(
    model: ArrayModel,
    quantity: ExplainedQuantity,
    image: Floats,
    references: Floats,
    samples: int,
    seed: int,
    target: int,
) -> Floats:
    """Average gradients at equally many, evenly spaced points on each reference's path."""
    points_per_reference = max(1, round(samples / len(references)))
    rng = np.random.default_rng(seed)
    offsets = (rng.permutation(len(references)) + 0.5) / len(references)
    fractions = expand_row_scalars(
        ((np.arange(points_per_reference)[:, None] + offsets) / points_per_reference).ravel(),
        references,
    )

    def generate_points(_: Ints, point_indices: Ints) -> tuple[Floats, Floats]:
        start = references[point_indices % len(references)]
        return start + fractions[point_indices] * (image - start), (image - start) / len(fractions)

    gradients = GradientEvaluator(model.get_network("Gradient SHAP"), quantity, model.batch_size)
    return gradients.sum_weighted_gradients(np.array([target]), len(fractions), generate_points)[0]


def _compute_deep_shap(
    model: ArrayModel, quantity: ExplainedQuantity, image: Floats, references: Floats, target: int
) -> Floats:
    from xplain_cli.models.networks.deeplift import compute_deeplift_multipliers

    def sum_chunk(chunk_slice: slice) -> Floats:
        chunk = references[chunk_slice]
        multipliers = compute_deeplift_multipliers(
            model.get_network("Deep SHAP", original=True), quantity, image, chunk, target
        )
        return (multipliers * (image - chunk)).sum(axis=0)

    chunk_size = max(1, model.batch_size // 2)
    return np.sum(parallel.map_in_threads(sum_chunk, len(references), chunk_size), axis=0) / len(
        references
    )


def _check_completeness(error: float, typical_change: float) -> None:
    if abs(error) > _DEEP_TOLERANCE * typical_change + 1e-5:
        raise InputError(
            f"Deep SHAP's values miss the prediction by {abs(error):.3g}: the network has steps "
            "that the method has no rule for, such as attention or layer normalization. Use "
            "--method gradient or --method partition."
        )
