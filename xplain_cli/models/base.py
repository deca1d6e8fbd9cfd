"""Prediction and decisions for a feature matrix, through a decomposed pipeline."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from xplain_cli import parallel
from xplain_cli.data.columns import Column, Floats, Ints, Label, to_frame
from xplain_cli.exceptions import InputError, PredictionError, format_list, translate_exceptions
from xplain_cli.models.adapters.base import OutputSpec, Task
from xplain_cli.models.adapters.objectives import Objective
from xplain_cli.models.pipelines.decomposition import DecomposedPipeline, apply_steps
from xplain_cli.models.pipelines.objectives import resolve_objective

_MAX_VALUES_PER_CALL = 400_000
_MIN_CHUNK_SIZE = 256
_MAX_CACHED_VALUES = 20_000


@dataclass
class BaseModel:
    """A fitted model bound to columns. It maps a feature matrix (rows × columns) to outputs.

    The `*_from_inputs` methods take the output of `transform` instead.
    """

    loaded_object: Any
    """The complete object that was loaded."""
    pipeline: DecomposedPipeline
    output_spec: OutputSpec
    columns: Sequence[Column]
    validation_rows: Floats
    """A few varied rows on which shortcuts are compared with the model's own predictions."""
    background: Floats
    threshold: float | None = None
    explained_rows: Floats | None = None
    """The rows on which the source columns of a custom pipeline step are verified."""

    @property
    def task(self) -> Task:
        return self.output_spec.task

    @property
    def unit(self) -> str:
        return self.output_spec.unit

    @property
    def classes(self) -> tuple[Label, ...]:
        return self.output_spec.classes

    @property
    def final_estimator(self) -> Any:
        """The estimator after the pipeline's transformers."""
        return self.pipeline.final_adapter.estimator

    @cached_property
    def objective(self) -> Objective:
        """The training loss. For a classifier it may be `unknown`; see `output_spec`."""
        return resolve_objective(self.pipeline)

    @cached_property
    def score_dtype(self) -> np.dtype:
        """The dtype of the estimator's own scores, which `predict` converts to float64."""
        inputs = self.transform(self.validation_rows[:1])
        scores = self.pipeline.final_adapter.predict_scores(inputs, self.output_spec)
        return np.asarray(scores).dtype

    @property
    def has_decision_wrapper(self) -> bool:
        """Whether a wrapper such as FixedThresholdClassifier converts the scores to decisions."""
        return self.pipeline.decision_adapter is not self.pipeline.final_adapter

    @cached_property
    def labels(self) -> tuple[Label | None, ...]:
        """For each prediction column: its class, its name or index among several, or None."""
        if self.task == "classification":
            return self.classes
        if self.output_spec.output_names:
            return self.output_spec.output_names
        output_count = self.validation_predictions.shape[1]
        return (None,) if output_count == 1 else tuple(range(output_count))

    def predict(self, feature_matrix: Floats) -> Floats:
        """Return rows × outputs, in `unit`. A classifier has a column for every class."""
        return self.apply_in_chunks(
            lambda rows: self.predict_from_inputs(self.transform(rows)), feature_matrix
        )

    def predict_class_indices(
        self, feature_matrix: Floats, predictions: Floats | None = None
    ) -> Ints:
        """Return each row's decision as an index into `classes`. `predictions` may save a call.

        For a multi-label classifier, return rows × labels: 1 where the label is assigned, else 0.
        """
        if predictions is not None and self.decides_from_scores:
            return self.predict_class_indices_from_inputs(None, predictions)
        return self.apply_in_chunks(
            lambda rows: self.predict_class_indices_from_inputs(self.transform(rows), None),
            feature_matrix,
        )

    def predict_decisions(self, feature_matrix: Floats, predictions: Floats) -> list[Any]:
        """Return each row's `decision`: a class, 0 or 1 per label, or a regressor's values."""
        if self.output_spec.is_multi_label:
            return self.predict_class_indices(feature_matrix, predictions).tolist()
        if self.task == "regression":
            return (predictions[:, 0] if len(self.labels) == 1 else predictions).tolist()
        class_indices = self.predict_class_indices(feature_matrix, predictions)
        return list(map(self.classes.__getitem__, class_indices.tolist()))

    @cached_property
    def prediction_scale(self) -> float:
        """A large but typical |prediction|, which bounds the rounding in predictions near zero."""
        return float(np.quantile(np.abs(self.validation_predictions).max(axis=1), 0.9))

    def transform(self, feature_matrix: Floats) -> Any:
        """Return the final estimator's inputs: a frame, an array or a sparse matrix."""
        is_cacheable = self.pipeline.steps and feature_matrix.size <= _MAX_CACHED_VALUES
        if is_cacheable and feature_matrix is self.validation_rows:
            return deepcopy(self.validation_inputs)  # an estimator may modify its input
        return self._run_transformers(feature_matrix)

    @cached_property
    def validation_inputs(self) -> Any:
        """Cached because each capability check needs them, and a pipeline call can take 10 ms."""
        return self._run_transformers(self.validation_rows)

    @cached_property
    def validation_predictions(self) -> Floats:
        """Rows × outputs of `validation_rows`. Callers must not modify them."""
        return self.predict_from_inputs(self.transform(self.validation_rows))

    def _run_transformers(self, feature_matrix: Floats) -> Any:
        with translate_prediction_errors():
            return self.pipeline.transform(to_frame(feature_matrix, self.columns))

    def apply_steps(self, steps: Sequence[Any], inputs: Any) -> Any:
        """Apply the transformers `steps` to `inputs`."""
        with translate_prediction_errors():
            return apply_steps(steps, inputs)

    def predict_from_inputs(self, inputs: Any) -> Floats:
        with translate_prediction_errors():
            return self.to_predictions(
                self.pipeline.final_adapter.predict_scores(inputs, self.output_spec), inputs
            )

    def to_predictions(self, scores: Any, inputs: Any) -> Floats:
        """Convert an adapter's `scores` for `inputs` to rows × outputs."""
        return self._to_output_matrix(scores, inputs, total=float(self.unit == "probability"))

    def predict_margin_from_inputs(self, inputs: Any) -> Floats:
        with translate_prediction_errors():
            return self.to_margins(self.pipeline.final_adapter.predict_margin(inputs), inputs)

    def to_margins(self, margins: Any, inputs: Any) -> Floats:
        """Convert an adapter's `margins` for `inputs` to rows × outputs."""
        with translate_prediction_errors():
            return self._to_output_matrix(margins, inputs, total=0.0)

    def predict_class_indices_from_inputs(self, inputs: Any, predictions: Floats | None) -> Ints:
        """Return the decisions. If `decides_from_scores`, either argument may be None."""
        if self.decides_from_scores:
            scores = self.predict_from_inputs(inputs) if predictions is None else predictions
            if (label_threshold := self.output_spec.label_threshold) is not None:
                return (scores > label_threshold).astype(np.intp)
            if self.threshold is None:
                return scores.argmax(axis=1)
            return (scores[:, -1] >= self.threshold).astype(np.intp)
        with translate_prediction_errors():
            if self.output_spec.is_multi_label:
                return self.pipeline.decision_adapter.predict_labels(inputs).astype(np.intp)
            labels = self.pipeline.decision_adapter.predict_classes(inputs)
        class_indices = pd.Index(self.classes).get_indexer(labels)
        if (class_indices < 0).any():
            raise InputError(
                f"The model predicted {format_list(labels[class_indices < 0][:1].tolist())}, "
                f"which is not among its classes ({format_list(self.classes)}). List them all "
                "in its classes_."
            )
        return class_indices

    def apply_in_chunks(self, function: Callable[[Floats], Any], rows: Floats) -> Any:
        """Apply `function` to memory-bounded chunks of `rows` in parallel, and concatenate."""
        chunk_size = _MIN_CHUNK_SIZE
        if len(rows) > chunk_size:  # `dense_width` costs a call to the pipeline
            width = max(rows.shape[1], self.dense_width)
            chunk_size = max(chunk_size, _MAX_VALUES_PER_CALL // width)
        chunk_size = parallel.limit_chunk_size_for_progress(len(rows), chunk_size)
        if len(rows) <= chunk_size:
            return function(rows)
        chunks = parallel.map_in_threads(
            lambda row_slice: function(rows[row_slice]), len(rows), chunk_size
        )
        return np.concatenate(chunks)

    @cached_property
    def dense_width(self) -> int:
        """The mean number of values stored for a transformed row."""
        example = self.transform(self.validation_rows)
        value_count = example.nnz if sparse.issparse(example) else np.size(example)
        return value_count // len(self.validation_rows)

    @property
    def decides_from_scores(self) -> bool:
        """Whether the predictions determine the decisions, without a call to `predict`."""
        is_classifier = self.task == "classification" or self.output_spec.is_multi_label
        uses_argmax = is_classifier and self.pipeline.decision_adapter.decides_by_largest_score
        return uses_argmax or self.threshold is not None

    def _to_output_matrix(self, values: Any, inputs: Any, total: float) -> Floats:
        """Validate `values` and add a binary model's first column, so that rows sum to `total`."""
        matrix = np.asarray(values, dtype=np.float64).reshape(np.shape(inputs)[0], -1)
        if not np.isfinite(matrix).all():
            raise PredictionError(
                "The model's prediction is NaN or infinite for some rows. Check the data for "
                "missing or extreme values that the model cannot take."
            )
        if self.task == "classification" and matrix.shape[1] == 1 and len(self.classes) == 2:
            return np.hstack([total - matrix, matrix])
        return matrix


def translate_prediction_errors() -> AbstractContextManager[None]:
    """Return a context that converts an estimator's exceptions to `PredictionError`."""
    return translate_exceptions(
        "The model fails on these rows",
        "Check that the file holds the columns, categories and missing values that the model "
        "was trained on.",
        PredictionError,
    )
