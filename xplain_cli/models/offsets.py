"""--exposure and --offset: columns that are added to the model's margin.

They become columns of the `Model` and the `ExplanationData`, after the estimator's own, so that
methods predict with them and perturb them like any other. A column that is also an input of the
estimator keeps its index and has both effects.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from xplain_cli.data.columns import Column, Floats, Ints
from xplain_cli.exceptions import InputError
from xplain_cli.models.adapters.base import Adapter, Link, OutputSpec
from xplain_cli.models.adapters.objectives import Objective
from xplain_cli.models.capabilities import Encoding, LinearModel, Margin, TreeModel
from xplain_cli.models.composite import CompositeModel, detect_composite
from xplain_cli.models.model import Capabilities, Model
from xplain_cli.models.verification import Shortcut


@dataclass(frozen=True)
class Offset:
    """The terms added to the estimator's margins: one each for --exposure and --offset."""

    column_indices: list[int]
    columns: list[Column]
    is_exposure: list[bool]
    signs: Floats
    """For each output, the coefficient of every term: (-1, 1) for two classes, otherwise 1."""
    constant: Floats
    """For each output, minus the intercept that the terms replace."""

    def compute_terms(self, feature_matrix: Floats) -> Floats:
        """Return rows × terms."""
        indexed = zip(self.column_indices, self.columns, strict=True)
        return self.convert_to_terms(
            [column.to_model_input(feature_matrix[:, j]) for j, column in indexed]
        )

    def convert_to_terms(self, column_values: Sequence[Any]) -> Floats:
        """Return rows × terms, given the values of each term's column."""
        terms = np.column_stack([np.asarray(values, dtype=float) for values in column_values])
        with np.errstate(all="ignore"):  # a margin that is not finite is reported by the Model
            terms[:, self.is_exposure] = np.log(terms[:, self.is_exposure])
        return terms

    def add_to(self, margins: Floats, terms: Floats) -> Floats:
        """Add `terms` (rows × terms) to `margins` (rows × outputs)."""
        return margins + self.constant + terms.sum(axis=-1, keepdims=True) * self.signs


class OffsetAdapter(Adapter):
    """Takes a frame with the estimator's columns first, as its pipeline takes them."""

    decides_by_largest_score = True

    def __init__(self, model: Model, margin: Margin, offset: Offset) -> None:
        super().__init__(model.final_estimator)
        self._model, self._margin, self._offset = model, margin, offset

    def predict_scores(self, inputs: pd.DataFrame, output_spec: OutputSpec) -> Floats:
        return self._margin.link(self.predict_margin(inputs))

    def predict_margin(self, inputs: pd.DataFrame) -> Floats:
        model, offset = self._model, self._offset
        terms = offset.convert_to_terms([inputs.iloc[:, j] for j in offset.column_indices])
        estimator_inputs = model.pipeline.transform(inputs.iloc[:, : len(model.columns)].copy())
        return offset.add_to(model.predict_margin_from_inputs(estimator_inputs), terms)

    def get_custom_link(self) -> tuple[str, Link]:
        return self._margin.unit, self._margin.link

    def get_objective(self) -> Objective:
        return self._model.objective


@dataclass(kw_only=True)
class OffsetModel(Model):
    """A model whose pipeline adds `offset` to the margin of `estimator_model`."""

    estimator_model: Model
    offset: Offset

    @property
    def offset_columns(self) -> tuple[int, ...]:
        return tuple(dict.fromkeys(self.offset.column_indices))

    @property
    def without_offset(self) -> Model:
        return self.estimator_model

    @cached_property
    def capabilities(self) -> Capabilities:
        return _OffsetCapabilities(self)

    def select_estimator_columns(self, feature_matrix: Floats) -> Floats:
        return feature_matrix[:, : len(self.estimator_model.columns)]

    def append_terms(self, trees: TreeModel) -> TreeModel:
        """The estimator's `trees`, with the terms as trailing inputs that no split tests."""

        def compute_inputs(feature_matrix: Floats) -> Floats:
            tree_inputs = trees.compute_inputs(self.select_estimator_columns(feature_matrix))
            return np.hstack([tree_inputs, self.offset.compute_terms(feature_matrix)])

        source_indices = np.r_[trees.source_column_indices, self.offset.column_indices]
        return replace(trees, compute_inputs=compute_inputs, source_column_indices=source_indices)

    @property
    def dense_width(self) -> int:
        return self.estimator_model.dense_width


