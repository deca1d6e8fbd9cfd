"""The four saliency methods. Each maps inputs and a target per input to attributions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Any

import numpy as np

from xplain_cli import parallel
from xplain_cli.data.columns import Floats, Ints
from xplain_cli.models.networks.array_model import ArrayModel
from xplain_cli.models.networks.gradients import GradientEvaluator, expand_row_scalars
from xplain_cli.models.networks.quantity import ExplainedQuantity


@dataclass(frozen=True)
class Attributor:
    """Computes attributions of `quantity`, in the shape of the inputs unless stated otherwise."""

    model: ArrayModel
    quantity: ExplainedQuantity

    @property
    def gradient_evaluator(self) -> GradientEvaluator:
        return GradientEvaluator(
            self.model.get_network("A gradient"), self.quantity, self.model.batch_size
        )

    def predict_quantity(self, inputs: Floats, targets: Any) -> Floats:
        """Return the quantity for each input's target, shape (inputs,)."""
        return self.quantity.compute_values(self.model.predict(inputs), targets)

    def compute_gradients(self, inputs: Floats, targets: Any) -> Floats:
        """Return the gradient at each input."""
        return self.gradient_evaluator.compute_gradients(inputs, targets)

    def compute_smoothgrad(self, inputs: Floats, targets: Any, noise: Floats) -> Floats:
        """Average the gradient over `noise`, of shape (samples, *input shape)."""

        def generate_points(rows: Ints, sample_indices: Ints) -> tuple[Floats, float]:
            return inputs[rows] + noise[sample_indices], 1 / len(noise)

        return self.gradient_evaluator.sum_weighted_gradients(targets, len(noise), generate_points)

    def compute_integrated_gradients(
        self, inputs: Floats, targets: Any, baselines: Floats, steps: int
    ) -> Floats:
        """Integrate gradients from `baselines` to `inputs` with `steps` Gauss-Legendre nodes."""
        nodes, weights = (
            expand_row_scalars(numbers, inputs) for numbers in _compute_quadrature(steps)
        )
        differences = inputs - baselines

        def generate_points(rows: Ints, step: Ints) -> tuple[Floats, Floats]:
            return baselines[rows] + nodes[step] * differences[rows], weights[step]

        return differences * self.gradient_evaluator.sum_weighted_gradients(
            targets, steps, generate_points
        )

    def compute_column_occlusion(
        self, inputs: Floats, targets: Any, baselines: Floats, groups: Sequence[Sequence[int]]
    ) -> Floats:
        """Mask each group in turn, and divide its effect equally among its columns."""
        unmasked_values, values = self.predict_quantity(inputs, targets), np.empty_like(inputs)
        for columns in map(list, groups):
            masked = inputs.copy()
            masked[:, columns] = baselines[:, columns]
            values[:, columns] = (unmasked_values - self.predict_quantity(masked, targets))[
                :, None
            ] / len(columns)
        return values

    def compute_window_occlusion(
        self, image: Floats, targets: Any, baseline: Floats, window: int, stride: int
    ) -> Floats:
        """Return each pixel's mean effect over its windows, shape (targets, height, width, 1)."""
        windows = list(
            product(*(_list_window_slices(side, window, stride) for side in image.shape[:2]))
        )

        def predict_chunk(chunk_slice: slice) -> Floats:
            masked_images = np.repeat(image[None], chunk_slice.stop - chunk_slice.start, axis=0)
            for masked_image, region in zip(
                masked_images, [(slice(0), slice(0)), *windows][chunk_slice], strict=True
            ):
                masked_image[region] = baseline[region]
            return self.model.predict(masked_images)

        raw = np.concatenate(
            parallel.map_in_threads(predict_chunk, len(windows) + 1, self.model.batch_size)
        )
        row_averaging, column_averaging = (
            _build_averaging_matrix(side, window, stride) for side in image.shape[:2]
        )
        maps = []
        for target in targets:
            values = self.quantity.compute_values(raw, np.full(len(raw), target))
            drops = (values[0] - values[1:]).reshape(
                row_averaging.shape[1], column_averaging.shape[1]
            )
            maps.append(row_averaging @ drops @ column_averaging.T)
        return np.stack(maps)[..., None]


def sample_antithetic_noise(count: int, std: Floats, seed: int) -> Floats:
    """Sample `count` Gaussian arrays in ± pairs, which cancels the noise's first-order effect."""
    shape = (math.ceil(count / 2), *std.shape)
    half = np.random.default_rng(seed).standard_normal(shape, dtype=np.float32) * std
    return np.concatenate([half, -half])[:count]


@cache
def _compute_quadrature(steps: int) -> tuple[Floats, Floats]:
    nodes, weights = np.polynomial.legendre.leggauss(steps)
    return (nodes + 1) / 2, weights / 2


def _list_window_slices(side: int, window: int, stride: int) -> list[slice]:
    return [slice(start, start + window) for start in range(0, side - window + stride, stride)]


def _build_averaging_matrix(side: int, window: int, stride: int) -> Floats:
    """Return a (pixels, windows) matrix that averages over the windows covering each pixel."""
    slices = _list_window_slices(side, window, stride)
    coverage = np.zeros((side, len(slices)))
    for k, window_slice in enumerate(slices):
        coverage[window_slice, k] = 1
    return coverage / coverage.sum(axis=1, keepdims=True)
