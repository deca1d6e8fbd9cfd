"""--after-step: the columns that a pipeline step outputs replace the table's as the features."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from xplain_cli.data.column_values import ColumnSource, ColumnValues
from xplain_cli.data.columns import (
    DURATION_DTYPE,
    Column,
    FeatureSpec,
    Floats,
    Ints,
    to_frame,
)
from xplain_cli.data.dataset import Dataset, ExplanationData
from xplain_cli.data.groups import parse_groups
from xplain_cli.data.names import find_name_index
from xplain_cli.exceptions import InputError, PredictionError
from xplain_cli.io.resolution.trials import select_validation_rows
from xplain_cli.io.tables.parsing import infer_precision
from xplain_cli.models.base import translate_prediction_errors
from xplain_cli.models.failure_diagnostics import report_failing_rows
from xplain_cli.models.model import Model
from xplain_cli.models.pipelines.decomposition import DecomposedPipeline, PolarsConverter
from xplain_cli.models.pipelines.lineage import infer_signature
from xplain_cli.models.splitting import (
    SparseConverter,
    split_steps,
    transform_with_names,
)
from xplain_cli.models.verification import match_rows

_MAX_COLUMN_COUNT = 2048


def apply_after_step(
    model: Model, data: ExplanationData, step_name: str, group_specs: Sequence[str]
) -> tuple[Model, ExplanationData]:
    """Return the part of `model` after the step, and `data` in the columns that the step outputs.

    `group_specs` are the values of --group, which name those columns.
    """
    first_steps, last_steps = split_steps(model.loaded_object, model.pipeline.steps, step_name)
    feature_matrix, row_indices = _stack_rows(data)
    inputs = to_frame(feature_matrix, model.columns)
    with report_failing_rows(model, data):
        expected = model.predict(data.rows.feature_matrix)
        with translate_prediction_errors():
            outputs, names = transform_with_names(
                first_steps,
                inputs.to_numpy(copy=True) if model.pipeline.as_array else inputs.copy(),
                [column.name for column in model.columns],
            )
    names = _validate_names(names, step_name)
    pipeline = replace(model.pipeline, steps=last_steps, as_array=False)
    signature = infer_signature(pipeline)
    frame, pipeline = _convert_outputs(outputs, names, pipeline)

    input_indices = {column.name: j for j, column in enumerate(model.columns)}
    encoded = []
    for index, (name, (key, series)) in enumerate(zip(names, frame.items(), strict=True)):
        j = input_indices.get(name)
        if j is not None and series.equals(inputs.iloc[:, j]):
            encoded.append(ColumnValues(replace(model.columns[j], key=key), feature_matrix[:, j]))
        else:
            spec = signature.get_feature_spec(index, key)
            encoded.append(_encode_column(name, key, series, spec, len(data.background)))
    data = _replace_columns(data, encoded, row_indices, group_specs)
    data.notes.append(f"The features are the columns that the step {step_name!r} outputs.")
    model = replace(
        model,
        pipeline=pipeline,
        columns=data.columns,
        validation_rows=select_validation_rows(data),
        background=data.background.feature_matrix,
    )
    _verify_predictions(model, data, expected, step_name)
    return model, data


def _stack_rows(data: ExplanationData) -> tuple[Floats, Ints | slice]:
    """Return the background followed by any other rows, and the indices of the rows to explain."""
    background = data.background.feature_matrix
    if not data.has_explicit_background and data.rows.source_indices is not None:
        return background, data.rows.source_indices
    return np.vstack([background, data.rows.feature_matrix]), slice(len(background), None)


def _validate_names(names: list[str] | None, step_name: str) -> list[str]:
    if names is None:
        raise InputError(
            f"--after-step: {step_name!r} outputs columns without names. Name a step that returns "
            "a DataFrame or has get_feature_names_out."
        )
    if len(names) > _MAX_COLUMN_COUNT:
        raise InputError(
            f"--after-step supports up to {_MAX_COLUMN_COUNT:,} columns, and {step_name!r} outputs "
            f"{len(names):,}. Name an earlier step."
        )
    if (index := pd.Index(names)).has_duplicates:
        raise InputError(
            f"--after-step: {step_name!r} outputs several columns named "
            f"{index[index.duplicated()][0]!r}. Name another step."
        )
    return names


def _convert_outputs(
    outputs: Any, names: list[str], pipeline: DecomposedPipeline
) -> tuple[pd.DataFrame, DecomposedPipeline]:
    """Return `outputs` as a frame, and `pipeline` adapted to convert such a frame back."""
    if isinstance(outputs, pd.DataFrame):
        return outputs.reset_index(drop=True), pipeline
    if hasattr(outputs, "to_pandas"):
        return outputs.to_pandas(), replace(pipeline, steps=[PolarsConverter(), *pipeline.steps])
    if sparse.issparse(outputs):
        steps = [SparseConverter(type(outputs)), *pipeline.steps]
        return pd.DataFrame(outputs.toarray(), columns=names), replace(pipeline, steps=steps)
    frame = pd.DataFrame(np.asarray(outputs), columns=names).infer_objects()
    return frame, replace(pipeline, as_array=True)


def _encode_column(
    name: str, key: Hashable, series: pd.Series, spec: FeatureSpec, background_count: int
) -> ColumnValues:
    """Encode an output of the step, whose first `background_count` rows are the background's."""
    series, column = series.infer_objects(), Column(name, key)
    kind = series.dtype.kind
    if kind not in "biufmM" or spec.kind == "category":
        return _encode_categories(column, series, spec, background_count)
    if kind == "M":
        column = replace(column, kind="date", time_zone=series.dt.tz)
        series = (series.dt.tz_localize(None) - pd.Timestamp(0)).dt.total_seconds()
    elif kind == "m":
        column, series = replace(column, dtype=DURATION_DTYPE), series / pd.Timedelta(days=1)
    elif isinstance(series.dtype, np.dtype) and series.dtype != np.float64:
        column = replace(column, dtype=series.dtype.name, is_boolean=kind == "b")
    values = series.to_numpy(dtype=float, na_value=np.nan)
    decimals, is_binary = infer_precision(values[:background_count])
    return ColumnValues(replace(column, decimals=decimals, is_binary=is_binary), values)


