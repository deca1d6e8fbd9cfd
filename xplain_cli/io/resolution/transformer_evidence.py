"""Evidence of whether an estimator was trained on raw values or on a transformer's output."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from xplain_cli.data.columns import Floats
from xplain_cli.exceptions import translate_exceptions
from xplain_cli.io.resolution.interpretations import Evidence, Interpretation
from xplain_cli.io.resolution.profiles import (
    FeatureProfile,
    MomentProfile,
    RangeProfile,
    SplitProfile,
    measure_column_misfit,
    read_profiles,
)
from xplain_cli.io.resolution.target_evidence import build_target_evidence
from xplain_cli.io.resolution.trials import (
    InputCandidate,
    predict_trial,
)
from xplain_cli.models.adapter_registry import create_adapter

TRIAL_ROWS, MIN_ROWS = 512, 20
_MIN_ROWS_PER_VALUE = 5
# A linear model saved with a scaler was usually trained behind it, so the limits are asymmetric.
_LOG_LIKELIHOOD_FOR_SCALED, _LOG_LIKELIHOOD_FOR_RAW = 1.5, -3.0
_ABSENT_CLASS_PROBABILITY = 0.01
_SATURATED_LOG_ODDS, _MODERATE_LOG_ODDS = 13, 10
_CENTRAL_SATURATED_LOG_ODDS, _UNCERTAIN_LOG_ODDS = 7, 3
_MAX_TRAINED_LOG_ODDS = 25


@dataclass(frozen=True)
class BundleVariant:
    """The bundle with or without its transformer."""

    is_transformed: bool
    inputs: Floats
    """Typical rows as the estimator receives them."""
    candidate: InputCandidate | None = None
    central_log_odds: float = np.nan
    """A classifier's log-odds of its likeliest class, for the mean row of the scaler's training."""


def collect_evidence(
    transformer: Any, estimator: Any, interpretations: Sequence[Interpretation[BundleVariant]]
) -> list[Evidence[BundleVariant]]:
    """List the evidence, strongest first, for `interpretations`: transformed, then raw."""
    transformed, raw = variants = [item.value for item in interpretations]
    adapter = create_adapter(estimator)
    profiles = read_profiles(adapter)
    preference = _compare_coefficient_scales(adapter.get_linear_weights(), transformed, raw)
    # An estimator that was fitted on the transformer's input would have stored the same names.
    has_lost_names = (
        hasattr(transformer, "feature_names_in_") and adapter.get_feature_names() is None
    )
    # An optimizer that stops early on raw values also leaves coefficients of one magnitude.
    is_raw_plausible = (
        raw.central_log_odds < _UNCERTAIN_LOG_ODDS
        or _is_unconverged(estimator)
        or (
            _has_class_probabilities(interpretations[1])
            and _has_plausible_probabilities(interpretations[1])
        )
    )
    has_scaled_coefficients = preference > _LOG_LIKELIHOOD_FOR_SCALED and not is_raw_plausible
    is_mean_saturated = any(
        variant.central_log_odds > _CENTRAL_SATURATED_LOG_ODDS for variant in variants
    )
    coefficients = "the scale of the model's coefficients"
    evidence = [
        _build_statistics_evidence(profiles, count_redundant=True),
        _build_statistics_evidence(profiles, count_redundant=False),
    ]
    if transformed.candidate:
        evidence.append(build_target_evidence(_get_candidate))
    evidence += [
        _build_variant_evidence(coefficients, False, preference < _LOG_LIKELIHOOD_FOR_RAW),
        Evidence.from_predicate(
            "the other reading saturates the model at the scaler's mean",
            lambda item: is_mean_saturated and item.value.central_log_odds < _UNCERTAIN_LOG_ODDS,
        ),
    ]
    # A forest gives probabilities of 1 on the correct scale too.
    if not any(isinstance(profile, SplitProfile) for profile in profiles.values()):
        evidence.append(Evidence("the other reading saturates the model", _find_unsaturated))
    return [
        *evidence,
        _build_variant_evidence(coefficients, True, has_scaled_coefficients),
        _build_variant_evidence(
            "only the transformer has names", True, has_lost_names and preference > -1
        ),
    ]


def build_synthetic_variants(transformer: Any) -> list[BundleVariant]:
    """Build both variants on synthetic rows, or none if `transformer` is not a scaler."""
    profiles = read_profiles(transformer)
    if not profiles or "Scaler" not in type(transformer).__name__:
        return []
    rng = np.random.default_rng(0)
    rows = np.zeros((TRIAL_ROWS, transformer.n_features_in_))
    for column_index, profile in profiles.items():
        if isinstance(profile, MomentProfile):
            rows[:, column_index] = rng.normal(profile.mean, profile.standard_deviation, TRIAL_ROWS)
        elif isinstance(profile, RangeProfile):
            rows[:, column_index] = rng.uniform(profile.low, profile.high, TRIAL_ROWS)
    frame = pd.DataFrame(rows, columns=getattr(transformer, "feature_names_in_", None), copy=True)
    with translate_exceptions(
        "The bundle's scaler fails", "Name the steps to apply with --bundle."
    ):
        transformed = np.asarray(transformer.transform(frame), dtype=float)
    return [BundleVariant(True, transformed), BundleVariant(False, rows)]


def measure_central_log_odds(variant: BundleVariant, transformer: Any) -> float:
    """Return the log-odds at the scaler's mean, or NaN where they are no evidence.

    They do not depend on the table, which may be a small batch or a segment with only one class.
    """
    model = _get_candidate(variant).model
    mean = transformer.mean_ if type(transformer).__name__ == "StandardScaler" else None
    if mean is None or model.task != "classification" or model.unit != "probability":
        return np.nan
    # Trees and nearest neighbors give probabilities of 1 on any scale.
    if read_profiles(model.pipeline.final_adapter):
        return np.nan
    # The mean of an integer column is a fraction.
    columns = {index: replace(column, dtype=None) for index, column in enumerate(model.columns)}
    probabilities = predict_trial(model, np.array([mean], dtype=float), columns)
    if probabilities is None:
        return np.nan
    log_odds = _find_median_log_odds(probabilities)
    if _CENTRAL_SATURATED_LOG_ODDS < log_odds < _MAX_TRAINED_LOG_ODDS:
        # Training on raw values can leave a steep boundary that still passes through the rows.
        rows = [synthetic.inputs for synthetic in build_synthetic_variants(transformer)][1:]
        if rows and _has_balanced_classes(predict_trial(model, rows[0], columns)):
            return 0.0
    return log_odds


def _is_unconverged(estimator: Any) -> bool:
    """Whether the optimizer stopped at `max_iter`."""
    iterations, limit = getattr(estimator, "n_iter_", None), getattr(estimator, "max_iter", None)
    return iterations is not None and limit is not None and 0 < limit <= np.max(iterations)


def _build_variant_evidence(
    description: str, is_transformed: bool, condition: bool
) -> Evidence[BundleVariant]:
    return Evidence.from_predicate(
        description, lambda item: condition and item.value.is_transformed == is_transformed
    )


def _get_candidate(variant: BundleVariant) -> InputCandidate:
    assert variant.candidate is not None
    return variant.candidate


def _build_statistics_evidence(
    profiles: dict[int, FeatureProfile], count_redundant: bool
) -> Evidence[BundleVariant]:
    """Support the variant whose inputs match the stored thresholds, vectors or moments."""

    def measure_misfit(inputs: Floats) -> float:
        misfits = []
        for column_index, profile in profiles.items():
            values = inputs[np.isfinite(inputs[:, column_index]), column_index]
            if isinstance(profile, SplitProfile) and len(values):
                # Under the wrong scale, thresholds lie outside the values or within a few of them.
                ranks = np.searchsorted(np.sort(values), profile.thresholds, "right") / len(values)
                outside = np.isin(ranks, (0, 1)).mean()
                # Thresholds for counts scaled to [0, 1] all fall between the raw counts 0 and 1.
                redundant = 1 - len(np.unique(ranks)) / len(ranks)
                is_discrete = len(np.unique(values)) * _MIN_ROWS_PER_VALUE <= len(values)
                weight = 2 * (count_redundant and is_discrete)
                misfits.append(max(2 * outside, weight * redundant, profile.measure_misfit(values)))
            elif len(values):
                misfits.append(min(measure_column_misfit(profile, values), 2.0))
        return float(np.mean(misfits)) if misfits else 0.0

    def find_supported(
        interpretations: Sequence[Interpretation[BundleVariant]],
    ) -> Sequence[Interpretation[BundleVariant]]:
        misfits = [measure_misfit(item.value.inputs) for item in interpretations]
        limit = 2 * min(misfits) + 0.1
        return [
            item for item, misfit in zip(interpretations, misfits, strict=True) if misfit <= limit
        ]

    return Evidence("the model's split thresholds or stored statistics", find_supported)


def _compare_coefficient_scales(
    weights: Any, transformed: BundleVariant, raw: BundleVariant
) -> float:
    """The log-likelihood ratio in favor of `transformed`.

    Coefficient × standard deviation is of a similar order for all columns on the scale of training.
    """
    if weights is None:
        return 0.0
    magnitudes = np.abs(weights.coefficients).mean(axis=1)
    transformed_deviations, raw_deviations = (
        np.ma.masked_invalid(variant.inputs).std(axis=0).filled(0) for variant in (transformed, raw)
    )
    is_used = magnitudes * transformed_deviations * raw_deviations > 0
    if is_used.sum() < 2:
        return 0.0

    def measure_dispersion(deviations: Floats) -> float:
        return 0.5 + float(np.log((magnitudes * deviations)[is_used]).var())

    # Regularization keeps the coefficients of raw columns with a small deviation from growing.
    raw_dispersion = min(map(measure_dispersion, (raw_deviations, np.maximum(raw_deviations, 1))))
    ratio = raw_dispersion / measure_dispersion(transformed_deviations)
    return float(is_used.sum() / 2 * np.log(ratio))


def _find_unsaturated(
    interpretations: Sequence[Interpretation[BundleVariant]],
) -> Sequence[Interpretation[BundleVariant]]:
    """Exclude a variant that saturates the probabilities or never predicts some class."""
    # A segment may saturate a model that is uncertain at the mean of its training rows.
    raw = interpretations[-1]
    if raw.value.central_log_odds < _UNCERTAIN_LOG_ODDS and not _has_plausible_probabilities(raw):
        return []
    scores = [item.predictions for item in interpretations if _has_class_probabilities(item)]
    if not any(
        _find_median_log_odds(probabilities) > _SATURATED_LOG_ODDS
        or probabilities.mean(axis=0).min() < _ABSENT_CLASS_PROBABILITY
        for probabilities in scores
        if probabilities is not None
    ):
        return []
    return list(filter(_has_plausible_probabilities, interpretations))


def _has_class_probabilities(interpretation: Interpretation[BundleVariant]) -> bool:
    """Whether the trial gave class probabilities for at least MIN_ROWS rows."""
    if interpretation.value.candidate is None or interpretation.predictions is None:
        return False
    model = interpretation.value.candidate.model
    is_classifier = model.task == "classification" and model.unit == "probability"
    return is_classifier and len(interpretation.predictions) >= MIN_ROWS


def _has_plausible_probabilities(interpretation: Interpretation[BundleVariant]) -> bool:
    """Whether every class is predicted often, and the typical row is not saturated."""
    probabilities = interpretation.predictions
    if probabilities is None or _find_median_log_odds(probabilities) > _MODERATE_LOG_ODDS:
        return False
    return _has_balanced_classes(probabilities)


def _has_balanced_classes(probabilities: Floats | None) -> bool:
    if probabilities is None:
        return False
    counts = np.bincount(probabilities.argmax(axis=1), minlength=probabilities.shape[1])
    return bool(counts.min() >= counts.mean() / 5)


def _find_median_log_odds(probabilities: Floats) -> float:
    return float(np.median(logit(np.clip(probabilities.max(axis=1), 0.5, 1 - 1e-12))))
