"""Inferring the category strings of a model that stores none, such as a CatBoost model.

In training, pandas will have converted `02134` to `2134`, `TRUE` to `True` and a missing value to
`nan`, or a spreadsheet may since have removed a code's leading zeros. Such a model predicts the
same for every unseen string, which reveals the fitted ones.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from xplain_cli.data.categories import MISSING_TOKENS
from xplain_cli.data.columns import Column, Floats
from xplain_cli.exceptions import PredictionError
from xplain_cli.models.model import Model

UNSEEN_CATEGORY = "xplainneverseen"
_TRIAL_ROW_COUNT, _MAX_TRIED_CATEGORIES = 32, 8
_INTEGER = re.compile(r"\s*([-+]?\d{1,30})(\.0*)?\s*")
_DECIMAL = re.compile(r"\s*[-+]?(\d+[.,]?\d*|\.\d+)\s*")
_NORMALIZERS: tuple[Callable[[str], str], ...] = (
    lambda text: "nan" if text.strip() in MISSING_TOKENS else text,
    lambda text: {"true": "True", "false": "False"}.get(text.strip().lower(), text),
    lambda text: {"true": "1", "false": "0"}.get(text.strip().lower(), text),
    lambda text: str(int(match[1])) if (match := _INTEGER.fullmatch(text)) else text,
    lambda text: str(float(text.replace(",", "."))) if _DECIMAL.fullmatch(text) else text,
    str.strip,
)


def infer_category_strings(model: Model, column_index: int) -> Column:
    """Return the column with its categories normalized to the strings of training.

    A normalizer applies only if the model was fitted on its results and on none of their originals.
    """
    column = model.columns[column_index]
    texts = [*column.categories, column.missing_value]
    max_length = max((len(text) for text in texts if text.isdecimal()), default=0)

    def pad_code(text: str) -> str:
        return text.zfill(max_length) if text.isdecimal() else text

    for normalize in (*_NORMALIZERS, pad_code):
        changed = [text for text in texts if normalize(text) != text][:_MAX_TRIED_CATEGORIES]
        with suppress(PredictionError):
            if (
                changed
                and not has_fitted_category(model, column_index, changed)
                and has_fitted_category(model, column_index, map(normalize, changed))
            ):
                texts = list(map(normalize, texts))
    return replace(column, model_categories=tuple(texts[:-1]), missing_value=texts[-1])


def has_fitted_category(model: Model, column_index: int, texts: Iterable[str]) -> bool:
    """Whether any of `texts` in the column predicts differently from an unseen category."""
    unseen, *predictions = predict_categories(model, column_index, (UNSEEN_CATEGORY, *texts))
    return not np.allclose(predictions, unseen, rtol=1e-9, atol=1e-12)


def predict_categories(model: Model, column_index: int, texts: Sequence[str]) -> Floats:
    """Predict sample rows with each of `texts` in the column: (len(texts), rows * outputs)."""
    columns = list(model.columns)
    columns[column_index] = replace(
        columns[column_index], categories=tuple(texts), model_categories=()
    )
    rows = model.validation_rows[:: -(-len(model.validation_rows) // _TRIAL_ROW_COUNT)]
    feature_matrix = np.tile(rows, (len(texts), 1))
    feature_matrix[:, column_index] = np.repeat(np.arange(len(texts)), len(rows))
    trial_model = replace(model, columns=columns, validation_rows=feature_matrix)
    return trial_model.predict(feature_matrix).reshape(len(texts), -1)
