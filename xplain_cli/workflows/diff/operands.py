"""The operands of a comparison: each is a model with its data, or a SHAP result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from msgspec import UNSET

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.data.dataset import MIN_DEFAULT_BACKGROUND_ROWS, ExplanationData, RowId
from xplain_cli.diagnostics import Diagnostics
from xplain_cli.exceptions import InputError
from xplain_cli.methods.fallback import run_with_fallback
from xplain_cli.methods.registry import load_method
from xplain_cli.methods.shap.options import ShapOptions
from xplain_cli.methods.shap.result import ShapResult
from xplain_cli.methods.shap.validation import build_precision_warnings
from xplain_cli.models.adapters.base import Task
from xplain_cli.models.model import Model
from xplain_cli.results.column_profile import ColumnProfile, build_column_profiles
from xplain_cli.results.summary import format_count
from xplain_cli.shapley.explainer import validate_background
from xplain_cli.workflows.diff.attributions import Attributions, get_result_labels
from xplain_cli.workflows.diff.options import FlipOptions

type OperandTask = Task | Literal["multi-label classification"]

_ANOMALY_UNITS = ("anomaly_score", "path_length")
_CLASSIFIER_UNITS = ("probability", "log_odds", "decision_score", "indicator")


@dataclass(frozen=True)
class Provenance:
    """What determines whether two operands have the same rows and the same background."""

    model_sha256: str | None
    data_sha256: str | None
    background_key: tuple[str | None, str | None]
    """The SHA-256 of the background, or of the model under tree covers; and the --weight column."""
    uses_tree_covers: bool
    id_column: str | None
    has_all_rows: bool
    has_named_rows: bool
    """Whether --rows or --ids selected the rows."""

    def has_same_background(self, other: Provenance) -> bool:
        """Return whether both operands are known to have one background and --weight column."""
        return self.background_key[0] is not None and self.background_key == other.background_key


@dataclass
class ModelOperand:
    """A model with its data. SHAP values are computed on demand, once for each unit."""

    model: Model
    data: ExplanationData
    provenance: Provenance
    _attributions_by_unit: dict[str, Attributions] = field(default_factory=dict)
    _results: list[ShapResult] = field(default_factory=list)

    @classmethod
    def from_model(
        cls,
        model: Model,
        data: ExplanationData,
        options: Mapping[str, Any],
        sha256: Mapping[str, str],
    ) -> ModelOperand:
        """Drop the rows of weight 0. `options` and `sha256` are as in a result's `run`."""
        rows = data.rows.drop_zero_weight_rows()
        background = data.background.drop_zero_weight_rows()
        data = replace(data, rows=rows, background=background)
        return cls(model, data, make_provenance(options, sha256, uses_tree_covers=False))

    @property
    def diagnostics(self) -> Diagnostics:
        return Diagnostics.from_sources(self.data, self.model.diagnostics, *self._results)

    @property
    def task(self) -> OperandTask:
        is_multi_label = self.model.output_spec.is_multi_label
        return "multi-label classification" if is_multi_label else self.model.task

    @property
    def weights(self) -> Floats | None:
        return self.data.rows.weights

    @cached_property
    def ids(self) -> list[RowId]:
        return self.data.rows.ids.tolist()

    @cached_property
    def decisions(self) -> list[Any]:
        model, feature_matrix = self.model, self.data.rows.feature_matrix
        return run_with_fallback(
            model,
            self.data,
            lambda: model.predict_decisions(feature_matrix, model.predict(feature_matrix)),
        )

    @property
    def column_profiles(self) -> list[ColumnProfile]:
        return build_column_profiles(self.data.rows)

    @cached_property
    def unmeasured_features(self) -> list[str]:
        return self.data.find_unmeasured_features()

    @property
    def units(self) -> list[str]:
        """The units in which the model can be explained, cheapest first."""
        margin = self.model.capabilities.margin
        margin_units = [margin.unit] if margin else []
        return [*margin_units, self.model.unit, *["indicator"] * (self.task == "classification")]

    def get_attributions(self, unit: str, options: FlipOptions) -> Attributions:
        """Return the values of every class of a multi-class model, or one of a binary model."""
        if unit not in self._attributions_by_unit:
            validate_background(self.data)
            is_native_unit = unit in (self.units[0], self.model.unit)
            shap_options = ShapOptions(
                seed=options.seed,
                class_=options.class_,
                unit="auto" if unit == self.units[0] else "prediction",
                precision=options.precision,
            )
            data = replace(self.data, has_explicit_background=True)
            result = load_method("shap").run(
                self.model if is_native_unit else _DecisionIndicatorModel.from_model(self.model),
                data,
                shap_options,
            )
            assert isinstance(result, ShapResult)
            result.unmeasured_features = self.unmeasured_features
            # That warning concerns single rows, whereas the means have their own error bounds.
            precision_warnings = build_precision_warnings(
                result.imprecise_rows, shap_options.precision
            )
            result.warnings = [
                warning for warning in result.warnings if warning not in precision_warnings
            ]
            result.notes = [note for note in result.notes if note not in precision_warnings]
            result.notes += [
                f"The SHAP values of {format_count(result.imprecise_rows, 'row')} have a standard "
                f"error above {100 * shap_options.precision:g}% of their largest."
            ] * len(precision_warnings)
            self._results.append(result)
            self._attributions_by_unit[unit] = Attributions.from_result(result, self.weights)
        return self._attributions_by_unit[unit]


