"""Resolving whether a column is numbers, dates or text, for a model with opaque code.

Code that expects another type either fails, or ignores the column because no comparison or lookup
matches. An interpretation under which the column affects predictions is therefore preferred.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations, islice

import numpy as np

from xplain_cli.data.groups import resolve_columns
from xplain_cli.data.selection import sample_evenly
from xplain_cli.diagnostics import Resolution
from xplain_cli.exceptions import InputError
from xplain_cli.io.resolution.interpretations import (
    is_same_prediction,
)
from xplain_cli.io.resolution.trials import (
    InputCandidate,
    InputPlan,
    build_candidate,
    build_model,
    predict_trial,
    select_validation_rows,
)
from xplain_cli.io.resolution.type_trials import ColumnTypeTrial, TypedValues, convert_to_text
from xplain_cli.io.tables.loading import ParsedTables, make_explanation_data
from xplain_cli.models.model import Model

_SCREENING_ROWS = 16
_MAX_TRIED_COLUMNS, _MAX_TRIED_SUBSETS = 64, 128


def resolve_column_types(plan: InputPlan) -> InputCandidate:
    """Build the candidate for `plan`, reading as text each column that the model takes as text."""
    if not plan.is_opaque:
        return build_candidate(plan)
    resolutions = []
    try:
        candidate = build_candidate(plan)
    except InputError:
        names = _find_required_text_columns(plan)
        if not names:
            raise
        candidate = build_candidate(_add_text_columns(plan, names))
        evidence = "the model fails under the other reading"
        resolutions = [Resolution("column_type", f"{name!r} is text", evidence) for name in names]
    text_names = []
    for column_index in _select_trial_columns(candidate):
        is_text, resolution = ColumnTypeTrial(candidate, column_index).select_type()
        if is_text:
            text_names.append(candidate.model.columns[column_index].name)
        if is_text or column_index in candidate.parsed.ambiguities.zero_padded:
            resolutions.append(resolution)
    resolutions += [
        ColumnTypeTrial(candidate, index).confirm_text()
        for index in candidate.parsed.ambiguities.mostly_numeric
    ]
    if text_names:
        candidate = build_candidate(_add_text_columns(candidate.plan, text_names))
    candidate.model.diagnostics.resolutions += resolutions
    return candidate


def _add_text_columns(plan: InputPlan, names: Sequence[str]) -> InputPlan:
    options = replace(plan.options, text_columns=[*plan.options.text_columns, *names])
    return replace(plan, options=options)


def _find_ambiguous_columns(plan: InputPlan, parsed: ParsedTables) -> list[int]:
    """Return the indices of integer and date columns of unknown type, zero-padded ones first."""
    declared = resolve_columns(plan.options.number_columns, parsed.columns, "--number-columns")
    indices = [
        index
        for index, column in enumerate(parsed.columns)
        if (column.dtype == "int64" or column.kind == "date") and index not in declared
    ]
    indices.sort(
        key=lambda index: (
            index not in parsed.ambiguities.zero_padded,
            parsed.columns[index].is_binary,
        )
    )
    return indices[:_MAX_TRIED_COLUMNS]


def _find_required_text_columns(plan: InputPlan) -> list[str]:
    """Return the fewest integer columns that a failing model accepts as text."""
    parsed = plan.parse_tables()
    validation_rows = select_validation_rows(make_explanation_data(parsed, None, plan.options))
    texts = {
        index: convert_to_text(
            parsed.columns[index],
            validation_rows[:, index],
            index in parsed.ambiguities.zero_padded,
        )
        for index in _find_ambiguous_columns(plan, parsed)
        if parsed.columns[index].kind == "number"
    }
    for subset in islice(_iter_column_subsets(texts), _MAX_TRIED_SUBSETS):
        columns, rows = list(parsed.columns), validation_rows.copy()
        for column_index in subset:
            columns[column_index] = texts[column_index].column
            rows[:, column_index] = texts[column_index].values
        for pipeline in plan.pipeline_variants:
            with suppress(InputError):
                model = build_model(plan, pipeline, columns, rows, rows)
                # Text that the model ignores would only hide the failure.
                if len(rows) == 1 or len(_find_ignored_columns(model, subset)) < len(subset):
                    return [columns[index].name for index in subset]
    return []


def _iter_column_subsets(texts: dict[int, TypedValues]) -> Iterator[Sequence[int]]:
    yield from combinations(texts, 1)
    yield from islice(combinations(texts, 2), _MAX_TRIED_SUBSETS // 3)
    if len(texts) > 2:
        lengths = {index: set(map(len, text.column.categories)) for index, text in texts.items()}
        fixed_width = [
            index for index in texts if len(lengths[index]) == 1 and min(lengths[index]) > 2
        ]
        yield fixed_width or list(texts)
        yield list(texts)
        yield from combinations(texts, 3)


def _select_trial_columns(candidate: InputCandidate) -> list[int]:
    """Return the ambiguous columns that the model ignores or that have leading zeros."""
    indices = _find_ambiguous_columns(candidate.plan, candidate.parsed)
    ignored = _find_ignored_columns(candidate.model, indices) if indices else []
    return [
        index
        for index in indices
        if index in ignored or index in candidate.parsed.ambiguities.zero_padded
    ]


def _find_ignored_columns(model: Model, indices: Sequence[int]) -> list[int]:
    """Return the `indices` whose permutation changes no prediction, using one model call."""
    rows = sample_evenly(model.validation_rows, _SCREENING_ROWS)
    blocks = np.tile(rows, (len(indices) + 1, 1, 1))
    for block, column_index in zip(blocks[1:], indices, strict=True):
        block[:, column_index] = np.roll(rows[:, column_index], len(rows) // 2)
    predictions = predict_trial(model, np.vstack(list(blocks)))
    if predictions is None:
        return list(indices)
    original, *changed = np.split(predictions, len(blocks))
    return [
        index
        for index, actual in zip(indices, changed, strict=True)
        if is_same_prediction(original, actual)
    ]
