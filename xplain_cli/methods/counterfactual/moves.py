"""Generate and evaluate moves. A move sets one domain of a candidate to one value index."""

from typing import NamedTuple

import numpy as np

from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.methods.counterfactual.candidates import UNCHANGED, Candidates, select_top_per_row
from xplain_cli.methods.counterfactual.goal import Assessment
from xplain_cli.methods.counterfactual.refinement import (
    bisect_changes,
)
from xplain_cli.methods.counterfactual.search_state import SearchState

_STRIDES = (0.03, 0.08, 0.16, 0.3, 0.55, 1.0)
_MAX_EXHAUSTIVE_DOMAINS = 60
_SCREENED_DOMAIN_COUNT = 24
_MAX_INITIAL_CATEGORIES = 32
FINALIST_COUNT = 3


class EvaluatedMoves(NamedTuple):
    """For each move: its parent candidate, row, value index, total cost and assessment."""

    parents: Ints
    rows: Ints
    value_indices: Ints
    cost: Floats
    assessment: Assessment

    def concatenate(self, other: EvaluatedMoves) -> EvaluatedMoves:
        arrays = map(np.concatenate, zip(self[:-1], other[:-1], strict=True))
        return EvaluatedMoves._make(
            [*arrays, Assessment.concatenate([self.assessment, other.assessment])]
        )

    def to_candidates(self, state: SearchState, parents: Candidates, selected: Ints) -> Candidates:
        value_indices = self.value_indices[selected]
        return parents.take(self.parents[selected]).apply_moves(
            state.space.domain_of_value[value_indices], value_indices
        )


def evaluate_initial_moves(
    state: SearchState, start: Candidates, progress: Floats
) -> EvaluatedMoves:
    """Evaluate single changes. With many domains, screen numeric ones by their endpoints first."""
    space, moves = state.space, _generate_initial_moves(state, start.rows)
    if len(space.domains) <= _MAX_EXHAUSTIVE_DOMAINS:
        return evaluate_moves(state, start, moves)
    domain_indices = space.domain_of_value[moves]
    value_offsets = moves - space.domain_starts[domain_indices]
    is_interior = (
        space.is_numeric[domain_indices]
        & (value_offsets > 0)
        & (value_offsets < space.domain_sizes[domain_indices] - 1)
    )
    endpoint_moves = evaluate_moves(state, start, np.where(is_interior, UNCHANGED, moves))
    moved_domains = space.domain_of_value[endpoint_moves.value_indices]
    effect = np.abs(endpoint_moves.assessment.progress - progress[endpoint_moves.parents])
    effect *= space.is_numeric[moved_domains]
    strongest = select_top_per_row(
        endpoint_moves.parents, -effect, _SCREENED_DOMAIN_COUNT, moved_domains
    )
    is_screened = np.zeros(start.value_indices.shape, dtype=bool)
    is_screened[endpoint_moves.parents[strongest], moved_domains[strongest]] = True
    is_interior &= np.take_along_axis(is_screened, domain_indices, axis=1)
    return endpoint_moves.concatenate(
        evaluate_moves(state, start, np.where(is_interior, moves, UNCHANGED))
    )


def _generate_initial_moves(state: SearchState, rows: Ints) -> Ints:
    """Return rows × moves: numeric values at `_STRIDES` in both directions, and categories."""
    space, moves, strides = state.space, [], np.array(_STRIDES)
    for domain_index, domain in enumerate(space.domains):
        start, size = space.domain_starts[domain_index], space.domain_sizes[domain_index]
        if domain.scale:
            positions = domain.positions
            origins = state.origins[rows, domain_index] - start
            current_positions = np.interp(origins, np.arange(size), positions)[:, None]
            down = np.searchsorted(positions, current_positions - strides[::-1], side="right") - 1
            up = np.searchsorted(positions, current_positions + strides)
            moves += [start + np.maximum(down, 0), start + np.minimum(up, size - 1)]
        else:
            ranks = np.arange(size)
            if size > _MAX_INITIAL_CATEGORIES:
                ranks = np.unique(np.geomspace(1, size, _MAX_INITIAL_CATEGORIES).astype(int)) - 1
            costs = state.costs[rows, space.get_value_slice(domain_index)]
            moves.append(start + np.argsort(costs, axis=1, kind="stable")[:, ranks])
    value_indices = np.hstack(moves)
    is_new = np.diff(value_indices, axis=1, prepend=UNCHANGED) != 0
    return np.where(is_new, value_indices, UNCHANGED)


def evaluate_moves(
    state: SearchState, candidates: Candidates, moves: Ints, max_costs: Floats | None = None
) -> EvaluatedMoves:
    """Evaluate `moves` (candidates × moves), except those that reach their row's `max_costs`."""
    parents, slots = np.nonzero(moves != UNCHANGED)
    rows, value_indices = candidates.rows[parents], moves[parents, slots]
    domain_indices = state.space.domain_of_value[value_indices]
    previous_indices = candidates.value_indices[parents, domain_indices]
    cost = state.compute_cost(candidates)[parents] - state.costs[rows, previous_indices]
    cost += state.costs[rows, value_indices]
    change_counts = (candidates.value_indices != UNCHANGED).sum(axis=1)[parents]
    change_counts += previous_indices == UNCHANGED
    is_feasible = cost < (np.inf if max_costs is None else max_costs[rows])
    is_feasible &= (value_indices != previous_indices) & (change_counts <= state.space.max_changes)
    parents, value_indices = parents[is_feasible], value_indices[is_feasible]
    assessment = state.assess_moves(candidates, parents, domain_indices[is_feasible], value_indices)
    return EvaluatedMoves(parents, rows[is_feasible], value_indices, cost[is_feasible], assessment)


def collect_valid_candidates(
    state: SearchState, parents: Candidates, evaluated: EvaluatedMoves
) -> Candidates:
    """Return the cheapest moves that reach the goal, bisecting those that overshoot it."""
    domain_indices = state.space.domain_of_value[evaluated.value_indices]

    def select_cheapest(mask: Bools) -> Ints:
        selected = np.flatnonzero(mask)
        rows, cost = evaluated.rows[selected], evaluated.cost[selected]
        return selected[
            select_top_per_row(rows, cost, 2 * FINALIST_COUNT, domain_indices[selected])
        ]

    overshooting = select_cheapest(
        evaluated.assessment.overshot & state.space.is_numeric[domain_indices]
    )
    bisected = bisect_changes(
        state,
        evaluated.to_candidates(state, parents, overshooting),
        domain_indices[overshooting],
        accept_overshoot=True,
    )
    direct = evaluated.to_candidates(state, parents, select_cheapest(evaluated.assessment.reached))
    return Candidates.concatenate(
        [direct, bisected.take(state.assess_candidates(bisected).reached)]
    )
