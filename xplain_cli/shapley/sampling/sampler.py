"""Adaptive sampling of Shapley values: draws are added until the standard errors are small."""

from dataclasses import dataclass, field, replace
from math import ceil

import numpy as np
from scipy.special import ndtr, stdtrit

from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.shapley.explainer import Attribution, ShapleyConfig
from xplain_cli.shapley.game import Game, suppress_rounding_noise
from xplain_cli.shapley.sampling.budget import compute_error_ratios, compute_max_draws
from xplain_cli.shapley.sampling.control_variates import MainEffect, estimate_main_effects
from xplain_cli.shapley.sampling.estimate import ShapleyEstimate, estimate_values
from xplain_cli.shapley.sampling.jackknife import JackknifeSample
from xplain_cli.shapley.sampling.permutations import PermutationSampler
from xplain_cli.shapley.sampling.rbf import (
    RbfExpansion,
    SharedPermutations,
    sample_shared_permutations,
)
from xplain_cli.shapley.sampling.seeds import RowSeeder
from xplain_cli.shapley.sampling.strata import Strata, build_coarse_strata, build_row_strata

INITIAL_DRAW_COUNT = 256
_FULL_PASS_PREDICTIONS = 2**15
_MAX_CORRECTED_PLAYERS = 128
_MAX_REGRESSED_PLAYERS = 64
_MIN_REGRESSED_DRAWS_PER_ROW = 8
_REGRESSION_GAIN = 12
"""Permutations need at least about this many times the predictions of regressions. A low estimate
usually spares a second fit."""
_SINGLE_STRATUM = Strata(np.arange(1), np.ones(1), np.ones(1), has_single_rows=False)


@dataclass
class _RowSample:
    """The draws for one explained row under one sampling plan."""

    strata: Strata
    prior_means: Floats | None = None
    background_indices: list[Ints] = field(default_factory=list)
    contributions: list[Floats] = field(default_factory=list)

    def __len__(self) -> int:
        return sum(map(len, self.contributions))

    def extend_to(self, sampler: PermutationSampler, target_draws: int) -> None:
        """Add whole rounds until there are at least `target_draws` draws and two rounds."""
        if self.prior_means is not None and self.contributions:
            self.prior_means = (self.prior_means + 2 * self.compute_means()) / 3
        additional_draws = max(target_draws, 2 * len(self.strata)) - len(self)
        self.background_indices.append(
            self.strata.sample_rows(ceil(additional_draws / len(self.strata)), sampler.rng)
        )
        self.contributions.append(
            sampler.sample_contributions(self.background_indices[-1].ravel(), self.prior_means)
        )

    def can_correct(self, estimate: ShapleyEstimate, is_inactive: Bools) -> bool:
        """Whether random coalitions should correct this sample's means.

        They need fewer predictions, but add noise to values that permutations get exactly.
        """
        return (
            self.strata.has_single_rows
            and self.prior_means is None
            and bool((estimate.has_variance | is_inactive).all())
        )

    def compute_means(self) -> Floats:
        """Return the mean contributions of each background row. Each must have been sampled."""
        rows = np.concatenate(self.background_indices).ravel()
        contributions = np.concatenate(self.contributions)
        counts = np.bincount(rows)
        sums = np.add.reduceat(
            contributions[np.argsort(rows, kind="stable")], np.cumsum(counts) - counts
        )
        return sums / counts[:, None, None]


