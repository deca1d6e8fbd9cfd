"""LIME weights of superpixels."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from skimage.segmentation import slic

from xplain_cli.data.arrays import ArrayExplanationData
from xplain_cli.data.columns import Floats, Ints
from xplain_cli.data.images import Preprocessing
from xplain_cli.io.results.image_result import MapsFile, build_map_result_fields
from xplain_cli.io.results.output_directory import make_file_name
from xplain_cli.methods.lime.image.design import sample_segment_masks
from xplain_cli.methods.lime.image.options import ImageLimeOptions
from xplain_cli.methods.lime.image.result import ImageLimeResult, ImageLimeRow
from xplain_cli.methods.lime.masked_regression import (
    LocalFit,
    check_fit_quality,
    check_sample_count,
    fit_masked_regression,
    fit_with_lime_package,
)
from xplain_cli.models.networks.array_model import ArrayModel
from xplain_cli.models.networks.attribution_maps import (
    InputAttribution,
    explain_inputs,
    make_per_input_pass,
)
from xplain_cli.models.networks.batches import check_allocation_size
from xplain_cli.models.networks.faithfulness import build_faithfulness_test
from xplain_cli.models.networks.masking import predict_masked
from xplain_cli.models.networks.quantity import ExplainedQuantity

_DEFAULT_SEGMENT_COUNT = 40
_MIN_DEFAULT_SAMPLE_COUNT, _SAMPLES_PER_SEGMENT = 640, 16


def compute(
    model: ArrayModel, data: ArrayExplanationData, options: ImageLimeOptions
) -> ImageLimeResult:
    """Fit a local linear model on the superpixel masks of each image in `data.rows`."""
    segments = options.segments or _DEFAULT_SEGMENT_COUNT
    samples = options.samples or max(_MIN_DEFAULT_SAMPLE_COUNT, _SAMPLES_PER_SEGMENT * segments)
    # The design matrix is held three times, as float64.
    check_allocation_size(
        samples, 6 * max(segments, model.output_spec.output_count), f"--samples {samples}"
    )
    baseline = options.baseline or "zero"
    options = replace(options, segments=segments, samples=samples, baseline=baseline)
    preprocessing = data.rows.preprocessing
    assert preprocessing is not None
    quantity = ExplainedQuantity(
        model.output_spec, "probability" if model.output_spec.has_probabilities else "score"
    )
    explain = make_per_input_pass(
        model, partial(_explain_image, model, quantity, preprocessing, options)
    )
    chunk_size = max(1, model.batch_size // 32)
    test = build_faithfulness_test(model, data, quantity, options)
    chunks = explain_inputs(
        model, data.rows, quantity, options.class_, explain, chunk_size, "LIME", test
    )
    fields = build_map_result_fields(
        "lime", ImageLimeRow, chunks, data.rows, quantity, options.view
    )
    r2_scores = [entry.extra_fields["r2"] for chunk in chunks for entry in chunk]
    return ImageLimeResult(
        method="superpixels",
        samples=samples,
        baseline=baseline,
        segments=MapsFile(make_file_name("lime", "segments", "npy"), fields["maps"].shape[:3]),
        lowest_r2=min(r2_scores),
        warnings=[
            *check_fit_quality(r2_scores),
            *check_sample_count(samples, segments, "superpixels"),
        ],
        **fields,
    )


def compute_superpixels(pixels: Floats, count: int) -> Ints:
    """Return consecutive indices of about `count` segments, shape (height, width)."""
    # SLIC measures color distance in Lab units, and grayscale distance in [0, 1].
    compactness = 10 if pixels.shape[-1] == 3 else 0.3
    sigma = min(pixels.shape[:2]) / 200
    # In a noisy image, disconnected segments merge into a few; higher compactness prevents that.
    for multiplier in (1, 4, 16, 64):
        segments = slic(pixels, count, multiplier * compactness, sigma=sigma, start_label=0)
        if segments.max() >= count // 2:
            break
    return np.unique(segments, return_inverse=True)[1].reshape(segments.shape)


def _explain_image(
    model: ArrayModel,
    quantity: ExplainedQuantity,
    preprocessing: Preprocessing,
    options: Any,
    image: Floats,
    targets: Ints,
) -> list[InputAttribution]:
    segments = compute_superpixels(preprocessing.to_pixels(image), options.segments)
    masks = sample_segment_masks(options.samples, int(segments.max()) + 1, options.seed)
    baseline = preprocessing.make_baseline(options.baseline, image)
    outputs = quantity.compute_all_outputs(predict_masked(model, image, baseline, segments, masks))
    fit = fit_with_lime_package if options.engine == "lime" else fit_masked_regression
    return [
        _build_attribution(fit(masks, outputs[:, target]), segments, options.top)
        for target in targets
    ]


def _build_attribution(fit: LocalFit, segments: Ints, top: int) -> InputAttribution:
    weights = np.empty(len(fit.segment_indices), dtype=np.float32)
    weights[fit.segment_indices] = fit.weights
    top_weights = zip(
        map(str, fit.segment_indices[:top].tolist()), fit.weights[:top].tolist(), strict=True
    )
    return weights[segments][..., None], {
        "local_prediction": fit.prediction,
        "intercept": fit.intercept,
        "r2": fit.r2,
        "weights": dict(top_weights),
        "segments": segments.astype(np.int16),
    }
