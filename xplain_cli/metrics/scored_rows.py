"""Rows together with a model's predictions for them, with or without labels."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.data.dataset import Dataset
from xplain_cli.metrics.targets import select_labeled_rows, select_scored_outputs
from xplain_cli.models.model import Model


@dataclass(frozen=True)
class PredictedRows:
    """Rows with their predictions and decisions, from which subsets need no further prediction."""

    model: Model
    outputs: list[int]
    """The prediction columns that are measured. A single class is scored against the rest."""
    rows: Dataset
    predictions: Floats
    """Rows × all of the model's outputs."""
    decisions: Ints | None
    """The result of `predict_class_indices`, or None for a regressor."""

    @classmethod
    def from_rows(cls, model: Model, outputs: list[int], rows: Dataset) -> Self:
        """Predict `rows`."""
        predictions, decisions = model.predict(rows.feature_matrix), None
        if model.output_spec.has_decisions:
            decisions = model.predict_class_indices(rows.feature_matrix, predictions)
        return cls(model, outputs, rows, predictions, decisions)

    def select_rows(self, indices: Ints | slice) -> Self:
        """Return the rows at `indices`, without predicting again."""
        return replace(
            self,
            rows=self.rows.select_rows(indices),
            predictions=self.predictions[indices],
            decisions=None if self.decisions is None else self.decisions[indices],
        )


class ScoredRows(PredictedRows):
    """The input of every metric with an interval. Each row has a label and a positive weight."""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def target(self) -> Floats:
        assert self.rows.target is not None
        return self.rows.target

    @property
    def weights(self) -> Floats | None:
        return self.rows.weights

    @property
    def positive_class_index(self) -> int | None:
        """The class that is scored against the rest; None without classes, or for all of many."""
        model = self.model
        if model.task == "regression" or (len(model.classes) > 2 and len(self.outputs) > 1):
            return None
        return 1 if model.task == "anomaly" else self.outputs[-1]

    def get_class_indices(self) -> tuple[Ints, Ints]:
        """Return a classifier's labels and decisions. With a positive class, they are 0 and 1."""
        assert self.decisions is not None
        labels, positive = self.target[:, 0].astype(np.intp), self.positive_class_index
        if positive is None:
            return labels, self.decisions
        return (labels == positive).astype(np.intp), (self.decisions == positive).astype(np.intp)

    def list_binary_problems(self) -> list[tuple[Bools, Floats]]:
        """For each scored class or output, return whether each row is positive, and its score."""
        if self.model.task == "regression":
            return [
                (labels == 1, self.predictions[:, output])
                for labels, output in zip(self.target.T, self.outputs, strict=True)
            ]
        labels = self.target[:, 0]
        if (positive := self.positive_class_index) is not None:
            return [(labels == positive, self.predictions[:, self.outputs[-1]])]
        return [(labels == output, self.predictions[:, output]) for output in self.outputs]


def score_rows(model: Model, rows: Dataset, outputs: list[int]) -> ScoredRows:
    """Predict those of `rows` that have a label and a positive weight.

    `rows` comes from `align_targets`, and `outputs` from `select_outputs`.
    """
    outputs = select_scored_outputs(model, outputs)
    rows = select_labeled_rows(model, rows.drop_zero_weight_rows(), outputs)
    return ScoredRows.from_rows(model, outputs, rows)