@dataclass(frozen=True)
class AdaptiveSampler:
    """Estimates each row independently, from a seed derived from the row's values."""

    game: Game
    seeder: RowSeeder
    precision: float
    max_draws: int
    row_strata: Strata
    coarse_strata: Strata | None
    """Used while there are too few draws to sample every background row twice."""
    main_effects: list[MainEffect]
    first_background_row: Floats
    """Encoded, shape (1, encoded columns)."""
    is_constant: Bools
    """The mask of the players that are constant in the background, or unused by the model."""
    shared_permutations: SharedPermutations | None
    """Draws that cost almost nothing per row. A row gets its own only if these are too few."""
    shared_effects: Floats | None
    """Shape (outputs, permutations, 1, players): the main effects of their background rows."""

    def explain_rows(self, feature_matrix: Floats) -> Attribution:
        """Estimate the values and standard errors of `feature_matrix`, shape (rows, columns)."""
        rows = np.ascontiguousarray(self.game.encode(feature_matrix))
        predictions = self.game.predict_verified(rows)
        shared_contributions = (
            self.shared_permutations.compute_contributions(rows, predictions)
            if self.shared_permutations
            else [None] * len(rows)
        )
        generators, results = self.seeder.create_generators(feature_matrix), []
        for index, row in enumerate(rows):
            sampler = PermutationSampler(self.game, row, predictions[index], generators[index])
            results.append(self._explain_row(sampler, shared_contributions[index]))
        values, errors = np.stack(results, axis=1)
        return Attribution(values, errors)

    def _explain_row(
        self, sampler: PermutationSampler, shared_contributions: Floats | None
    ) -> Floats:
        """Return values and standard errors, stacked to shape (2, outputs, players)."""
        magnitudes = np.maximum(np.abs(sampler.prediction), np.abs(self.game.base_values))
        sample, target_draws = _RowSample(self.coarse_strata or self.row_strata), INITIAL_DRAW_COUNT
        is_inactive = (
            self.is_constant & ~sampler.find_differing_players(self.first_background_row)[0]
        )
        totals = suppress_rounding_noise(
            sampler.prediction - self.game.base_values, np.abs(sampler.prediction)
        )

        def assess_precision(estimates: list[ShapleyEstimate]) -> tuple[Floats, Floats]:
            return compute_error_ratios(estimates, is_inactive, self.precision, magnitudes)

        if shared_contributions is not None:
            values_and_errors, error_ratios = assess_precision(
                self._estimate_from_shared(np.where(is_inactive, 0, shared_contributions), totals)
            )
            if error_ratios.max() <= 1:
                return values_and_errors
        while True:
            sample.extend_to(sampler, min(target_draws, self.max_draws))
            estimates = self._estimate_from_sample(sample, totals)
            values_and_errors, error_ratios = assess_precision(estimates)
            if error_ratios.max() <= 1 or len(sample) >= self.max_draws:
                return values_and_errors
            target_draws = _project_draw_count(len(sample), error_ratios)
            worst = estimates[error_ratios.argmax()]
            if self._should_regress(sample, target_draws, worst, is_inactive):
                break
            sample, target_draws = self._update_plan(sample, target_draws, worst, is_inactive)
        row_errors = np.bincount(sample.background_indices[0][0], worst.stratum_errors)
        jackknife = JackknifeSample(sampler, sample.compute_means(), row_errors)
        target_draws //= _REGRESSION_GAIN
        while True:
            jackknife.extend_to(min(target_draws, self.max_draws))
            values_and_errors, error_ratios = assess_precision(jackknife.estimate_values())
            if error_ratios.max() <= 1 or len(jackknife) >= self.max_draws:
                return values_and_errors
            target_draws = _project_draw_count(len(jackknife), error_ratios)

    def _should_regress(
        self, sample: _RowSample, target_draws: int, estimate: ShapleyEstimate, is_inactive: Bools
    ) -> bool:
        """Whether each background row will get enough coalitions for a regression of its own."""
        min_draws = max(_MIN_REGRESSED_DRAWS_PER_ROW * len(self.game.weights), 2 * len(sample))
        return (
            sample.can_correct(estimate, is_inactive)
            and 3 * len(sample) <= self.max_draws
            and min(target_draws, self.max_draws) >= min_draws
            and 3 < self.game.player_count <= _MAX_REGRESSED_PLAYERS
        )

    def _update_plan(
        self, sample: _RowSample, target_draws: int, estimate: ShapleyEstimate, is_inactive: Bools
    ) -> tuple[_RowSample, int]:
        """A new plan discards the sample, since draws that determined the plan would bias it."""
        if 3 * len(sample) > self.max_draws:
            return sample, target_draws
        if not sample.strata.has_single_rows and target_draws >= 2 * len(self.row_strata):
            return _RowSample(self.row_strata), min(target_draws, 3 * len(self.row_strata))
        can_correct = sample.can_correct(estimate, is_inactive)
        # With an affine layer, a permutation step costs one term, and a correction one per player.
        is_cheaper = self.game.layer is None or self.game.player_count <= _MAX_CORRECTED_PLAYERS
        if can_correct and is_cheaper and target_draws >= 2 * len(sample):
            strata = sample.strata.refine_by_error(estimate.stratum_errors)
            return _RowSample(strata, sample.compute_means()), target_draws // 6
        if target_draws >= 6 * len(sample):
            prior_means = None if sample.prior_means is None else sample.compute_means()
            strata = sample.strata.refine_by_error(estimate.stratum_errors)
            return _RowSample(strata, prior_means), target_draws // 2
        return sample, target_draws

    def _estimate_from_shared(self, contributions: Floats, totals: Floats) -> list[ShapleyEstimate]:
        effects = (
            np.zeros((len(totals), *contributions[:, :1].shape))
            if self.shared_effects is None
            else self.shared_effects
        )
        estimates = [
            estimate_values(
                _SINGLE_STRATUM, contributions[:, [output]], effects[output], total, is_smooth=True
            )
            for output, total in enumerate(totals)
        ]
        # There may be few permutations, so Student's t is needed for two errors to cover 95%.
        t_correction = stdtrit(len(contributions) - 3, ndtr(2)) / 2
        return [replace(estimate, errors=t_correction * estimate.errors) for estimate in estimates]

    def _estimate_from_sample(self, sample: _RowSample, totals: Floats) -> list[ShapleyEstimate]:
        estimates = []
        background_indices = np.concatenate(sample.background_indices)
        contributions = np.concatenate(sample.contributions)
        for output, total in enumerate(totals):
            effects = None
            if not sample.strata.has_single_rows:
                by_player = [
                    item.effects[item.ranks[background_indices], output]
                    for item in self.main_effects
                ]
                effects = np.stack(by_player, -1)
            by_round = contributions[:, output].reshape(*background_indices.shape, -1)
            estimates.append(estimate_values(sample.strata, by_round, effects, total))
        return estimates


