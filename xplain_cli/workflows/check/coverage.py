"""Coverage gaps: the ways in which a rule can hold without having been tested.

Each `find_*_gaps` function lazily yields the cause and the remedy of a gap. A rule that passes
with a gap ends the run with exit code 2.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from xplain_cli.data.columns import Floats
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.data.groups import FeatureGroup
from xplain_cli.data.selection import make_even_indices, sample_evenly
from xplain_cli.exceptions import InputError, format_list
from xplain_cli.models.model import Model
from xplain_cli.perturbation.generic import replace_columns
from xplain_cli.perturbation.sensitivity import (
    detect_dependence,
    detect_prediction_change,
    find_hidden_groups,
)
from xplain_cli.workflows.check.tracing import trace_estimator_inputs
from xplain_cli.workflows.diff.operands import ModelOperand

MIN_ROW_COUNT = 20
PROXIES_UNTESTED_MESSAGE = (
    "A column that the model does not take cannot be altered, so this is no pass: its proxies "
    "among the other columns are untested."
)
IMPRECISE_SHAP_MESSAGE = (
    "the SHAP values are estimates, and the limit is within their error. Lower --precision, or "
    "pass a smaller --background."
)
_MAX_SAMPLE_ROWS, _MAX_UNIFORM_VALUES = 2000, 8
_BACKGROUND_HINT = "Pass --background FILE with typical rows, such as the training data."


def validate_measurable(data: ExplanationData, group: FeatureGroup, flag: str) -> None:
    """Raise if the rank of `group` would reflect the data alone, whether it passes or fails."""
    columns = list(group.column_indices)
    if np.isnan(data.rows.feature_matrix[:, columns]).all():
        raise InputError(
            f"{flag}: {group.name!r} is empty in every row, so it is not measured. Check the data."
        )
    if len(_list_table_values(data, group).drop_duplicates()) == 1:
        raise InputError(
            f"{flag}: {group.name!r} is constant in the rows and the background, so it is not "
            f"measured. {_BACKGROUND_HINT}"
        )


def find_prediction_gaps(new: ModelOperand) -> Iterator[str]:
    """Yield the gap of a model with constant predictions, which applies to every rule."""
    model, tables = new.model, (new.data.rows.feature_matrix, new.data.background.feature_matrix)
    predictions = model.predict(model.validation_rows)
    if (predictions == predictions[0]).all() and all(
        (model.predict(feature_matrix) == predictions[0]).all() for feature_matrix in tables
    ):
        yield "the model gives every row the same prediction. Check the model and the data."


def find_row_count_gaps(
    new: ModelOperand, row_count: int, predicate: str, min_count: int = MIN_ROW_COUNT
) -> Iterator[str]:
    """Yield a gap if a rate is based on under `min_count` rows that the user did not name."""
    min_count = 1 if new.provenance.has_named_rows else min_count
    if row_count < min_count:
        yield (
            f"a pass needs at least {min_count} rows that {predicate}; got {row_count}. Give more "
            "rows, or name the rows to check with --rows or --ids."
        )


def find_hidden_feature_gaps(operand: ModelOperand) -> Iterator[str]:
    """Yield a gap if a feature that the model uses is constant in the default background."""
    if groups := find_hidden_groups(operand.model, operand.data):
        names = format_list(group.name for group in groups)
        yield (
            f"the effect of {names} is not measured, because it is constant or empty in DATA. "
            f"{_BACKGROUND_HINT}"
        )


def find_column_gaps(
    model: Model,
    data: ExplanationData,
    group: FeatureGroup,
    values: Floats,
    has_effect: bool = False,
) -> Iterator[str]:
    """Yield the gaps of a rule that set `group` to each of `values`, values × its columns.

    `has_effect` says that the rule has already observed a change of the prediction.
    """
    if _has_single_value(data, group):
        yield f"{group.name!r} has one value in the rows and the background. {_BACKGROUND_HINT}"
    if has_effect:
        return
    sample = sample_evenly(data.rows.feature_matrix, _MAX_SAMPLE_ROWS)
    rows = np.vstack([sample, model.validation_rows])

    def generate_variants() -> Iterator[Floats]:
        return replace_columns(rows, list(group.column_indices), _assign_values(values, len(rows)))

    if detect_prediction_change(model, rows, generate_variants()):
        return
    if any(
        detect_dependence(model, rows, j)
        for j in group.column_indices
        if not data.columns[j].is_binary
    ):
        yield (
            f"the model depends on {group.name!r}, but none of the values tried changes a "
            f"prediction. {_BACKGROUND_HINT}"
        )
    # An estimator that receives the column and makes no use of it has passed a real test.
    estimator, column_count = model.without_offset, len(model.without_offset.columns)
    original = trace_estimator_inputs(estimator, rows[:, :column_count])
    traces = (
        trace_estimator_inputs(estimator, variant[:, :column_count])
        for variant in generate_variants()
    )
    if all(trace == original for trace in traces):
        yield (
            f"the model drops {group.name!r}: no value of it changes a prediction or the input of "
            f"an estimator. {PROXIES_UNTESTED_MESSAGE}"
        )


def _list_table_values(data: ExplanationData, group: FeatureGroup) -> pd.DataFrame:
    tables = (data.rows, data.background)
    return pd.DataFrame(
        np.vstack([table.feature_matrix[:, list(group.column_indices)] for table in tables])
    )


def _has_single_value(data: ExplanationData, group: FeatureGroup) -> bool:
    """A model lists its categories, but the range of a number is known only from the tables."""
    columns = [data.columns[j] for j in group.column_indices]
    if group.is_dummy_encoded(data.columns) or any(
        column.fitted_category_count for column in columns
    ):
        return False
    counts_missing = all(column.is_discrete for column in columns)
    return bool((_list_table_values(data, group).nunique(dropna=not counts_missing) < 2).all())


def _assign_values(values: Floats, row_count: int) -> Iterator[Floats]:
    """Yield a few uniform replacements, including the extremes, then each value for some row."""
    present_count = max(int((~np.isnan(values).all(axis=1)).sum()), 1)
    grid_indices = make_even_indices(present_count, _MAX_UNIFORM_VALUES)
    yield from values[np.unique([*grid_indices, len(values) - 1])]
    if len(values) > _MAX_UNIFORM_VALUES:
        for start in range(0, len(values), row_count):
            yield values[np.arange(start, start + row_count) % len(values)]
