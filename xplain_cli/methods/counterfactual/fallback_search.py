"""Broader searches for the rows that the beam search leaves unsolved."""

from collections.abc import Callable

import numpy as np

from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.methods.counterfactual.candidates import (
    UNCHANGED,
    Candidates,
    rank_within_groups,
    select_top_per_row,
)
from xplain_cli.methods.counterfactual.moves import (
    FINALIST_COUNT,
    EvaluatedMoves,
    collect_valid_candidates,
    evaluate_moves,
)
from xplain_cli.methods.counterfactual.refinement import (
    drop_redundant_changes,
)
from xplain_cli.methods.counterfactual.search_state import SearchState

ExampleLookup = Callable[[Bools], Ints]
"""Maps a target mask to examples × domains: value indices of background rows that reach it."""
_MAX_SCANNED_VALUES = 1024
_RANDOM_CANDIDATE_COUNT = 1024
_MAX_RANDOM_CHANGES = 4
_RANDOM_SEARCH_BATCH_SIZE = 2_000_000


def scan_single_changes(state: SearchState, candidates: Candidates) -> Candidates:
    """Add one change from a dense grid, which finds rare categories and narrow intervals."""
    space = state.space
    is_numeric = space.is_numeric[space.domain_of_value]
    indices_by_type = (np.flatnonzero(is_numeric), np.flatnonzero(~is_numeric))
    value_indices = np.concatenate(
        [
            indices[:: 1 + (len(indices) - 1) // _MAX_SCANNED_VALUES or 1]
            for indices in indices_by_type
        ]
    )
    moves = np.broadcast_to(value_indices, (len(candidates.rows), len(value_indices)))
    return collect_valid_candidates(state, candidates, evaluate_moves(state, candidates, moves))


def combine_best_moves(
    state: SearchState,
    start: Candidates,
    progress: Floats,
    initial_moves: EvaluatedMoves,
    is_unsolved: Bools,
) -> Candidates:
    """Apply the best moves of many domains at once, for goals that need many changes."""
    space = state.space
    gain = initial_moves.assessment.progress - progress[initial_moves.parents]
    improving = np.flatnonzero(is_unsolved[initial_moves.parents] & (gain > 0))
    domain_indices = space.domain_of_value[initial_moves.value_indices]
    best = improving[
        select_top_per_row(
            initial_moves.parents[improving],
            -gain[improving],
            space.max_changes,
            domain_indices[improving],
        )
    ]
    parents = initial_moves.parents[best]
    ranks = rank_within_groups(parents)
    combinations = []
    for change_count in np.unique(np.geomspace(1, space.max_changes, 16).round()):
        value_indices, used = start.value_indices.copy(), best[ranks < change_count]
        value_indices[initial_moves.parents[used], domain_indices[used]] = (
            initial_moves.value_indices[used]
        )
        combinations.append(Candidates(start.rows, value_indices).take(is_unsolved))
    return _prune_candidates(state, Candidates.concatenate(combinations))


def copy_examples(state: SearchState, start: Candidates, examples: ExampleLookup) -> Candidates:
    """Copy all permitted values from example rows, for goals that no single change approaches."""
    copies = [start.take(slice(0))]
    for row, initial_indices in zip(start.rows, start.value_indices, strict=True):
        value_indices = examples(state.target_masks[row])
        value_indices = np.where(
            np.isfinite(state.costs[row, value_indices]) & (value_indices != UNCHANGED),
            value_indices,
            initial_indices,
        )
        copies.append(
            Candidates(
                np.full(len(value_indices), row), value_indices.astype(initial_indices.dtype)
            )
        )
    return _prune_candidates(state, Candidates.concatenate(copies))


def run_random_search(state: SearchState, start: Candidates) -> Candidates:
    """Change a few domains at random, then scan from each row's closest candidate.

    This finds isolated regions that contain no background row.
    """
    max_changes = min(state.space.max_changes, _MAX_RANDOM_CHANGES)
    valid = [start.take(slice(0))]
    if max_changes < 2:
        return valid[0]
    # All rows share the random samples, so that results do not depend on the batch.
    generator = np.random.default_rng(0)
    shape = (_RANDOM_CANDIDATE_COUNT, start.value_indices.shape[1])
    counts = generator.integers(2, max_changes + 1, size=(_RANDOM_CANDIDATE_COUNT, 1))
    positions = np.where(
        generator.random(shape).argsort(axis=1) < counts, generator.random(shape), np.nan
    )
    batch_size = max(1, _RANDOM_SEARCH_BATCH_SIZE // positions.size)
    for offset in range(0, len(start.rows), batch_size):
        candidates = _build_random_candidates(
            state, start.take(slice(offset, offset + batch_size)), positions
        )
        assessment = state.assess_candidates(candidates)
        closest = candidates.take(select_top_per_row(candidates.rows, -assessment.progress))
        valid += [
            _prune_candidates(state, candidates.take(assessment.reached)),
            scan_single_changes(state, closest),
        ]
    return Candidates.concatenate(valid)


def _build_random_candidates(
    state: SearchState, start: Candidates, positions: Floats
) -> Candidates:
    """Build a candidate for each row of `start` and each row of `positions`.

    `positions` is samples × domains: a quantile of the permitted values, or NaN for no change.
    """
    space = state.space
    sampled_indices = np.repeat(start.value_indices[:, None], len(positions), axis=1)
    for domain_index, quantiles in enumerate(positions.T):
        is_allowed = np.isfinite(state.costs[start.rows, space.get_value_slice(domain_index)])
        changed_candidates = np.flatnonzero(~np.isnan(quantiles))
        allowed_counts = is_allowed.sum(axis=1, keepdims=True)
        ranks = (quantiles[changed_candidates] * allowed_counts).astype(np.intp)
        value_offsets = np.take_along_axis(
            np.argsort(~is_allowed, axis=1, kind="stable"), ranks, axis=1
        )
        can_move = allowed_counts > 0
        value_indices = np.where(
            can_move,
            space.domain_starts[domain_index] + value_offsets,
            start.value_indices[:, domain_index, None],
        )
        sampled_indices[:, changed_candidates, domain_index] = value_indices
    candidates = Candidates(
        start.rows.repeat(len(positions)), sampled_indices.reshape(-1, sampled_indices.shape[2])
    )
    return candidates.take(state.is_allowed(candidates))


def _prune_candidates(state: SearchState, candidates: Candidates) -> Candidates:
    """Keep the cheapest valid candidates that satisfy --max-changes without redundant changes."""
    candidates = candidates.take(state.assess_candidates(candidates).reached)
    candidates = candidates.take(
        select_top_per_row(candidates.rows, state.compute_cost(candidates), 2 * FINALIST_COUNT)
    )
    candidates, _ = drop_redundant_changes(state, candidates)
    return candidates.take(state.is_allowed(candidates))
