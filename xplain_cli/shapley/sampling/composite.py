"""Sampled Shapley values of a `CompositeModel`, from leaf masks and exact control variates.

The draws are antithetic permutations, as for any model, and the estimand is the same: the Shapley
value of the prediction. A link that the controls approximate poorly only takes more draws.
"""

from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.data.groups import map_columns_to_groups
from xplain_cli.models.model import Model
from xplain_cli.parallel import compute_balanced_chunk_size, make_slices
from xplain_cli.shapley.composite_game import (
    MIXED_ROWS_PER_CALL,
    CompositeGame,
    build_composite_game,
)
from xplain_cli.shapley.explainer import Attribution, Explainer, ShapleyConfig
from xplain_cli.shapley.game import Game, suppress_rounding_noise
from xplain_cli.shapley.sampling.budget import compute_error_ratios, compute_max_draws
from xplain_cli.shapley.sampling.estimate import estimate_values
from xplain_cli.shapley.sampling.margin_controls import (
    MarginControls,
    add_control_margins,
    build_margin_controls,
    combine_controls,
)
from xplain_cli.shapley.sampling.seeds import RowSeeder
from xplain_cli.shapley.sampling.strata import Strata, build_coarse_strata
from xplain_cli.trees.kernels.mask_cycles import (
    GroupStates,
    compute_cycle_contributions,
    compute_cycles,
)

_MAX_CHUNK_SIZE = 512
_STRATUM_COUNT = 16
_INITIAL_ROUND_COUNT = 6
_SMALL_BACKGROUND_ROWS, _SMALL_BACKGROUND_ROUND_COUNT = 64, 16
"""In a small background, a player often differs from one row only. Its error then rests on that
row's draws, and a dozen of them can miss an order that matters."""
_ROUND_COUNT_RATIO = 1.2
"""Round counts are rounded up to powers of this, so that many rows have arrays of one shape."""
_MAX_GROWTH = 2.4
"""A few draws predict the necessary number poorly, so a larger step would often overshoot."""
_CONTRIBUTIONS_PER_BLOCK = 2**17
_CONTROL_CONTRIBUTIONS_PER_BLOCK = 2**22


class _RowSamples(NamedTuple):
    """Explained rows that have equal numbers of draws. The first axis of each array is the rows."""

    indices: Ints
    """Into the rows' `GroupStates`."""
    generators: NDArray[np.object_]
    predictions: Floats
    control_means: Floats
    """Shape (rows, controls, players)."""
    is_inactive: Bools
    """The mask of the players that have the same state in the row and every background row."""
    background_indices: Ints
    """Shape (rows, draws)."""
    contributions: Floats
    """Shape (rows, outputs + margins, draws, players)."""

    def take(self, selected: Ints | slice) -> _RowSamples:
        return _RowSamples._make(array[selected] for array in self)


