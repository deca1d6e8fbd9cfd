"""Verification that each row's Shapley values sum to the model's own output."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import expit, logit

from xplain_cli.data.columns import Floats
from xplain_cli.models.capabilities import Margin
from xplain_cli.models.model import Model
from xplain_cli.models.verification import ShortcutMismatch, match_rows
from xplain_cli.shapley.explainer import Attribution, Explainer

_MIN_INVERTIBLE_PREDICTION = 1e-12
_MAX_FLOAT32_PROBABILITY, _MAX_FLOAT64_PROBABILITY = 0.98, 1 - 1e-6
"""The logit magnifies rounding by 1 / (1 - p): up to these limits, to at most 3e-6 and 1e-10."""


def add_verification(model: Model, explainer: Explainer, outputs: Sequence[int]) -> Explainer:
    """Wrap `explainer` to verify additivity, and to set `predictions` and `explained_outputs`."""
    return replace(explainer, explain=partial(_explain_and_verify, model, explainer, list(outputs)))


def _explain_and_verify(
    model: Model,
    explainer: Explainer,
    outputs: list[int],
    feature_matrix: Floats,
    predictions: Floats | None = None,
) -> Attribution:
    attribution = explainer.explain(feature_matrix)
    if predictions is None:
        predictions = attribution.predictions
    if predictions is None:
        predictions = model.predict(feature_matrix)
    explained_outputs = predictions
    totals = explainer.base_values + attribution.values.sum(axis=2, dtype=float)
    magnitudes = np.abs(explainer.base_values) + np.abs(attribution.values).sum(axis=2)
    scale = magnitudes + explainer.term_scale
    margin = model.capabilities.margin if explainer.on_margin else None
    if margin and margin.unit != model.unit:
        # A second pass through a tree library can cost as much as the Shapley values themselves.
        explained_outputs = np.full_like(predictions, np.nan)
        if explainer.shortcut in ("trees", "native_shap"):
            explained_outputs = _invert_link(model, margin, predictions)
        is_unknown = np.isnan(explained_outputs).any(axis=1)
        is_known = ~is_unknown
        if not match_rows(
            totals[is_known], explained_outputs[is_known][:, outputs], scale[is_known]
        ):
            is_unknown[:] = True  # the model's own margins tell which shortcut is wrong
        if is_unknown.any():
            explained_outputs[is_unknown] = model.capabilities.predict_verified_margins(
                feature_matrix[is_unknown], predictions[is_unknown]
            )
    if not match_rows(totals, explained_outputs[:, outputs], scale):
        if margin and not match_rows(
            margin.predict(feature_matrix), explained_outputs, model.prediction_scale
        ):
            raise ShortcutMismatch("margin")
        if explainer.shortcut:
            raise ShortcutMismatch(explainer.shortcut)
    return replace(attribution, predictions=predictions, explained_outputs=explained_outputs)


def _invert_link(model: Model, margin: Margin, predictions: Floats) -> Floats:
    """Return the margins of `predictions`, shape (rows, outputs), or NaN if imprecise."""
    is_precise = predictions > _MIN_INVERTIBLE_PREDICTION
    if margin.link is np.exp:
        return np.log(np.where(is_precise, predictions, np.nan))
    if margin.link is not expit:
        return np.full_like(predictions, np.nan)
    is_float32 = predictions == predictions.astype(np.float32)
    limits = np.where(is_float32, _MAX_FLOAT32_PROBABILITY, _MAX_FLOAT64_PROBABILITY)
    margins = logit(np.where(is_precise & (predictions <= limits), predictions, np.nan))
    if model.task == "classification" and len(model.classes) == 2:
        # Libraries compute the first class's probability as 1 - p, which is less precise.
        margins[:, 0] = -margins[:, 1]
        margins[np.abs(predictions.sum(axis=1) - 1) > 1e-6] = np.nan
    return margins
