"""The rows of a period or of the reference, with the model's predictions for them."""

from dataclasses import replace

import numpy as np

from xplain_cli.data.columns import Floats, Label
from xplain_cli.metrics.scored_rows import PredictedRows, ScoredRows
from xplain_cli.metrics.targets import select_labeled_rows, select_scored_outputs
from xplain_cli.stats.weights import compute_mean, fill_weights


class MonitoredRows(PredictedRows):
    """`outputs` are the monitored prediction columns."""

    @property
    def monitored_predictions(self) -> Floats:
        """Rows × `outputs`."""
        return self.predictions[:, self.outputs]

    def compute_decision_rates(self) -> dict[Label, float]:
        """Return the weighted fraction of the rows that get each class or label."""
        if self.decisions is None:
            return {}
        if self.model.output_spec.is_multi_label:
            rates = compute_mean(self.decisions.astype(float), self.rows.weights)
            return dict(enumerate(rates.tolist()))
        classes, weights = self.model.classes, fill_weights(self.rows.weights, len(self.rows))
        totals = np.bincount(self.decisions, weights, len(classes))
        return dict(zip(classes, (totals / totals.sum()).tolist(), strict=True))

    def select_labeled(self) -> ScoredRows | None:
        """Return the rows that have a label, or None if there are none."""
        target = self.rows.target
        if target is None or np.isnan(target).any(axis=1).all():
            return None
        outputs = select_scored_outputs(self.model, self.outputs)
        numbered_rows = replace(self.rows, ids=np.arange(len(self.rows)))
        labeled = select_labeled_rows(self.model, numbered_rows, outputs)
        decisions = None if self.decisions is None else self.decisions[labeled.ids]
        return ScoredRows(self.model, outputs, labeled, self.predictions[labeled.ids], decisions)
