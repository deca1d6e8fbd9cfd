"""The model and its baseline on the same labeled rows, for the rules that use --target."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.exceptions import InputError
from xplain_cli.methods.evaluate.evaluation import Evaluation
from xplain_cli.methods.evaluate.options import DEFAULT_MAX_SLICES
from xplain_cli.methods.evaluate.result import ErrorSlice
from xplain_cli.methods.evaluate.slices import (
    MIN_SEARCHABLE_ROWS,
    RowLosses,
    find_error_slices,
)
from xplain_cli.metrics.defaults import RowLoss
from xplain_cli.models.model import Model
from xplain_cli.models.output_selection import select_outputs
from xplain_cli.models.score_table import is_score_table
from xplain_cli.results.estimate import Estimate
from xplain_cli.workflows.check.baseline import get_validated_pairing
from xplain_cli.workflows.check.options import CheckOptions
from xplain_cli.workflows.diff.alignment import validate_comparable
from xplain_cli.workflows.diff.operands import ModelOperand, Operand, ResultOperand

_LINKS = {("log_odds", "probability"): expit, ("log", "value"): np.exp}
"""By the unit of a saved result and the model's unit."""


@dataclass
class LabeledComparison:
    """What several rules share, each computed once. Without `old`, the model stands alone."""

    new: Evaluation
    old: Evaluation | None
    options: CheckOptions
    has_baseline_model: bool = False
    """False for a saved result, which cannot predict perturbed rows."""

    @cached_property
    def shared_loss(self) -> tuple[RowLoss, RowLosses] | None:
        return self.new.compute_row_losses(self.old)

    @cached_property
    def slices(self) -> list[ErrorSlice]:
        if self.shared_loss is None or len(self.new.scored) < MIN_SEARCHABLE_ROWS:
            return []
        if self._lacks_columns:
            return []
        return find_error_slices(
            self.new.list_slice_columns(self.old),
            self.shared_loss[1],
            DEFAULT_MAX_SLICES,
            self.options.seed,
            self.options.max_slice_loss_ratio or math.inf,
        )

    @cached_property
    def loss_attribution(self) -> dict[str, Estimate]:
        """Each feature's SAGE value, minus the baseline's if there is one, the lowest first."""
        evaluations = [self.new, self.old] if self.old else [self.new]
        if self.shared_loss is None or (self.old and not self.has_baseline_model):
            return {}
        loss = self.shared_loss[0]
        if self._lacks_columns or any(entry.find_attribution_error(loss) for entry in evaluations):
            return {}
        values: dict[str, float] = {}
        half_widths: dict[str, float] = {}
        for sign, evaluation in zip((1, -1), evaluations, strict=False):
            sage = evaluation.attribute_loss(loss, None, self.options.seed)
            for name, estimate in sage.values.items():
                values[name] = values.get(name, 0) + sign * estimate.value
                half_widths[name] = math.hypot(
                    half_widths.get(name, 0), estimate.high - estimate.value
                )
        return {
            name: Estimate(value, value - half_widths[name], value + half_widths[name])
            for name, value in sorted(values.items(), key=lambda item: item[1])
        }

    @property
    def _lacks_columns(self) -> bool:
        """Whether either model takes images or text, which no column or slice describes."""
        return any(is_score_table(entry.scored.model) for entry in (self.new, self.old) if entry)

    def compare_with_baseline(self, old: Operand, new: ModelOperand) -> LabeledComparison:
        """Return the comparison of this model, which is `new`, with `old`."""
        validate_comparable(old, new)
        metric_names = list_metric_names(self.options)
        if isinstance(old, ModelOperand):
            baseline = self.new.evaluate_baseline(old.model, old.data, metric_names)
            return LabeledComparison(self.new, baseline, self.options, has_baseline_model=True)
        pairing = get_validated_pairing(old, new)
        # Rows without a label are dropped, so the ids carry each row's index in the saved result.
        rows = replace(new.data.rows.select_rows(pairing.new_indices), ids=pairing.old_indices)
        paired = Evaluation.from_model(
            new.model, replace(new.data, rows=rows), self.new.scored.outputs, metric_names
        )
        old_indices = paired.scored.rows.ids
        ids = np.empty(len(old.ids), new.data.rows.ids.dtype)
        ids[pairing.old_indices] = new.data.rows.ids[pairing.new_indices]
        paired.scored = replace(
            paired.scored, rows=replace(paired.scored.rows, ids=ids[old_indices])
        )
        saved = replace(
            paired.scored,
            predictions=_read_predictions(old, new.model)[old_indices],
            decisions=_read_decisions(old, new.model, old_indices),
        )
        return LabeledComparison(paired, Evaluation(saved, paired.data), self.options)


def evaluate_operand(new: ModelOperand, options: CheckOptions) -> LabeledComparison:
    """Predict the labeled rows of `new`."""
    outputs = select_outputs(new.model, options.class_)
    evaluation = Evaluation.from_model(new.model, new.data, outputs, list_metric_names(options))
    return LabeledComparison(evaluation, None, options)


def list_metric_names(options: CheckOptions) -> list[str]:
    """Return the metrics that have a limit."""
    return [*options.parse_limits("min_score"), *options.parse_limits("max_score_drop")]


def _read_predictions(old: ResultOperand, model: Model) -> Floats:
    """Return the saved predictions as rows × outputs, in the unit and the order of `model`."""
    entries, unit = old.result.rows, old.result.explains.unit
    values = np.array([entry.prediction for entry in entries]).reshape(len(old.ids), -1)
    labels = [entry.class_ for entry in entries[: values.shape[1]]]
    is_binary = model.task == "classification" and len(model.classes) == 2
    link = _LINKS.get((unit, model.unit)) if is_binary or model.task == "regression" else None
    if link or unit == model.unit:
        values = link(values) if link else values
        if is_binary and len(labels) == 1:
            complement = (model.unit in ("probability", "indicator")) - values
            labels += [label for label in model.labels if label not in labels]
            values = np.hstack([values, complement])
        if set(labels) == set(model.labels):
            return values[:, [labels.index(label) for label in model.labels]]
    raise InputError(
        "--max-score-drop needs the baseline's prediction of every class or output, in the "
        "model's unit. Give the older model as --baseline, or save its result with `xplain shap "
        "--unit prediction --class all`."
    )


def _read_decisions(old: ResultOperand, model: Model, indices: Ints) -> Ints | None:
    if model.output_spec.is_multi_label:
        return np.array(old.decisions)[indices]
    if model.task == "regression":
        return None
    return np.array([model.classes.index(old.decisions[index]) for index in indices.tolist()])
