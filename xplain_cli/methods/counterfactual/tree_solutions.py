"""Solutions for a tree model: exact searches, verified by the model itself."""

from typing import NamedTuple

import numpy as np

from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.methods.counterfactual.candidates import UNCHANGED
from xplain_cli.methods.counterfactual.plausibility import PlausibilityScorer
from xplain_cli.methods.counterfactual.search_state import SearchState
from xplain_cli.methods.counterfactual.solutions import Solutions, verify_rows
from xplain_cli.methods.counterfactual.tree_search import find_cheapest_changes
from xplain_cli.methods.counterfactual.tree_space import TreeSpace


class TreeSolutions(NamedTuple):
    """Solutions, and what the search proved about each row of the chunk."""

    solutions: Solutions
    min_costs: Floats
    """No counterfactual costs less under --objective nearest. Infinite where none exists."""
    is_unfinished: Bools
    """Where another search may find a better solution."""


def search_trees(
    trees: TreeSpace, state: SearchState, rows: Ints, count: int, plausibility: PlausibilityScorer
) -> TreeSolutions:
    """Find up to `count` solutions for each of `rows`, which must not be empty.

    None of a row's solutions changes all the domains that a cheaper one does.
    """
    excluded_sets = np.zeros((len(state.feature_matrix), 0, len(state.space.domains)), dtype=bool)
    first = latest = _search_once(trees, state, rows, excluded_sets, plausibility)
    solutions, is_unfinished = first.solutions, first.is_unfinished
    for _ in range(count - 1):
        if not len(rows := latest.solutions.rows):
            break
        excluded_sets = np.pad(excluded_sets, ((0, 0), (0, 1), (0, 0)))
        excluded_sets[rows, -1] = latest.solutions.value_indices != UNCHANGED
        latest = _search_once(trees, state, rows, excluded_sets, plausibility)
        solutions = solutions.concatenate(latest.solutions)
        is_unfinished = is_unfinished | latest.is_unfinished
    # As in the heuristic search, an order is violated only if the row has no other solution.
    has_alternative = np.isin(solutions.rows, solutions.rows[~solutions.violates_order])
    solutions = solutions.take(~(solutions.violates_order & has_alternative))
    is_proved = _mark_provable_rows(trees, state)
    return TreeSolutions(
        solutions, np.where(is_proved, first.min_costs, 0.0), is_unfinished | ~is_proved
    )


def _search_once(
    trees: TreeSpace,
    state: SearchState,
    rows: Ints,
    excluded_sets: Bools,
    plausibility: PlausibilityScorer,
) -> TreeSolutions:
    """Find one solution for each row. Where it violates an order, look for one that does not."""
    unrestricted = _search_and_verify(trees, state, rows, excluded_sets, plausibility)
    solutions = unrestricted.solutions
    if not solutions.violates_order.any():
        return unrestricted
    ordered_state = plausibility.ordered_pairs.exclude_violations(state)
    rows = solutions.rows[solutions.violates_order]
    ordered = _search_and_verify(trees, ordered_state, rows, excluded_sets, plausibility)
    solutions = solutions.take(~np.isin(solutions.rows, ordered.solutions.rows))
    is_unfinished = unrestricted.is_unfinished | ordered.is_unfinished
    # The bounds do not prevent two changed columns from crossing each other.
    is_unfinished[ordered.solutions.rows[ordered.solutions.violates_order]] = True
    return TreeSolutions(
        solutions.concatenate(ordered.solutions), unrestricted.min_costs, is_unfinished
    )


def _search_and_verify(
    trees: TreeSpace,
    state: SearchState,
    rows: Ints,
    excluded_sets: Bools,
    plausibility: PlausibilityScorer,
    is_strict: bool = False,
) -> TreeSolutions:
    answers = find_cheapest_changes(trees, state, rows, excluded_sets[rows], is_strict)
    is_found = np.isfinite(answers.costs)
    solutions = verify_rows(state, rows[is_found], answers.feature_matrix[is_found], plausibility)
    min_costs, is_unfinished = np.zeros(len(excluded_sets)), np.zeros(len(excluded_sets), bool)
    min_costs[rows], is_unfinished[rows] = answers.min_costs, answers.min_costs < answers.costs
    rejected_rows = np.setdiff1d(rows[is_found], solutions.rows)
    if len(rejected_rows) and not is_strict:  # they lie on the goal's boundary
        strict = _search_and_verify(trees, state, rejected_rows, excluded_sets, plausibility, True)
        solutions = solutions.concatenate(strict.solutions)
    is_unfinished[rejected_rows] = True
    return TreeSolutions(solutions, min_costs, is_unfinished)


def _mark_provable_rows(trees: TreeSpace, state: SearchState) -> Bools:
    """Return whether the cells contain all of each row's permitted values."""
    is_provable = np.full(len(state.feature_matrix), trees.is_complete)
    for domain_index in state.space.stepped_domains:
        domain = state.space.domains[domain_index]
        values = np.nan_to_num(state.feature_matrix[:, domain.columns[0]], posinf=0, neginf=0)
        # Steps from a value with more decimals than the lattice could fall between two cells.
        multiples = values / domain.lattice.resolution
        is_provable &= np.abs(multiples - multiples.round()) < 1e-6
    return is_provable
