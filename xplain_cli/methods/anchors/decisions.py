"""The decision that an anchor must preserve, for each kind of model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from xplain_cli.data.columns import Floats, Ints, Label, format_number
from xplain_cli.exceptions import OptionError
from xplain_cli.methods.anchors.options import AnchorsOptions
from xplain_cli.models.adverse_outcome import AdverseOutcome, resolve_adverse_outcome
from xplain_cli.models.model import Model
from xplain_cli.models.output_selection import select_outputs
from xplain_cli.perturbation.mixtures import MixturePredictor, build_mixture_predictor
from xplain_cli.perturbation.predictor import predict_perturbed_class_indices
from xplain_cli.results.conditions import find_shortest_decimal

_TIE_TOLERANCE = 1e-6
"""Exact ties, which may be frequent, need the model. Rounding elsewhere cannot bias a precision."""
_BOUND_TOLERANCE = 1e-6
"""Relative to the predictions' scale. Rows this near a regressor's bound are predicted again."""


@dataclass(frozen=True)
class DecisionFunction:
    """Maps rows to the indices of their decisions."""

    model: Model
    labels: Sequence[Label]
    """The name of each decision."""
    outputs: list[int]
    """The prediction columns that the decision depends on."""
    outcome: AdverseOutcome | None = None
    """For a regressor, the range of predictions that is decision 1."""
    mixtures: MixturePredictor | None = None

    def prepare_mixtures(self, background: Floats) -> DecisionFunction:
        """Return a function that predicts mixtures of `background` rows faster, if it can."""
        model = self.model
        if self.outcome is None and not (
            model.task == "classification" and model.decides_from_scores
        ):
            return self
        return replace(self, mixtures=build_mixture_predictor(model, background))

    def predict_indices(self, feature_matrix: Floats) -> Ints:
        """Return each row's decision as an index into `labels`."""
        model = self.model
        if self.outcome is not None:
            predictions = model.predict(feature_matrix)
            return self.outcome.is_refused(model, feature_matrix, predictions).astype(np.intp)
        indices = model.predict_class_indices(feature_matrix)
        return indices[:, self.outputs[0]] if model.output_spec.is_multi_label else indices

    def predict_batches(
        self, matrices: Sequence[Floats], source_indices: Sequence[Ints] = ()
    ) -> list[Ints]:
        """Apply `predict_indices` to each of `matrices`, in one call to the model.

        `source_indices` may give each value's row in the background.
        """
        if not any(map(len, matrices)):
            return [np.zeros(0, np.intp) for _ in matrices]
        feature_matrix = np.concatenate(matrices)
        if self.mixtures and source_indices:
            predictions = self.mixtures.predict_rows(np.concatenate(source_indices))
            indices = self._decide_mixtures(feature_matrix, predictions)
        else:
            indices = self.predict_indices(feature_matrix)
        return np.split(indices, np.cumsum(list(map(len, matrices)))[:-1])

    def _decide_mixtures(self, feature_matrix: Floats, predictions: Floats) -> Ints:
        """Decide from the shortcut's `predictions`, except where their rounding could matter."""
        model, outcome = self.model, self.outcome
        if outcome is None:
            return predict_perturbed_class_indices(
                model, feature_matrix, predictions, _TIE_TOLERANCE
            )
        distances = np.abs(predictions[:, outcome.output] - outcome.threshold)
        if (is_near := distances < _BOUND_TOLERANCE * model.prediction_scale).any():
            predictions[is_near] = model.predict(feature_matrix[is_near])
        return outcome.is_refused(model, feature_matrix, predictions).astype(np.intp)


def build_decision_function(
    model: Model, options: AnchorsOptions, background_sample: Floats
) -> DecisionFunction:
    """Resolve --refused and --class. The rows of `background_sample` have equal weights."""
    outputs = select_outputs(model, options.class_)
    is_multi_label = model.output_spec.is_multi_label
    if options.refused is not None and (model.task != "regression" or is_multi_label):
        raise OptionError(
            "--refused applies to a regressor. Each row's anchor is for its own decision, so "
            "leave it out; --threshold changes a classifier's decisions."
        )
    if model.task != "regression":
        return DecisionFunction(model, model.classes, list(range(len(model.labels))))
    if len(outputs) > 1:
        raise OptionError(
            f"The model has {len(outputs)} {'labels' if is_multi_label else 'outputs'}. Choose "
            f"one with --class, from 0 to {len(outputs) - 1}."
        )
    if is_multi_label:
        return DecisionFunction(model, (0, 1), outputs)
    refused = options.refused
    if refused is None:
        refused = f"{_find_round_median(model.predict(background_sample)[:, outputs[0]])!r}:"
    outcome = resolve_adverse_outcome(model, refused, options.class_)
    symbols = "<≥" if outcome.direction > 0 else ">≤"
    labels = [f"{symbol} {format_number(outcome.threshold, 15)}" for symbol in symbols]
    return DecisionFunction(model, labels, outputs, outcome)


def _find_round_median(predictions: Floats) -> float:
    """Return a number with few digits near the median, and above the minimum if there is one."""
    low, high = np.quantile(predictions, [0.45, 0.55], method="nearest").tolist()
    if low == predictions.min():
        high = float(predictions.min(where=predictions > low, initial=predictions.max()))
    return high if low == high else 0.0 - find_shortest_decimal(-high, -low)
