"""Measure how closely a surrogate matches the model on held-out rows."""

from dataclasses import dataclass

import numpy as np

from xplain_cli.data.columns import Floats, Ints, Label
from xplain_cli.methods.surrogate.result import ClassAgreement, Fidelity, SurrogateKind
from xplain_cli.methods.surrogate.sample import SurrogateSample
from xplain_cli.models.model import Model
from xplain_cli.models.threshold import estimate_threshold
from xplain_cli.stats.weights import compute_mean, compute_std, select_weights

MIN_R2, _MIN_AGREEMENT = 0.7, 0.6
_MIN_CLASS_ROWS = 5
_WORST_ROW_COUNT = 5


@dataclass(frozen=True)
class FidelityEvaluator:
    """Compares a surrogate's predictions and decisions with the model's."""

    sample: SurrogateSample
    classes: tuple[Label, ...]
    threshold: float | None
    """The decision threshold on the last output; None unless there are two classes."""

    @classmethod
    def from_model(cls, model: Model, sample: SurrogateSample) -> FidelityEvaluator:
        return cls(sample, model.classes, _select_threshold(model, sample))

    def predict_class_indices(self, predictions: Floats) -> Ints:
        """Apply the model's decision rule to `predictions`, of shape (rows, outputs)."""
        if self.threshold is None:
            return predictions.argmax(axis=1)
        return (predictions[:, -1] >= self.threshold).astype(np.intp)

    def evaluate_fidelity(self, kind: SurrogateKind, predicted: Floats) -> Fidelity:
        """Score a surrogate's predictions for the held-out rows, of shape (rows, outputs)."""
        sample = self.sample
        expected = sample.predictions[sample.is_held_out]
        weights = sample.get_weights(sample.is_held_out)
        errors = (predicted - expected)[:, sample.outputs]
        scaled = (expected / sample.scales)[:, sample.outputs]
        squared_errors = np.square(errors / sample.scales[sample.outputs]).sum(axis=1)
        mean_squared_error = compute_mean(squared_errors, weights)
        worst_indices = np.argsort(-squared_errors, kind="stable")[:_WORST_ROW_COUNT]
        variance = np.square(compute_std(scaled, weights)).sum()
        tolerance = 1e-10 * np.abs(scaled).max()
        r2 = float(
            1 - mean_squared_error / variance
            if variance > tolerance**2
            else mean_squared_error**0.5 <= tolerance
        )
        agreement, by_class = None, []
        if sample.decisions is not None:
            decisions = sample.decisions[sample.is_held_out]
            is_match = self.predict_class_indices(predicted) == decisions
            agreement = float(compute_mean(is_match, weights))
            for k, label in enumerate(self.classes):
                class_matches = is_match[decisions == k]
                class_weights = select_weights(weights, decisions == k)
                fraction = (
                    float(compute_mean(class_matches, class_weights))
                    if len(class_matches)
                    else None
                )
                by_class.append(ClassAgreement(label, len(class_matches), fraction))
        # A surrogate of one class among several is not meant to tell the others apart.
        is_single_class = len(self.classes) > 2 and len(sample.outputs) == 1
        failures = _list_failed_criteria(
            r2, [by_class[sample.outputs[0]]] if is_single_class else by_class
        )
        verdict = f"The {kind} surrogate follows the model well enough to read (R² {r2:.2f})."
        if failures:
            verdict = f"The {kind} surrogate's fidelity is too low to trust: {'; '.join(failures)}."
        return Fidelity(
            kind=kind,
            r2=r2,
            mean_abs_error=float(compute_mean(np.abs(errors), weights).mean()),
            agreement=agreement,
            by_class=by_class,
            worst_rows=sample.ids[sample.is_held_out][worst_indices].tolist(),
            trusted=not failures,
            verdict=verdict,
        )


def _list_failed_criteria(r2: float, by_class: list[ClassAgreement]) -> list[str]:
    failures = [f"R² on held-out rows is {r2:.2f}, under {MIN_R2}"] if r2 < MIN_R2 else []
    return failures + [
        f"it agrees on only {entry.agreement:.0%} of the rows that the model calls {entry.class_}"
        for entry in by_class
        if entry.rows >= _MIN_CLASS_ROWS and (entry.agreement or 0) < _MIN_AGREEMENT
    ]


def _select_threshold(model: Model, sample: SurrogateSample) -> float | None:
    """Select the default threshold if it agrees with the decisions, else the midpoint."""
    if sample.decisions is None or len(model.classes) != 2:
        return None
    negative_count = int((sample.decisions == 0).sum())
    lower, upper, default = estimate_threshold(model, 1, sample.predictions[:, -1], negative_count)
    return default if lower <= default < upper else (lower + upper) / 2
