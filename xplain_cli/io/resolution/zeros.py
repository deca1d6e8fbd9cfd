"""Resolving whether 0 meant missing when an XGBoost model was trained.

That holds after `missing=0`, which the native formats do not store, and for a sparse matrix.
"""

from collections.abc import Sequence
from dataclasses import replace
from enum import Enum, auto

import numpy as np

from xplain_cli.data.columns import Bools, Floats
from xplain_cli.data.selection import sample_evenly
from xplain_cli.diagnostics import Resolution
from xplain_cli.exceptions import format_list
from xplain_cli.io.resolution.covers import measure_split_deviance
from xplain_cli.io.resolution.interpretations import Evidence, Interpretation, select_interpretation
from xplain_cli.io.resolution.profiles import find_numeric_splits
from xplain_cli.io.resolution.target_evidence import build_target_evidence
from xplain_cli.io.resolution.trials import InputCandidate, predict_trial
from xplain_cli.trees.forest import TreeEnsemble

_SUBJECT = "zeros"
_SCREENING_ROUNDS, _MAX_ROUNDS = 8, 200
_SAMPLE_ROWS, _TRIAL_ROWS = 5000, 512
_COMMON_FRACTION, _MIN_COMMON_COUNT = 0.02, 3
_MIN_SPLIT_COUNT, _MIN_POSITIVE_COUNT = 30, 500
_MIN_DECISIVE_COLUMNS = 3
_COVER_TREES, _DECISIVE_DEVIANCE, _DECISIVE_DEVIANCE_RATIO = 30, 20, 2
_WEAK_DEVIANCE, _WEAK_DEVIANCE_FRACTION = 10, 0.05


class _Vote(Enum):
    """What one column's splits show."""

    VALUE = auto()
    """A threshold separates 0 from 1, or equals 0, so training saw 0 as a value."""
    PROBABLY_VALUE = auto()
    MISSING = auto()
    """Training had missing values where the table has none, and zeros are common."""
    POSSIBLY_MISSING = auto()


def resolve_zeros(candidate: InputCandidate) -> InputCandidate:
    """Return `candidate`, or a copy that treats 0 as missing if --zeros or the splits say so."""
    model, declared = candidate.model, candidate.plan.options.zeros
    if declared is None and model.pipeline.steps:  # a pipeline reproduces its own sparse matrix
        return candidate
    parsed = candidate.parsed
    tables = [parsed.data] if len(parsed.tables) == 1 else [parsed.background, parsed.data]
    rows = np.vstack([sample_evenly(matrix, _SAMPLE_ROWS) for matrix in tables])
    rows[:, [column.kind != "number" for column in model.columns]] = np.nan
    if declared is None and not (rows == 0).any():
        return candidate
    first_rounds = model.pipeline.final_adapter.read_first_rounds(_SCREENING_ROUNDS)
    if first_rounds is None:
        return candidate
    if declared is not None:
        selected = _mark_zeros_missing(candidate) if declared == "missing" else candidate
        selected.model.diagnostics.resolutions.append(Resolution(_SUBJECT, declared, "--zeros"))
        return selected
    if _Vote.VALUE in _collect_votes(first_rounds, rows).values():
        return candidate
    ensemble = model.pipeline.final_adapter.read_first_rounds(_MAX_ROUNDS) or first_rounds
    votes = _collect_votes(ensemble, rows)
    suspect_indices = [
        index for index, vote in votes.items() if vote in (_Vote.MISSING, _Vote.POSSIBLY_MISSING)
    ]
    opposing_vote_count = list(votes.values()).count(_Vote.PROBABLY_VALUE)
    if _Vote.VALUE in votes.values() or opposing_vote_count >= len(suspect_indices):
        return candidate
    is_evident = (
        list(votes.values()).count(_Vote.MISSING) >= _MIN_DECISIVE_COLUMNS + 2 * opposing_vote_count
    )
    deviances = _measure_deviances(candidate, ensemble, suspect_indices)
    limit = _DECISIVE_DEVIANCE_RATIO * min(deviances.values()) + _DECISIVE_DEVIANCE
    covers = "the rows divide at the splits as the training rows did"
    # A complete batch for a model trained on incomplete rows gets the same votes.
    excess = deviances["missing"] - deviances["values"]
    favors_values = excess > _WEAK_DEVIANCE_FRACTION * deviances["values"] + _WEAK_DEVIANCE
    evidence = [
        Evidence[InputCandidate].from_predicate(
            covers, lambda item: deviances[item.description] <= limit
        ),
        build_target_evidence(lambda variant: variant),
        Evidence[InputCandidate].from_predicate(
            covers, lambda item: favors_values and item.description == "values"
        ),
        Evidence[InputCandidate].from_predicate(
            "the columns with zeros are those that had missing values in training",
            lambda item: is_evident and excess <= 0 and item.description == "missing",
        ),
    ]
    return _select_zero_meaning(candidate, suspect_indices, evidence)


