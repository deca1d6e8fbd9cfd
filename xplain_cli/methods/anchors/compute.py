"""Find an anchor for each row, and the few anchors that cover most of the batch."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xplain_cli import parallel
from xplain_cli.data.columns import Floats, Ints
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.data.groups import map_columns_to_groups
from xplain_cli.data.selection import sample_rows
from xplain_cli.methods.anchors.binning import fit_bins
from xplain_cli.methods.anchors.decisions import build_decision_function
from xplain_cli.methods.anchors.draws import RowDrawer
from xplain_cli.methods.anchors.engine import Anchors, find_anchors
from xplain_cli.methods.anchors.options import AnchorsOptions
from xplain_cli.methods.anchors.pruning import Pruner
from xplain_cli.methods.anchors.refinement import Refiner
from xplain_cli.methods.anchors.result import AnchorRow, AnchorsResult, AnchorsSummary, BatchRule
from xplain_cli.methods.anchors.rules import encode_rows, match_rule
from xplain_cli.methods.anchors.sampling import RuleSampler
from xplain_cli.methods.anchors.screening import find_sensitive_columns
from xplain_cli.models.model import Model
from xplain_cli.results.conditions import format_rule
from xplain_cli.results.result import ChunkedRows, Explains
from xplain_cli.stats.weighted_rows import simplify_weights
from xplain_cli.stats.weights import fill_weights, sample_shuffled_indices

_MAX_BACKGROUND_ROWS, _MAX_SEARCH_ROWS = 100_000, 16_000
_MAX_BATCH_CANDIDATES = 200
_MIN_BATCH_RULE_SHARE = 0.005
_MIN_PREDICTIONS_PER_ROW = 500
_ROWS_PER_CHUNK = 4096


def compute(model: Model, data: ExplanationData, options: AnchorsOptions) -> AnchorsResult:
    """Find each row's rule: a short one that covers much of the background at the precision."""
    refiner, pruner = build_refiner(model, data, options)
    decision_function, row_codes = refiner.sampler.decision_function, refiner.row_codes
    decisions = decision_function.predict_indices(data.rows.feature_matrix)
    anchors = find_anchors(refiner, pruner, decisions)
    entries = describe_anchors(anchors, refiner.sampler)
    weights = fill_weights(data.rows.weights, len(data.rows))
    batch_rules = _select_batch_rules(anchors, entries, row_codes, decisions, weights, options.top)
    return AnchorsResult(
        features=[column.name for column in data.columns],
        explains=Explains.from_model(model, decision_function.outputs),
        unmeasured_features=data.find_unmeasured_features(),
        min_precision=options.min_precision,
        summary=_build_summary(entries, anchors.indices, weights),
        rules=batch_rules,
        rows=ChunkedRows(
            parallel.make_slices(len(data.rows), _ROWS_PER_CHUNK),
            partial(_build_rows, data.rows.ids, anchors.indices, entries),
            len(data.rows),
            is_self_contained=True,
        ),
    )


def build_refiner(
    model: Model, data: ExplanationData, options: AnchorsOptions
) -> tuple[Refiner, Pruner]:
    """Predict a sample of the background, and fit the bins to it."""
    data.validate_background(2, "An anchor")
    background = sample_rows(simplify_weights(data).background, _MAX_BACKGROUND_ROWS, options.seed)
    generator, size = np.random.default_rng(options.seed), min(len(background), _MAX_SEARCH_ROWS)
    indices = sample_shuffled_indices(len(background), background.weights, size, generator)
    sample = background.feature_matrix[indices]
    decision_function = build_decision_function(model, options, sample)
    decisions = decision_function.predict_indices(sample)
    bins = [
        fit_bins(column, values, decisions, background_values, explained_values)
        for column, values, background_values, explained_values in zip(
            data.columns,
            sample.T,
            background.feature_matrix.T,
            data.rows.feature_matrix.T,
            strict=True,
        )
    ]
    groups, codes = data.merge_dummy_groups().groups, encode_rows(bins, background.feature_matrix)
    group_columns = [groups[index].column_indices for index in map_columns_to_groups(groups)]
    feature_matrix = data.rows.feature_matrix
    # The masks take a pass over the background, which a few rows' predictions would not offset.
    if len(feature_matrix) * _MIN_PREDICTIONS_PER_ROW >= len(background):
        decision_function = decision_function.prepare_mixtures(background.feature_matrix)
    sampler = RuleSampler(
        decision_function,
        bins,
        background,
        np.ascontiguousarray(codes),
        RowDrawer(codes, background.weights, group_columns),
        options.min_precision,
        options.seed,
        find_sensitive_columns(decision_function.predict_indices, sample, decisions),
    )
    row_codes = encode_rows(bins, feature_matrix)
    refiner = Refiner(
        sampler, options.max_conditions, options.min_coverage, feature_matrix, row_codes
    )
    return refiner, Pruner(sampler, np.asfortranarray(codes[indices]), decisions)


