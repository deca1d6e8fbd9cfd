"""Testing candidate rules on fresh samples, and tightening those that fail."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.methods.anchors.rules import Candidate, Rule
from xplain_cli.methods.anchors.sampling import RuleSample, RuleSampler, Stream
from xplain_cli.methods.anchors.search import RuleSearch
from xplain_cli.methods.anchors.sensitivity import tighten_by_sensitivity
from xplain_cli.results.estimate import Estimate

_MIN_SEARCH_ERRORS, _MAX_EXTRA_SAMPLE_FACTOR = 60, 3
"""A sample with fewer errors is enlarged by up to this factor, or a search would fit its noise."""
_MIN_SEARCH_HITS = 3


@dataclass(frozen=True)
class RuleTest:
    """A candidate's measured precision and, if it failed, the tighter rules for its rows."""

    precision: Estimate
    assignments: list[tuple[Rule, Ints]]
    """Each rule with the indices of its explained rows. Rows that have none are left out."""


@dataclass(frozen=True)
class Refiner:
    """Tests rules, and adds conditions to those whose precision is too low."""

    sampler: RuleSampler
    max_conditions: int
    min_coverage: float
    feature_matrix: Floats
    """The explained rows."""
    row_codes: Ints
    seeds_from_rows: bool = False
    """Whether the explained rows seed each search, which makes their rules interdependent."""

    def run_tests(
        self, groups: Sequence[tuple[Candidate, Ints]], should_tighten: bool
    ) -> list[RuleTest]:
        """Test each candidate, which comes with the indices of the explained rows that use it."""
        samples = self.sampler.sample_tests([candidate for candidate, _ in groups])
        tests = [RuleTest(sample.estimate_precision(), []) for sample in samples]
        failed = [
            i for i, test in enumerate(tests) if test.precision.low < self.sampler.min_precision
        ]
        if not should_tighten:
            return tests
        extra_samples = self.sampler.sample_rules(
            [groups[i][0] for i in failed],
            [_count_extra_rows(samples[i]) for i in failed],
            Stream.SEARCH,
        )
        stalled = []
        for i, extra in zip(failed, extra_samples, strict=True):
            (base, _), row_indices = groups[i]
            for rule, indices in self._search_samples(base, (samples[i], extra), row_indices):
                if rule == base:
                    stalled += [(i, index) for index in indices.tolist()]
                else:
                    tests[i].assignments.append((rule, indices))
        tightened_rules = tighten_by_sensitivity(
            self.sampler,
            self.max_conditions,
            [(groups[i][0], self.feature_matrix[row], samples[i].draw) for i, row in stalled],
        )
        for (i, row), rule in zip(stalled, tightened_rules, strict=True):
            if rule != groups[i][0].rule:
                tests[i].assignments.append((rule, np.array([row])))
        return tests

    def _search_samples(
        self, base: Rule, samples: Sequence[RuleSample], row_indices: Ints
    ) -> list[tuple[Rule, Ints]]:
        is_hit = np.concatenate([sample.is_hit for sample in samples])
        if np.count_nonzero(is_hit) < _MIN_SEARCH_HITS:
            return [(base, row_indices)]
        codes = np.concatenate([self.sampler.gather_codes(sample.draw) for sample in samples])
        row_codes = self.row_codes[row_indices]
        search = RuleSearch(
            self.sampler,
            self.max_conditions,
            self.min_coverage,
            base,
            codes,
            is_hit,
            row_codes if self.seeds_from_rows else None,
        )
        assignments = search.find_rules(row_codes)
        return [(rule, row_indices[indices]) for rule, indices in assignments]


def _count_extra_rows(sample: RuleSample) -> int:
    error_count = max(int(np.count_nonzero(~sample.is_hit)), 1)
    factor = np.clip(_MIN_SEARCH_ERRORS / error_count - 1, 0, _MAX_EXTRA_SAMPLE_FACTOR)
    return int(len(sample.is_hit) * factor)
