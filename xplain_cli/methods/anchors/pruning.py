"""Removing the conditions that later ones have made unnecessary."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from xplain_cli.data.columns import Ints
from xplain_cli.methods.anchors.rules import Candidate, Rule, match_rule
from xplain_cli.methods.anchors.sampling import RuleSampler, Stream
from xplain_cli.results.estimate import Estimate

_MAX_REMOVALS = 4
_PILOT_FRACTION = 0.16
"""The size of a pilot sample, relative to the smallest test sample."""


@dataclass(frozen=True)
class Pruner:
    """Proposes rules with fewer conditions, and tests their precision."""

    sampler: RuleSampler
    sample_codes: Ints
    """Unchanged background rows, whose `sample_decisions` are known."""
    sample_decisions: Ints

    def prune_rules(self, anchors: Sequence[Candidate]) -> list[tuple[Rule, Estimate] | None]:
        """Return a looser rule that passes its test for each of `anchors`, or else None."""
        pruned: list[tuple[Rule, Estimate] | None] = [None] * len(anchors)
        active = dict(enumerate(anchors))
        for _ in range(_MAX_REMOVALS):
            proposals = self._propose_rules(active)
            samples = self.sampler.sample_tests(list(proposals.values()))
            active = {}
            for (index, candidate), sample in zip(proposals.items(), samples, strict=True):
                if (precision := sample.estimate_precision()).low >= self.sampler.min_precision:
                    active[index], pruned[index] = candidate, (candidate.rule, precision)
        return pruned

    def _propose_rules(self, anchors: dict[int, Candidate]) -> dict[int, Candidate]:
        """Select each anchor's looser rule with the best precision on a small pilot sample."""
        sampler = self.sampler
        trials = [
            (index, Candidate(rule, anchor.decision))
            for index, anchor in anchors.items()
            for rule in self._iter_looser_rules(anchor.rule)
            if self._holds_on_background(rule, anchor.decision)
        ]
        size = int(_PILOT_FRACTION * sampler.get_test_size(0))
        pilots = sampler.sample_rules([c for _, c in trials], [size] * len(trials), Stream.PILOT)
        min_precision = (1 + sampler.min_precision) / 2
        scored = [
            (pilot.is_hit.mean(), -len(trial[1].rule), trial)
            for trial, pilot in zip(trials, pilots, strict=True)
        ]
        return dict(trial for precision, _, trial in sorted(scored) if precision >= min_precision)

    def _iter_looser_rules(self, rule: Rule) -> Iterator[Rule]:
        """Yield `rule` without each condition, and without each bound of a two-sided one."""
        for position, (j, first, last) in enumerate(rule):
            before, after = rule[:position], rule[position + 1 :]
            if before or after:
                yield before + after
            bins = self.sampler.bins[j]
            if not bins.column.is_discrete and first > 0 and last < bins.ordered_count - 1:
                yield (*before, (j, 0, last), *after)
                yield (*before, (j, first, bins.ordered_count - 1), *after)

    def _holds_on_background(self, rule: Rule, decision: int) -> bool:
        decisions = self.sample_decisions[match_rule(rule, self.sample_codes)]
        error_count = np.count_nonzero(decisions != decision)
        return bool(error_count <= (1 - self.sampler.min_precision) * len(decisions))
