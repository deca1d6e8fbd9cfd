"""Parsing the tables under one interpretation, and running trial predictions on the result."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec

import numpy as np

from xplain_cli.data.columns import DURATION_DTYPE, Column, Floats, InputSignature, to_frame
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.data.options import DataOptions
from xplain_cli.data.selection import make_even_indices
from xplain_cli.diagnostics import Diagnostics
from xplain_cli.exceptions import InputError, PredictionError
from xplain_cli.io.models import versions
from xplain_cli.io.models.loading import LoadedModel
from xplain_cli.io.tables.loading import (
    ParsedTables,
    TableSources,
    make_explanation_data,
    parse_tables,
)
from xplain_cli.io.tables.parsing import TimeParsing
from xplain_cli.models import failure_diagnostics
from xplain_cli.models.base import translate_prediction_errors
from xplain_cli.models.model import Model
from xplain_cli.models.pipelines.decomposition import (
    DecomposedPipeline,
    PolarsConverter,
    decompose_pipeline,
    has_opaque_code,
)
from xplain_cli.models.pipelines.lineage import infer_signature

_VALIDATION_ROW_COUNT = 128
_CLASS_DISCOVERY_ROW_COUNT = 20_000


@dataclass(frozen=True)
class InputPlan:
    """One way of reading the tables for a model."""

    loaded_model: LoadedModel
    tables: TableSources
    options: DataOptions
    pipeline: DecomposedPipeline
    signature: InputSignature
    """What the model itself reveals about its inputs."""
    is_opaque: bool
    """The model runs code whose handling of types and rows is unknown."""
    feature_names: tuple[Hashable, ...] | None = None
    """The columns, in order, of a model that stores no names. None takes them by position."""
    max_validation_rows: int | None = None
    """Limits the trial predictions of a model for which each row is expensive."""

    def parse_tables(self, times: TimeParsing = "dates") -> ParsedTables:
        signature = replace(self.signature, names=self.signature.names or self.feature_names)
        return parse_tables(self.tables, signature, self.options, times)

    @property
    def pipeline_variants(self) -> list[DecomposedPipeline]:
        """The pipeline for each input type that the model may take, likeliest first."""
        # A model that knows its number of columns but not their names was fitted on an array.
        prefers_array = self.signature.inputs is not None
        as_array_options = [False] if self.signature.names else [prefers_array, not prefers_array]
        pipelines = [replace(self.pipeline, as_array=as_array) for as_array in as_array_options]
        if self.is_opaque and find_spec("polars"):
            pipelines.append(
                replace(self.pipeline, steps=[PolarsConverter(), *self.pipeline.steps])
            )
        return pipelines


@dataclass(frozen=True)
class InputCandidate:
    """A plan under which the model predicts."""

    plan: InputPlan
    parsed: ParsedTables
    model: Model


def make_plan(loaded_model: LoadedModel, tables: TableSources, options: DataOptions) -> InputPlan:
    """Build the initial plan from what the model reveals about its inputs."""
    with report_version_mismatches(loaded_model):
        pipeline = decompose_pipeline(loaded_model.estimator)
        signature = infer_signature(pipeline)
        return InputPlan(
            loaded_model,
            tables,
            options,
            pipeline,
            signature,
            has_opaque_code(loaded_model.estimator),
        )


def build_candidate(plan: InputPlan) -> InputCandidate:
    """Parse the tables and build a model that predicts them.

    Date-like strings are tried as dates, as text and as durations, until the model accepts them.
    """
    parsed = plan.parse_tables()
    try:
        model = _build_working_model(plan, parsed)
    except InputError as error:
        candidate = _retry_time_parsing(plan, parsed)
        if candidate is None:
            errors = parsed.ambiguities.date_errors
            raise (InputError(errors[0]) if errors else error) from error.__cause__
        parsed, model = candidate.parsed, candidate.model
    if parsed.ambiguities.date_errors:
        raise InputError(parsed.ambiguities.date_errors[0])
    return InputCandidate(plan, parsed, model)


def _retry_time_parsing(plan: InputPlan, parsed: ParsedTables) -> InputCandidate | None:
    retries = []
    if plan.is_opaque and any(
        column.kind == "category" and not column.fitted_category_count for column in parsed.columns
    ):
        with_durations = plan.parse_tables("dates and durations")
        if any(column.dtype == DURATION_DTYPE for column in with_durations.columns):
            retries.append(with_durations)
    if any(column.kind == "date" for column in parsed.columns):
        retries.insert(0, plan.parse_tables("none"))
    for retry in retries:
        try:
            return InputCandidate(plan, retry, _build_working_model(plan, retry))
        except InputError:
            continue
    return None


def _build_working_model(plan: InputPlan, parsed: ParsedTables) -> Model:
    data = make_explanation_data(parsed, None, plan.options)
    validation_rows = select_validation_rows(data)[: plan.max_validation_rows]
    # An estimator that does not list its classes reveals them only by predicting them.
    estimator = plan.pipeline.final_adapter.estimator
    has_classes = hasattr(estimator, "get_params") or hasattr(estimator, "classes_")
    columns, background = parsed.columns, parsed.background
    discovery_rows = None if has_classes else background[:_CLASS_DISCOVERY_ROW_COUNT]
    failures = []
    with report_version_mismatches(plan.loaded_model):
        for pipeline in plan.pipeline_variants:
            try:
                return build_model(
                    plan, pipeline, columns, background, validation_rows, discovery_rows
                )
            except PredictionError as failure:
                failures.append(failure)
        retry = partial(build_model, plan, plan.pipeline_variants[0], columns, background)
        error = failure_diagnostics.locate_failure(failures[0], retry, data)
        ambiguities = parsed.ambiguities
        causes = [*ambiguities.mostly_numeric.values(), *ambiguities.serial_dates.values()]
        raise InputError(" ".join([*causes[:1], str(error)])) from failures[0]


def build_model(
    plan: InputPlan,
    pipeline: DecomposedPipeline,
    columns: Sequence[Column],
    background: Floats,
    validation_rows: Floats,
    class_discovery_rows: Floats | None = None,
) -> Model:
    """Build a Model, raising PredictionError unless it predicts `validation_rows`.

    `class_discovery_rows` are further rows that may reveal more classes. All three arrays have
    shape (rows, len(columns)).
    """
    rows = validation_rows
    if len(rows) == len(columns):
        # A text vectorizer outputs a row for each column name of a frame: the counts must differ.
        rows = np.vstack([rows, rows[:1]])
    adapter = pipeline.final_adapter
    with translate_prediction_errors():
        inputs = pipeline.transform(to_frame(rows, columns))
        output_spec = adapter.infer_output_spec(deepcopy(inputs))  # `predict` may modify them
        if output_spec.task == "classification" and class_discovery_rows is not None:
            frame = to_frame(np.vstack([validation_rows, class_discovery_rows]), columns)
            output_spec = adapter.infer_output_spec(pipeline.transform(frame))
    model = Model(
        loaded_object=plan.loaded_model.estimator,
        pipeline=pipeline,
        output_spec=output_spec,
        columns=columns,
        validation_rows=validation_rows,
        background=background,
        diagnostics=Diagnostics.from_sources(plan.loaded_model),
    )
    predictions = model.predict_from_inputs(deepcopy(inputs))
    if (count := len(predictions)) != len(rows):
        raise InputError(
            f"The model gives {count} predictions for {len(rows)} rows. If it reads a list of "
            "texts, explain it with `xplain lime --text COLUMN`."
        )
    if rows is validation_rows:
        model.validation_inputs, model.validation_predictions = inputs, predictions
    return model


def select_validation_rows(data: ExplanationData) -> Floats:
    """Select evenly spaced rows, plus one for each kind of unusual value in each column.

    The result has shape (rows, columns). Without --background it does not depend on which rows are
    explained.
    """
    samples = []
    tables = [data.rows, data.background] if data.has_explicit_background else [data.background]
    for feature_matrix in (table.feature_matrix for table in tables):
        even_indices = make_even_indices(len(feature_matrix), _VALIDATION_ROW_COUNT // len(tables))
        # One pass in memory order rules out most columns.
        is_finite = np.isfinite(np.einsum("ij->j", feature_matrix))
        unusual_indices = [
            mask.argmax()
            for index, column in enumerate(data.columns)
            if column.kind != "number" or not is_finite[index]
            for mask in failure_diagnostics.find_unusual_values(column, feature_matrix[:, index])
        ]
        samples.append(feature_matrix[np.unique([*even_indices, *unusual_indices])])
    return np.vstack(samples)


def predict_trial(
    model: Model, feature_matrix: Floats, replaced_columns: dict[int, Column] | None = None
) -> Floats | None:
    """Predict (rows, outputs) in one call, with `replaced_columns` redefined; None on failure."""
    columns = [
        (replaced_columns or {}).get(index, column) for index, column in enumerate(model.columns)
    ]
    try:
        with translate_prediction_errors():
            predictions = model.predict_from_inputs(
                model.pipeline.transform(to_frame(feature_matrix, columns))
            )
    except InputError:
        return None
    return predictions if len(predictions) == len(feature_matrix) else None


@contextmanager
def report_version_mismatches(loaded_model: LoadedModel) -> Iterator[None]:
    """Add the library version mismatches, their likeliest cause, to the model's errors."""
    try:
        yield
    except (InputError, AttributeError, LookupError, TypeError) as error:
        if not loaded_model.version_mismatches:
            raise
        cause = error if isinstance(error, InputError) else f"The model does not work ({error!r})."
        raise InputError(
            f"{cause} {versions.build_version_hint(loaded_model.version_mismatches)}"
        ) from error
