"""Anchors for a whole table, from searches on the rows that no confirmed rule covers yet.

A rule's precision does not depend on the row for which it was found, so it is also an anchor for
every other row that satisfies it and has its decision. Unlike in `compute`, a row's rule therefore
depends on the other rows.
"""

from dataclasses import replace

import numpy as np

from xplain_cli.data.dataset import ExplanationData
from xplain_cli.methods.anchors.compute import build_refiner, describe_anchors
from xplain_cli.methods.anchors.engine import find_anchors
from xplain_cli.methods.anchors.options import AnchorsOptions
from xplain_cli.methods.anchors.result import AnchorRow
from xplain_cli.methods.anchors.rules import match_rule
from xplain_cli.models.model import Model

_MIN_BATCH_SIZE, _MIN_BATCH_COUNT = 50, 6
"""A larger batch needs fewer calls to the model, but searches more rows that its rules cover."""
_MIN_CONFIRMED_FRACTION = 0.2
"""The search stops after a batch in which fewer rows get a confirmed rule."""


def cover_rows(
    model: Model, data: ExplanationData, options: AnchorsOptions, max_search_count: int
) -> list[list[AnchorRow]]:
    """Return each row's confirmed rules, the widest first.

    A row that has none gets the best one tried, if it was searched. Rows share an entry, whose id
    is that of the first row for which it was found.
    """
    refiner, pruner = build_refiner(model, data, options)
    decisions = refiner.sampler.decision_function.predict_indices(refiner.feature_matrix)
    confirmed: list[list[AnchorRow]] = [[] for _ in decisions]
    unconfirmed: dict[int, list[AnchorRow]] = {}
    pending = np.random.default_rng(options.seed).permutation(len(decisions)).tolist()
    batch_size = max(max_search_count // _MIN_BATCH_COUNT, _MIN_BATCH_SIZE)
    for _ in range(0, max_search_count, batch_size):
        if not len(batch := np.array(pending[:batch_size])):
            break
        batch_refiner = replace(
            refiner,
            feature_matrix=refiner.feature_matrix[batch],
            row_codes=refiner.row_codes[batch],
            seeds_from_rows=True,
        )
        # Pruning would double the time, and remove about one condition in 20.
        anchors = find_anchors(batch_refiner, pruner, decisions[batch], should_prune=False)
        for index, fields in enumerate(describe_anchors(anchors, refiner.sampler)):
            own_rows = batch[anchors.indices == index]
            entry = AnchorRow(id=data.rows.ids[own_rows].tolist()[0], **fields)
            if entry.status != "found":
                unconfirmed |= {row: [entry] for row in own_rows.tolist()}
                continue
            rule, decision = anchors.candidates[index]
            is_match = match_rule(rule, refiner.row_codes) & (decisions == decision)
            for row in np.flatnonzero(is_match).tolist():
                confirmed[row].append(entry)
        if np.mean([bool(confirmed[row]) for row in batch]) < _MIN_CONFIRMED_FRACTION:
            break
        pending = [row for row in pending[batch_size:] if not confirmed[row]]
    return [
        sorted(entries, key=lambda entry: -entry.coverage) or unconfirmed.get(row, [])
        for row, entries in enumerate(confirmed)
    ]
