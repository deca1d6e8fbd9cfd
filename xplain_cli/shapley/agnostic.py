"""Model-agnostic Shapley values, from predictions alone.

The algorithm depends on the players, the background and the precision, never on the explained rows,
so that a row's result is the same in any batch.
"""

from collections.abc import Callable
from functools import partial
from math import ceil

from xplain_cli.data.columns import Floats
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.data.groups import map_columns_to_groups
from xplain_cli.exceptions import InputError
from xplain_cli.models.model import Model
from xplain_cli.shapley.exact import compute_exact_values
from xplain_cli.shapley.explainer import Attribution, Explainer, ShapleyConfig
from xplain_cli.shapley.game import Game, build_game
from xplain_cli.shapley.sampling.rbf import build_coalition_table, build_rbf_expansion
from xplain_cli.shapley.sampling.sampler import INITIAL_DRAW_COUNT, build_sampler

# Limits in predictions per row. Sampling to the default precision takes 5,000 to 500,000.
_MAX_ENUMERATED_PREDICTIONS = 2**17
_MAX_INTERACTION_PREDICTIONS = 2**22
_PREDICTIONS_PER_CHUNK = 2**18
_MIN_COMPOSITE_PREDICTIONS = 2**20
"""Fewer take less time than loading the kernels."""
_COMPOSITE_PREDICTIONS_PER_CHUNK = 2**23
_MIN_RBF_CHUNK_SIZE = _MIN_PIPELINE_CHUNK_SIZE = 4
_TYPICAL_ROUND_COUNT = 16
_SUMS_PER_PREDICTION = 512


def build_agnostic_explainer(
    model: Model, data: ExplanationData, config: ShapleyConfig, on_margin: bool
) -> Explainer:
    """Enumerate all coalitions if that is within the budget, and sample them otherwise."""
    game = build_game(model, data, list(config.outputs), on_margin)
    # Halving a standard error takes four times the samples.
    budget_factor = max(1.0, (ShapleyConfig.precision / config.precision) ** 2)
    coalition_count = 2**game.player_count - 2
    cost = coalition_count * len(game.background)
    if config.interactions and cost > _MAX_INTERACTION_PREDICTIONS:
        raise _make_coalition_limit_error(
            game.player_count, _MAX_INTERACTION_PREDICTIONS // coalition_count
        )
    exact = config.interactions or cost <= min(
        _MAX_ENUMERATED_PREDICTIONS * budget_factor, _MAX_INTERACTION_PREDICTIONS
    )
    # Both exact algorithms give the same values, so this choice may depend on the row count.
    is_small = exact and cost * len(data.rows) < _MIN_COMPOSITE_PREDICTIONS
    if not (on_margin or is_small) and model.capabilities.composite:
        from xplain_cli.shapley.sampling.composite import build_composite_explainer  # loads numba

        if explainer := (
            _build_composite_enumerator(model, game, data, config)
            if exact
            else build_composite_explainer(model, game, data, config, budget_factor)
        ):
            return explainer
    expansion = build_rbf_expansion(game)
    explain: Callable[[Floats], Attribution]
    min_chunk_size = _MIN_RBF_CHUNK_SIZE if expansion else 1
    if exact:
        rbf_table = build_coalition_table(expansion) if expansion else None
        explain = partial(compute_exact_values, game, config.interactions, rbf_table=rbf_table)
        cost = coalition_count * 8 if rbf_table else cost
    else:
        explain = build_sampler(game, data, config, budget_factor, expansion).explain_rows
        # A draw costs two predictions per player, and a row often needs many rounds of draws.
        cost = (
            2 * game.player_count * INITIAL_DRAW_COUNT * (1 if expansion else _TYPICAL_ROUND_COUNT)
        )
        if game.layer:  # a narrow layer is cheaper than the pipeline's overhead per chunk
            cost //= min(max(_SUMS_PER_PREDICTION // len(game.layer.offset), 1), 8)
        if model.capabilities.encoding.is_shortcut and not expansion:
            # A chunk calls the pipeline twice, which can take as long as one row's draws.
            min_chunk_size = min(_MIN_PIPELINE_CHUNK_SIZE, ceil(len(data.rows) / 2))
    return Explainer(
        explain=explain,
        base_values=game.base_values,
        method="enumeration" if exact else "sampling",
        on_margin=on_margin,
        exact=exact,
        rows_per_chunk=max(min_chunk_size, _PREDICTIONS_PER_CHUNK // max(cost, 64)),
        background_row_count=len(data.background),
        shortcut="encoding" if model.capabilities.encoding.is_shortcut else None,
    )


def _build_composite_enumerator(
    model: Model, game: Game, data: ExplanationData, config: ShapleyConfig
) -> Explainer | None:
    from xplain_cli.shapley.composite_enumeration import compute_coalition_values
    from xplain_cli.shapley.composite_game import build_composite_game

    composite = model.capabilities.composite
    assert composite is not None
    input_groups = map_columns_to_groups(data.groups)[composite.source_column_indices]
    prepared = build_composite_game(model, composite, game, input_groups, list(config.outputs))
    if prepared is None:
        return None
    enumerate_coalitions = partial(compute_coalition_values, prepared[0])
    # The coalition values of a chunk must also fit in memory if the background is one row.
    cost = max(len(game.background), 2) << game.player_count
    return Explainer(
        explain=partial(
            compute_exact_values,
            game,
            config.interactions,
            enumerate_coalitions=enumerate_coalitions,
        ),
        base_values=game.base_values,
        method="enumeration",
        on_margin=False,
        exact=True,
        rows_per_chunk=min(max(1, _COMPOSITE_PREDICTIONS_PER_CHUNK // cost), 1024),
        background_row_count=len(data.background),
        shortcut="composite",
    )


def _make_coalition_limit_error(player_count: int, max_background_rows: int) -> InputError:
    hint = "Join columns with --group"
    if max_background_rows:
        hint = (
            f"Pass a --background of at most {max_background_rows:,} rows, join columns with "
            "--group"
        )
    return InputError(
        f"--interactions on this model and unit requires every coalition of its {player_count} "
        f"columns against every background row, which exceeds {_MAX_INTERACTION_PREDICTIONS:,} "
        f"predictions per row. {hint}, or omit --interactions."
    )
