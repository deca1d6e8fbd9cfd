"""The stages that take every row from the empty rule to its anchor.

1. Search on a sample of the background, which is predicted once.
2. Test each distinct rule on its own fresh sample. Tighten those that fail, and repeat.
3. Prune the rules that were tightened.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import chain

import numpy as np

from xplain_cli import parallel
from xplain_cli.data.columns import Ints
from xplain_cli.methods.anchors.pruning import Pruner
from xplain_cli.methods.anchors.refinement import Refiner, RuleTest
from xplain_cli.methods.anchors.rules import Candidate, Rule
from xplain_cli.methods.anchors.sampling import RuleSampler
from xplain_cli.methods.anchors.search import RuleSearch
from xplain_cli.results.estimate import Estimate

_MAX_ROUNDS = 8
_ROWS_PER_CHUNK = 4096
_TEST_ROWS_PER_CHUNK, _TEST_VALUES_PER_CHUNK = 25_000, 1_000_000

type _Groups = list[tuple[Candidate, Ints]]
"""Distinct candidates, each with the indices of the explained rows that use it."""


@dataclass(frozen=True)
class Anchors:
    """The distinct rules of the explained rows."""

    candidates: list[Candidate]
    precisions: list[Estimate]
    indices: Ints
    """For each explained row, the index of its rule."""


def find_anchors(
    refiner: Refiner, pruner: Pruner, decisions: Ints, should_prune: bool = True
) -> Anchors:
    """Find a rule for each row of `refiner`, given the rows' `decisions`."""
    min_precision, min_coverage = refiner.sampler.min_precision, refiner.min_coverage

    @cache
    def is_broad(rule: Rule) -> bool:
        return not min_coverage or refiner.sampler.compute_coverage(rule) >= min_coverage

    candidates: list[Candidate] = []
    precisions: list[Estimate] = []
    best_indices, best_lows = np.zeros(len(decisions), np.intp), np.full(len(decisions), -1.0)
    prunable_indices = []
    groups = _merge_groups(
        (Candidate(rule if is_broad(rule) else (), decision), rows)
        for (rule, decision), rows in _search_background(refiner, pruner, decisions)
    )
    for round_number in range(1, _MAX_ROUNDS + 1):
        tests = _run_tests(refiner, groups, round_number)
        for (candidate, rows), test in zip(groups, tests, strict=True):
            improved_rows = rows[best_lows[rows] < test.precision.low]
            best_indices[improved_rows] = len(candidates)
            best_lows[improved_rows] = test.precision.low
            if should_prune and round_number > 1 and test.precision.low >= min_precision:
                prunable_indices.append(len(candidates))
            candidates.append(candidate)
            precisions.append(test.precision)
        groups = _merge_groups(
            (Candidate(rule, candidate.decision), rows)
            for (candidate, _), test in zip(groups, tests, strict=True)
            for rule, rows in test.assignments
            if is_broad(rule)
        )
        if not groups:
            break
    pruned_rules = _prune_rules(pruner, [candidates[index] for index in prunable_indices])
    for index, pruned in zip(prunable_indices, pruned_rules, strict=True):
        if pruned is not None:
            candidates[index] = candidates[index]._replace(rule=pruned[0])
            precisions[index] = pruned[1]
    used_indices, inverse = np.unique(best_indices, return_inverse=True)
    by_candidate = {candidates[index]: precisions[index] for index in used_indices}
    positions = {candidate: position for position, candidate in enumerate(by_candidate)}
    indices = np.array([positions[candidates[index]] for index in used_indices])[inverse]
    return Anchors(list(by_candidate), list(by_candidate.values()), indices)


def _search_background(refiner: Refiner, pruner: Pruner, decisions: Ints) -> _Groups:
    def iter_groups(decision: int) -> Iterator[tuple[Candidate, Ints]]:
        rows, is_hit = np.flatnonzero(decisions == decision), pruner.sample_decisions == decision
        search = RuleSearch(
            refiner.sampler,
            refiner.max_conditions,
            refiner.min_coverage,
            (),
            pruner.sample_codes,
            is_hit,
            refiner.row_codes[rows] if refiner.seeds_from_rows else None,
        )
        if search.is_base_feasible:
            yield Candidate((), decision), rows
            return
        codes = refiner.row_codes

        def search_chunk(chunk: slice) -> list[tuple[Rule, Ints]]:
            return [(rule, rows[chunk][i]) for rule, i in search.find_rules(codes[rows[chunk]])]

        chunks = parallel.map_chunks(search_chunk, len(rows), _ROWS_PER_CHUNK, "Searching rules")
        is_unassigned = decisions == decision
        for rule, indices in chain.from_iterable(chunks):
            is_unassigned[indices] = False
            yield Candidate(rule, decision), indices
        if is_unassigned.any():
            yield Candidate((), decision), np.flatnonzero(is_unassigned)

    return _merge_groups(chain.from_iterable(map(iter_groups, np.unique(decisions).tolist())))


def _run_tests(refiner: Refiner, groups: _Groups, round_number: int) -> list[RuleTest]:
    chunks = parallel.map_chunks(
        lambda chunk: refiner.run_tests(groups[chunk], round_number < _MAX_ROUNDS),
        len(groups),
        _count_rules_per_chunk(refiner.sampler),
        f"Testing rules, round {round_number}",
    )
    return list(chain.from_iterable(chunks))


def _prune_rules(pruner: Pruner, anchors: list[Candidate]) -> list[tuple[Rule, Estimate] | None]:
    chunks = parallel.map_chunks(
        lambda chunk: pruner.prune_rules(anchors[chunk]),
        len(anchors),
        _count_rules_per_chunk(pruner.sampler),
        "Pruning rules",
    )
    return list(chain.from_iterable(chunks))


def _count_rules_per_chunk(sampler: RuleSampler) -> int:
    row_count = min(_TEST_ROWS_PER_CHUNK, _TEST_VALUES_PER_CHUNK // len(sampler.bins))
    return max(row_count // int(sampler.get_test_size(0)), 1)


def _merge_groups(groups: Iterable[tuple[Candidate, Ints]]) -> _Groups:
    rows_by_candidate = defaultdict(list)
    for candidate, rows in groups:
        rows_by_candidate[candidate].append(rows)
    return [(candidate, np.concatenate(rows)) for candidate, rows in rows_by_candidate.items()]
