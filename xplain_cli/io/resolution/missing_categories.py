"""Resolving the string that training substituted for a missing category."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from xplain_cli.data.categories import MISSING_TOKENS, find_category_index
from xplain_cli.data.columns import Column, FeatureSpec, Floats
from xplain_cli.diagnostics import Resolution
from xplain_cli.exceptions import PredictionError
from xplain_cli.io.resolution.category_inference import (
    UNSEEN_CATEGORY,
    has_fitted_category,
    predict_categories,
)
from xplain_cli.io.resolution.interpretations import (
    Interpretation,
    is_same_prediction,
    select_interpretation,
)
from xplain_cli.io.resolution.trials import InputCandidate, predict_trial
from xplain_cli.models.model import Model
from xplain_cli.models.pipelines.lineage import find_consumers

_SUBJECT = "missing_category"
_MISSING_WORDS = ("missing", "unknown", "none", "null", "na", "n/a", "nan", "unk", "empty", "blank")
_FILL_VALUES = (
    *(spell(word) for word in _MISSING_WORDS for spell in (str.capitalize, str.lower, str.upper)),
    *("NaN", "<NA>", "missing_value", "_missing_", "__missing__", "?", "-", "-1", "-999", "-9999"),
)
_FILL_VALUE_PATTERN = re.compile(
    rf"[\W_]*({'|'.join(_MISSING_WORDS)}|missing.value|not.(specified|available|provided))"
    r"[\W_]*|\?|-9{3,}",
    re.IGNORECASE,
)
_MAX_TRIED_CATEGORIES = 16


def resolve_missing_categories(candidate: InputCandidate) -> InputCandidate:
    """Apply --fill-missing, or raise AmbiguityError if the predictions depend on it."""
    model, fill_value = candidate.model, candidate.plan.options.fill_missing
    specs = [
        candidate.plan.signature.get_feature_spec(index, column.key)
        for index, column in enumerate(model.columns)
    ]
    hashed_indices = [index for index, spec in enumerate(specs) if _is_hashed_feature(spec)]
    unseen_markers = {
        index: texts
        for index in hashed_indices
        if (texts := _find_unseen_missing_markers(model, index))
    }
    # A fill value that no column was fitted on may be misspelled, so the checks still run.
    is_resolved = fill_value == "" or (
        fill_value is not None and _is_fitted_category(model, hashed_indices, fill_value)
    )
    if not is_resolved:
        for column_index, texts in unseen_markers.items():
            _check_hashed_column(candidate, column_index, texts, hashed_indices)
        for column_index, spec in enumerate(specs):
            if spec.kind == "category" and spec.categories and not spec.has_missing_category:
                _check_encoded_column(candidate, column_index)
    if fill_value is None:
        return candidate
    columns = list(model.columns)
    for column_index, texts in unseen_markers.items():
        column = columns[column_index]
        categories = column.model_categories or column.categories
        filled = tuple(fill_value if text in texts else text for text in categories)
        columns[column_index] = replace(column, model_categories=filled, missing_value=fill_value)
    resolutions = [
        *model.diagnostics.resolutions,
        Resolution(_SUBJECT, repr(fill_value), "--fill-missing"),
    ]
    diagnostics = replace(model.diagnostics, resolutions=resolutions)
    return replace(candidate, model=replace(model, columns=columns, diagnostics=diagnostics))


def _is_hashed_feature(spec: FeatureSpec) -> bool:
    is_text = spec.kind == "category" and spec.missing_value == "" and not spec.categories
    return is_text and not spec.is_free_text


def _is_fitted_category(model: Model, hashed_indices: Sequence[int], text: str) -> bool:
    """Whether `text` is a fitted category of any column."""
    for column in model.columns:
        fitted_categories = column.categories[: column.fitted_category_count]
        if fitted_categories and find_category_index(text, fitted_categories) is not None:
            return True
    return any(has_fitted_category(model, index, [text]) for index in hashed_indices)


def _find_unseen_missing_markers(model: Model, column_index: int) -> list[str]:
    """Return the column's strings for missing values that the model was not fitted on."""
    column = model.columns[column_index]
    texts = [
        text
        for text in column.model_categories or column.categories
        if text.strip() in MISSING_TOKENS
    ]
    if np.isnan(model.validation_rows[:, column_index]).any():
        texts.append(column.missing_value)
    with suppress(PredictionError):
        return [
            text
            for text in dict.fromkeys(texts)
            if not has_fitted_category(model, column_index, [text])
        ]
    return []


