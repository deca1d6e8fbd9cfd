"""Shapley values of a margin with an offset: the estimator's values plus each offset term's."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from xplain_cli.data.columns import Floats
from xplain_cli.data.dataset import MIN_DEFAULT_BACKGROUND_ROWS, Dataset, ExplanationData
from xplain_cli.data.groups import FeatureGroup, map_columns_to_groups
from xplain_cli.models.model import Model
from xplain_cli.models.offsets import OffsetModel
from xplain_cli.shapley.explainer import Attribution, Explainer, ShapleyConfig
from xplain_cli.stats.weights import compute_mean


def build_offset_explainer(
    model: OffsetModel,
    data: ExplanationData,
    config: ShapleyConfig,
    select_algorithm: Callable[[Model, ExplanationData, ShapleyConfig], Explainer],
) -> Explainer:
    """Extend the estimator's explainer with the exact values of the offset columns."""
    offset, outputs = model.offset, list(config.outputs)
    estimator_batch, players = _remove_offset_columns(model, data)
    inner = select_algorithm(model.estimator_model, estimator_batch, config)
    term_players = map_columns_to_groups(data.groups)[offset.column_indices]
    # Shape (terms, outputs, players).
    coefficients = offset.signs[outputs, None] * np.eye(len(data.groups))[term_players, None]
    background, notes = data.background, inner.notes
    background_terms = offset.compute_terms(background.feature_matrix)
    # Shift by the first row, so that the mean of a constant column is exact.
    first_terms = background_terms[0]
    mean_terms = first_terms + compute_mean(background_terms - first_terms, background.weights)
    unmeasured = [
        data.groups[index].name for index in data.find_unmeasured_groups() if index not in players
    ]
    if not data.has_explicit_background and len(background) < MIN_DEFAULT_BACKGROUND_ROWS:
        mean_terms, unmeasured = np.zeros_like(mean_terms), []  # reachable only with tree covers
        notes = [
            *notes,
            "DATA is too small a background: exposure is compared with 1, offset with 0.",
        ]

    def expand_players(values: Floats | None, axis_count: int) -> Floats | None:
        if values is None:
            return None
        expanded = np.zeros((*values.shape[:2], *[len(data.groups)] * axis_count))
        index: Any = (..., *np.ix_(*[players] * axis_count))
        expanded[index] = values
        return expanded

    def explain_rows(feature_matrix: Floats) -> Attribution:
        attribution = inner.explain(model.select_estimator_columns(feature_matrix))
        term_values = np.tensordot(
            offset.compute_terms(feature_matrix) - mean_terms, coefficients, 1
        )
        values = term_values.copy()
        values[..., players] += attribution.values
        interactions = expand_players(attribution.interactions, 2)
        if interactions is not None:
            interactions += term_values[..., None] * np.eye(len(data.groups))
        return Attribution(values, expand_players(attribution.errors, 1), interactions)

    return replace(
        inner,
        explain=explain_rows,
        base_values=inner.base_values
        + offset.add_to(np.zeros(len(offset.signs)), mean_terms)[outputs],
        term_scale=inner.term_scale + float(np.abs(inner.base_values).max()),
        unmeasured_features=unmeasured,
        notes=notes,
    )


def _remove_offset_columns(
    model: OffsetModel, data: ExplanationData
) -> tuple[ExplanationData, list[int]]:
    """Return `data` restricted to the estimator's columns, and its groups' original indices."""
    columns = model.estimator_model.columns

    def trim_dataset(dataset: Dataset) -> Dataset:
        feature_matrix = np.ascontiguousarray(
            model.select_estimator_columns(dataset.feature_matrix)
        )
        return replace(dataset, columns=columns, feature_matrix=feature_matrix)

    groups = {
        index: FeatureGroup(group.name, members)
        for index, group in enumerate(data.groups)
        if (members := tuple(j for j in group.column_indices if j < len(columns)))
    }
    trimmed = replace(
        data,
        rows=trim_dataset(data.rows),
        background=trim_dataset(data.background),
        groups=list(groups.values()),
    )
    return trimmed, list(groups)
