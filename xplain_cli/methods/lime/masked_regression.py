"""LIME's weighted regression on binary masks of segments (superpixels or words)."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.methods.lime.result import MIN_R2

_SAMPLES_PER_SEGMENT = 3
_KERNEL_WIDTH = 0.25
# The lime package's penalty of 1 would halve the weight of a text's only word.
_RIDGE_PER_SEGMENT = 1e-3


@dataclass(frozen=True)
class LocalFit:
    """The local linear model of one image or text, for one output."""

    segment_indices: Ints
    """Sorted by decreasing absolute weight."""
    weights: Floats
    intercept: float
    r2: float

    @property
    def prediction(self) -> float:
        return self.intercept + float(self.weights.sum())


def fit_masked_regression(masks: Bools, predictions: Floats) -> LocalFit:
    """Fit a ridge regression under lime's kernel to `masks`, of shape (samples, segments).

    The top segments are not refitted alone, which would add the omitted segments' effects to their
    weights.
    """
    kernel_weights, design = _compute_kernel(_compute_cosine_distances(masks)), masks.astype(float)
    design_means, mean_prediction = (
        np.average(values, axis=0, weights=kernel_weights) for values in (design, predictions)
    )
    design -= design_means
    weighted, centered_predictions = design.T * kernel_weights, predictions - mean_prediction
    penalty = _RIDGE_PER_SEGMENT * len(design_means) * np.eye(len(design_means))
    weights = np.linalg.solve(weighted @ design + penalty, weighted @ centered_predictions)
    squared_error = kernel_weights @ (centered_predictions - design @ weights) ** 2
    r2 = (
        1 - squared_error / (kernel_weights @ centered_predictions**2)
        if np.ptp(predictions)
        else 1.0
    )
    order = np.argsort(-np.abs(weights), kind="stable")
    return LocalFit(
        order, weights[order], float(mean_prediction - design_means @ weights), float(r2)
    )


def check_fit_quality(r2_scores: Iterable[float]) -> list[str]:
    """Return a warning if any fit has an R² below the minimum."""
    poor_count = sum(r2 < MIN_R2 for r2 in r2_scores)
    text = (
        f"The linear model fits poorly (r2 below {MIN_R2}) for {poor_count:,} of the "
        "explanations. Do not rely on their weights."
    )
    return [text] if poor_count else []


def check_sample_count(sample_count: int, segment_count: int, noun: str) -> list[str]:
    """Return a warning if there are so few samples per segment that the fit overfits."""
    text = (
        f"{sample_count:,} samples are too few to weigh {segment_count:,} {noun}. Pass --samples "
        f"{_SAMPLES_PER_SEGMENT * segment_count} or more."
    )
    return [text] if sample_count < _SAMPLES_PER_SEGMENT * segment_count else []


def fit_with_lime_package(masks: Bools, predictions: Floats) -> LocalFit:
    """Fit the same regression with the lime package."""
    from lime.lime_base import LimeBase

    intercept, pairs, r2, _ = LimeBase(_compute_kernel).explain_instance_with_data(
        masks.astype(float),
        predictions[:, None],
        _compute_cosine_distances(masks),
        label=0,
        num_features=masks.shape[1],
        feature_selection="none",
    )
    segment_indices, weights = zip(*pairs, strict=True)
    return LocalFit(np.array(segment_indices), np.array(weights), float(intercept), float(r2))


def _compute_cosine_distances(masks: Bools) -> Floats:
    return 1 - np.sqrt(masks.mean(axis=1))


def _compute_kernel(distances: Floats) -> Floats:
    return np.exp(-0.5 * (distances / _KERNEL_WIDTH) ** 2)
