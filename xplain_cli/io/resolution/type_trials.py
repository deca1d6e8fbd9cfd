"""Trial predictions with one column read as numbers, dates or text."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from xplain_cli.data.columns import SECONDS_PER_DAY, Column, Floats
from xplain_cli.data.selection import sample_evenly
from xplain_cli.diagnostics import Resolution
from xplain_cli.exceptions import AmbiguityError, InputError
from xplain_cli.io.resolution.interpretations import (
    Evidence,
    Interpretation,
    is_same_prediction,
    select_interpretation,
)
from xplain_cli.io.resolution.trials import (
    InputCandidate,
    predict_trial,
)

_SUBJECT = "column_type"
_MIN_TRIAL_ROWS, _MAX_TRIAL_ROWS = 64, 2048
_SAMPLE_ROWS = 100_000
_SPREADSHEET_DAY_OF_1970 = 25_569
_UNSEEN_CODE = "98765432109"
_TYPE_NAMES = {"category": "text", "number": "numbers", "date": "dates"}


@dataclass(frozen=True)
class TypedValues:
    """One column's trial values, with shape (rows,), under one type."""

    column: Column
    values: Floats


def convert_to_text(column: Column, values: Floats, pad: bool) -> TypedValues:
    """Convert `values` to text categories. With `pad`, zero-pad them to a common length."""
    is_present = ~np.isnan(values)
    unique_values, codes = np.unique(values[is_present], return_inverse=True)
    texts = [str(column.decode_value(value)) for value in unique_values]
    if pad:
        max_length = max(map(len, texts), default=0)
        texts = [text.zfill(max_length) for text in texts]
    text_codes = np.full(len(values), np.nan)
    text_codes[is_present] = codes
    text_column = Column(column.name, column.key, "category", tuple(texts), missing_value="")
    return TypedValues(text_column, text_codes)


