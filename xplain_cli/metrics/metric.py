"""The interface of a metric. Higher scores are better, as in scikit-learn."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from xplain_cli.data.columns import Floats
from xplain_cli.data.dataset import Dataset
from xplain_cli.exceptions import InputError
from xplain_cli.stats.weighted_rows import get_total_weight
from xplain_cli.stats.weights import scale_rows


class UndefinedMetricError(InputError):
    """A metric is undefined for the model or the rows."""

    cause = ""


@dataclass(frozen=True)
class Metric:
    """Scores several variants of the predictions for fixed rows, which arrive in chunks."""

    name: str
    reduce_chunk: Callable[[Floats, Floats, Floats | None], Floats]
    """Reduces a chunk's variants × rows × outputs, given its target and its weights."""
    compute_scores: Callable[[Floats], Floats]
    """Maps the reduced chunks, concatenated on axis 1, to variants × (overall, then by output)."""
    keeps_rows: bool = False
    """Whether a reduced chunk has an entry for every row, and not only sums."""
    uses_decisions: bool = False
    """Whether `reduce_chunk` takes class indices instead of predictions."""
    compute_losses: Callable[[Floats, Floats], Floats] | None = None
    """For a metric that is a function of a mean loss: the argument of `make_mean_metric`."""


def make_mean_metric(
    name: str,
    compute_losses: Callable[[Floats, Floats], Floats],
    rows: Dataset,
    finalize: Callable[[Floats], Floats],
) -> Metric:
    """Make the metric `-finalize(mean)`, of the weighted mean of the losses over `rows`.

    `compute_losses` maps predictions of variants × rows × outputs and the target to losses.
    """
    total_weight = get_total_weight(rows)

    def sum_losses(variants: Floats, target: Floats, weights: Floats | None) -> Floats:
        weighted_losses = scale_rows(compute_losses(variants, target), weights)
        return weighted_losses.sum(axis=1, keepdims=True)

    def compute_scores(sums: Floats) -> Floats:
        return -finalize(sums.sum(axis=1) / total_weight)

    return Metric(name, sum_losses, compute_scores, compute_losses=compute_losses)


def insert_overall_mean(by_output: Floats) -> Floats:
    """If the last axis has several outputs, insert their mean before them."""
    if by_output.shape[-1] == 1:
        return by_output
    return np.concatenate([by_output.mean(axis=-1, keepdims=True), by_output], axis=-1)


def make_metric_error(name: str, cause: str) -> UndefinedMetricError:
    """Make the error for a metric that is undefined for the model or the rows."""
    error = UndefinedMetricError(
        f"The metric {name} cannot score this model on these rows ({cause}). "
        "Choose another with --metric."
    )
    error.cause = cause
    return error
