"""One model on labeled rows, and its comparison with a baseline. `check` uses these too."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from xplain_cli.data.column_values import ColumnValues
from xplain_cli.data.columns import Floats, Ints
from xplain_cli.data.dataset import MIN_DEFAULT_BACKGROUND_ROWS, ExplanationData
from xplain_cli.exceptions import InputError, OptionError, format_list
from xplain_cli.methods.evaluate.sage import LossFunction, SageValues, compute_sage_values
from xplain_cli.methods.evaluate.slices import RowLosses
from xplain_cli.methods.fallback import run_with_fallback
from xplain_cli.metrics.defaults import ERROR_RATE, RowLoss, select_row_loss
from xplain_cli.metrics.scored_rows import ScoredRows, score_rows
from xplain_cli.metrics.selection import CONCORDANCE
from xplain_cli.metrics.targets import align_targets, is_survival_model
from xplain_cli.models.model import Model
from xplain_cli.models.output_selection import select_outputs
from xplain_cli.models.threshold import estimate_threshold
from xplain_cli.results.summary import format_count
from xplain_cli.stats.weighted_rows import simplify_weights

MIN_RELIABLE_ROWS = 30
_RELATIVE_RESOLUTION = 1e-6
_MACRO_AVERAGES = (
    "balanced_accuracy",
    "average_precision",
    "roc_auc",
    "roc_auc_ovr",
    "roc_auc_ovo",
)


@dataclass
class Evaluation:
    """A model's predictions for the labeled rows of `data`."""

    scored: ScoredRows
    data: ExplanationData

    @classmethod
    def from_model(
        cls, model: Model, data: ExplanationData, outputs: list[int], metric_names: Sequence[str]
    ) -> Evaluation:
        """`metric_names` are those that the user named, which may not need the labels' scale."""
        if data.rows.target is None:
            raise OptionError("--target is required. Name the column with the true labels.")

        def predict_rows() -> Evaluation:
            aligned = data if set(metric_names) == {CONCORDANCE} else align_targets(model, data)
            return cls(score_rows(model, aligned.rows, outputs), simplify_weights(aligned))

        return run_with_fallback(model, data, predict_rows)

    @cached_property
    def loss(self) -> RowLoss | None:
        return select_row_loss(self.scored)

    def evaluate_baseline(
        self, model: Model, data: ExplanationData, metric_names: Sequence[str]
    ) -> Evaluation:
        """Evaluate another model on the same rows, for the same classes or outputs."""
        new = self.scored
        _validate_comparable(model, new.model)
        outputs = [model.labels.index(new.model.labels[output]) for output in new.outputs]
        if len(outputs) == len(model.labels) > 2:
            outputs = select_outputs(model, None)
        baseline = Evaluation.from_model(model, data, outputs, metric_names)
        if len(baseline.scored) != len(new):
            raise InputError(
                f"The baseline has labels for {len(baseline.scored):,} rows and the model for "
                f"{len(new):,}. Compare models that read --target in the same way."
            )
        return baseline

    def align_baseline(self, baseline: Evaluation) -> ScoredRows:
        """Return the baseline's rows, to be scored by this model's Tweedie power or quantiles."""
        old, model = baseline.scored, self.scored.model
        if old.decisions is not None or is_survival_model(old.model) or is_survival_model(model):
            return old
        return replace(old, model=model)

    def compute_row_losses(self, baseline: Evaluation | None) -> tuple[RowLoss, RowLosses] | None:
        """Return a loss that both models have, with its values. None if there is no such loss."""
        scored, loss = self.scored, self.loss
        if loss is None or (baseline and baseline.loss is None):
            return None
        if baseline is None:
            return loss, RowLosses(_compute_losses(loss, scored), None, scored.weights)
        old = self.align_baseline(baseline)
        if scored.decisions is not None and baseline.loss and baseline.loss != loss:
            # The error rate needs no probabilities, and the Brier score allows those of 0.
            shared = {entry.name: entry for entry in (loss, baseline.loss)}
            loss = shared.get(ERROR_RATE) or shared["brier_score"]
        try:
            old_losses = loss.compute_losses(old)
        except InputError:  # a deviance, and a baseline that predicts negative values
            loss = RowLoss("squared_error", "neg_root_mean_squared_error")
            old_losses = loss.compute_losses(old)
        return loss, RowLosses(_compute_losses(loss, scored), old_losses, scored.weights)

    def list_slice_columns(
        self, baseline: Evaluation | None, extra_names: Sequence[str] = ()
    ) -> list[ColumnValues]:
        """Return the columns of both models, and those named in --slice-columns."""
        columns: dict[str, ColumnValues] = {}
        for rows in (entry.scored.rows for entry in (self, baseline) if entry):
            for column, values in zip(rows.columns, rows.feature_matrix.T, strict=True):
                columns.setdefault(column.name, ColumnValues(column, values))
        if extra_names:
            for entry in self.scored.rows.read_columns(extra_names, "--slice-columns"):
                columns.setdefault(entry.column.name, entry)
        return list(columns.values())

    def find_attribution_error(self, loss: RowLoss | None) -> str | None:
        """Return the reason why `loss` cannot be attributed to columns, if there is one."""
        data = self.data
        if loss is None:
            return "the model's objective has no loss of single rows"
        if not data.has_explicit_background and len(data.background) < MIN_DEFAULT_BACKGROUND_ROWS:
            return f"DATA has under {MIN_DEFAULT_BACKGROUND_ROWS} rows and there is no --background"
        if loss.metric_name is None and not self._decides_from_scores():
            return "the model gives no probabilities, and its scores do not determine its decisions"
        return None

    def attribute_loss(self, loss: RowLoss, draw_count: int | None, seed: int) -> SageValues:
        """Compute the SAGE values of `loss`. `find_attribution_error` must have found none."""
        scored = self.scored
        compute_losses: LossFunction = (
            loss.bind_model(scored) if loss.metric_name else self._compute_errors
        )
        return run_with_fallback(
            scored.model,
            self.data,
            lambda: compute_sage_values(scored, self.data, compute_losses, draw_count, seed),
        )

    def _predict_decisions(self, scores: Floats) -> Ints:
        model = self.scored.model
        if model.decides_from_scores:
            return model.predict_class_indices_from_inputs(None, scores)
        if len(model.classes) == 2:
            return (scores[:, -1] >= self._observed_threshold).astype(np.intp)
        return scores.argmax(axis=1)

    @cached_property
    def _observed_threshold(self) -> float:
        """The lowest score that got the second class, for a model that states no threshold."""
        scored = self.scored
        negative_count = int(np.count_nonzero(scored.decisions == 0))
        return estimate_threshold(scored.model, 1, scored.predictions[:, -1], negative_count).upper

    def _decides_from_scores(self) -> bool:
        scored = self.scored
        assert scored.decisions is not None
        return np.array_equal(self._predict_decisions(scored.predictions), scored.decisions)

    def _compute_errors(self, variants: Floats, target: Floats) -> Floats:
        decisions = np.array([self._predict_decisions(scores) for scores in variants])
        if self.scored.model.output_spec.is_multi_label:
            return (decisions[..., self.scored.outputs] != target).mean(axis=-1)
        labels, positive = target[:, 0], self.scored.positive_class_index
        if positive is None:
            return 1.0 * (decisions != labels)
        return 1.0 * ((decisions == positive) != (labels == positive))


