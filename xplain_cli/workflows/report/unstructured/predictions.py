"""The decisions on all rows, and the selection of the rows to explain."""

from collections import Counter
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.exceptions import InputError
from xplain_cli.results.estimate import Estimate
from xplain_cli.stats.intervals import compute_wilson_interval
from xplain_cli.stats.weights import compute_effective_size, fill_weights
from xplain_cli.workflows.diff.unstructured.operands import UnstructuredOperand
from xplain_cli.workflows.report.unstructured.result import Confusion, DecisionCount, FeaturedRow

_MAX_CONFUSION_COUNT = 20


@dataclass(frozen=True)
class Predictions:
    """Each row's id, label (None without one), decision and the score of that decision."""

    ids: list[Any]
    labels: list[Any]
    decisions: list[Any]
    scores: Floats
    weights: Floats

    @classmethod
    def from_operand(cls, operand: UnstructuredOperand) -> Predictions:
        model, rows = operand.model, operand.data.rows
        if operand.task != "classification":
            raise InputError(
                f"On {operand.input_kind}s, `xplain report` needs a classifier. For a network, "
                "pass --outputs logits; or explain the model with `xplain shap`."
            )
        scores, indices = model.predict(rows.feature_matrix), np.arange(len(rows))
        class_indices = model.predict_class_indices(rows.feature_matrix, scores)
        labels = [None] * len(rows)
        if rows.target is not None:
            labels = rows.get_target_values(indices, model.classes)
        return cls(
            operand.ids,
            labels,
            operand.decisions,
            scores[indices, class_indices],
            fill_weights(rows.weights, len(rows)),
        )

    def find_misclassified_rows(self) -> list[int]:
        """Return the indices of the wrongly decided rows, the most confident first."""
        order = np.argsort(-self.scores, kind="stable").tolist()
        return [row for row in order if self.labels[row] not in (None, self.decisions[row])]

    def count_decisions(self) -> list[DecisionCount]:
        return [DecisionCount(*item) for item in Counter(self.decisions).most_common()]

    def count_confusions(self) -> list[Confusion]:
        counts = Counter(
            (self.labels[row], self.decisions[row]) for row in self.find_misclassified_rows()
        )
        return [Confusion(*pair, count) for pair, count in counts.most_common(_MAX_CONFUSION_COUNT)]

    def estimate_accuracy(self) -> Estimate | None:
        """Return the weighted accuracy with its Wilson interval, or None without labels."""
        weights = self.weights * [label is not None for label in self.labels]
        if not weights.any():
            return None
        accuracy = float(1 - weights[self.find_misclassified_rows()].sum() / weights.sum())
        effective_count = compute_effective_size(len(weights), weights)
        low, high = compute_wilson_interval(max(accuracy, 0), effective_count)
        return Estimate(accuracy, float(low), float(high))

    def rank_rows(self, seed: int) -> Ints:
        """Order all rows, so that the most confident mistakes alternate with random rows."""
        random_rows = np.random.default_rng(seed).permutation(len(self.ids)).tolist()
        pairs = zip_longest(self.find_misclassified_rows(), random_rows)
        return np.array([*dict.fromkeys(row for pair in pairs for row in pair if row is not None)])

    def describe_rows(self, indices: Ints) -> list[FeaturedRow]:
        return [
            FeaturedRow(
                id=self.ids[row],
                label=self.labels[row],
                decision=self.decisions[row],
                prediction=float(self.scores[row]),
            )
            for row in indices.tolist()
        ]
