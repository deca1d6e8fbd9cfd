"""Support vector machines as matrix products, which are faster than libsvm's scalar loops."""

from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.utils.multiclass import _ovr_decision_function

from xplain_cli.data.columns import Floats
from xplain_cli.data.matrices import to_dense
from xplain_cli.models.adapters.base import AffineLayer

_MAX_WEIGHT_COUNT = 20_000_000
_PREACTIVATIONS_PER_BLOCK = 2**16
_MIN_PROBABILITY = 1e-7
_FLOAT32_TOLERANCE = 1e-5
"""The error of a float32 sum of RBF terms is far below this fraction of its absolute weights."""


def install_fast_prediction(model: Any) -> None:
    """Replace the estimator's calls into libsvm, so that wrappers around it gain too."""
    storage = "_sparse" if model._sparse else "_dense"
    if f"{storage}_decision_function" in vars(model) or not (layer := _build_pairwise_layer(model)):
        return
    decision_values = partial(_compute_decision_values, layer)
    calls: dict[str, Callable[[Any], Any]] = {"decision_function": decision_values}
    if hasattr(model, "classes_"):
        vote_values = decision_values
        if model.kernel == "rbf":
            tolerances = _FLOAT32_TOLERANCE * np.abs(_compute_pairwise_weights(model)).sum(axis=0)
            vote_values = partial(_estimate_decision_values, layer, tolerances)
        calls["predict"] = lambda rows: _vote_pairwise(len(model.classes_), vote_values(rows))
    elif type(model).__name__ != "OneClassSVM":
        calls["predict"] = lambda rows: decision_values(rows)[:, 0]
    if hasattr(model, "predict_proba") and model._probA.size:
        calls["predict_proba"] = lambda rows: _compute_probabilities(model, decision_values(rows))
    vectors = model.support_vectors_
    examples = vectors[:: 1 + vectors.shape[0] // 8] * 0.99
    for name, call in calls.items():
        expected = getattr(model, f"{storage}_{name}")(examples).ravel()
        if np.abs(call(examples).ravel() - expected).max() <= 1e-9 * np.ptp(expected):
            setattr(model, f"{storage}_{name}", call)


def build_affine_layer(model: Any, unit: str) -> AffineLayer | None:
    """Return the SVM as a layer with scores in `unit`, or None if it is unsupported."""
    layer = _build_pairwise_layer(model)
    if layer is None or unit not in ("value", "probability", "decision_score", "anomaly_score"):
        return None

    def link(preactivations: Floats) -> Floats:
        decision_values = layer.link(preactivations)
        if unit == "probability":
            return _compute_probabilities(model, decision_values)
        if unit == "anomaly_score":
            return -decision_values - model.offset_
        if decision_values.shape[1] > 1:
            return _ovr_decision_function(
                decision_values < 0, -decision_values, len(model.classes_)
            )
        return decision_values if unit == "value" else -decision_values

    return layer._replace(link=link)


def _build_pairwise_layer(model: Any) -> AffineLayer | None:
    """Return libsvm's decision values as a layer: one per class pair, positive for the first."""
    vectors, kernel, gamma = model.support_vectors_, model.kernel, model._gamma
    if kernel not in ("linear", "poly", "rbf", "sigmoid"):
        return None
    if not 0 < np.prod(vectors.shape) <= _MAX_WEIGHT_COUNT:
        return None
    vectors, duals = to_dense(vectors), _compute_pairwise_weights(model)

    def reduce(preactivations: Floats) -> Floats:
        if kernel == "poly":
            base, preactivations = preactivations, np.ones_like(preactivations)
            for _ in range(model.degree):  # much faster than `**`
                preactivations *= base
        else:
            (np.exp if kernel == "rbf" else np.tanh)(preactivations, out=preactivations)
        return preactivations @ duals.astype(preactivations.dtype, copy=False)

    link = partial(np.add, model._intercept_)
    if kernel == "linear":
        return AffineLayer(vectors.T @ duals, np.zeros(duals.shape[1]), link)
    if kernel == "rbf":
        offset = -gamma * (vectors**2).sum(axis=1)
        squared_norm_weights = np.full(len(vectors), -gamma)
        rbf_coefficients = duals if duals.shape[1] == 1 else None
        return AffineLayer(
            2 * gamma * vectors.T, offset, link, reduce, squared_norm_weights, rbf_coefficients
        )
    return AffineLayer(gamma * vectors.T, np.full(len(vectors), float(model.coef0)), link, reduce)


def _compute_pairwise_weights(model: Any) -> Floats:
    """Return the dual coefficients as support vectors × class pairs."""
    duals = to_dense(model._dual_coef_)
    if len(duals) == 1:
        return duals.T
    class_of = np.repeat(np.arange(len(model.classes_)), model._n_support)
    pairs = combinations(range(len(model.classes_)), 2)
    return np.column_stack(
        [duals[j - 1] * (class_of == i) + duals[i] * (class_of == j) for i, j in pairs]
    )


def _compute_decision_values(layer: AffineLayer, rows: Any, dtype: Any = np.float64) -> Floats:
    """Return rows × class pairs. The kernel function and its sum are computed in `dtype`."""
    block_size = max(32, _PREACTIVATIONS_PER_BLOCK // len(layer.offset))
    compute_preactivations: Callable[[Any], Floats] = layer.compute_preactivations
    if layer.squared_norm_weights is not None and not sparse.issparse(rows):
        # One product replaces three passes over the preactivations.
        weights = np.vstack([layer.weights, layer.offset, layer.squared_norm_weights])
        rows = np.column_stack([rows, np.ones(len(rows)), np.einsum("ij,ij->i", rows, rows)])
        compute_preactivations = weights.__rmatmul__
    blocks = (rows[start : start + block_size] for start in range(0, rows.shape[0], block_size))
    sums = [layer.reduce(compute_preactivations(b).astype(dtype, copy=False)) for b in blocks]
    return layer.link(np.concatenate(sums))


@np.errstate(over="ignore")  # a distant row's preactivation becomes -inf, whose exponential is 0
def _estimate_decision_values(layer: AffineLayer, tolerances: Floats, rows: Any) -> Floats:
    """Return RBF decision values with exact signs. Only those near 0 are computed in float64."""
    values = _compute_decision_values(layer, rows, np.float32)
    if len(uncertain := np.flatnonzero((np.abs(values) <= tolerances).any(axis=1))):
        values[uncertain] = _compute_decision_values(layer, rows[uncertain])
    return values


def _vote_pairwise(class_count: int, decision_values: Floats) -> Floats:
    first, second = np.eye(class_count)[list(np.triu_indices(class_count, 1)),]
    return ((decision_values > 0) @ first + (decision_values <= 0) @ second).argmax(axis=1)


def _compute_probabilities(model: Any, decision_values: Floats) -> Floats:
    """Couple pairwise Platt probabilities as in Wu, Lin and Weng (2004), method 2.

    libsvm stops the iteration up to 0.005 from its limit, so this uses the same stopping rule.
    """
    class_count, row_count = len(model.classes_), len(decision_values)
    first, second = np.triu_indices(class_count, 1)
    pairwise_probabilities = np.zeros((class_count, class_count, row_count))
    log_odds = -(decision_values * model._probA + model._probB).T
    pairwise_probabilities[first, second] = expit(log_odds).clip(
        _MIN_PROBABILITY, 1 - _MIN_PROBABILITY
    )
    pairwise_probabilities[second, first] = 1 - pairwise_probabilities[first, second]
    quadratic_form = -pairwise_probabilities * pairwise_probabilities.swapaxes(0, 1)
    quadratic_form[range(class_count), range(class_count)] = (pairwise_probabilities**2).sum(axis=0)
    probabilities = np.full((class_count, row_count), 1 / class_count)
    for _ in range(max(100, class_count)):
        gradient = (quadratic_form * probabilities).sum(axis=1)
        is_active = (
            np.abs(gradient - (probabilities * gradient).sum(axis=0)).max(axis=0)
            >= 0.005 / class_count
        )
        if not is_active.any():
            break
        for k in range(class_count):
            step = (
                is_active
                * ((probabilities * gradient).sum(axis=0) - gradient[k])
                / quadratic_form[k, k]
            )
            probabilities[k] += step
            probabilities /= 1 + step
            gradient = (gradient + step * quadratic_form[k]) / (1 + step)
    return probabilities.T