def count_supporting_rows(scored: ScoredRows, metric_name: str = "") -> tuple[int, str]:
    """Return the number of rows that limits a metric's precision, and a phrase that names them.

    With two classes, these are the rows of the rarer one. With more, they are those outside the
    most frequent class, or those of the rarest if `metric_name` weights the classes equally.
    """
    model = scored.model
    if scored.decisions is None:
        return len(scored), "labeled rows"
    if model.output_spec.is_multi_label:
        positive_count = int(np.count_nonzero(scored.target))
        return min(positive_count, scored.target.size - positive_count), "labels of the rarer value"
    counts = np.bincount(scored.get_class_indices()[0], minlength=2)
    if len(model.classes) > 2 and scored.positive_class_index is None:
        is_macro_average = metric_name.endswith("_macro") or metric_name in _MACRO_AVERAGES
        if is_macro_average and np.count_nonzero(counts) > 1:
            return int(counts[counts > 0].min()), "rows of the rarest class"
        return int(counts.sum() - counts.max()), "rows outside the most frequent class"
    return int(counts.min()), "rows of the rarer class"


def _compute_losses(loss: RowLoss, scored: ScoredRows) -> Floats:
    """The rounding errors of an exact regressor would have slices, so they become 0."""
    if scored.decisions is None:
        errors = np.abs(scored.predictions[:, scored.outputs] - scored.target)
        if errors.max() <= _RELATIVE_RESOLUTION * scored.target.std():
            return np.zeros(len(scored))
    return loss.compute_losses(scored)


def _validate_comparable(old: Model, new: Model) -> None:
    if (old.task, old.output_spec.is_multi_label) != (new.task, new.output_spec.is_multi_label):
        raise InputError(
            f"The baseline does {_describe_task(old)} and the model {_describe_task(new)}. "
            "Compare models of one task."
        )
    if set(old.labels) != set(new.labels):
        old_outputs, new_outputs = (
            f"the classes {format_list(model.classes)}"
            if model.classes
            else format_count(len(model.labels), "output")
            for model in (old, new)
        )
        raise InputError(
            f"The baseline has {old_outputs} and the model {new_outputs}. "
            "Compare models trained on the same labels."
        )


def _describe_task(model: Model) -> str:
    return "multi-label classification" if model.output_spec.is_multi_label else model.task
