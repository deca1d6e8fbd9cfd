"""The types of the capabilities that some models offer beyond `predict`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit, logit, softmax

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.models.adapters.base import Link, apply_scaled_logistic
from xplain_cli.models.verification import is_close_to
from xplain_cli.trees.forest import Forest

_VOTE_DECIMALS = 11


@dataclass(frozen=True)
class Encoding:
    """A pipeline split in two: encode rows once, combine the encoded columns, then predict.

    If the pipeline cannot be split, `encode` is the identity and `predict` runs the whole model, so
    a method needs no second code path.
    """

    encode: Callable[[Floats], Floats]
    source_column_indices: Ints
    """For each encoded column, its source column in the feature matrix."""
    predict: Callable[[Floats], Floats]
    predict_class_indices: Callable[[Floats, Floats | None], Ints]
    """Takes encoded rows and, optionally, their predictions."""
    predict_margin: Callable[[Floats], Floats]
    """Only for a model that has a margin."""
    remaining_steps: Sequence[Any]
    """The pipeline steps that each prediction still runs."""
    is_shortcut: bool = True
    """False where `predict` is the model's own, which needs no verification."""


@dataclass(frozen=True)
class Margin:
    """The output before its link function. Like predictions it has a column for every class."""

    unit: str
    predict: Callable[[Floats], Floats]
    link: Link
    """Maps margins to predictions."""

    def apply_link_to_sums(self, sums: Floats) -> Floats:
        """Apply `link` to sums of leaves, keeping tied votes tied and unanimous ones at 0 or 1."""
        return self.link(sums.round(_VOTE_DECIMALS) if self.unit == "probability" else sums)


@dataclass(frozen=True)
class TreeModel:
    """A model whose margins are sums of trees."""

    forests: Sequence[Forest]
    """One for each output."""
    compute_inputs: Callable[[Floats], Floats]
    """Maps a feature matrix, columnwise, to the matrix that `Forest.column` indexes."""
    source_column_indices: Ints
    """For each column of that matrix, its source column in the feature matrix."""
    scale: float
    """The magnitude of the summed terms, which bounds the rounding error of a sum near zero."""
    encode: Callable[[Any], Floats]
    """The part of `compute_inputs` that follows the pipeline's steps."""


@dataclass(frozen=True)
class LinearModel:
    """The margin is `compute_inputs(feature_matrix) @ coefficients + intercept`."""

    compute_inputs: Callable[[Floats], Any]
    """Returns an array or a sparse matrix."""
    coefficients: Floats
    intercept: Floats
    source_column_indices: Ints
    """For each row of `coefficients`, its source column in the feature matrix."""


def _apply_identity(margin: Floats) -> Floats:
    return margin


def _estimate_logistic_scale(margin: Floats, predictions: Floats) -> float:
    """Estimate the factor by which a loss such as the exponential one scales the margin."""
    if margin.shape != predictions.shape or margin.shape[1] != 2:
        return 1.0
    best_conditioned = np.abs(predictions - 0.15).argmin()
    with np.errstate(all="ignore"):
        return float(
            np.round(logit(predictions.flat[best_conditioned]) / margin.flat[best_conditioned], 3)
        )


def _apply_one_vs_rest(margin: Floats) -> Floats:
    probabilities = expit(margin)
    return probabilities / probabilities.sum(axis=1, keepdims=True)


def infer_link(margin: Floats, predictions: Floats, unit: str) -> tuple[str, Link] | None:
    """Infer the margin's unit and link from examples, since libraries name links differently.

    `margin` and `predictions` are rows × outputs; `unit` is that of `predictions`.
    """
    candidates: list[tuple[str, Link]] = [
        (unit, _apply_identity),
        ("log_odds", expit),
        ("margin", partial(apply_scaled_logistic, _estimate_logistic_scale(margin, predictions))),
        ("margin", partial(softmax, axis=1)),
        ("margin", _apply_one_vs_rest),
        ("log", np.exp),
    ]
    with np.errstate(over="ignore"):
        for name, link in candidates:
            if is_close_to(link(margin), predictions):
                return name, link
    return None