def _project_draw_count(draw_count: int, error_ratios: Floats) -> int:
    """Return the number of draws at which the errors should be within the precision."""
    return ceil(draw_count * min(1.1 * float(error_ratios.max()) ** 2, 32))


def build_sampler(
    game: Game,
    data: ExplanationData,
    config: ShapleyConfig,
    budget_factor: float,
    expansion: RbfExpansion | None = None,
) -> AdaptiveSampler:
    """Stratify the background. `budget_factor` multiplies the default number of draws."""
    row_strata, coarse_strata, main_effects = build_row_strata(game.weights), None, []
    # Sampling every background row reliably covers rare ones, so do that if it is cheap.
    full_pass_draws = 0 if expansion else _FULL_PASS_PREDICTIONS // (2 * game.player_count)
    if 2 * len(row_strata) > max(INITIAL_DRAW_COUNT, full_pass_draws):
        main_effects = estimate_main_effects(game, data, config.seed)
        squared_effects = ((item.effects**2).sum(axis=1)[item.ranks] for item in main_effects)
        effect_norms = np.sqrt(sum(squared_effects))
        coarse_strata = build_coarse_strata(
            game.weights, np.column_stack([game.background_predictions, effect_norms])
        )
    shared = effects = None
    if expansion and game.player_count > 1:
        strata, rng = coarse_strata or row_strata, np.random.default_rng([config.seed, 2])
        background_indices = strata.sample_rows(expansion.permutation_count, rng)
        weights = strata.weights
        shared = sample_shared_permutations(expansion, background_indices, weights, config.seed)
        if main_effects:
            means = [
                weights @ item.effects[item.ranks[background_indices]] for item in main_effects
            ]
            effects = np.stack(means, -1).swapaxes(0, 1)[:, :, None]
    bits = game.background.view(np.int64)
    is_constant_column = (bits == bits[0]).all(axis=0)
    is_constant = [is_constant_column[list(group.column_indices)].all() for group in data.groups]
    is_unused = np.bincount(game.player_indices[game.is_used], minlength=game.player_count) == 0
    return AdaptiveSampler(
        game=game,
        seeder=RowSeeder(game, data, config.seed),
        precision=config.precision,
        max_draws=compute_max_draws(game.player_count, len(game.base_values), budget_factor),
        row_strata=row_strata,
        coarse_strata=coarse_strata,
        main_effects=main_effects,
        first_background_row=game.encode_background_rows(np.arange(1)),
        is_constant=np.array(is_constant) | is_unused,
        shared_permutations=shared,
        shared_effects=effects,
    )