class _DecisionIndicatorModel(Model):
    """Predicts a classifier's one-hot decisions, a unit that any two classifiers share."""

    inner: Model

    @classmethod
    def from_model(cls, inner: Model) -> _DecisionIndicatorModel:
        outputs = replace(inner.output_spec, unit="indicator")
        model = cls(
            inner.loaded_object,
            inner.pipeline,
            outputs,
            inner.columns,
            inner.validation_rows,
            inner.background,
        )
        model.inner = inner
        model.capabilities.margin = model.capabilities.weighted_ensemble = None
        model.capabilities.composite = None
        return model

    def predict_from_inputs(self, inputs: Any) -> Floats:
        return np.eye(len(self.classes))[self.inner.predict_class_indices_from_inputs(inputs, None)]

    def predict_class_indices_from_inputs(self, inputs: Any, predictions: Floats | None) -> Ints:
        indicators = self.predict_from_inputs(inputs) if predictions is None else predictions
        return indicators.argmax(axis=1)


class ResultOperand:
    """A SHAP result, with the attributes of `ModelOperand` that a comparison needs."""

    decisions: list[Any]

    def __init__(self, result: ShapResult) -> None:
        first_entries = self._read_common_fields(result, result.reference == "tree_covers")
        assert result.run is not None
        self.column_profiles = result.column_profiles
        row_count = result.background_rows
        has_default_background = row_count is not None and "background" not in result.run.sha256
        if has_default_background and (row_count or 0) < MIN_DEFAULT_BACKGROUND_ROWS:
            self.diagnostics.warnings.append(
                f"The saved result's background is its own {format_count(row_count or 0, 'row')}, "
                "too few to measure shares. Save it again with --background FILE."
            )
        self.weights: Floats | None = None
        if first_entries[0].weight is not UNSET:
            self.weights = np.array([row.weight for row in first_entries])
        has_outputs = isinstance(first_entries[0].decision, list)
        self.task: OperandTask = "classification"
        if result.explains.unit in _ANOMALY_UNITS:
            self.task = "anomaly"
        elif has_outputs and result.explains.unit in _CLASSIFIER_UNITS:
            self.task = "multi-label classification"
            # Release 0.1.0 stored each label's probability as its decision.
            self.decisions = (np.array(self.decisions) > 0.5).astype(int).tolist()
        elif first_entries[0].class_ is None or has_outputs:
            self.task = "regression"

    def _read_common_fields(self, result: Any, uses_tree_covers: bool) -> Sequence[Any]:
        """Set the attributes that any saved explanation has, and return each row's first entry."""
        if result.run is None or not result.rows:
            raise InputError(
                "The saved result has no rows, or no record of its run. Save it again."
            )
        self.result: ShapResult = result
        self.units = [self.result.explains.unit]
        self.provenance = make_provenance(result.run.options, result.run.sha256, uses_tree_covers)
        # The run that saved the result has printed its warnings.
        self.diagnostics = Diagnostics([], [*result.warnings, *result.notes], result.resolutions)
        self.entries_per_row = len(result.rows) // result.count_input_rows()
        first_entries = result.rows[:: self.entries_per_row]
        self.ids = [entry.id for entry in first_entries]
        self.decisions = [entry.decision for entry in first_entries]
        return first_entries

    def get_attributions(self, unit: str, options: FlipOptions) -> Attributions:
        """Return the stored values, labeled with `unit`."""
        return replace(self._attributions, unit=unit)

    @property
    def known_classes(self) -> set[Any]:
        """The classes that the result shows, which may be fewer than its model had."""
        return {*self.decisions, *get_result_labels(self.result)}

    @cached_property
    def _attributions(self) -> Attributions:
        return Attributions.from_result(self.result, self.weights)


Operand = ModelOperand | ResultOperand


def make_provenance(
    options: Mapping[str, Any], sha256: Mapping[str, str], uses_tree_covers: bool
) -> Provenance:
    """Read the provenance from the `options` and `sha256` of a result's `run`."""
    data_sha256 = sha256.get("data")
    background_sha256 = (
        sha256.get("model") if uses_tree_covers else sha256.get("background", data_sha256)
    )
    has_named_rows = bool(options.get("rows") or options.get("ids"))
    return Provenance(
        model_sha256=sha256.get("model"),
        data_sha256=data_sha256,
        background_key=(background_sha256, options.get("weight")),
        uses_tree_covers=uses_tree_covers,
        id_column=options.get("id"),
        has_all_rows=not (has_named_rows or options.get("where") or options.get("sample")),
        has_named_rows=has_named_rows,
    )