def _measure_deviances(
    candidate: InputCandidate, ensemble: TreeEnsemble, suspect_indices: Sequence[int]
) -> dict[str, float]:
    """By meaning of 0, at the splits that send missing values away from zero."""
    model, parsed, forest = candidate.model, candidate.parsed, ensemble.forests[0]
    rows = sample_evenly(max(parsed.background, parsed.data, key=len), _SAMPLE_ROWS)
    inputs = ensemble.encode_inputs(model.transform(rows), np.arange(len(model.columns)))
    differs = np.isin(forest.column, suspect_indices) & (
        forest.missing_left != (forest.threshold >= 0)
    )
    meanings = {"values": inputs, "missing": np.where(inputs == 0, np.nan, inputs)}
    return {
        meaning: float(measure_split_deviance(forest, variant, _COVER_TREES)[differs].sum())
        for meaning, variant in meanings.items()
    }


def _select_zero_meaning(
    candidate: InputCandidate,
    suspect_indices: Sequence[int],
    evidence: Sequence[Evidence[InputCandidate]],
) -> InputCandidate:
    model, parsed = candidate.model, candidate.parsed
    rows = np.vstack(
        [
            sample_evenly(matrix[(matrix[:, suspect_indices] == 0).any(axis=1)], _TRIAL_ROWS)
            for matrix in (parsed.background, parsed.data)
        ]
    )
    alternative = _mark_zeros_missing(candidate)
    interpretations = [
        Interpretation(variant, meaning, hint, predict_trial(variant.model, rows))
        for variant, meaning, hint in (
            (candidate, "values", "--zeros values if training read 0 as a number"),
            (alternative, "missing", "--zeros missing after missing=0 or a sparse matrix"),
        )
    ]
    names = format_list(model.columns[index].name for index in suspect_indices)
    selected, resolution = select_interpretation(
        _SUBJECT,
        f"The model was trained with missing values in {names}, "
        "where the table has zeros and no missing values.",
        interpretations,
        evidence,
    )
    selected.model.diagnostics.resolutions.append(resolution)
    return selected


def _mark_zeros_missing(candidate: InputCandidate) -> InputCandidate:
    pipeline = candidate.model.pipeline
    final = pipeline.final_adapter.copy_with_zero_as_missing()
    decider = (
        final if pipeline.decision_adapter is pipeline.final_adapter else pipeline.decision_adapter
    )
    model = replace(
        candidate.model, pipeline=replace(pipeline, final_adapter=final, decision_adapter=decider)
    )
    return replace(candidate, model=model)


def _collect_votes(ensemble: TreeEnsemble, rows: Floats) -> dict[int, _Vote]:
    splits = [(forest, find_numeric_splits(forest)) for forest in ensemble.forests]
    columns, thresholds, missing_left = (
        np.concatenate([getattr(forest, name)[nodes] for forest, nodes in splits])
        for name in ("column", "threshold", "missing_left")
    )
    # Columns without missing values all default right, or all left with tree_method="exact".
    counts = np.bincount(columns, minlength=rows.shape[1])
    left_counts = np.bincount(columns, missing_left, rows.shape[1])
    default_left = counts[left_counts == counts].sum() > counts[left_counts == 0].sum()
    order = np.argsort(columns, kind="stable")
    votes = {}
    for column_index, nodes in enumerate(np.split(order, np.cumsum(counts)[:-1])):
        if len(nodes):
            vote = _classify_column(
                rows[:, column_index], thresholds[nodes], missing_left[nodes] != default_left
            )
            if vote is not None:
                votes[column_index] = vote
    return votes


def _classify_column(values: Floats, thresholds: Floats, is_learned: Bools) -> _Vote | None:
    """Derive the vote of one column from its `values` and its split `thresholds`.

    A row goes left up to the threshold. `is_learned` marks the splits with a learned direction for
    missing values.
    """
    zero_count, has_missing = int((values == 0).sum()), bool(np.isnan(values).any())
    # For a column of ones and missing values, XGBoost splits just above 2 or just below 0.
    isolates_missing = (np.abs(thresholds - 2.00001) < 5e-6) | (np.abs(thresholds + 1e-6) < 5e-7)
    had_missing = bool(
        is_learned.any() or (isolates_missing.all() and np.nanmax([0, *values]) <= 1)
    )
    if (np.abs(thresholds) < 1e-40).any():
        return _Vote.VALUE
    positives = values[values > 0]
    is_nonnegative = not (values < 0).any()
    # XGBoost's threshold between 0 and 1 is 1 itself, or 0.5 with tree_method="exact".
    below_one = np.unique(thresholds[(thresholds >= 0) & (thresholds < 1)]).round(6).tolist()
    if (
        is_nonnegative
        and below_one in ([1], [0.5])
        and np.array_equal(positives, positives.round())
    ):
        return _Vote.VALUE
    if not zero_count:
        is_unexplained = had_missing and not has_missing and len(values) >= 1 / _COMMON_FRACTION
        return _Vote.PROBABLY_VALUE if is_unexplained else None
    # In a small table, training may have had smaller positive values.
    if (
        len(positives) > _MIN_POSITIVE_COUNT
        and ((thresholds >= 0) & (thresholds < positives.min())).any()
    ):
        return _Vote.PROBABLY_VALUE
    is_common = zero_count >= max(_COMMON_FRACTION * len(values), _MIN_COMMON_COUNT)
    if not had_missing:
        return _Vote.PROBABLY_VALUE if is_common and len(thresholds) >= _MIN_SPLIT_COUNT else None
    if has_missing:
        return None
    return _Vote.MISSING if is_common else _Vote.POSSIBLY_MISSING
