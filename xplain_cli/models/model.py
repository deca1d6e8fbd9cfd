"""`Model`, which the methods explain: predictions, capabilities and diagnostics."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.diagnostics import Diagnostics
from xplain_cli.models import capability_detection as detection
from xplain_cli.models.adapters.base import AffineLayer, LinearWeights, NativeShap
from xplain_cli.models.base import BaseModel
from xplain_cli.models.capabilities import Encoding, LinearModel, Margin, TreeModel
from xplain_cli.models.composite import CompositeModel, ModelParts, detect_composite
from xplain_cli.models.derived import DerivedModel, detect_derived_model
from xplain_cli.models.fitted_terms import TermTables
from xplain_cli.models.neighbors import NeighborModel, detect_neighbor_model
from xplain_cli.models.pipelines.decomposition import decompose_pipeline
from xplain_cli.models.verification import Shortcut, is_close_to, verify_shortcut
from xplain_cli.trees.forest import TreeEnsemble, UnsupportedTreeError

_SHORTCUT_DESCRIPTIONS: dict[Shortcut, str] = {
    "margin": "its margin and link function",
    "trees": "its trees",
    "native_shap": "its library's SHAP values",
    "linear": "its coefficients",
    "weighted_ensemble": "its members",
    "affine_layer": "its first layer",
    "encoding": "rows that were transformed in advance",
    "composite": "the margins of its trees and linear models",
    "derived": "its derived columns",
    "term_tables": "its terms",
    "neighbors": "its training rows",
}
_DEPENDENT_SHORTCUTS: dict[Shortcut, tuple[Shortcut, ...]] = {
    "margin": (
        "trees",
        "native_shap",
        "linear",
        "affine_layer",
        "composite",
        "derived",
        "term_tables",
    ),
    "encoding": ("linear", "affine_layer", "neighbors", "composite"),
    "trees": ("composite",),
    "linear": ("composite",),
    "weighted_ensemble": ("composite",),
}


@dataclass
class Model(BaseModel):
    """A `BaseModel` with its lazily detected capabilities, and the diagnostics of its run."""

    diagnostics: Diagnostics = field(default_factory=Diagnostics)

    @cached_property
    def capabilities(self) -> Capabilities:
        return Capabilities(self)

    @property
    def offset_columns(self) -> tuple[int, ...]:
        """The indices of the --exposure and --offset columns."""
        return ()

    @property
    def without_offset(self) -> Model:
        """The model without --exposure and --offset. It takes this model's leading columns."""
        return self


@dataclass(frozen=True)
class WeightedEnsemble:
    """A prediction that is a weighted sum of the predictions of tree or linear models."""

    members: Sequence[Model]
    weights: Sequence[Floats]
    """For each member, its outputs × the ensemble's outputs."""
    offset: Floats


