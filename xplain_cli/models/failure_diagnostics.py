"""Locate the rows and the column on which a model's prediction fails."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice

import numpy as np

from xplain_cli.data.columns import Bools, Column, Floats
from xplain_cli.data.dataset import Dataset, ExplanationData
from xplain_cli.exceptions import InputError, PredictionError, format_list
from xplain_cli.models.model import Model

PredictFunction = Callable[[Floats], object]
_MAX_ROWS_PER_CALL = 2**15
_MAX_LISTED_ROWS = 8


@contextmanager
def report_failing_rows(model: Model, data: ExplanationData) -> Iterator[None]:
    """Add the failing rows to a `PredictionError`. Rows are predicted only after a failure."""
    try:
        yield
    except PredictionError as error:
        raise locate_failure(error, model.predict, data) from error


def locate_failure(
    error: PredictionError, predict: PredictFunction, data: ExplanationData
) -> InputError:
    """Return `error` extended with the rows of `data` on which `predict` fails, and the cause."""
    for dataset in (data.rows, data.background):
        rows = list(
            islice(_iter_failing_rows(predict, dataset.feature_matrix, 0), _MAX_LISTED_ROWS + 1)
        )
        if not rows:
            continue
        table_suffix = (
            " of the background"
            if dataset is not data.rows and data.has_explicit_background
            else ""
        )
        if (j := _find_failing_column(predict, dataset, rows[0])) is not None:
            return InputError(_describe_failing_column(dataset, j, rows[0], table_suffix))
        if rows == list(range(min(len(dataset), _MAX_LISTED_ROWS + 1))) and len(rows) > 1:
            return InputError(f"{error} It happens from the first row{table_suffix} on.")
        return InputError(f"{error} It happens on {_format_row_ids(dataset, rows)}{table_suffix}.")
    return InputError(
        f"{error} No row of the files causes it: it happens on rows that the method makes by "
        "combining their values. Keep columns that depend on each other together with --group."
    )


def find_unusual_values(column: Column, values: Floats) -> list[Bools]:
    """Return masks of the missing `values`, and of the infinite values or unseen categories."""
    if column.kind == "number":
        values = np.ascontiguousarray(values)
        return [np.isnan(values), np.isinf(values)]
    return [
        np.isnan(values),
        *([values >= column.fitted_category_count] if column.fitted_category_count else []),
    ]


def _raises_prediction_error(predict: PredictFunction, feature_matrix: Floats) -> bool:
    try:
        predict(feature_matrix)
    except PredictionError:
        return True
    return False


def _iter_failing_rows(
    predict: PredictFunction, feature_matrix: Floats, offset: int
) -> Iterator[int]:
    """Yield the index of each failing row, plus `offset`, by bisection."""
    if len(feature_matrix) > _MAX_ROWS_PER_CALL or _raises_prediction_error(
        predict, feature_matrix
    ):
        if len(feature_matrix) == 1:
            yield offset
        else:
            half = len(feature_matrix) // 2
            yield from _iter_failing_rows(predict, feature_matrix[:half], offset)
            yield from _iter_failing_rows(predict, feature_matrix[half:], offset + half)


def _find_failing_column(predict: PredictFunction, dataset: Dataset, row: int) -> int | None:
    """Return the column whose missing, infinite or unseen value makes `row` fail, if any."""
    values = dataset.feature_matrix[row]
    repaired, suspects = values.copy(), []
    for j, column in enumerate(dataset.columns):
        if np.any(find_unusual_values(column, values[j : j + 1])):
            is_usual = ~np.any(find_unusual_values(column, dataset.feature_matrix[:, j]), axis=0)
            repaired[j] = dataset.feature_matrix[is_usual.argmax(), j] if is_usual.any() else 0
            suspects.append(j)
    if not suspects or _raises_prediction_error(predict, repaired[None]):
        return None
    for j in suspects:
        repaired[j] = values[j]
        if _raises_prediction_error(predict, repaired[None]):
            return j
    return None


def _describe_failing_column(dataset: Dataset, j: int, row: int, table_suffix: str) -> str:
    column, values = dataset.columns[j], dataset.feature_matrix[:, j]
    (has_same_problem,) = (mask for mask in find_unusual_values(column, values) if mask[row])
    location = (
        _format_row_ids(dataset, np.flatnonzero(has_same_problem).tolist(), is_complete=True)
        + table_suffix
    )
    if np.isinf(values[row]):
        return (
            f"The model gives no prediction where {column.name!r} is infinite, as it is in "
            f"{location}. Correct those values, or pass --missing={values[row]} if training "
            "read them as missing."
        )
    if np.isnan(values[row]):
        fill_hint = " or pass --fill-missing TEXT," if column.kind == "category" else ""
        return (
            f"The model gives no prediction where {column.name!r} is missing, as it is in "
            f"{location}. Fill in or remove those rows,{fill_hint} or put an imputer in "
            "the model's Pipeline."
        )
    unseen = [column.decode_value(value) for value in np.unique(values[has_same_problem])]
    fitted_categories = [column.decode_value(code) for code in range(column.fitted_category_count)]
    return (
        f"The model rejects categories of {column.name!r} that it has never seen: "
        f"{format_list(unseen)}, in {location}. It knows {format_list(fitted_categories)}. "
        "Correct or remove those rows."
    )


def _format_row_ids(dataset: Dataset, rows: Sequence[int], is_complete: bool = False) -> str:
    """Format the IDs of `rows`. `is_complete` means that no other row fails."""
    ids = format_list(dataset.get_row_id(row) for row in rows[:_MAX_LISTED_ROWS])
    if len(rows) <= _MAX_LISTED_ROWS:
        return f"row {ids}" if len(rows) == 1 else f"rows {ids}"
    return f"rows {ids} and {f'{len(rows) - _MAX_LISTED_ROWS:,} more' if is_complete else 'others'}"