def _encode_categories(
    column: Column, series: pd.Series, spec: FeatureSpec, background_count: int
) -> ColumnValues:
    is_categorical = isinstance(series.dtype, pd.CategoricalDtype)
    # The categories of an ordered dtype, as from `pandas.cut`, do not depend on the rows.
    fitted = spec.categories or (
        tuple(series.cat.categories) if is_categorical and series.cat.ordered else ()
    )
    values = series.astype(object)
    background_categories = sorted(values[:background_count].dropna().unique(), key=str)
    categories = tuple(dict.fromkeys([*fitted, *background_categories, *values.dropna().unique()]))
    codes = pd.Index(categories, dtype=object).get_indexer(values)
    column = replace(
        column,
        kind="category",
        categories=categories,
        fitted_category_count=len(fitted),
        dtype="category" if is_categorical else spec.dtype,
        missing_value=None if any(value is None for value in values[codes < 0]) else np.nan,
    )
    return ColumnValues(column, np.where(codes < 0, np.nan, codes))


def _replace_columns(
    data: ExplanationData,
    encoded: list[ColumnValues],
    row_indices: Ints | slice,
    group_specs: Sequence[str],
) -> ExplanationData:
    columns = [entry.column for entry in encoded]
    feature_matrix = np.column_stack([entry.values for entry in encoded])

    def convert_dataset(dataset: Dataset, indices: Ints | slice) -> Dataset:
        dataset = replace(dataset, columns=columns, feature_matrix=feature_matrix[indices])
        return replace(dataset, source=dataset.source and _StepColumnSource(dataset))

    background = convert_dataset(data.background, slice(len(data.background)))
    return replace(
        data,
        rows=background
        if data.rows is data.background
        else convert_dataset(data.rows, row_indices),
        background=background,
        groups=parse_groups(group_specs, columns),
    )


@dataclass(frozen=True)
class _StepColumnSource:
    """The columns of the table of `dataset`, and then its features that have other names."""

    dataset: Dataset

    def __reduce__(self) -> tuple[Any, ...]:
        # Like the table's own source, it is not sent to a worker process.
        return type(None), ()

    @property
    def _table(self) -> ColumnSource:
        assert self.dataset.source is not None
        return self.dataset.source

    @property
    def column_names(self) -> list[str]:
        return list(dict.fromkeys([*self._table.column_names, *self._feature_names]))

    @property
    def _feature_names(self) -> list[str]:
        return [column.name for column in self.dataset.columns]

    def find_column_name(self, name: str) -> str | None:
        index = self._find_feature_index(name)
        return self._table.find_column_name(name) if index is None else self._feature_names[index]

    def read_column(self, name: str, flag: str) -> ColumnValues:
        """A feature is NaN in the rows of the table that `dataset` omits."""
        dataset = self.dataset
        if (index := self._find_feature_index(name)) is None or dataset.source_indices is None:
            return self._table.read_column(name, flag)
        values = np.full(dataset.source_indices.max() + 1, np.nan)
        values[dataset.source_indices] = dataset.feature_matrix[:, index]
        return ColumnValues(dataset.columns[index], values)

    def _find_feature_index(self, name: str) -> int | None:
        is_table_column = self._table.find_column_name(name) is not None
        return None if is_table_column else find_name_index(name, self._feature_names)


def _verify_predictions(
    model: Model, data: ExplanationData, expected: Floats, step_name: str
) -> None:
    """Raise InputError unless `model` gives the whole pipeline's predictions of the rows."""
    error = InputError(
        f"--after-step: the columns that {step_name!r} outputs cannot be stored as numbers, dates "
        "and categories without changing the model's predictions. Name another step."
    )
    try:
        is_equal = match_rows(
            model.predict(data.rows.feature_matrix), expected, model.prediction_scale
        )
    except PredictionError as cause:
        raise error from cause
    if not is_equal:
        raise error
