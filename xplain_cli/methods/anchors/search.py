"""Tightening a rule for many rows at once, so that they end up sharing few rules."""

import numpy as np

from xplain_cli.data.columns import Bools, Ints
from xplain_cli.methods.anchors.rules import Rule, match_rule
from xplain_cli.methods.anchors.sampling import RuleSampler
from xplain_cli.methods.anchors.screening import compute_histogram, compute_offsets, select_columns
from xplain_cli.methods.anchors.search_kernel import Scratch, SearchProblem, search_rule

_TEST_MARGIN = 2.8
"""In standard errors of the test sample. A rule needs 1.96 to pass, and the rest is for noise."""
_MIN_INFORMATION = 3.0
"""In nats. The logarithm of the number of columns is added, since each is a separate test."""
_MIN_SEEDS_PER_RULE = 5
_MAX_SEEDS, _SEEDS_PER_COVERAGE, _CHECKED_SEEDS_FACTOR = 128, 2000, 16
_MIN_FAILED_SEEDS, _FAILED_SEEDS_PER_RULE = 4, 1
"""Seeding stops after the first number of failed searches, plus the second for each rule found."""


class RuleSearch:
    """Tightens `base` on a sample that satisfies it, with the bin `codes` and the flags `is_hit`.

    It first finds rules for some of the sample's own rows. An explained row takes the best of these
    that it satisfies, and only otherwise gets its own search. Every distinct rule costs a test
    sample, so sharing saves predictions, and it does not depend on the other explained rows.
    `seed_codes` replaces the sample's rows as seeds, which takes fewer searches for a few rows.
    """

    def __init__(
        self,
        sampler: RuleSampler,
        max_conditions: int,
        min_coverage: float,
        base: Rule,
        codes: Ints,
        is_hit: Bools,
        seed_codes: Ints | None = None,
    ) -> None:
        coverage = sampler.compute_coverage(base)
        self._columns = select_columns(sampler.bins, base, sampler.sensitive_columns, codes, is_hit)
        self._problem = _build_problem(
            sampler, max_conditions, base, coverage, self._columns, codes, is_hit
        )
        self._last_codes = (np.diff(self._problem.offsets) - 1).tolist()
        error_count = np.count_nonzero(~is_hit)
        self.is_base_feasible = bool(error_count <= self._problem.max_errors[len(is_hit)])
        if seed_codes is not None:
            self._shared_rules, self._shares_only = self._find_shared_rules(seed_codes, 0), False
            return
        seed_count = min(int(_SEEDS_PER_COVERAGE * coverage), _MAX_SEEDS)
        seeds = codes[np.flatnonzero(is_hit)[: seed_count * _CHECKED_SEEDS_FACTOR]]
        # With this many seeds in any rule of `min_coverage`, a row's own search would add nothing.
        seeded_count = len(codes) * len(seeds) / max(int(np.count_nonzero(is_hit)), 1)
        self._shares_only = seeded_count * min_coverage > _MIN_SEEDS_PER_RULE * coverage
        # The empty rule is searched only once per decision, and `_shares_only` requires all seeds.
        self._shared_rules = self._find_shared_rules(
            np.asfortranarray(seeds), seed_count, stop_early=bool(base) and not self._shares_only
        )

    def find_rules(self, row_codes: Ints) -> list[tuple[Rule, Ints]]:
        """Return each distinct rule with the indices of its rows. It is `base` if nothing helps.

        Under `min_coverage`, the rows that no shared rule covers may be left out.
        """
        assignments: list[tuple[Rule, Ints]] = []
        pending = np.arange(len(row_codes))
        for rule in self._shared_rules:
            if len(pending) and (is_match := match_rule(rule, row_codes)).any():
                assignments.append((rule, pending[is_match]))
                pending, row_codes = pending[~is_match], row_codes[~is_match]
        if self._shares_only:
            return assignments
        indices_by_rule: dict[Rule, list[int]] = {}
        for index, row in zip(pending.tolist(), row_codes, strict=True):
            indices_by_rule.setdefault(self._search_row(row)[0], []).append(index)
        return assignments + [(rule, np.array(rows)) for rule, rows in indices_by_rule.items()]

    def _find_shared_rules(
        self, seeds: Ints, seed_count: int, stop_early: bool = False
    ) -> list[Rule]:
        """Search for the first `seed_count` seeds, and for any later one that no rule covers.

        With `stop_early`, return once most searches fail. Uncovered rows get their own search.
        """
        utilities: dict[Rule, float] = {}
        is_covered, failure_count = np.zeros(len(seeds), bool), 0
        for index, seed in enumerate(seeds):
            max_failure_count = _MIN_FAILED_SEEDS + _FAILED_SEEDS_PER_RULE * len(utilities)
            if stop_early and failure_count >= max_failure_count:
                break
            if index < seed_count or not is_covered[index]:
                rule, utility = self._search_row(seed)
                if utility == -np.inf:
                    failure_count += 1
                elif rule not in utilities:
                    utilities[rule] = utility
                    is_covered |= match_rule(rule, seeds)
        return sorted(utilities, key=lambda rule: -utilities[rule])

    def _search_row(self, row: Ints) -> tuple[Rule, float]:
        problem, bounds = self._problem, np.empty_like(self._problem.base)
        scratch = Scratch(
            np.empty_like(bounds),
            np.empty_like(problem.base_histogram),
            np.empty((2, 4), np.intp),
            np.empty(len(problem.histogram_indices), bool),
            np.empty(len(problem.histogram_indices), np.uint32),
        )
        utility = search_rule(problem, row[self._columns].astype(np.intp), bounds, scratch)
        ranges = zip(self._columns.tolist(), bounds.tolist(), self._last_codes, strict=True)
        return tuple((j, *ends) for j, ends, last in ranges if ends != [0, last]), utility


