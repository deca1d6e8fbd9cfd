"""The adverse outcome: which rows count as refused, and in which direction."""

import math
from dataclasses import dataclass

from xplain_cli.data.columns import Bools, Floats, Label
from xplain_cli.exceptions import InputError, format_list
from xplain_cli.models.model import Model
from xplain_cli.models.output_selection import find_label_index, select_outputs


@dataclass(frozen=True)
class AdverseOutcome:
    """The class, label or range of predictions that counts as refusal."""

    label: Label
    output: int
    """The index of the model output that measures proximity to refusal."""
    direction: int = 1
    """1 if a higher prediction is closer to refusal, -1 if a lower one is."""
    class_index: int | None = None
    """The refused class. None if `threshold` defines refusal."""
    threshold: float = math.nan
    """The prediction at which refusal starts, inclusive."""
    is_label_decision: bool = False
    """Whether `threshold` is where a multi-label model assigns the label `output`."""

    def get_effect_sign(self, unit: str) -> int:
        """Return the factor that makes an effect in `unit` positive toward refusal."""
        # In an isolation forest, a shorter path is more anomalous.
        return -self.direction if unit == "path_length" else self.direction

    def is_refused(self, model: Model, feature_matrix: Floats, predictions: Floats) -> Bools:
        """Return a mask of shape (rows,), given `predictions` of shape (rows, outputs)."""
        if self.class_index is not None:
            return model.predict_class_indices(feature_matrix, predictions) == self.class_index
        return self.direction * (predictions[:, self.output] - self.threshold) >= 0


def resolve_adverse_outcome(
    model: Model, refused: str | None, class_: str | None
) -> AdverseOutcome:
    """Parse --refused and --class for the model's task."""
    if model.output_spec.label_threshold is not None and ":" not in (refused or ""):
        return _resolve_label_outcome(model, refused, class_, model.output_spec.label_threshold)
    if model.task == "regression":
        return _resolve_regression_outcome(model, refused, class_)
    if refused is None and model.task == "classification":
        raise InputError(
            "A classifier requires the class that counts against a row. Pass --refused with one of "
            f"{format_list(model.classes)}."
        )
    class_index = 1 if refused is None else find_label_index(refused, model.classes, "--refused")
    label = model.classes[class_index]
    if class_ and find_label_index(class_, model.classes, "--class") != class_index:
        raise InputError(f"--refused already selects the class {label!r}. Omit --class.")
    if model.task == "anomaly":
        return AdverseOutcome(
            label, output=0, direction=1 if class_index == 1 else -1, class_index=class_index
        )
    return AdverseOutcome(label, output=class_index, class_index=class_index)


def _resolve_label_outcome(
    model: Model, refused: str | None, class_: str | None, threshold: float
) -> AdverseOutcome:
    outputs = select_outputs(model, class_)
    if len(outputs) > 1 or refused not in ("0", "1"):
        raise InputError(
            f"The model has several labels ({format_list(model.labels)}). Choose one with --class, "
            "and pass --refused 1 if its presence counts against a row, or --refused 0 for its "
            "absence."
        )
    if refused == "0":
        return AdverseOutcome(
            0, outputs[0], direction=-1, threshold=threshold, is_label_decision=True
        )
    exclusive_threshold = math.nextafter(threshold, math.inf)
    return AdverseOutcome(1, outputs[0], threshold=exclusive_threshold, is_label_decision=True)


def _resolve_regression_outcome(
    model: Model, refused: str | None, class_: str | None
) -> AdverseOutcome:
    outputs = select_outputs(model, class_)
    if len(outputs) > 1:
        raise InputError(
            f"The model has several outputs ({format_list(model.labels)}). Choose one with --class."
        )
    text = (refused or "").strip()
    low, colon, high = text.partition(":")
    try:
        threshold = float(low or high)
    except ValueError:
        threshold = math.nan
    if not colon or (low and high) or not math.isfinite(threshold):
        raise InputError(
            "A regressor requires the range of predictions that counts against a row. Pass "
            "--refused with one open end: 200: for 200 and above, or :50 for 50 and below."
        )
    return AdverseOutcome(text, outputs[0], direction=1 if low else -1, threshold=threshold)
