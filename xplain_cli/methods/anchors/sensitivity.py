"""Tightening a rule from the explained row itself, where a sample shows no way forward.

That happens if the row's decision is rare, or if it rests on a value that the background lacks.
"""

from collections.abc import Sequence
from itertools import batched

import numpy as np

from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.methods.anchors.binning import ColumnBins
from xplain_cli.methods.anchors.draws import RuleDraw
from xplain_cli.methods.anchors.rules import Candidate, Rule, encode_rows
from xplain_cli.methods.anchors.sampling import RuleSampler

_PROBE_COUNT = 24
_MAX_VALUES_PER_CALL = 2_000_000


def tighten_by_sensitivity(
    sampler: RuleSampler, max_conditions: int, cases: Sequence[tuple[Candidate, Floats, RuleDraw]]
) -> list[Rule]:
    """Constrain the columns whose change alone most often changes the row's decision.

    Each case has a candidate, the explained row, and drawn rows that satisfy the rule and supply
    the changed values. The rule is returned as it is if no single change matters.
    """
    column_count = len(sampler.bins)
    batch_size = max(_MAX_VALUES_PER_CALL // (_PROBE_COUNT * column_count**2), 1)
    rules = []
    for batch in batched(cases, batch_size, strict=False):
        is_changed = np.eye(column_count, dtype=bool)[:, None]
        probes = [draw.truncate_rows(_PROBE_COUNT) for _, _, draw in batch]
        variants = [
            np.where(is_changed, sampler.gather_values(draw), row).reshape(-1, column_count)
            for (_, row, _), draw in zip(batch, probes, strict=True)
        ]
        all_decisions = sampler.decision_function.predict_batches(variants)
        row_codes = encode_rows(sampler.bins, np.array([row for _, row, _ in batch]))
        for (candidate, _, _), draw, decisions, own_codes in zip(
            batch, probes, all_decisions, row_codes, strict=True
        ):
            codes = np.vstack([own_codes, sampler.gather_codes(draw)])
            is_flip = (decisions != candidate.decision).reshape(column_count, -1).T
            rules.append(
                _tighten_rule(sampler.bins, max_conditions, candidate.rule, codes, is_flip)
            )
    return rules


def _tighten_rule(
    bins: Sequence[ColumnBins], max_conditions: int, rule: Rule, codes: Ints, is_flip: Bools
) -> Rule:
    """`codes` has the row and then the probes. `is_flip` has shape (probes, columns)."""
    row, probes = codes[0], codes[1:]
    is_flip = is_flip & (probes != row)
    flip_counts = is_flip.sum(axis=0)
    ranges = {j: (first, last) for j, first, last in rule}
    for j in np.argsort(-flip_counts, kind="stable").tolist():
        if flip_counts[j] == 0 or 2 * flip_counts[j] < flip_counts.max():
            break
        if j in ranges or len(ranges) < max_conditions:
            limits = ranges.get(j, (0, bins[j].ordered_count - 1))
            ranges[j] = _find_stable_range(
                bins[j], int(row[j]), limits, probes[:, j], is_flip[:, j]
            )
    return tuple((j, *ranges[j]) for j in sorted(ranges))


def _find_stable_range(
    bins: ColumnBins, code: int, limits: tuple[int, int], probes: Ints, is_flip: Bools
) -> tuple[int, int]:
    """Extend the bin `code`, within `limits`, over the probes up to the nearest flip."""
    if bins.column.is_discrete or code >= bins.ordered_count:
        return code, code
    (first, last), flips = limits, probes[is_flip]
    if len(below := flips[flips < code]):
        first = int(probes.min(where=probes > below.max(), initial=code))
    if len(above := flips[(code < flips) & (flips <= last)]):
        last = int(probes.max(where=probes < above.min(), initial=code))
    return first, last