@dataclass(frozen=True, kw_only=True)
class _CompositeSampler:
    """Estimates each row independently, from a seed derived from the row's values."""

    game: CompositeGame
    base_values: Floats
    controls: MarginControls
    is_constant: Bools
    """The mask of the players that have the same state in every background row."""
    strata: Strata
    seeder: RowSeeder
    precision: float
    initial_round_count: int
    max_draws: int

    def explain_rows(self, feature_matrix: Floats) -> Attribution:
        """Estimate the values and standard errors of `feature_matrix`, shape (rows, columns)."""
        inputs, predictions = self.game.compute_verified_inputs(feature_matrix)
        control_means = self.controls.compute_means(inputs, self.game.encoder.compute_terms(inputs))
        generators, results = np.array(self.seeder.create_generators(feature_matrix)), []
        width = len(self.game.outputs) + len(self.game.composite.scales)
        for block in self._split_rows(control_means, self.initial_round_count):
            rows = self.game.encoder.encode_rows(inputs[block], self.game.background)
            row_count, player_count = rows.mask_codes.shape
            samples = _RowSamples(
                indices=np.arange(row_count),
                generators=generators[block],
                predictions=predictions[block, self.game.outputs],
                control_means=control_means[block],
                is_inactive=self.is_constant & _find_equal_states(rows, self.game.background),
                background_indices=np.zeros((row_count, 0), np.intp),
                contributions=np.zeros((row_count, width, 0, player_count)),
            )
            results.append(self._sample_to_precision(rows, samples, self.initial_round_count))
        values, errors = np.concatenate(results, axis=1)
        return Attribution(values, errors, predictions=predictions)

    def _split_rows(self, control_means: Floats, round_count: int) -> list[slice]:
        """Divide the rows of `control_means` into blocks whose draws fit in memory."""
        row_count, control_count, player_count = control_means.shape
        limit = min(_CONTRIBUTIONS_PER_BLOCK, _CONTROL_CONTRIBUTIONS_PER_BLOCK // control_count)
        contribution_count = round_count * len(self.strata) * player_count
        return make_slices(row_count, max(1, limit // contribution_count))

    def _sample_to_precision(
        self, rows: GroupStates, samples: _RowSamples, round_count: int
    ) -> Floats:
        """Extend `samples` to `round_count` rounds, and recursively where that is too few.

        Return the values and errors, stacked to shape (2, rows, outputs, players).
        """
        samples = self._extend_samples(rows, samples, round_count)
        values_and_errors, error_ratios = self._estimate_values(samples)
        growth = np.clip(error_ratios**2, 1, _MAX_GROWTH)
        exponents = np.ceil(np.log(round_count * growth) / np.log(_ROUND_COUNT_RATIO))
        max_count = ceil(self.max_draws / len(self.strata))
        next_counts = np.minimum(np.ceil(_ROUND_COUNT_RATIO**exponents), max_count)
        is_pending = (error_ratios > 1) & (round_count < max_count)
        for count in np.unique(next_counts[is_pending]).astype(int).tolist():
            selected = np.flatnonzero(is_pending & (next_counts == count))
            for block in self._split_rows(samples.control_means[selected], count):
                values_and_errors[:, selected[block]] = self._sample_to_precision(
                    rows, samples.take(selected[block]), count
                )
        return values_and_errors

    def _extend_samples(
        self, rows: GroupStates, samples: _RowSamples, round_count: int
    ) -> _RowSamples:
        row_count, width, old_count, player_count = samples.contributions.shape
        new_count = round_count * len(self.strata) - old_count
        uniforms = np.concatenate(
            [generator.random((new_count, 1 + player_count)) for generator in samples.generators]
        )
        indices = self.strata.select_rows(uniforms[:, 0].reshape(-1, len(self.strata))).ravel()
        row_indices = np.repeat(samples.indices, new_count)
        blocks = [
            self._compute_contributions(rows, row_indices[s], indices[s], uniforms[s, 1:].copy())
            for s in make_slices(len(indices), 1 + MIXED_ROWS_PER_CALL // (2 * player_count))
        ]
        added = np.hstack(blocks).reshape(width, row_count, new_count, player_count).swapaxes(0, 1)
        return samples._replace(
            background_indices=np.hstack(
                [samples.background_indices, indices.reshape(row_count, -1)]
            ),
            contributions=np.concatenate([samples.contributions, added], axis=2),
        )

    def _compute_contributions(
        self, rows: GroupStates, row_indices: Ints, background_indices: Ints, uniforms: Floats
    ) -> Floats:
        """Return shape (outputs + margins, draws, players), for arguments of `compute_cycles`."""
        game = self.game
        cycles = compute_cycles(
            game.encoder.leaves, rows, row_indices, game.background, background_indices, uniforms
        )
        predictions: Floats = np.zeros((0, len(game.outputs)))
        if len(cycles.margins):
            predictions = game.composite.link(cycles.margins)[:, game.outputs]
        return compute_cycle_contributions(np.hstack([predictions, cycles.margins]), cycles)

    def _estimate_values(self, samples: _RowSamples) -> tuple[Floats, Floats]:
        """Return the values and errors, and each row's largest error relative to `precision`."""
        magnitudes = np.maximum(np.abs(samples.predictions), np.abs(self.base_values))
        totals = suppress_rounding_noise(samples.predictions - self.base_values, magnitudes)
        by_output, by_margin = np.split(samples.contributions, [len(self.game.outputs)], axis=1)
        by_output = suppress_rounding_noise(by_output, magnitudes[..., None, None])
        by_control = self.controls.compute_draws(by_margin, samples.background_indices)
        effects = combine_controls(by_output, by_control, samples.control_means)
        shape = (len(totals), -1, len(self.strata), len(self.is_constant))
        estimates = [
            estimate_values(
                self.strata, by_output[:, k].reshape(shape), effects[:, k].reshape(shape), total
            )
            for k, total in enumerate(totals.T)
        ]
        values_and_errors, ratios = compute_error_ratios(
            estimates, samples.is_inactive, self.precision, magnitudes.T
        )
        return values_and_errors.swapaxes(1, 2), ratios.max(axis=0)


def _find_equal_states(rows: GroupStates, background: GroupStates) -> Bools:
    """Return the mask, shape (rows, players), of states equal to the first background row's."""
    has_equal_terms = (rows.terms == background.terms[0]).all(axis=2)
    return (rows.mask_codes == background.mask_codes[0]) & has_equal_terms


def build_composite_explainer(
    model: Model, game: Game, data: ExplanationData, config: ShapleyConfig, budget_factor: float
) -> Explainer | None:
    """Build a sampler for `model.capabilities.composite`, or return None if it is too large."""
    assert model.capabilities.composite is not None
    input_groups = map_columns_to_groups(data.groups)[
        model.capabilities.composite.source_column_indices
    ]
    composite, control_indices = add_control_margins(model.capabilities.composite, input_groups)
    prepared = build_composite_game(model, composite, game, input_groups, list(config.outputs))
    if prepared is None:
        return None
    composite_game, inputs = prepared
    background = composite_game.background
    chunk_size = min(compute_balanced_chunk_size(len(data.rows), _MAX_CHUNK_SIZE), len(data.rows))
    controls = build_margin_controls(
        composite, control_indices, game, inputs, background.terms, input_groups, chunk_size
    )
    values_per_player = len(config.outputs) + len(composite.scales)
    is_small = len(game.weights) <= _SMALL_BACKGROUND_ROWS
    sampler = _CompositeSampler(
        game=composite_game,
        base_values=game.base_values,
        controls=controls,
        is_constant=_find_equal_states(background, background).all(axis=0),
        strata=build_coarse_strata(game.weights, game.background_predictions, _STRATUM_COUNT),
        seeder=RowSeeder(game, data, config.seed),
        precision=config.precision,
        initial_round_count=_SMALL_BACKGROUND_ROUND_COUNT if is_small else _INITIAL_ROUND_COUNT,
        max_draws=compute_max_draws(game.player_count, values_per_player, budget_factor),
    )
    return Explainer(
        explain=sampler.explain_rows,
        base_values=game.base_values,
        method="sampling",
        on_margin=False,
        exact=False,
        rows_per_chunk=chunk_size,
        background_row_count=len(data.background),
        shortcut="composite",
    )
