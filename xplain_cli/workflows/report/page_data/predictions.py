"""The predictions and decisions of the table's rows, and the fields that derive from them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
from msgspec import Struct

from xplain_cli.data.columns import Bools, Floats, Ints, format_number
from xplain_cli.data.dataset import Dataset
from xplain_cli.data.selection import sample_evenly
from xplain_cli.exceptions import InputError
from xplain_cli.methods.reasons.options import ReasonsOptions
from xplain_cli.metrics.targets import is_survival_model
from xplain_cli.models.adverse_outcome import AdverseOutcome, resolve_adverse_outcome
from xplain_cli.models.model import Model
from xplain_cli.models.output_selection import select_row_outputs
from xplain_cli.models.threshold import estimate_threshold
from xplain_cli.results.result import Explains
from xplain_cli.workflows.report.page_data.fields import (
    Field,
    FieldKind,
    make_boolean_field,
    make_category_field,
    make_number_field,
)

_MAX_THRESHOLD_ROWS = 1_000


class Threshold(Struct):
    """The score of each row's main output at which the decision changes."""

    quantity: str
    value: float
    text: str


@dataclass(frozen=True)
class TablePredictions:
    """One model's predictions for the rows of the table."""

    model: Model
    rows: Dataset
    scores: Floats
    """Shape (rows, outputs)."""
    outcome: AdverseOutcome | None
    class_: str | None

    @classmethod
    def from_model(
        cls, model: Model, rows: Dataset, class_: str | None, reasons: ReasonsOptions
    ) -> TablePredictions:
        outcome = None
        with suppress(InputError):  # `reasons` reports a missing or invalid --refused
            outcome = resolve_adverse_outcome(model, reasons.refused, reasons.class_)
        class_ = None if class_ == "all" else class_
        return cls(model, rows, model.predict(rows.feature_matrix), outcome, class_)

    @property
    def kind(self) -> FieldKind:
        return "probability" if self.model.unit == "probability" else "amount"

    @cached_property
    def main_outputs(self) -> Ints:
        """Shape (rows,): the output that is displayed as each row's prediction."""
        feature_matrix = self.rows.feature_matrix
        return select_row_outputs(self.model, self.class_, feature_matrix, self.scores)[:, 0]

    @cached_property
    def main_scores(self) -> Floats:
        return self.scores[np.arange(len(self.scores)), self.main_outputs]

    @cached_property
    def class_indices(self) -> Ints:
        return self.model.predict_class_indices(self.rows.feature_matrix, self.scores)

    @cached_property
    def is_refused(self) -> Bools | None:
        outcome, feature_matrix = self.outcome, self.rows.feature_matrix
        return outcome.is_refused(self.model, feature_matrix, self.scores) if outcome else None

    @cached_property
    def decisions(self) -> list[str] | None:
        """Each row's decision as text. None for a regressor without --refused."""
        model = self.model
        if model.classes or model.output_spec.is_multi_label:
            return self._format_classes(self.class_indices)
        if self.outcome is None or self.is_refused is None:
            return None
        bound = format_number(self.outcome.threshold, 15)
        texts = (f"under {bound}", f"{bound} or more")
        if self.outcome.direction < 0:
            texts = (f"over {bound}", f"{bound} or less")
        return [texts[is_refused] for is_refused in self.is_refused.tolist()]

    @cached_property
    def threshold(self) -> Threshold | None:
        model, output = self.model, int(self.main_outputs[0])
        quantity = Explains.from_model(model, [output]).format_quantity()
        if model.unit == "indicator" or len(model.classes) > 2:
            return None
        if len(model.classes) == 2:
            return self._estimate_class_threshold(
                1 if model.task == "anomaly" else output, quantity
            )
        if (value := model.output_spec.label_threshold) is not None:
            return Threshold(
                quantity, value, f"A label is assigned above {self._format_score(value)}."
            )
        if self.outcome is None:
            return None
        side = "more" if self.outcome.direction > 0 else "less"
        text = f"A {quantity} of {self._format_score(self.outcome.threshold)} or {side} is refused."
        return Threshold(quantity, self.outcome.threshold, text)

    def build_fields(self, target: Floats | None) -> Iterator[Field]:
        """Yield the prediction and what follows from it. `target` is rows × targets."""
        model, outputs = self.model, np.unique(self.main_outputs).tolist()
        name = Explains.from_model(model, outputs).format_quantity()
        if len(model.classes) > 2 and self.class_ is None:
            name = f"{Explains(model.unit).format_quantity()} of the decided class"
        if self.decisions:
            yield make_category_field("decision", "Decision", self.decisions)
        yield make_number_field(
            "prediction", name[0].upper() + name[1:], self.kind, self.main_scores
        )
        if self.threshold:
            distances = np.abs(self.main_scores - self.threshold.value)
            yield make_number_field("distance", "Distance to threshold", self.kind, distances)
        elif len(model.classes) > 2 and model.unit != "indicator":
            leads = np.diff(np.sort(self.scores, axis=1)[:, -2:], axis=1)[:, 0]
            yield make_number_field("distance", "Lead over next class", self.kind, leads)
        if target is not None:
            yield from self._build_error_fields(target)
        if self.rows.weights is not None:
            yield make_number_field("weight", "Weight", "number", self.rows.weights)

    def build_baseline_fields(self, baseline: TablePredictions) -> Iterator[Field]:
        """Yield the `baseline`'s decision or prediction, and how this model's differs."""
        if self.decisions and baseline.decisions:
            yield make_category_field("baseline", "Older model's decision", baseline.decisions)
            is_changed = np.array(self.decisions) != np.array(baseline.decisions)
            yield make_boolean_field("changed", "Decision changed", is_changed)
        elif not (self.decisions or baseline.decisions):
            scores = baseline.main_scores
            yield make_number_field("baseline", "Older model's prediction", self.kind, scores)
            yield make_number_field("changed", "Change", self.kind, self.main_scores - scores)

    def _build_error_fields(self, target: Floats) -> Iterator[Field]:
        model, is_labeled = self.model, ~np.isnan(target).any(axis=1)
        if self.decisions and (model.classes or model.output_spec.is_multi_label):
            indices = np.nan_to_num(target).astype(np.intp)
            texts = self._format_classes(indices[:, 0] if model.classes else indices)
            labels = [
                text if known else None for text, known in zip(texts, is_labeled, strict=True)
            ]
            errors = (
                label and ("correct" if label == decision else "wrong")
                for label, decision in zip(labels, self.decisions, strict=True)
            )
            yield make_category_field("label", "True outcome", labels)
            yield make_category_field("error", "Correct or wrong", errors)
        elif model.task == "regression" and not is_survival_model(model):
            values = target[:, min(int(self.main_outputs[0]), target.shape[1] - 1)]
            yield make_number_field("label", "True outcome", "amount", values)
            if model.objective.kind != "ranking":
                differences = np.abs(self.main_scores - values)
                yield make_number_field("error", "Size of error", "amount", differences)

    def _format_classes(self, class_indices: Ints) -> list[str]:
        """`class_indices` has shape (rows,), or (rows, labels) for a multi-label model."""
        model = self.model
        if model.output_spec.is_multi_label:
            return [_format_labels(model, flags) for flags in class_indices.tolist()]
        names = ("normal", "anomalous") if model.task == "anomaly" else model.classes
        return [str(names[index]) for index in class_indices.tolist()]

    def _estimate_class_threshold(self, class_index: int, quantity: str) -> Threshold | None:
        model = self.model
        # The background narrows an internal threshold that the table's rows bound only loosely.
        sample = sample_evenly(model.background, _MAX_THRESHOLD_ROWS)
        predictions = model.predict(sample)
        decisions = np.r_[self.class_indices, model.predict_class_indices(sample, predictions)]
        scores = np.r_[self.main_scores, predictions[:, self.main_outputs[0]]]
        other_count = int((decisions != class_index).sum())
        lower, upper, default = estimate_threshold(model, class_index, scores, other_count)
        is_internal = model.task == "anomaly" or model.has_decision_wrapper
        if model.threshold is not None:
            value, text = upper, self._format_score(upper)
        elif not is_internal and lower <= default <= upper:
            value, text = default, self._format_score(default)
        elif np.isfinite([lower, upper]).all():
            value = (lower + upper) / 2
            text = f"about {self._format_score(value, 3)}"
        else:
            return None
        # A tie goes to the second class under --threshold, and otherwise to the first.
        relation = "at least" if (model.threshold is not None) == bool(class_index) else "above"
        selected, other = self._format_classes(np.array([class_index, 1 - class_index]))
        return Threshold(
            quantity,
            value,
            f"The decision is {selected} if the {quantity} is {relation} {text}, and else {other}.",
        )

    def _format_score(self, score: float, digits: int = 10) -> str:
        if self.kind == "probability":
            return f"{format_number(100 * score, digits)}%"
        return format_number(score, digits)


def _format_labels(model: Model, flags: list[Any]) -> str:
    labels = list(map(str, compress(model.labels, flags)))
    return f"label{'s' * (len(labels) > 1)} {' + '.join(labels)}" if labels else "no label"