def _build_problem(
    sampler: RuleSampler,
    max_conditions: int,
    base: Rule,
    coverage: float,
    columns: Ints,
    codes: Ints,
    is_hit: Bools,
) -> SearchProblem:
    """Return the problem on the `columns` of the sample's `codes`."""
    bins, codes = [sampler.bins[j] for j in columns.tolist()], codes[:, columns]
    offsets = compute_offsets(bins)
    bin_indices = np.add(codes, offsets[:-1], dtype=np.uint32, order="C", casting="unsafe")
    bounds = np.array([(0, column_bins.count - 1) for column_bins in bins])
    for j, first, last in base:
        bounds[columns.searchsorted(j)] = first, last
    # A rule should pass its test, whose size depends on its coverage, despite the noise in both.
    counts, precision = np.arange(len(codes) + 1, dtype=float), sampler.min_precision
    test_sizes = sampler.get_test_size(coverage * counts / len(codes))
    error_rates = 1 - precision - _TEST_MARGIN * np.sqrt(precision * (1 - precision) / test_sizes)
    expected_errors = counts * error_rates
    return SearchProblem(
        histogram_indices=2 * bin_indices + is_hit[:, None],
        codes_by_column=np.ascontiguousarray(codes.T, np.promote_types(codes.dtype, np.int16)),
        base=bounds,
        base_histogram=compute_histogram(offsets, codes, is_hit),
        offsets=offsets,
        ordered_counts=np.array([column_bins.ordered_count for column_bins in bins]),
        max_widths=np.array([column_bins.max_width for column_bins in bins]),
        max_errors=np.floor(expected_errors - np.sqrt(expected_errors + 0.01)).astype(np.intp),
        logs=np.log(counts + 0.5),
        entropy_terms=np.log(np.maximum(counts, 1)) * counts,
        min_information=_MIN_INFORMATION + float(np.log(len(sampler.bins))),
        target_log_odds=float(np.log(1 / error_rates[0] - 1)),
        max_conditions=max_conditions,
    )
