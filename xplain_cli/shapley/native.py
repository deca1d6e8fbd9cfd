"""Path-dependent values from the model's own library, for trees that cannot be converted."""

from collections.abc import Callable
from typing import Any

import numpy as np

from xplain_cli.data.columns import Floats
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.data.groups import map_columns_to_groups
from xplain_cli.models.base import translate_prediction_errors
from xplain_cli.models.model import Model
from xplain_cli.shapley.explainer import Attribution, Explainer, ShapleyConfig

_VALUES_PER_CHUNK = 500_000
_INTERACTION_CHUNK_SIZE = 8


def build_native_explainer(
    model: Model, data: ExplanationData, config: ShapleyConfig
) -> Explainer | None:
    """Wrap the library's SHAP routine. Return None unless each input is a separate player."""
    native_shap = model.capabilities.native_shap
    margin = model.capabilities.margin
    source_column_indices = model.capabilities.source_column_indices
    if native_shap is None or margin is None or source_column_indices is None:
        return None
    input_players = map_columns_to_groups(data.groups)[source_column_indices]
    outputs = list(config.outputs)
    if np.bincount(input_players).max() > 1:
        return None

    def call_routine(
        routine: Callable[[Any], Floats], feature_matrix: Floats, axis_count: int
    ) -> Floats:
        with translate_prediction_errors():
            values = routine(model.transform(feature_matrix))
        values = values.reshape(len(feature_matrix), -1, *[len(input_players) + 1] * axis_count)
        if values.shape[1] < len(model.labels):
            values = np.concatenate([-values, values], axis=1)
        return values[:, outputs]

    base = call_routine(native_shap.compute_values, model.validation_rows[:1], 1)[0, :, -1]

    def explain_rows(feature_matrix: Floats) -> Attribution:
        values, pairs = np.zeros((len(feature_matrix), len(outputs), len(data.groups))), None
        values[..., input_players] = call_routine(native_shap.compute_values, feature_matrix, 1)[
            ..., :-1
        ]
        if config.interactions:
            pairs = np.zeros((*values.shape, len(data.groups)))
            pairs[..., input_players[:, None], input_players] = call_routine(
                native_shap.compute_interactions, feature_matrix, 2
            )[..., :-1, :-1]
        return Attribution(values, interactions=pairs)

    chunk_size = int(np.clip(_VALUES_PER_CHUNK // len(input_players), 256, 8192))
    return Explainer(
        explain=explain_rows,
        base_values=base,
        method=native_shap.library,
        on_margin=True,
        exact=native_shap.caveat is None,
        rows_per_chunk=_INTERACTION_CHUNK_SIZE if config.interactions else chunk_size,
        reference="tree_covers",
        shortcut="native_shap",
        notes=[native_shap.caveat] if native_shap.caveat else [],
    )