def describe_anchors(anchors: Anchors, sampler: RuleSampler) -> list[dict[str, Any]]:
    """Return the fields of `AnchorRow`, except the id, for each distinct rule."""
    function, entries = sampler.decision_function, []
    explains = Explains.from_model(function.model, function.outputs)
    for (rule, decision), precision in zip(anchors.candidates, anchors.precisions, strict=True):
        conditions, label = sampler.describe_rule(rule), function.labels[decision]
        entries.append(
            {
                "class_": label if function.model.task == "classification" else explains.class_,
                "decision": label,
                "status": "found" if precision.low >= sampler.min_precision else "not_found",
                "text": format_rule([condition.text for condition in conditions]),
                "precision": precision,
                "coverage": sampler.compute_coverage(rule),
                "conditions": conditions,
            }
        )
    return entries


def _build_rows(
    ids: NDArray[Any], indices: Ints, entries: Sequence[dict[str, Any]], row_slice: slice
) -> list[AnchorRow]:
    pairs = zip(ids[row_slice].tolist(), indices[row_slice].tolist(), strict=True)
    return [AnchorRow(id=row_id, **entries[index]) for row_id, index in pairs]


def _build_summary(
    entries: Sequence[dict[str, Any]], indices: Ints, weights: Floats
) -> AnchorsSummary:
    is_found = np.array([entry["status"] == "found" for entry in entries])
    found_count = int(np.count_nonzero(is_found[indices]))
    rule_weights = np.bincount(indices, weights) * is_found
    means = [None, None]
    if rule_weights.any():
        measures = [(entry["coverage"], len(entry["conditions"])) for entry in entries]
        means = np.average(measures, axis=0, weights=rule_weights).tolist()
    return AnchorsSummary(found_count, len(indices) - found_count, *means)


def _select_batch_rules(
    anchors: Anchors,
    entries: Sequence[dict[str, Any]],
    row_codes: Ints,
    decisions: Ints,
    weights: Floats,
    max_count: int,
) -> list[BatchRule]:
    """Greedily add the anchor that covers the most weight of the rows still uncovered."""
    by_use = np.argsort(-np.bincount(anchors.indices, weights), kind="stable").tolist()
    covered_rows = {}
    for index in [i for i in by_use if entries[i]["status"] == "found"][:_MAX_BATCH_CANDIDATES]:
        rule, decision = anchors.candidates[index]
        covered_rows[index] = np.flatnonzero(match_rule(rule, row_codes) & (decisions == decision))
    shares, is_covered = weights / weights.sum(), np.zeros(len(weights), bool)
    rules: list[BatchRule] = []
    while covered_rows and len(rules) < max_count:
        gains = {index: shares[rows].sum() for index, rows in covered_rows.items()}
        index = max(gains, key=gains.__getitem__)
        if rules and gains[index] < _MIN_BATCH_RULE_SHARE:
            break
        rows = covered_rows.pop(index)
        is_covered[rows] = True
        covered_rows = {i: other[~is_covered[other]] for i, other in covered_rows.items()}
        fields = {k: v for k, v in entries[index].items() if k not in ("class_", "status")}
        cumulative_share = float(weights[is_covered].sum() / weights.sum())
        rules.append(BatchRule(**fields, row_count=len(rows), cumulative_share=cumulative_share))
    return rules
