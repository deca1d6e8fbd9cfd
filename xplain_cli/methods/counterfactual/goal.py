"""The outcome that a counterfactual must reach, and the progress of predictions toward it.

Every goal has the same methods. `predictions` is rows × outputs, `decisions` holds class indices,
and `target_masks` is rows × targets, from `compute_target_masks` on the original rows.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from xplain_cli.data.columns import Bools, Floats, Ints, format_number


class Assessment(NamedTuple):
    """For each row, whether it reaches the goal and how far it is from the boundary."""

    reached: Bools
    progress: Floats
    """Increases toward the goal, and is about 0 at its boundary."""
    overshot: Bools
    """Whether the prediction is beyond the far bound of a range."""

    @classmethod
    def concatenate(cls, assessments: Sequence[Assessment]) -> Assessment:
        empty = cls(np.zeros(0, dtype=bool), np.zeros(0), np.zeros(0, dtype=bool))
        return cls(*(np.concatenate(arrays) for arrays in zip(empty, *assessments, strict=True)))


@dataclass(frozen=True)
class ClassGoal:
    """A different predicted class. A row's target mask marks the acceptable classes."""

    class_names: tuple[str, ...]
    desired: int | None
    unit: str
    margin: float
    output_index: int | None
    thresholds: Floats | None
    """For a binary model, the score at which each class is predicted."""
    min_probability: float
    """Replaces a probability of 0 before taking its logarithm."""
    needs_decisions = True

    @property
    def text(self) -> str:
        if self.desired is None:
            return "the next most likely class"
        return "class " * (self.unit != "anomaly_score") + self.class_names[self.desired]

    def compute_target_masks(self, predictions: Floats, decisions: Ints) -> Bools:
        classes = np.arange(len(self.class_names))
        if self.desired is not None:
            return np.tile(classes == self.desired, (len(predictions), 1))
        is_other_class = classes != decisions[:, None]
        if self.unit == "indicator":  # without scores, any other class is acceptable
            return is_other_class
        scores = to_class_scores(predictions, self.unit)
        return classes == np.where(is_other_class, scores, -np.inf).argmax(axis=1)[:, None]

    def assess_predictions(
        self, predictions: Floats, decisions: Ints, target_masks: Bools
    ) -> Assessment:
        scores = to_class_scores(predictions, self.unit)
        # numpy reduces a long contiguous axis many times faster than a short one.
        by_class, is_target = np.ascontiguousarray(scores.T), np.ascontiguousarray(target_masks.T)
        target_scores = np.where(is_target, by_class, -np.inf).max(axis=0)
        rival_scores = np.where(is_target, -np.inf, by_class).max(axis=0)
        required_scores = (
            rival_scores
            if self.thresholds is None
            else self.thresholds[target_masks.argmax(axis=1)]
        ) + self.margin
        reached = target_masks[np.arange(len(target_masks)), decisions]
        if self.margin:
            reached &= target_scores >= required_scores
        if self.unit != "probability":
            progress = target_scores - required_scores
        elif self.thresholds is None:
            progress = self._compute_log(target_scores) - self._compute_log(required_scores)
        else:
            progress = (
                self._compute_log(target_scores)
                - self._compute_log(rival_scores)
                - self._compute_log(required_scores)
                + self._compute_log(1 - required_scores)
            )
        return Assessment(reached, progress, np.zeros(len(target_masks), dtype=bool))

    def select_outputs(self, target_masks: Bools, decisions: Ints) -> Ints:
        """Return the prediction column to report for each row."""
        if self.output_index is not None:
            return np.full(len(target_masks), self.output_index)
        return np.where(
            target_masks[np.arange(len(target_masks)), decisions],
            decisions,
            target_masks.argmax(axis=1),
        )

    def select_improvements(self, target_masks: Bools) -> tuple[Ints, Ints]:
        """Return each row's output that measures progress, and the sign of an improvement."""
        targets = target_masks.argmax(axis=1)
        if self.unit == "anomaly_score":
            return np.zeros_like(targets), 2 * targets - 1
        has_one_target = target_masks.sum(axis=1) == 1
        outputs = np.where(has_one_target, targets, target_masks.argmin(axis=1))
        return outputs, np.where(has_one_target, 1, -1)

    def describe_target(self, target_mask: Bools) -> str:
        return (
            self.class_names[target_mask.argmax()] if target_mask.sum() == 1 else "any other class"
        )

    def describe_outcome(self, prediction: Floats, decision: int, output: int) -> str:
        """Format one row's outcome, such as `good (0.56)`."""
        name = self.class_names[decision]
        if self.unit == "indicator":
            return name
        if self.unit == "probability":
            probability = prediction[decision]
            threshold = 0.0 if self.thresholds is None else self.thresholds[decision] + self.margin
            # Use enough decimals to distinguish the probability from the threshold and from 1.
            decimals = next(
                (n for n in range(2, 6) if threshold + 1e-9 < round(probability, n) < 1), 2
            )
            return f"{name} ({probability:.{decimals}f})"
        score = prediction[0 if self.unit == "anomaly_score" else decision]
        return f"{name} ({self.unit.replace('_', ' ')} {format_number(score, 3)})"

    def _compute_log(self, probabilities: Floats) -> Floats:
        return np.log(np.where(probabilities > 0, probabilities, self.min_probability))