class Capabilities:
    """The structure of a model beyond `predict`. An unavailable capability is None.

    Each is detected on first use and cached. Each `Shortcut` is verified against the model.
    """

    def __init__(self, model: Model) -> None:
        self._model, self._adapter = model, model.pipeline.final_adapter

    @cached_property
    def source_column_indices(self) -> Ints | None:
        """For each column of `model.transform`, its source column; None if columns are mixed."""
        return detection.find_source_column_indices(self._model)

    @cached_property
    def encoding(self) -> Encoding:
        return detection.detect_encoding(self._model, self.source_column_indices)

    @cached_property
    def margin(self) -> Margin | None:
        return detection.detect_margin(self._model)

    @cached_property
    def trees(self) -> TreeModel | None:
        """Implies a `margin`. If the model's trees are unsupported, a note gives the reason."""
        try:
            if (ensemble := detection.read_ensemble(self._adapter)) is None:
                return None
            source_indices = self.source_column_indices
            return detection.build_tree_model(self._model, ensemble, source_indices, self.margin)
        except UnsupportedTreeError as reason:
            self._model.diagnostics.notes.append(
                f"The model's trees were not read directly, because {reason}."
            )
            return None

    @cached_property
    def linear(self) -> LinearModel | None:
        model, weights = self._model, self.get_linear_weights()
        if weights is None or self.margin is None:
            return None
        if self.source_column_indices is None:
            linear = detection.compose_affine_steps(self.encoding)
        else:
            linear = detection.build_linear_model(model, weights, self.source_column_indices)
        return linear if linear and detection.matches_margin(model, linear, self.margin) else None

    @cached_property
    def affine_layer(self) -> AffineLayer | None:
        """Maps the rows of `encoding` to predictions, accurately enough even in float32."""
        encoding, linear = self.encoding, self.linear
        margin = self.margin if linear else None
        return detection.detect_affine_layer(self._model, encoding, linear, margin)

    @cached_property
    def neighbors(self) -> NeighborModel | None:
        """Maps the rows of `encoding` to predictions. Its user must verify it."""
        return detect_neighbor_model(self._model, self.encoding)

    @cached_property
    def term_tables(self) -> TermTables | None:
        """Implies a `margin` and `source_column_indices`."""
        tables = self._adapter.read_term_tables()
        return tables if tables and self.margin and self.source_column_indices is not None else None

    @cached_property
    def native_shap(self) -> NativeShap | None:
        return self._adapter.get_native_shap()

    @cached_property
    def members(self) -> Sequence[Model]:
        """A meta-estimator's nested estimators, each after the steps of the pipeline."""
        return [self._build_member(estimator) for estimator in self._adapter.get_members()]

    @cached_property
    def composite(self) -> CompositeModel | None:
        return detect_composite(self._get_parts())

    @cached_property
    def derived(self) -> DerivedModel | None:
        """In place of `trees` or `linear`, if inputs depend on a few columns each."""
        if self.margin is None or self.source_column_indices is not None:
            return None
        return detect_derived_model(self._model, self.margin)

    @cached_property
    def weighted_ensemble(self) -> WeightedEnsemble | None:
        model, weights = self._model, self._adapter.get_member_weights()
        if weights is None:
            return None
        members = self.members
        for member in members:
            margin = member.capabilities.margin
            if margin is None or margin.unit != model.unit:
                return None
            if not (member.capabilities.linear or member.capabilities.trees):
                return None
        stacked = np.hstack([member.predict(model.validation_rows) for member in members])
        if stacked.shape[1] != len(weights.coefficients):
            return None
        actual = stacked @ weights.coefficients + weights.intercept
        if not is_close_to(actual, model.validation_predictions):
            return None
        member_weights = np.split(weights.coefficients, len(members))
        return WeightedEnsemble(members, member_weights, weights.intercept)

    def get_linear_weights(self) -> LinearWeights | None:
        """Return the final estimator's own coefficients, without verification."""
        return self._adapter.get_linear_weights()

    def read_ensemble(self) -> TreeEnsemble | None:
        """Convert the final estimator's own trees, without verification."""
        return self._adapter.read_ensemble()

    def get_native_importances(self) -> Floats | None:
        """Return the library's own importance of each column of `model.transform`."""
        return self._adapter.get_native_importances()

    def predict_verified_margins(self, feature_matrix: Floats, predictions: Floats) -> Floats:
        """Return rows × outputs of margins, after checking that their link gives `predictions`."""
        assert self.margin is not None
        margins = self.margin.predict(feature_matrix)
        verify_shortcut(self._model, "margin", self.margin.link(margins), predictions)
        return margins

    def drop_shortcut(self, shortcut: Shortcut) -> None:
        """Disable `shortcut` and those that depend on it, after a `ShortcutMismatch`."""
        for name in (shortcut, *_DEPENDENT_SHORTCUTS.get(shortcut, ())):
            setattr(self, name, None)
        if shortcut == "encoding":
            self.encoding = detection.build_identity_encoding(self._model)
        self._model.diagnostics.notes.append(
            "On some rows, the model's own prediction differs from the one computed from "
            f"{_SHORTCUT_DESCRIPTIONS[shortcut]}, so a slower method was used."
        )

    def _get_parts(self) -> ModelParts:
        return ModelParts(
            self._model,
            self.trees or self.linear,
            self.margin,
            lambda: (member.capabilities._get_parts() for member in self.members),
        )

    def _build_member(self, estimator: Any) -> Model:
        """Return the model with its final estimator replaced by the nested `estimator`."""
        model, inner = self._model, decompose_pipeline(estimator)
        steps = [*model.pipeline.steps, *inner.steps]
        pipeline = replace(inner, steps=steps, as_array=model.pipeline.as_array)
        inputs = model.apply_steps(inner.steps, model.transform(model.validation_rows))
        member = replace(model, pipeline=pipeline, threshold=None, diagnostics=Diagnostics())
        if steps:  # each call to a pipeline can take 10 ms
            member.validation_inputs = deepcopy(inputs)
        member.output_spec = pipeline.final_adapter.infer_output_spec(inputs)
        if not inner.steps:
            member.capabilities.source_column_indices = self.source_column_indices
        return member
