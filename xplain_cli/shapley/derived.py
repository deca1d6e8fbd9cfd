"""Exact Shapley values of the CSV's columns, where some inputs are derived from several of them."""

from collections.abc import Callable, Sequence
from math import comb

import numpy as np

from xplain_cli.data.columns import Floats
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.data.groups import map_columns_to_groups
from xplain_cli.data.matrices import to_dense
from xplain_cli.data.selection import make_even_indices
from xplain_cli.models.capabilities import LinearModel, TreeModel
from xplain_cli.models.derived import DerivedModel
from xplain_cli.models.model import Model
from xplain_cli.parallel import compute_balanced_chunk_size
from xplain_cli.shapley.derived_blocks import MixedState, find_input_players, list_mixed_states
from xplain_cli.shapley.explainer import Attribution, Explainer, ShapleyConfig
from xplain_cli.shapley.game import compute_shifted_mean
from xplain_cli.stats.weights import fill_weights

# Limits for one explained row, at which the exact values take about as long as sampled ones.
_MAX_TRANSFORMED_VALUES = 4_000_000
_MAX_VECTOR_OPERATIONS = 100_000_000
_MAX_BACKGROUND_VALUES = 50_000_000
_TRIAL_ROW_COUNT = 3
_VALUES_PER_CHUNK = 20_000_000
_MAX_CHUNK_SIZE = 2560

type _Algorithm = tuple[Callable[[Floats], Floats], Floats, float]
"""A function from a feature matrix to its values; the base values; and the `term_scale`."""


def build_derived_explainer(
    model: Model, data: ExplanationData, config: ShapleyConfig
) -> Explainer | None:
    """Build an exact explainer of the margin, or return None if sampling would be faster."""
    derived, background = model.capabilities.derived, data.background.feature_matrix
    assert derived is not None
    column_players = map_columns_to_groups(data.groups)
    width = len(derived.source_columns) + len(column_players)
    if len(background) * width > _MAX_BACKGROUND_VALUES:
        return None
    states = list_mixed_states(
        derived, column_players, background, _MAX_TRANSFORMED_VALUES // width
    )
    if states is None:
        return None
    arguments = (derived, states, find_input_players(derived, column_players), data, config.outputs)
    structure = derived.structure
    if isinstance(structure, TreeModel):
        algorithm = _prepare_trees(structure, *arguments)
    else:
        algorithm = _prepare_linear(structure, *arguments)
    if algorithm is None:
        return None
    compute_values, base_values, term_scale = algorithm
    values_per_row = sum(len(state.background_rows) * len(state.input_indices) for state in states)
    max_size = int(np.clip(_VALUES_PER_CHUNK // (values_per_row + width), 1, _MAX_CHUNK_SIZE))

    def explain_rows(feature_matrix: Floats) -> Attribution:
        return Attribution(compute_values(feature_matrix))

    return Explainer(
        explain=explain_rows,
        base_values=base_values,
        method="tree" if isinstance(structure, TreeModel) else "linear",
        on_margin=True,
        exact=True,
        rows_per_chunk=compute_balanced_chunk_size(len(data.rows), max_size),
        background_row_count=len(background),
        shortcut="derived",
        term_scale=term_scale,
    )


def _prepare_trees(
    trees: TreeModel,
    derived: DerivedModel,
    states: Sequence[MixedState],
    input_players: list[tuple[int, ...]],
    data: ExplanationData,
    outputs: Sequence[int],
) -> _Algorithm | None:
    from xplain_cli.trees.kernels.predict import predict_forest  # imports numba
    from xplain_cli.trees.kernels.shap_derived import DerivedTreeShap

    background, weights = data.background.feature_matrix, data.background.weights
    forests = [trees.forests[output] for output in outputs]
    has_weights = weights is not None and np.ptp(weights) > 0  # the kernel counts rows as bits
    if has_weights or not DerivedTreeShap.supports(forests, input_players, len(background)):
        return None
    background_inputs = trees.compute_inputs(background)
    tree_shap = DerivedTreeShap(forests, input_players, len(data.groups), background_inputs)

    def compute_values(feature_matrix: Floats, max_operations: float = np.inf) -> Floats:
        mixed_inputs = []
        for state in states:
            inputs, row_codes = state.compute_inputs(derived, feature_matrix)
            mixed_inputs += [
                tree_shap.bin_mixed_input(
                    index, state.present_bits, values, row_codes, state.background_codes
                )
                for index, values in zip(
                    state.input_indices, np.moveaxis(inputs, 2, 0), strict=True
                )
            ]
        inputs = trees.compute_inputs(feature_matrix)
        return tree_shap.compute_values(inputs, mixed_inputs, max_operations)

    # The trial depends only on the background, so every batch selects the same algorithm.
    trial_rows = background[make_even_indices(len(background), _TRIAL_ROW_COUNT)]
    if np.isnan(compute_values(trial_rows, _MAX_VECTOR_OPERATIONS / len(forests))).any():
        return None
    base_values = [predict_forest(forest, background_inputs).mean() for forest in forests]
    return compute_values, np.array(base_values), trees.scale


def _prepare_linear(
    linear: LinearModel,
    derived: DerivedModel,
    states: Sequence[MixedState],
    input_players: list[tuple[int, ...]],
    data: ExplanationData,
    outputs: Sequence[int],
) -> _Algorithm:
    """Each input's mean in each state of its block is the value of a coalition."""
    background, player_count = data.background.feature_matrix, len(data.groups)
    weights = fill_weights(data.background.weights, len(background))
    weights = weights / weights.sum()
    means = compute_shifted_mean(to_dense(linear.compute_inputs(background)), weights)
    coefficients = linear.coefficients[:, list(outputs)]
    full_weights = np.array(
        [
            _compute_state_weights(players, 2 ** len(players) - 1, player_count)
            for players in input_players
        ]
    )

    def compute_values(feature_matrix: Floats) -> Floats:
        deviations = to_dense(linear.compute_inputs(feature_matrix)) - means
        values = (deviations[:, None] * coefficients.T) @ full_weights
        for state in states:
            inputs, row_codes = state.compute_inputs(derived, feature_matrix)
            deviations = np.bincount(state.background_codes, weights) @ (
                inputs - means[state.input_indices]
            )
            margins = deviations[row_codes] @ coefficients[state.input_indices]
            values += margins[..., None] * _compute_state_weights(
                state.players, state.present_bits, player_count
            )
        return values

    return (
        compute_values,
        means @ coefficients + linear.intercept[list(outputs)],
        float((np.abs(means) @ np.abs(coefficients)).max()),
    )


def _compute_state_weights(
    players: tuple[int, ...], present_bits: int, player_count: int
) -> Floats:
    """Return the weight of a nonempty coalition of `players` in each player's Shapley value."""
    weights, size = np.zeros(player_count), present_bits.bit_count()
    for position, player in enumerate(players):
        is_present = present_bits >> position & 1
        weight = 1 / (len(players) * comb(len(players) - 1, size - is_present))
        weights[player] = weight if is_present else -weight
    return weights
