"""The main search, which extends the most promising candidates by one move per step."""

import numpy as np

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.methods.counterfactual.candidates import (
    UNCHANGED,
    Candidates,
    hash_changed_domains,
    rank_within_groups,
    select_top_per_row,
)
from xplain_cli.methods.counterfactual.moves import (
    EvaluatedMoves,
    collect_valid_candidates,
    evaluate_moves,
)
from xplain_cli.methods.counterfactual.search_state import SearchState

_RETAINED_MOVE_COUNT = 32
_MAX_BEAM_DEPTH = 8


def run_beam_search(
    state: SearchState, start: Candidates, progress: Floats, evaluated: EvaluatedMoves
) -> tuple[Candidates, Candidates]:
    """Add one move per step. Return the valid candidates and each row's closest invalid one."""
    initial_progress = np.zeros(len(state.feature_matrix))
    max_costs = np.full(len(state.feature_matrix), np.inf)
    initial_progress[start.rows] = progress
    moves = _select_efficient_moves(state, evaluated, initial_progress)
    beam, valid, closest, closest_progress = start, [], [start], [progress]
    for step in range(1, _MAX_BEAM_DEPTH + 1):
        valid.append(collect_valid_candidates(state, beam, evaluated))
        np.minimum.at(max_costs, valid[-1].rows, state.compute_cost(valid[-1]))
        has_improved = evaluated.assessment.progress > progress[evaluated.parents]
        expandable = np.flatnonzero(
            has_improved
            & ~evaluated.assessment.reached
            & (evaluated.cost < max_costs[evaluated.rows])
        )
        selected = expandable[_select_beam(state, beam, evaluated, expandable, initial_progress)]
        beam = evaluated.to_candidates(state, beam, selected)
        progress = evaluated.assessment.progress[selected]
        closest.append(beam)
        closest_progress.append(progress)
        if not len(selected) or step == _MAX_BEAM_DEPTH:
            break
        evaluated = evaluate_moves(state, beam, moves[beam.rows], max_costs)
    visited = Candidates.concatenate(closest)
    visited = visited.take(select_top_per_row(visited.rows, -np.concatenate(closest_progress)))
    has_changes = (visited.value_indices != state.initial_indices[visited.rows]).any(axis=1)
    return Candidates.concatenate(valid), visited.take(has_changes)


def _select_efficient_moves(
    state: SearchState, initial_moves: EvaluatedMoves, initial_progress: Floats
) -> Ints:
    """Return rows × moves: the initial moves with the highest progress per cost."""
    gain = initial_moves.assessment.progress - initial_progress[initial_moves.rows]
    rate = gain / initial_moves.cost
    best = select_top_per_row(initial_moves.rows, -rate, _RETAINED_MOVE_COUNT)
    rows = initial_moves.rows[best]
    moves = np.full((len(state.feature_matrix), _RETAINED_MOVE_COUNT), UNCHANGED)
    moves[rows, rank_within_groups(rows)] = initial_moves.value_indices[best]
    return moves


def _select_beam(
    state: SearchState,
    beam: Candidates,
    evaluated: EvaluatedMoves,
    expandable: Ints,
    initial_progress: Floats,
) -> Ints:
    """Select each row's two best moves by progress per cost, and its best by progress.

    The first two change different sets of domains.
    """
    rows = evaluated.rows[expandable]
    domain_indices = state.space.domain_of_value[evaluated.value_indices[expandable]]
    gain = evaluated.assessment.progress[expandable] - initial_progress[rows]
    rate = gain / evaluated.cost[expandable]
    shortlist = select_top_per_row(rows, -rate, 4, distinct_keys=domain_indices)
    keys = hash_changed_domains(
        evaluated.to_candidates(state, beam, expandable[shortlist]).value_indices
    )
    return np.union1d(
        shortlist[select_top_per_row(rows[shortlist], -rate[shortlist], 2, keys)],
        select_top_per_row(rows, -gain),
    )
