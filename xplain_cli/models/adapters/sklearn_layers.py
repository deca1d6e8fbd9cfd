"""Convert scikit-learn estimators that start with an affine map to an `AffineLayer`."""

import copy
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from xplain_cli.data.columns import Floats
from xplain_cli.data.matrices import to_dense
from xplain_cli.models.adapters import get_library_name
from xplain_cli.models.adapters.base import AffineLayer, LinearWeights


def get_linear_weights(model: Any) -> LinearWeights | None:
    """Return inputs × outputs coefficients and the intercept, or None if `model` is not linear."""
    kind = type(model).__name__
    if kind in ("OneVsRestClassifier", "MultiOutputClassifier"):
        return _concatenate_weights([get_linear_weights(member) for member in model.estimators_])
    if kind == "RANSACRegressor":
        return get_linear_weights(model.estimator_)
    if kind == "KernelRidge" and model.kernel == "linear":
        coefficients = model.X_fit_.T @ model.dual_coef_.reshape(len(model.dual_coef_), -1)
        return LinearWeights(coefficients, np.zeros(coefficients.shape[1]))
    if not (hasattr(model, "coef_") and hasattr(model, "intercept_")):
        return None
    coefficients = np.atleast_2d(to_dense(model.coef_)).T.astype(float)
    intercept = np.broadcast_to(model.intercept_, coefficients.shape[1:])
    if kind in ("PLSRegression", "PLSCanonical", "CCA"):  # these center their inputs
        intercept = intercept - model._x_mean @ coefficients
    return LinearWeights(coefficients, intercept)


def _concatenate_weights(member_weights: list[LinearWeights | None]) -> LinearWeights | None:
    linear_weights = [weights for weights in member_weights if weights]
    if len(linear_weights) < len(member_weights):
        return None
    coefficients = np.hstack([weights.coefficients for weights in linear_weights])
    return LinearWeights(
        coefficients, np.concatenate([weights.intercept for weights in linear_weights])
    )


def is_libsvm_estimator(model: Any) -> bool:
    """Return whether `model` is a fitted SVM that predicts through libsvm."""
    return type(model).__module__ == "sklearn.svm._classes" and hasattr(model, "support_vectors_")


def build_affine_layer(model: Any, unit: str) -> AffineLayer | None:
    """Return `model` as a layer with scores in `unit`, or None if it is unsupported."""
    if get_library_name(model) != "sklearn":
        return None
    if is_libsvm_estimator(model):
        from xplain_cli.models.adapters import libsvm

        return libsvm.build_affine_layer(model, unit)
    if hasattr(model, "coefs_"):
        return _build_mlp_layer(model)
    if hasattr(model, "calibrated_classifiers_"):
        return _build_calibrated_layer(model.calibrated_classifiers_)
    if hasattr(model, "regressor_"):
        return _append_inverse_transform(
            build_affine_layer(model.regressor_, unit), model.transformer_
        )
    weights = get_linear_weights(model) if unit in ("decision_score", "value") else None
    return AffineLayer(weights.coefficients, weights.intercept) if weights else None


def _append_inverse_transform(layer: AffineLayer | None, transformer: Any) -> AffineLayer | None:
    if layer is None:
        return None
    return layer._replace(
        link=lambda preactivations: transformer.inverse_transform(layer.link(preactivations))
    )


def _build_mlp_layer(model: Any) -> AffineLayer:
    from sklearn.neural_network._base import ACTIVATIONS

    activate = _apply_relu if model.activation == "relu" else ACTIVATIONS[model.activation]

    def reduce(preactivations: Floats) -> Floats:
        for weights, biases in zip(model.coefs_[1:], model.intercepts_[1:], strict=True):
            activate(preactivations)
            preactivations = preactivations @ weights.astype(preactivations.dtype, copy=False)
            preactivations += biases.astype(preactivations.dtype, copy=False)
        return preactivations

    def link(preactivations: Floats) -> Floats:
        ACTIVATIONS[model.out_activation_](preactivations)
        return preactivations

    return AffineLayer(
        model.coefs_[0].astype(float), model.intercepts_[0].astype(float), link, reduce
    )


def _apply_relu(preactivations: Floats) -> None:
    preactivations.clip(0, np.inf, out=preactivations)  # twice as fast as np.maximum


class _PrecomputedScores(ClassifierMixin, BaseEstimator):
    """Replaces the estimator inside a calibrator, and takes decision scores as its input."""

    def __init__(self, classes: Any) -> None:
        self.classes_ = classes

    def decision_function(self, scores: Floats) -> Floats:
        return scores[:, 0] if scores.shape[1] == 1 else scores


def _build_calibrated_layer(folds: list[Any]) -> AffineLayer | None:
    """Concatenate the folds' layers, and average their calibrated probabilities."""
    if not all(hasattr(fold.estimator, "decision_function") for fold in folds):
        return None
    layers = [
        fold_layer
        for fold in folds
        if (fold_layer := build_affine_layer(fold.estimator, "decision_score"))
    ]
    if len(layers) < len(folds):
        return None
    calibrators = [copy.copy(fold) for fold in folds]
    for calibrator in calibrators:
        calibrator.estimator = _PrecomputedScores(calibrator.estimator.classes_)
    split_indices = np.cumsum([len(layer.offset) for layer in layers[:-1]], dtype=int)

    def reduce(preactivations: Floats) -> Floats:
        fold_blocks = zip(layers, np.split(preactivations, split_indices, axis=1), strict=True)
        return np.hstack([layer.reduce(block) for layer, block in fold_blocks])

    def link(reduced: Floats) -> Floats:
        fold_blocks = zip(calibrators, layers, np.split(reduced, len(folds), axis=1), strict=True)
        return np.mean(
            [fold.predict_proba(layer.link(block)) for fold, layer, block in fold_blocks], 0
        )

    squared_norm_weights = [
        layer.squared_norm_weights for layer in layers if layer.squared_norm_weights is not None
    ]
    return AffineLayer(
        np.hstack([layer.weights for layer in layers]),
        np.concatenate([layer.offset for layer in layers]),
        link,
        reduce,
        np.concatenate(squared_norm_weights) if squared_norm_weights else None,
    )
