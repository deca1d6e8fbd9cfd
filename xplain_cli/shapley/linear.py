"""Shapley values of linear models in closed form: coefficient × (input - background mean)."""

import numpy as np
from scipy import sparse

from xplain_cli import parallel
from xplain_cli.data.columns import Floats
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.data.groups import map_columns_to_groups
from xplain_cli.data.matrices import to_dense
from xplain_cli.models.model import Model
from xplain_cli.shapley.explainer import Attribution, Explainer, ShapleyConfig
from xplain_cli.stats.weights import fill_weights


def build_linear_explainer(model: Model, data: ExplanationData, config: ShapleyConfig) -> Explainer:
    """Build an exact explainer of the margin of `model.linear`."""
    linear = model.capabilities.linear
    assert linear is not None
    outputs, player_count = list(config.outputs), len(data.groups)
    input_players = map_columns_to_groups(data.groups)[linear.source_column_indices]
    indices = (np.arange(len(input_players)), input_players)
    player_coefficients = sparse.hstack(
        [
            sparse.csr_matrix(
                (linear.coefficients[:, output], indices), (len(input_players), player_count)
            )
            for output in outputs
        ]
    )

    def compute_terms(feature_matrix: Floats) -> Floats:
        """Return each player's term of the margin, shape (rows, outputs, players)."""
        terms = to_dense(linear.compute_inputs(feature_matrix) @ player_coefficients)
        return terms.reshape(len(feature_matrix), len(outputs), player_count)

    background = data.background.feature_matrix
    chunk_size = max(1, 500_000 // (player_count * len(outputs)))
    # Shift by the first row, so that the mean of a constant column is exact.
    first_terms = compute_terms(background[:1])[0]
    weights = fill_weights(data.background.weights, len(background))

    def sum_terms(row_slice: slice) -> Floats:
        return np.tensordot(
            weights[row_slice], compute_terms(background[row_slice]) - first_terms, 1
        )

    sums = parallel.map_in_threads(sum_terms, len(background), chunk_size)
    mean = first_terms + np.sum(sums, axis=0) / weights.sum()

    def explain_rows(feature_matrix: Floats) -> Attribution:
        values = compute_terms(feature_matrix) - mean
        pairs = values[..., None] * np.eye(player_count) if config.interactions else None
        return Attribution(values, interactions=pairs)

    return Explainer(
        explain=explain_rows,
        base_values=mean.sum(axis=1) + linear.intercept[outputs],
        method="linear",
        on_margin=True,
        exact=True,
        rows_per_chunk=max(1, chunk_size // player_count) if config.interactions else chunk_size,
        background_row_count=len(background),
        shortcut="linear",
        term_scale=float(np.abs(mean).sum(axis=1).max()),
    )