class _OffsetCapabilities(Capabilities):
    """Extends the estimator's shortcuts with the offset terms."""

    _model: OffsetModel

    @property
    def _estimator_capabilities(self) -> Capabilities:
        return self._model.estimator_model.capabilities

    @cached_property
    def encoding(self) -> Encoding:
        """The estimator's encoded columns, then the terms."""
        inner = self._estimator_capabilities.encoding
        offset = self._model.offset
        margin = self.margin
        assert margin is not None
        width = len(inner.source_column_indices)

        def encode(feature_matrix: Floats) -> Floats:
            encoded = inner.encode(self._model.select_estimator_columns(feature_matrix))
            return np.hstack([encoded, offset.compute_terms(feature_matrix)])

        def predict_margins(encoded: Floats) -> Floats:
            return offset.add_to(inner.predict_margin(encoded[:, :width]), encoded[:, width:])

        def predict(encoded: Floats) -> Floats:
            return self._model.to_predictions(margin.link(predict_margins(encoded)), encoded)

        def predict_class_indices(encoded: Floats, predictions: Floats | None = None) -> Ints:
            return self._model.predict_class_indices_from_inputs(
                None, predict(encoded) if predictions is None else predictions
            )

        source_indices = np.r_[inner.source_column_indices, offset.column_indices]
        return replace(
            inner,
            encode=encode,
            source_column_indices=source_indices,
            predict=predict,
            predict_class_indices=predict_class_indices,
            predict_margin=predict_margins,
        )

    @cached_property
    def linear(self) -> LinearModel | None:
        inner, offset = self._estimator_capabilities.linear, self._model.offset
        if inner is None:
            return None

        def compute_inputs(feature_matrix: Floats) -> Any:
            blocks = [
                inner.compute_inputs(self._model.select_estimator_columns(feature_matrix)),
                offset.compute_terms(feature_matrix),
            ]
            return sparse.hstack(blocks, "csr") if sparse.issparse(blocks[0]) else np.hstack(blocks)

        return LinearModel(
            compute_inputs=compute_inputs,
            coefficients=np.vstack([inner.coefficients, *[offset.signs] * len(offset.columns)]),
            intercept=inner.intercept + offset.constant,
            source_column_indices=np.r_[inner.source_column_indices, offset.column_indices],
        )

    @cached_property
    def composite(self) -> CompositeModel | None:
        """The estimator's trees, and the sum of the terms as a linear margin."""
        trees, offset, margin = self._estimator_capabilities.trees, self._model.offset, self.margin
        if trees is None or margin is None:
            return detect_composite(self._get_parts())
        term_count = len(offset.columns)

        def compute_inputs(feature_matrix: Floats) -> Floats:
            tree_inputs = trees.compute_inputs(self._model.select_estimator_columns(feature_matrix))
            return np.hstack([offset.compute_terms(feature_matrix), tree_inputs])

        return CompositeModel(
            compute_inputs=compute_inputs,
            source_column_indices=np.r_[offset.column_indices, trees.source_column_indices],
            forests=[
                forest._replace(column=forest.column + np.int32(term_count))
                for forest in trees.forests
            ],
            coefficients=np.ones((term_count, 1)),
            intercept=np.zeros(1),
            link=lambda margins: margin.link(offset.add_to(margins[:, :-1], margins[:, -1:])),
            scales=np.full(len(trees.forests) + 1, trees.scale),
        )

    def drop_shortcut(self, shortcut: Shortcut) -> None:
        if shortcut == "margin":
            raise build_margin_error("--exposure or --offset")
        self._estimator_capabilities.drop_shortcut(shortcut)
        vars(self).pop("encoding", None)
        vars(self).pop("linear", None)
        self.affine_layer = self.composite = None


def build_margin_error(flag: str) -> InputError:
    """Build the error for applying `flag`, --exposure or --offset, to a model without a margin."""
    return InputError(
        f"{flag} is added to the model's margin, and this model has no margin from which its "
        "prediction follows. It applies to boosters and to linear models. Leave it out."
    )
