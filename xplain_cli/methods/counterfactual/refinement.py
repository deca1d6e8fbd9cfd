"""Minimize the changes of candidates that reach the goal."""

import numpy as np

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.methods.counterfactual.candidates import (
    Candidates,
    rank_within_groups,
    select_top_per_row,
)
from xplain_cli.methods.counterfactual.search_state import SearchState

_MAX_BISECTED_CHANGES = 4


def refine_candidates(state: SearchState, candidates: Candidates) -> Candidates:
    """Drop redundant changes and bisect numeric ones, in ascending order of progress per cost."""
    candidates, efficiency = drop_redundant_changes(state, candidates)
    efficiency[:, ~state.space.is_numeric] = np.inf
    order = np.argsort(efficiency, axis=1, kind="stable")
    for domain_indices in order.T[:_MAX_BISECTED_CHANGES]:
        is_changed = np.isfinite(efficiency[np.arange(len(efficiency)), domain_indices])
        bisected = bisect_changes(state, candidates.take(is_changed), domain_indices[is_changed])
        candidates.value_indices[is_changed] = bisected.value_indices
    # Bisecting one change can make another redundant.
    return drop_redundant_changes(state, candidates)[0]


def bisect_changes(
    state: SearchState, candidates: Candidates, domain_indices: Ints, accept_overshoot: bool = False
) -> Candidates:
    """Bisect each candidate's change in `domain_indices` to the smallest that reaches the goal."""
    outer = candidates.value_indices[np.arange(len(domain_indices)), domain_indices].astype(np.intp)
    origins = state.origins[candidates.rows, domain_indices]
    inner = np.where(outer > origins, np.floor(origins), np.ceil(origins)).astype(np.intp)
    while len(active := np.flatnonzero(np.abs(outer - inner) > 1)):
        middle = (outer[active] + inner[active]) // 2
        is_valid = np.isfinite(state.costs[candidates.rows[active], middle])
        evaluated = active[is_valid]
        assessment = state.assess_moves(
            candidates, evaluated, domain_indices[evaluated], middle[is_valid]
        )
        is_valid[is_valid.copy()] = assessment.reached | (accept_overshoot & assessment.overshot)
        outer[active[is_valid]], inner[active[~is_valid]] = middle[is_valid], middle[~is_valid]
    return candidates.apply_moves(domain_indices, outer)


def drop_redundant_changes(state: SearchState, candidates: Candidates) -> tuple[Candidates, Floats]:
    """Revert changes until each remaining one is necessary.

    Also return candidates × domains: each change's progress per cost, or inf where unchanged.
    """
    candidates = Candidates(candidates.rows, candidates.value_indices.copy())
    initial_indices = state.initial_indices[candidates.rows]
    efficiency = np.full(initial_indices.shape, np.inf)
    active: Ints = np.arange(len(initial_indices))
    while len(active):
        positions, domain_indices = np.nonzero(
            candidates.value_indices[active] != initial_indices[active]
        )
        selected = active[positions]
        reverted = state.assess_moves(
            candidates, selected, domain_indices, initial_indices[selected, domain_indices]
        )
        cost = state.costs[
            candidates.rows[selected], candidates.value_indices[selected, domain_indices]
        ]
        efficiency[active] = np.inf
        efficiency[selected, domain_indices] = -reverted.progress / cost
        is_redundant = reverted.reached
        selected, domain_indices = selected[is_redundant], domain_indices[is_redundant]
        order = select_top_per_row(
            selected,
            -reverted.progress[is_redundant] * cost[is_redundant],
            initial_indices.shape[1],
        )
        active = _revert_redundant_changes(
            state, candidates, selected[order], domain_indices[order]
        )
    return candidates, efficiency


def _revert_redundant_changes(
    state: SearchState, candidates: Candidates, selected: Ints, domain_indices: Ints
) -> Ints:
    """Revert in place the longest prefix of redundant changes that preserves the goal.

    Return the indices of the modified candidates.
    """
    revert_order = np.full(candidates.value_indices.shape, np.inf)
    revert_order[selected, domain_indices] = counts = rank_within_groups(selected) + 1
    is_power_of_two = counts & (counts - 1) == 0
    selected, counts = selected[is_power_of_two], counts[is_power_of_two]
    prefixes = candidates.take(selected)
    is_reverted = revert_order[selected] <= counts[:, None]
    prefixes = Candidates(
        prefixes.rows,
        np.where(is_reverted, state.initial_indices[prefixes.rows], prefixes.value_indices),
    )
    is_valid = counts == 1
    is_valid[counts > 1] = state.assess_candidates(prefixes.take(counts > 1)).reached
    longest = np.flatnonzero(is_valid)[select_top_per_row(selected[is_valid], -counts[is_valid])]
    candidates.value_indices[selected[longest]] = prefixes.value_indices[longest]
    return selected[longest]
