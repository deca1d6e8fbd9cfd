"""Shapley values of a weighted ensemble: by linearity, the weighted sum of its members'."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from xplain_cli.data.columns import Floats
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.models.model import Model
from xplain_cli.shapley.explainer import Attribution, Explainer, ShapleyConfig


def build_ensemble_explainer(
    model: Model,
    data: ExplanationData,
    config: ShapleyConfig,
    select_algorithm: Callable[[Model, ExplanationData, ShapleyConfig], Explainer],
) -> Explainer:
    """Combine the explainers that `select_algorithm` builds for the ensemble's members."""
    ensemble = model.capabilities.weighted_ensemble
    assert ensemble is not None
    # All members must use the same background, and only trees have covers.
    use_background = config.use_background or not all(
        member.capabilities.trees for member in ensemble.members
    )
    explainers, member_weights = [], []
    for member, weights in zip(ensemble.members, ensemble.weights, strict=True):
        weights = weights[:, list(config.outputs)]
        used_outputs = np.flatnonzero(weights.any(axis=1)).tolist() or [0]
        member_config = replace(config, outputs=used_outputs, use_background=use_background)
        explainers.append(select_algorithm(member, data, member_config))
        member_weights.append(weights[used_outputs])

    def explain_rows(feature_matrix: Floats) -> Attribution:
        attributions = [explainer.explain(feature_matrix) for explainer in explainers]
        values = _sum_weighted([item.values for item in attributions], member_weights)
        assert values is not None
        # Members sample the same background rows, so their errors may be fully correlated.
        errors = _sum_weighted(
            [item.errors for item in attributions],
            [np.abs(output_weights) for output_weights in member_weights],
        )
        return Attribution(
            values,
            errors,
            _sum_weighted([item.interactions for item in attributions], member_weights),
        )

    base_values = [
        explainer.base_values @ output_weights
        for explainer, output_weights in zip(explainers, member_weights, strict=True)
    ]
    term_scales = [
        (explainer.term_scale + np.abs(explainer.base_values).max()) * np.abs(output_weights).max()
        for explainer, output_weights in zip(explainers, member_weights, strict=True)
    ]
    return replace(
        explainers[0],
        explain=explain_rows,
        base_values=ensemble.offset[list(config.outputs)] + sum(base_values),
        method="blend",
        on_margin=False,
        exact=all(explainer.exact for explainer in explainers),
        rows_per_chunk=min(explainer.rows_per_chunk for explainer in explainers),
        shortcut="weighted_ensemble",
        term_scale=float(sum(term_scales)),
        notes=list(dict.fromkeys(text for item in explainers for text in item.notes)),
    )


def _sum_weighted(arrays: list[Floats | None], member_weights: list[Floats]) -> Floats | None:
    """Map each array's axis 1 from member outputs to ensemble outputs, and sum the arrays."""
    terms = [
        np.einsum("rm...,mo->ro...", array, output_weights)
        for array, output_weights in zip(arrays, member_weights, strict=True)
        if array is not None
    ]
    return np.sum(terms, axis=0) if terms else None