def _check_hashed_column(
    candidate: InputCandidate,
    column_index: int,
    texts: Sequence[str],
    hashed_indices: Sequence[int],
) -> None:
    """Check whether a model that hashes categories was fitted on a common fill value."""
    model, column = candidate.model, candidate.model.columns[column_index]
    file_categories = column.model_categories or column.categories
    fill_values = [text for text in _FILL_VALUES if text not in file_categories]
    unseen, *predictions = predict_categories(model, column_index, [UNSEEN_CATEGORY, *fill_values])
    fill_predictions = {
        text: scores
        for text, scores in zip(fill_values, predictions, strict=True)
        if not np.array_equal(scores, unseen)
    }
    if not fill_predictions:
        # `NA` may be a rare category, and a marker fitted in another column was used in training.
        is_fitted_marker = any(
            has_fitted_category(model, other, [model.columns[other].missing_value])
            for other in hashed_indices
        )
        is_empty = column.missing_value in texts
        if not is_empty or is_fitted_marker or candidate.plan.options.fill_missing is not None:
            return
        # Training may have used any text, or one of the column's categories.
        category_predictions = predict_categories(
            model, column_index, [UNSEEN_CATEGORY, *file_categories[:_MAX_TRIED_CATEGORIES]]
        )
        fill_predictions = {
            "TEXT": category_predictions[np.abs(category_predictions - unseen).sum(axis=1).argmax()]
        }
    _check_fill_ambiguity(column, "was not trained on any", unseen, fill_predictions)


def _check_encoded_column(candidate: InputCandidate, column_index: int) -> None:
    """Check for a fitted category such as `Missing` that no row has, while some rows are empty."""
    model, column = candidate.model, candidate.model.columns[column_index]
    rows = model.validation_rows[np.isnan(model.validation_rows[:, column_index])]
    if not len(rows):
        return
    tables = (candidate.parsed.background, candidate.parsed.data)
    codes = [
        code
        for code, category in enumerate(column.categories[: column.fitted_category_count])
        if _FILL_VALUE_PATTERN.fullmatch(str(category))
        and not any((matrix[:, column_index] == code).any() for matrix in tables)
    ]
    if not codes or _is_imputed(candidate, column_index):
        return
    rows = np.vstack([rows, model.validation_rows])
    predictions = []
    for code in (np.nan, *codes):
        rows[:, column_index] = code
        predictions.append(predict_trial(model, rows))
    unfilled, *filled = predictions
    fill_predictions = {
        str(column.categories[code]): scores
        for code, scores in zip(codes, filled, strict=True)
        if not is_same_prediction(unfilled, scores)
    }
    _check_fill_ambiguity(
        column, "has a category for them that no row uses", unfilled, fill_predictions
    )


def _is_imputed(candidate: InputCandidate, column_index: int) -> bool:
    consumers = find_consumers(candidate.plan.pipeline, len(candidate.model.columns))
    return any(
        "Imputer" in type(step).__name__ and column_index in column_indices.values()
        for step, column_indices in consumers
    )


def _check_fill_ambiguity(
    column: Column,
    finding: str,
    unfilled: Floats | None,
    filled: dict[str, Floats] | dict[str, Floats | None],
) -> None:
    """Raise AmbiguityError if any fill value in `filled` changes the predictions."""
    interpretations = [
        Interpretation(
            text, text, f"--fill-missing {text!r} if training filled them with that", scores
        )
        for text, scores in filled.items()
    ]
    interpretations.append(
        Interpretation("", "", "--fill-missing '' to leave them as they are", unfilled)
    )
    select_interpretation(
        _SUBJECT, f"{column.name!r} has missing values, and the model {finding}.", interpretations
    )
