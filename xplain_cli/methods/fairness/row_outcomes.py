"""Each row's prediction, decision and label, in the form in which groups are compared."""

from dataclasses import dataclass, replace

import numpy as np

from xplain_cli.data.columns import Bools, Floats
from xplain_cli.data.dataset import Dataset, ExplanationData
from xplain_cli.exceptions import InputError, format_list
from xplain_cli.metrics.scored_rows import PredictedRows
from xplain_cli.metrics.targets import (
    align_targets,
    is_survival_model,
    select_labeled_rows,
    select_scored_outputs,
)
from xplain_cli.models.adverse_outcome import AdverseOutcome, resolve_adverse_outcome
from xplain_cli.models.model import Model
from xplain_cli.models.output_selection import select_outputs


@dataclass(frozen=True)
class RowOutcomes:
    """Each array has shape (rows,), and is None if the model or the options do not define it."""

    output: int
    """The index of the compared model output."""
    adverse_outcome: AdverseOutcome | None
    all_predictions: Floats
    """Shape (rows, outputs)."""
    weights: Floats | None
    is_labeled: Bools
    is_selected: Bools | None = None
    is_positive: Bools | None = None
    """Whether the label is not the refused one. Only `is_labeled` rows are meaningful."""
    is_correct: Bools | None = None
    targets: Floats | Bools | None = None
    """What `predictions` estimates: a number, or whether the label is the class of `output`."""

    @property
    def predictions(self) -> Floats:
        return self.all_predictions[:, self.output]


def predict_row_outcomes(
    model: Model, data: ExplanationData, refused: str | None, class_: str | None
) -> RowOutcomes:
    """Predict `data.rows`, and compare them with --target and --refused where those are given."""
    outcome = None
    if refused is not None or model.task == "anomaly":
        # For a classifier, --class selects the output whose mean is compared.
        is_classifier = model.task == "classification"
        outcome = resolve_adverse_outcome(model, refused, None if is_classifier else class_)
    output, rows = _select_output(model, outcome, class_), data.rows
    predicted = PredictedRows.from_rows(model, [output], rows)
    predictions, class_indices = predicted.predictions, predicted.decisions
    outcomes = RowOutcomes(
        output, outcome, predictions, rows.weights, np.zeros(len(rows), dtype=bool)
    )
    if outcome and outcome.class_index is not None:
        assert class_indices is not None
        outcomes = replace(outcomes, is_selected=class_indices != outcome.class_index)
    elif outcome:
        is_refused = outcome.is_refused(model, rows.feature_matrix, predictions)
        outcomes = replace(outcomes, is_selected=~is_refused)
    if rows.target is None or is_survival_model(model):
        return outcomes

    labels = _read_labels(model, align_targets(model, data).rows, output)
    outcomes = replace(outcomes, is_labeled=~np.isnan(labels))
    if class_indices is None:
        outcomes = replace(outcomes, targets=labels)
    else:
        is_multi_label = model.output_spec.is_multi_label
        decisions = class_indices[:, output] if is_multi_label else class_indices
        targets = labels == (1 if is_multi_label else output)
        outcomes = replace(
            outcomes,
            is_correct=decisions == labels,
            targets=targets if model.unit == "probability" else None,
        )
    return (
        replace(outcomes, is_positive=_mark_positive_labels(outcome, labels))
        if outcome
        else outcomes
    )


def _select_output(model: Model, outcome: AdverseOutcome | None, class_: str | None) -> int:
    """Without --class, a binary model's selected class, and otherwise the refused one."""
    if outcome and (class_ is None or model.task != "classification"):
        is_binary = model.task == "classification" and len(model.classes) == 2
        return 1 - outcome.output if is_binary else outcome.output
    outputs = select_outputs(model, class_)
    if len(outputs) > 1:
        flags = "--refused or --class" if model.task == "classification" else "--class"
        raise InputError(
            f"Groups are compared on one output, and the model has {format_list(model.labels)}. "
            f"Choose one with {flags}."
        )
    return outputs[0]


def _read_labels(model: Model, rows: Dataset, output: int) -> Floats:
    """Return each row's class index or number, and NaN where it is missing."""
    indexed_rows = replace(rows, ids=np.arange(len(rows)))
    labeled_rows = select_labeled_rows(model, indexed_rows, select_scored_outputs(model, [output]))
    assert labeled_rows.target is not None
    labels = np.full(len(rows), np.nan)
    labels[labeled_rows.ids] = labeled_rows.target[:, 0]
    return labels


def _mark_positive_labels(outcome: AdverseOutcome, labels: Floats) -> Bools:
    if outcome.class_index is not None:
        return labels != outcome.class_index
    if outcome.is_label_decision:
        return labels != outcome.label
    return outcome.direction * (labels - outcome.threshold) < 0
