"""Find candidates that reach the goal: a beam search, then fallbacks for unsolved rows."""

import numpy as np

from xplain_cli.data.columns import Bools, Ints
from xplain_cli.methods.counterfactual.beam_search import run_beam_search
from xplain_cli.methods.counterfactual.candidates import (
    Candidates,
    hash_changed_domains,
    select_top_per_row,
)
from xplain_cli.methods.counterfactual.fallback_search import (
    ExampleLookup,
    combine_best_moves,
    copy_examples,
    run_random_search,
    scan_single_changes,
)
from xplain_cli.methods.counterfactual.moves import (
    FINALIST_COUNT,
    evaluate_initial_moves,
)
from xplain_cli.methods.counterfactual.refinement import (
    refine_candidates,
)
from xplain_cli.methods.counterfactual.search_state import SearchState

_FINALIST_COST_TOLERANCE = 0.25


def search_candidates(state: SearchState, rows: Ints, examples: ExampleLookup) -> Candidates:
    """Return a few refined candidates for each of `rows` that can reach the goal."""
    start = state.get_initial_candidates(rows)
    start = start.take(state.is_allowed(start))
    at_start = state.assess_candidates(start)
    valid = [start.take(at_start.reached)]
    start, progress = start.take(~at_start.reached), at_start.progress[~at_start.reached]
    initial_moves = evaluate_initial_moves(state, start, progress)
    reached, closest = run_beam_search(state, start, progress, initial_moves)
    valid.append(reached)
    if state.space.is_nearest:  # the beam's strides can pass over a nearer interval
        valid.append(scan_single_changes(state, start))

    def scan_values(is_unsolved: Bools) -> Candidates:
        return scan_single_changes(state, start.take(is_unsolved))

    def combine_changes(is_unsolved: Bools) -> Candidates:
        closest_unsolved = closest.take(np.isin(closest.rows, start.rows[is_unsolved]))
        combined = combine_best_moves(state, start, progress, initial_moves, is_unsolved)
        copied = copy_examples(state, start.take(is_unsolved), examples)
        scanned = scan_single_changes(state, closest_unsolved)
        return Candidates.concatenate([combined, copied, scanned])

    def sample_changes(is_unsolved: Bools) -> Candidates:
        return run_random_search(state, start.take(is_unsolved))

    for fallback in (scan_values, combine_changes, sample_changes):
        if (is_unsolved := ~np.isin(start.rows, Candidates.concatenate(valid).rows)).any():
            valid.append(fallback(is_unsolved))
    return refine_candidates(state, _select_finalists(state, Candidates.concatenate(valid)))


def _select_finalists(state: SearchState, valid: Candidates) -> Candidates:
    cost, min_costs = state.compute_cost(valid), np.full(len(state.feature_matrix), np.inf)
    np.minimum.at(min_costs, valid.rows, cost)
    best = select_top_per_row(
        valid.rows, cost, FINALIST_COUNT, hash_changed_domains(valid.value_indices)
    )
    return valid.take(best[cost[best] <= min_costs[valid.rows[best]] + _FINALIST_COST_TOLERANCE])
