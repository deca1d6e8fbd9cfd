"""Solutions for any model: repeated heuristic searches over the candidate values."""

from dataclasses import replace

import numpy as np

from xplain_cli.data.columns import Ints
from xplain_cli.methods.counterfactual.fallback_search import ExampleLookup
from xplain_cli.methods.counterfactual.plausibility import PlausibilityScorer
from xplain_cli.methods.counterfactual.search import search_candidates
from xplain_cli.methods.counterfactual.search_state import SearchState
from xplain_cli.methods.counterfactual.solutions import (
    Solutions,
    select_best_solutions,
    verify_candidates,
)

_FRAGILE_EXCLUSION_RADIUS = 0.03
_MIN_RELATIVE_PROGRESS = 1e-4


def search_heuristically(
    state: SearchState,
    rows: Ints,
    count: int,
    examples: ExampleLookup,
    plausibility: PlausibilityScorer,
) -> Solutions:
    """Return up to `count` solutions for each of `rows`, sorted by row and then by cost.

    A row with fewer than `count` robust solutions is searched again without the changes it used.
    Under --objective nearest, every solution counts as robust.
    """
    state, solutions = _find_initial_solutions(state, rows, examples, plausibility)
    for attempt in range(2 * count):
        solutions = select_best_solutions(solutions, count)
        robust_counts = np.bincount(
            solutions.rows[solutions.robust | state.space.is_nearest],
            minlength=len(state.feature_matrix),
        )
        rows = np.intersect1d(solutions.rows, rows[robust_counts[rows] < count])
        if not len(rows):
            break
        restricted_state = _exclude_used_changes(
            state, solutions.take(np.isin(solutions.rows, rows)), attempt
        )
        solutions = solutions.concatenate(
            _search_and_verify(restricted_state, rows, examples, plausibility)
        )
    return select_best_solutions(solutions, count)


def _find_initial_solutions(
    unrestricted_state: SearchState,
    rows: Ints,
    examples: ExampleLookup,
    plausibility: PlausibilityScorer,
) -> tuple[SearchState, Solutions]:
    """Search without order violations, then permit them for the rows that remain unsolved.

    Also return the state whose costs reflect that decision.
    """
    state = plausibility.ordered_pairs.exclude_violations(unrestricted_state)
    solutions = _search_and_verify(state, rows, examples, plausibility)
    unsolved_rows = np.setdiff1d(rows, solutions.rows)
    unsolved_rows = unsolved_rows[
        (state.costs[unsolved_rows] != unrestricted_state.costs[unsolved_rows]).any(axis=1)
    ]
    if len(unsolved_rows):
        state.costs[unsolved_rows] = unrestricted_state.costs[unsolved_rows]
        solutions = solutions.concatenate(
            _search_and_verify(state, unsolved_rows, examples, plausibility)
        )
    return state, solutions


def _search_and_verify(
    state: SearchState, rows: Ints, examples: ExampleLookup, plausibility: PlausibilityScorer
) -> Solutions:
    candidates = search_candidates(state, rows, examples)
    solutions = verify_candidates(state, candidates, plausibility)
    rejected_rows = np.setdiff1d(candidates.rows, solutions.rows)
    if not len(rejected_rows):
        return solutions
    # On the goal's boundary, a model's rounding can differ between calls.
    min_progress = np.zeros(len(state.feature_matrix))
    initial = state.assess_candidates(state.get_initial_candidates(rejected_rows))
    min_progress[rejected_rows] = _MIN_RELATIVE_PROGRESS * np.abs(initial.progress)
    retried = search_candidates(replace(state, min_progress=min_progress), rejected_rows, examples)
    return solutions.concatenate(verify_candidates(state, retried, plausibility))


def _exclude_used_changes(state: SearchState, solutions: Solutions, attempt: int) -> SearchState:
    """Exclude one change of each solution; `attempt` selects which.

    For a robust solution the whole domain is excluded. For a fragile one, only the values up to
    slightly beyond it are, since a larger change may be robust.
    """
    space, costs = state.space, state.costs.copy()
    excluded: set[tuple[int, int]] = set()
    for row, value_indices, robust in zip(
        solutions.rows, solutions.value_indices, solutions.robust, strict=True
    ):
        domain_indices = np.flatnonzero(value_indices != state.initial_indices[row])
        if not len(domain_indices) or any(
            (row, domain_index) in excluded for domain_index in domain_indices
        ):
            continue
        change_costs = state.costs[row, value_indices[domain_indices]]
        selected = np.argsort(-change_costs, kind="stable")[attempt % len(domain_indices)]
        domain_index = domain_indices[selected]
        domain_costs = costs[row, space.get_value_slice(domain_index)]
        if robust or space.is_nearest or attempt % 2:
            excluded.add((row, domain_index))
            domain_costs[:] = np.inf
        else:
            max_cost = change_costs[selected] + _FRAGILE_EXCLUSION_RADIUS
            domain_costs[domain_costs <= max_cost] = np.inf
    return state.replace_costs(costs)