class ColumnTypeTrial:
    """Compares the model's predictions across the possible types of the column at `index`."""

    def __init__(self, candidate: InputCandidate, index: int) -> None:
        self._model, self._parsed, self._index = candidate.model, candidate.parsed, index
        self._column = candidate.model.columns[index]
        self._response_evidence = Evidence.from_predicate(
            "the model ignores it under the other reading", self._is_responsive
        )

    def select_type(self) -> tuple[bool, Resolution]:
        """Return whether the model takes an integer or date column as text, and the resolution."""
        column, ambiguities = self._column, self._parsed.ambiguities
        values = self._sample_distinct_values()
        is_padded = self._index in ambiguities.zero_padded
        text_hint = f"--text-columns {column.name!r} to keep them"
        number_hint = f"--number-columns {column.name!r} to drop them"
        as_parsed = self._run_trial(TypedValues(column, values), number_hint)
        text = convert_to_text(column, values, pad=is_padded)
        as_text = self._run_trial(text, text_hint)
        if self._index in ambiguities.serial_dates:
            self._check_serial_dates(as_parsed)
        may_lack_zeros = len(set(map(len, text.column.categories))) == 2 and column.kind == "number"
        if may_lack_zeros and is_same_prediction(as_parsed.predictions, as_text.predictions):
            # A spreadsheet may have removed the leading zeros, which `category_inference` restores.
            as_text = self._run_trial(convert_to_text(column, values, pad=True), text_hint)
        if is_padded:
            fallback_evidence = self._build_padded_code_evidence(text)
        else:
            fallback_evidence = Evidence("the file's contents", lambda remaining: remaining[:1])
        location = ambiguities.zero_padded.get(self._index)
        selected, resolution = select_interpretation(
            _SUBJECT,
            f"{location} has leading zeros, which change the predictions.",
            [as_parsed, as_text],
            [self._response_evidence, fallback_evidence],
        )
        return selected.column.kind == "category", resolution

    def confirm_text(self) -> Resolution:
        """Confirm that a mostly numeric column is text, or raise if the model needs numbers."""
        column = self._column
        error_message = self._parsed.ambiguities.mostly_numeric[self._index]
        categories = pd.Series(column.categories, dtype=object)
        numbers = pd.to_numeric(categories, errors="coerce").to_numpy(float)
        codes = sample_evenly(np.flatnonzero(np.isfinite(numbers)).astype(float), _MAX_TRIAL_ROWS)
        if column.kind != "category" or not len(codes):
            return Resolution(_SUBJECT, f"{column.name!r} is text", "the file's contents")
        codes = np.resize(codes, max(len(codes), _MIN_TRIAL_ROWS))
        number_column = Column(column.name, column.key, dtype="int64")
        as_numbers = TypedValues(number_column, numbers[codes.astype(int)])
        text_hint = f"--text-columns {column.name!r} if the model takes the column as text"
        interpretations = [
            self._run_trial(TypedValues(column, codes), text_hint),
            self._run_trial(as_numbers, f"--number-columns {column.name!r} if as numbers"),
        ]
        selected, resolution = select_interpretation(
            _SUBJECT, error_message, interpretations, [self._response_evidence]
        )
        if selected is as_numbers:
            raise InputError(error_message)
        return resolution

    def _sample_distinct_values(self) -> Floats:
        """Sample the column's distinct values in both tables, repeated up to _MIN_TRIAL_ROWS."""
        tables = self._parsed.background, self._parsed.data
        samples = [sample_evenly(table[:, self._index], _SAMPLE_ROWS) for table in tables]
        values = np.unique(np.concatenate(samples))
        values = sample_evenly(values[np.isfinite(values)], _MAX_TRIAL_ROWS)
        return np.resize(values, max(len(values), _MIN_TRIAL_ROWS))

    def _run_trial(self, typed: TypedValues, hint: str = "") -> Interpretation[TypedValues]:
        """Predict the validation rows with the column replaced by `typed`."""
        validation_rows = self._model.validation_rows
        rows = validation_rows[np.arange(len(typed.values)) % len(validation_rows)]
        rows[:, self._index] = typed.values
        predictions = predict_trial(self._model, rows, {self._index: typed.column})
        description = f"{typed.column.name!r} is {_TYPE_NAMES[typed.column.kind]}"
        return Interpretation(typed, description, hint, predictions)

    def _is_responsive(self, interpretation: Interpretation[TypedValues]) -> bool:
        """Whether the trial values predict differently from an unseen constant."""
        column, values = interpretation.value.column, interpretation.value.values
        if column.kind == "category":
            unseen_column = replace(column, categories=(_UNSEEN_CODE,))
            constant = TypedValues(unseen_column, np.zeros(len(values)))
        else:
            constant = TypedValues(column, np.full(len(values), 2 * np.abs(values).max() + 1))
        predictions = self._run_trial(constant).predictions
        if predictions is None:
            predictions = self._run_trial(TypedValues(column, np.roll(values, 1))).predictions
        return not is_same_prediction(interpretation.predictions, predictions)

    def _build_padded_code_evidence(self, text: TypedValues) -> Evidence[TypedValues]:
        """Test only codes with a leading zero: after `astype(str)`, the others are identical."""
        has_zero = np.array([text.column.categories[int(code)][:1] == "0" for code in text.values])

        def is_supported(interpretation: Interpretation[TypedValues]) -> bool:
            values = np.resize(interpretation.value.values[has_zero], len(has_zero))
            padded_only = replace(interpretation.value, values=values)
            return bool(has_zero.any()) and self._is_responsive(self._run_trial(padded_only))

        description = "the model knows its codes only under this reading"
        return Evidence.from_predicate(description, is_supported)

    def _check_serial_dates(self, numbers: Interpretation[TypedValues]) -> None:
        """Raise AmbiguityError if the model takes dates for a column of spreadsheet day numbers.

        The epoch may be 1900, 1904 or 1960, so the numbers are never converted.
        """
        column = replace(numbers.value.column, kind="date", dtype=None)
        seconds = (numbers.value.values - _SPREADSHEET_DAY_OF_1970) * SECONDS_PER_DAY
        dates = self._run_trial(TypedValues(column, seconds))
        if dates.predictions is None or self._is_responsive(numbers):
            return
        if self._is_responsive(dates):
            raise AmbiguityError(
                f"{self._parsed.ambiguities.serial_dates[self._index]} It ignores these numbers "
                "and responds to dates. To pass them as numbers anyway, use --number-columns "
                f"{column.name!r}."
            )
