"""Regularized gradient ascent on a batch of inputs or latent vectors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter

from xplain_cli.data.columns import Bools, Floats
from xplain_cli.methods.maximize.options import MaximizeOptions

ObjectiveFunction = Callable[[Floats], tuple[Floats, Floats]]
"""Maps inputs to their activations, shape (inputs,), and gradients."""

_INPUT_STEP_SIZE, _LATENT_STEP_SIZE = 0.05, 0.15
_PIXELS_PER_BLUR, _PIXELS_PER_SHIFT = 150, 32


@dataclass(frozen=True)
class InputDomain:
    """The bounds and mean of valid inputs, each in the shape of one input."""

    low: Floats
    high: Floats
    mean: Floats
    is_integer: Bools | bool = False
    """The columns that hold only integers."""


def optimize_inputs(
    objective: ObjectiveFunction, starts: Floats, domain: InputDomain, options: MaximizeOptions
) -> Floats:
    """Maximize `objective` from `starts`, shape (starts, *input shape), within `domain`.

    Step sizes are fractions of each value's range and decay linearly to zero. Gradients are
    normalized to unit RMS, so the penalties have the same scale for every network.
    """
    span, rng = domain.high - domain.low, np.random.default_rng(options.seed)
    side = min(starts.shape[1:3]) if starts.ndim == 4 and options.smooth else 0
    blur = options.smooth * max(0.5, side / _PIXELS_PER_BLUR)
    max_shift = round(options.smooth * side // _PIXELS_PER_SHIFT)
    inputs = starts
    for step_size in _compute_step_sizes(_INPUT_STEP_SIZE, options.steps):
        if side:
            # Jitter prevents artifacts aligned with the network's strides.
            shift = rng.integers(-max_shift, max_shift + 1, 2)
            gradient = np.roll(objective(np.roll(inputs, shift, (1, 2)))[1], -shift, (1, 2))
            sigma = (0, blur, blur, 0)
            gradient = gaussian_filter(gradient, sigma)
            inputs = inputs + 2 * step_size * (gaussian_filter(inputs, sigma) - inputs)
        else:
            gradient = objective(inputs)[1]
        decay_term = 2 * options.decay * (domain.mean - inputs)
        inputs = inputs + step_size * (span * _normalize_gradients(gradient * span) + decay_term)
        inputs = np.clip(inputs, domain.low, domain.high).astype(starts.dtype)
    return np.where(domain.is_integer, inputs.round(), inputs)


def optimize_latents(
    objective: ObjectiveFunction, starts: Floats, options: MaximizeOptions
) -> Floats:
    """Maximize `objective` from `starts`, shape (starts, latent length).

    At the default decay, a latent converges to about the norm of a standard normal sample.
    """
    latents = starts
    for step_size in _compute_step_sizes(
        _LATENT_STEP_SIZE / max(1, 2 * options.decay), options.steps
    ):
        latents = latents + step_size * (
            _normalize_gradients(objective(latents)[1]) - 2 * options.decay * latents
        )
    return latents


def _compute_step_sizes(initial_size: float, steps: int) -> list[float]:
    return np.linspace(initial_size, 0, steps, endpoint=False).tolist()


def _normalize_gradients(gradients: Floats) -> Any:
    axes = tuple(range(1, gradients.ndim))
    rms = np.sqrt(np.mean(np.square(gradients, dtype=float), axis=axes, keepdims=True))
    return (gradients / np.where(rms > 0, rms, 1)).astype(gradients.dtype)