@dataclass(frozen=True)
class RangeGoal:
    """A prediction within a range. A row's target mask is (starts below, does not start below)."""

    low: float
    high: float
    margin: float
    output_index: int
    output_name: str | None
    needs_decisions = False

    @property
    def text(self) -> str:
        low, high = format_number(self.low), format_number(self.high)
        if math.isinf(self.low):
            return f"at most {high}"
        return f"at least {low}" if math.isinf(self.high) else f"{low} to {high}"

    def compute_target_masks(self, predictions: Floats, decisions: Ints) -> Bools:
        below = predictions[:, self.output_index] < self.low + self.margin
        return np.column_stack([below, ~below])

    def assess_predictions(
        self, predictions: Floats, decisions: Ints, target_masks: Bools
    ) -> Assessment:
        values = predictions[:, self.output_index]
        above_low, below_high = values - self.low - self.margin, self.high - self.margin - values
        progress = np.minimum(above_low, below_high)
        return Assessment(
            progress >= 0, progress, np.where(target_masks[:, 0], below_high, above_low) < 0
        )

    def select_outputs(self, target_masks: Bools, decisions: Ints) -> Ints:
        return np.full(len(target_masks), self.output_index)

    def select_improvements(self, target_masks: Bools) -> tuple[Ints, Ints]:
        return np.full(len(target_masks), self.output_index), np.where(target_masks[:, 0], 1, -1)

    def describe_target(self, target_mask: Bools) -> str:
        return self.text

    def describe_outcome(self, prediction: Floats, decision: int, output: int) -> str:
        value = prediction[self.output_index]
        # Use the fewest digits that keep the rounded value inside the range.
        digit_counts = (n for n in range(4, 17) if self.low <= float(f"{value:.{n}g}") <= self.high)
        text = format_number(value, next(digit_counts, 4))
        return text if self.output_name is None else f"{text} for {self.output_name}"


@dataclass(frozen=True)
class LabelGoal:
    """A different decision on one label of a multi-label classifier.

    Decisions are rows × labels of 0 or 1. A row's target mask is one-hot at `2 * label + decision`.
    """

    output_index: int | None
    """The label, or None for each row's label nearest to `threshold`."""
    desired: int | None
    """1 to have the label assigned, 0 to have it removed, or None for the opposite of now."""
    is_candidate: Bools
    """The labels among which the nearest is selected."""
    threshold: float
    margin: float
    unit: str
    needs_decisions = True

    @property
    def text(self) -> str:
        if self.output_index is None:
            return "another decision on the nearest label"
        if self.desired is None:
            return f"another decision on label {self.output_index}"
        return _describe_label(self.output_index, self.desired)

    def compute_target_masks(self, predictions: Floats, decisions: Ints) -> Bools:
        distances = np.where(self.is_candidate, np.abs(predictions - self.threshold), np.inf)
        labels = distances.argmin(axis=1)
        current = decisions[np.arange(len(labels)), labels]
        desired = 1 - current if self.desired is None else self.desired
        return np.arange(2 * len(self.is_candidate)) == (2 * labels + desired)[:, None]

    def assess_predictions(
        self, predictions: Floats, decisions: Ints, target_masks: Bools
    ) -> Assessment:
        rows = np.arange(len(target_masks))
        (labels, desired) = np.divmod(target_masks.argmax(axis=1), 2)
        signs, scores = 2 * desired - 1, predictions[rows, labels]
        bounds = self.threshold + signs * self.margin
        reached = decisions[rows, labels] == desired
        if self.margin:
            reached &= signs * (scores - bounds) >= 0
        if self.unit == "probability":
            scores, bounds = (logit(p.clip(1e-12, 1 - 1e-12)) for p in (scores, bounds))
        return Assessment(
            reached, signs * (scores - bounds), np.zeros(len(target_masks), dtype=bool)
        )

    def select_outputs(self, target_masks: Bools, decisions: Ints) -> Ints:
        return target_masks.argmax(axis=1) // 2

    def select_improvements(self, target_masks: Bools) -> tuple[Ints, Ints]:
        labels, desired = np.divmod(target_masks.argmax(axis=1), 2)
        return labels, 2 * desired - 1

    def describe_target(self, target_mask: Bools) -> str:
        return _describe_label(*divmod(int(target_mask.argmax()), 2))

    def describe_outcome(self, prediction: Floats, decision: Ints, output: int) -> str:
        text = _describe_label(output, decision[output])
        if self.unit == "indicator":
            return text
        score = prediction[output]
        # Use the fewest digits that distinguish the score from the threshold.
        digit_counts = (n for n in range(2, 17) if float(f"{score:.{n}g}") != self.threshold)
        return f"{text} ({format_number(score, next(digit_counts, 2))})"


def _describe_label(label: int, decision: int) -> str:
    return f"label {label} {'assigned' if decision else 'not assigned'}"


type Goal = ClassGoal | RangeGoal | LabelGoal


def to_class_scores(predictions: Floats, unit: str) -> Floats:
    """Return rows × classes, each increasing toward its class, unlike an anomaly score."""
    return predictions * [-1, 1] if unit == "anomaly_score" else predictions
