"""Drawing rows that satisfy a rule, and measuring the rule's precision on them."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import ArrayLike

from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.data.dataset import Dataset
from xplain_cli.methods.anchors.binning import ColumnBins
from xplain_cli.methods.anchors.decisions import DecisionFunction
from xplain_cli.methods.anchors.draws import RowDrawer, RuleDraw
from xplain_cli.methods.anchors.result import AnchorCondition
from xplain_cli.methods.anchors.rules import Candidate, Rule, describe_range
from xplain_cli.results.estimate import Estimate
from xplain_cli.stats.intervals import compute_wilson_interval

_EXPECTED_ERRORS = 25
"""The smallest test sample has this many errors if the precision is exactly --min-precision."""
_MIN_TEST_SIZE = 200
_SCALED_COVERAGE = (0.03, 0.36)
"""Over this range the test sample grows with the coverage, since more rows share the rule."""


class Stream(IntEnum):
    """The purposes for which a rule is sampled. Each has independent random numbers."""

    TEST = 0
    SEARCH = 1
    PILOT = 2


@dataclass(frozen=True)
class RuleSample:
    """Rows that satisfy a rule, and whether each gets the candidate's decision."""

    draw: RuleDraw
    is_hit: Bools

    def estimate_precision(self) -> Estimate:
        value = int(np.count_nonzero(self.is_hit)) / len(self.is_hit)
        return Estimate(value, *map(float, compute_wilson_interval(value, len(self.is_hit))))


@dataclass(frozen=True)
class RuleSampler:
    """Samples the perturbation distribution of Ribeiro et al.'s implementation.

    A draw is a background row. Where it violates a condition, the column's feature group takes its
    values from a background row that satisfies the condition. The random numbers depend only on the
    seed and on the rule's text, so that a rule has one precision in any batch.
    """

    decision_function: DecisionFunction
    bins: Sequence[ColumnBins]
    background: Dataset
    background_codes: Ints
    """Background rows × columns, with each row contiguous in memory."""
    drawer: RowDrawer
    min_precision: float
    seed: int
    sensitive_columns: Sequence[int]
    """The indices of the columns that every search considers, however wide the table is."""

    def describe_rule(self, rule: Rule) -> list[AnchorCondition]:
        """Translate `rule` into the table's terms."""
        return [describe_range(self.bins[bin_range[0]], bin_range) for bin_range in rule]

    def compute_coverage(self, rule: Rule) -> float:
        """Return the weighted share of the background that satisfies `rule`."""
        is_match, weights = self.drawer.get_pool(()).is_member, self.background.weights
        for bin_range in rule:
            is_match = is_match & self.drawer.get_pool((bin_range,)).is_member
        if weights is None:
            return int(np.count_nonzero(is_match)) / len(is_match)
        return float(weights[is_match].sum() / weights.sum())

    def get_test_size(self, coverage: ArrayLike) -> Ints:
        """Return the size of the sample that tests a rule, for each of `coverage`."""
        min_size = max(math.ceil(_EXPECTED_ERRORS / (1 - self.min_precision)), _MIN_TEST_SIZE)
        scale = np.clip(coverage, *_SCALED_COVERAGE) / _SCALED_COVERAGE[0]
        return np.round(min_size * scale).astype(np.intp)

    def sample_rules(
        self, candidates: Sequence[Candidate], sizes: Sequence[int], stream: Stream
    ) -> list[RuleSample]:
        """Draw and predict `sizes` rows for each of `candidates`."""
        draws = [
            self._draw_rows(candidate.rule, size, stream)
            for candidate, size in zip(candidates, sizes, strict=True)
        ]
        source_indices = []
        if self.decision_function.mixtures and not any(draw.unseen_ranges for draw in draws):
            source_indices = [draw.list_sources(len(self.bins)) for draw in draws]
        matrices = list(map(self.gather_values, draws))
        decisions = self.decision_function.predict_batches(matrices, source_indices)
        return [
            RuleSample(draw, indices == candidate.decision)
            for candidate, draw, indices in zip(candidates, draws, decisions, strict=True)
        ]

    def sample_tests(self, candidates: Sequence[Candidate]) -> list[RuleSample]:
        """Draw the test sample of each candidate, which no search has seen before it."""
        coverages = [self.compute_coverage(candidate.rule) for candidate in candidates]
        return self.sample_rules(candidates, self.get_test_size(coverages).tolist(), Stream.TEST)

    def gather_values(self, draw: RuleDraw) -> Floats:
        """Return the feature matrix of `draw`. An unseen bin is a new category, or missing."""
        matrix = draw.gather_rows(self.background.feature_matrix)
        for j, code, _ in draw.unseen_ranges:
            matrix[:, j] = self.bins[j].edges[code] if self.bins[j].column.is_discrete else np.nan
        return matrix

    def gather_codes(self, draw: RuleDraw) -> Ints:
        """Return drawn rows × columns of bin codes."""
        codes = draw.gather_rows(self.background_codes)
        for j, code, _ in draw.unseen_ranges:
            codes[:, j] = code
        return codes

    def _draw_rows(self, rule: Rule, size: int, stream: Stream) -> RuleDraw:
        text = "\n".join(condition.text for condition in self.describe_rule(rule))
        key = zlib.crc32(text.encode(errors="replace"))
        return self.drawer.draw_rows(rule, size, np.random.default_rng([self.seed, key, stream]))
