"""Resolving whether the transformer in a bundle was applied before the model in training."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from xplain_cli.data.columns import Floats
from xplain_cli.data.selection import sample_evenly
from xplain_cli.diagnostics import Resolution
from xplain_cli.exceptions import InputError
from xplain_cli.io.models.loading import LoadedModel
from xplain_cli.io.resolution.interpretations import Interpretation, select_interpretation
from xplain_cli.io.resolution.transformer_evidence import (
    MIN_ROWS,
    TRIAL_ROWS,
    BundleVariant,
    build_synthetic_variants,
    collect_evidence,
    measure_central_log_odds,
)
from xplain_cli.io.resolution.trials import (
    InputCandidate,
    build_candidate,
    make_plan,
    predict_trial,
)

_SUBJECT = "bundle_transformer"


def resolve_transformer(chained: InputCandidate) -> InputCandidate:
    """Return `chained`, or the candidate without a transformer that --bundle did not confirm."""
    plan = chained.plan
    if plan.loaded_model.bundle_metadata.unconfirmed_keys is None:
        return chained
    transformer, _ = _get_transformer_and_estimator(plan.loaded_model)
    rows = np.vstack(
        [chained.model.validation_rows, sample_evenly(chained.parsed.background, TRIAL_ROWS)]
    )
    transformed = _to_numbers(chained.model.transform(rows))
    evidence, untransformed = "the model takes only the transformer's output", None
    if transformed is not None and transformed.shape == rows.shape:
        is_present = ~np.isnan(rows)
        if np.array_equal(transformed[is_present], rows[is_present]):
            evidence = "it changes only missing values"
        elif all(column.kind == "number" for column in chained.model.columns):
            untransformed_plan = make_plan(
                _drop_transformer(plan.loaded_model), plan.tables, plan.options
            )
            names = tuple(column.key for column in chained.model.columns)
            with suppress(InputError):
                untransformed = build_candidate(replace(untransformed_plan, feature_names=names))
    if untransformed is None or transformed is None:
        applied = _describe_variant(plan.loaded_model, is_transformed=True)
        chained.model.diagnostics.resolutions.append(Resolution(_SUBJECT, applied, evidence))
        return chained
    untransformed_rows = np.vstack(
        [
            untransformed.model.validation_rows,
            sample_evenly(untransformed.parsed.background, TRIAL_ROWS),
        ]
    )
    predictions = [
        predict_trial(candidate.model, sample_evenly(candidate.parsed.background, TRIAL_ROWS))
        for candidate in (chained, untransformed)
    ]
    variants = [
        BundleVariant(True, transformed, chained),
        BundleVariant(False, untransformed_rows, untransformed),
    ]
    if len(chained.parsed.background) < MIN_ROWS and (
        synthetic_variants := build_synthetic_variants(transformer)
    ):
        variants = [
            replace(variant, inputs=synthetic.inputs)
            for variant, synthetic in zip(variants, synthetic_variants, strict=True)
        ]
    variants = [
        replace(variant, central_log_odds=measure_central_log_odds(variant, transformer))
        for variant in variants
    ]
    selected, resolution = _select_variant(plan.loaded_model, variants, predictions)
    assert selected.candidate is not None
    selected.candidate.model.diagnostics.resolutions = [
        *chained.model.diagnostics.resolutions,
        resolution,
    ]
    return selected.candidate


def resolve_transformer_without_data(loaded_model: LoadedModel) -> LoadedModel:
    """Resolve the transformer using synthetic rows drawn from its own statistics."""
    if loaded_model.bundle_metadata.unconfirmed_keys is None:
        return loaded_model
    variants = build_synthetic_variants(_get_transformer_and_estimator(loaded_model)[0])
    if not variants:
        return loaded_model
    selected, resolution = _select_variant(
        loaded_model, variants, [variant.inputs for variant in variants]
    )
    loaded_model = loaded_model if selected.is_transformed else _drop_transformer(loaded_model)
    return replace(loaded_model, resolutions=[*loaded_model.resolutions, resolution])


def _get_keys(loaded_model: LoadedModel) -> tuple[str, str]:
    assert loaded_model.bundle_metadata.unconfirmed_keys is not None
    return loaded_model.bundle_metadata.unconfirmed_keys


def _get_transformer_and_estimator(loaded_model: LoadedModel) -> tuple[Any, Any]:
    (_, transformer), (_, estimator) = loaded_model.estimator.steps
    return transformer, estimator


def _drop_transformer(loaded_model: LoadedModel) -> LoadedModel:
    transformer, estimator = _get_transformer_and_estimator(loaded_model)
    names = getattr(transformer, "feature_names_in_", None)
    return replace(
        loaded_model,
        estimator=estimator,
        feature_names=loaded_model.feature_names if names is None else (*names,),
    )


def _describe_variant(loaded_model: LoadedModel, is_transformed: bool) -> str:
    transformer_key, model_key = _get_keys(loaded_model)
    return f"{transformer_key!r} is {'' if is_transformed else 'not '}applied before {model_key!r}"


def _to_numbers(inputs: Any) -> Floats | None:
    with suppress(ValueError, TypeError):
        return None if sparse.issparse(inputs) else np.asarray(inputs, dtype=float)
    return None


def _select_variant(
    loaded_model: LoadedModel,
    variants: Sequence[BundleVariant],
    predictions: Sequence[Floats | None],
) -> tuple[BundleVariant, Resolution]:
    transformer_key, model_key = _get_keys(loaded_model)
    transformer, estimator = _get_transformer_and_estimator(loaded_model)
    hints = [
        f"--bundle {transformer_key},{model_key} if it was",
        f"--bundle {model_key} if the model takes the file's values as they are",
    ]
    interpretations = [
        Interpretation(
            variant, _describe_variant(loaded_model, variant.is_transformed), hint, scores
        )
        for variant, hint, scores in zip(variants, hints, predictions, strict=True)
    ]
    evidence = collect_evidence(transformer, estimator, interpretations)
    question = (
        f"The bundle does not show whether its {transformer_key!r} was applied before its "
        f"{model_key!r} in training."
    )
    return select_interpretation(_SUBJECT, question, interpretations, evidence)
