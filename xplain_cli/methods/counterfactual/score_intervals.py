"""Translate a goal on predictions into an interval of a tree model's summed leaves."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.methods.counterfactual.goal import (
    Assessment,
    ClassGoal,
    Goal,
    LabelGoal,
    to_class_scores,
)
from xplain_cli.models.capabilities import TreeModel
from xplain_cli.models.model import Model
from xplain_cli.models.verification import FLOAT32_SUM_TOLERANCE

_FLOAT64_SUM_TOLERANCE = 1e-10
_TIE_TOLERANCE = 1e-11
_MAX_OFFSET = 100.0
_SECTION_COUNT, _SECTION_ROUNDS = 256, 8


class ScoreInterval(NamedTuple):
    """The goal as a condition on one output's margin, less the largest rival's if there are any."""

    output: int
    """An index into `GoalTranslator.outputs`."""
    necessary: tuple[float, float]
    """Outside this interval, the goal is certainly missed."""
    sufficient: tuple[float, float]
    """Inside this interval, the goal is certainly reached, however the model rounds its sums."""
    tie_breaks: Floats
    """Added to each output's margin, so that the first of several tied classes wins."""


class GoalTranslator:
    """Finds and caches the `ScoreInterval` of each target mask."""

    def __init__(self, model: Model, trees: TreeModel, goal: Goal, decisions: Ints) -> None:
        """`decisions` are those of the background."""
        margin = model.capabilities.margin
        assert margin is not None
        self._model, self._goal, self._link = model, goal, margin.apply_link_to_sums
        self._cache: dict[bytes, ScoreInterval] = {}
        self._output_count = count = len(trees.forests)
        is_float32 = model.without_offset.score_dtype == np.float32
        self._counts_votes = margin.unit == "probability" and not is_float32
        tolerance = FLOAT32_SUM_TOLERANCE if is_float32 else _FLOAT64_SUM_TOLERANCE
        self._tolerance = 0.0 if self._counts_votes else tolerance * trees.scale
        # By the Cauchy-Schwarz inequality, no sum of leaves is larger.
        tree_count = max(len(forest.roots) for forest in trees.forests)
        self._max_margin = 2 * trees.scale * np.sqrt(tree_count) + _MAX_OFFSET
        probes = self._link(np.linspace(0.1, 0.2, count) * np.tri(count))
        is_elementwise = bool((probes[:, 0] == probes[0, 0]).all())
        self.has_rivals = isinstance(goal, ClassGoal) and (count > 2 or not is_elementwise)
        self.outputs = list(range(count))
        """The outputs whose trees the search needs."""
        if not self.has_rivals and isinstance(goal, ClassGoal):
            self.outputs = [count - 1]
        elif not self.has_rivals and goal.output_index is not None:
            self.outputs = [goal.output_index]
        if self.has_rivals:
            is_linear = margin.unit == model.unit or not goal.margin
            self.is_supported = is_linear and model.decides_from_scores and model.threshold is None
        elif model.decides_from_scores or not goal.needs_decisions:
            self.is_supported = is_elementwise
        else:  # the model has an internal threshold, which the background must enclose
            has_threshold = model.task == "anomaly" or model.has_decision_wrapper
            is_enclosed = isinstance(goal, ClassGoal) and len(np.unique(decisions)) == 2
            self.is_supported = has_threshold and is_enclosed
        self.is_supported &= model.unit != "indicator"

    def get_interval(self, target_mask: Bools) -> ScoreInterval:
        key = target_mask.tobytes()
        if key not in self._cache:
            translate = self._compare_with_rivals if self.has_rivals else self._invert_link
            self._cache[key] = translate(target_mask)
        return self._cache[key]

    def _compare_with_rivals(self, target_mask: Bools) -> ScoreInterval:
        target, lead = int(target_mask.argmax()), self._goal.margin
        tie_breaks = np.zeros(self._output_count)
        tolerance = 2 * self._tolerance + _TIE_TOLERANCE
        if self._counts_votes and not lead:
            tie_breaks[:target] = 2 * _TIE_TOLERANCE
            return ScoreInterval(target, (-tolerance, np.inf), (-tolerance, np.inf), tie_breaks)
        necessary, sufficient = (lead - tolerance, np.inf), (lead + tolerance, np.inf)
        return ScoreInterval(target, necessary, sufficient, tie_breaks)

    def _invert_link(self, target_mask: Bools) -> ScoreInterval:
        is_per_row = isinstance(self._goal, LabelGoal) and len(self.outputs) > 1
        output = int(target_mask.argmax()) // 2 if is_per_row else 0
        low, high = self._find_reaching_margins(target_mask, is_optimistic=True)
        necessary = (low - self._tolerance, high + self._tolerance)
        if self._goal.needs_decisions and not self._model.decides_from_scores:
            low, high = self._find_reaching_margins(target_mask, is_optimistic=False)
        sufficient = (low + self._tolerance, high - self._tolerance)
        return ScoreInterval(output, necessary, sufficient, np.zeros(len(self.outputs)))

    def _find_reaching_margins(
        self, target_mask: Bools, is_optimistic: bool
    ) -> tuple[float, float]:
        """Intersect the margins that pass the goal's near bound with those short of its far one."""

        def passes_near_bound(margins: Floats) -> Bools:
            assessment = self._assess_margins(margins, target_mask, is_optimistic)
            return assessment.reached | assessment.overshot

        def precedes_far_bound(margins: Floats) -> Bools:
            return ~self._assess_margins(margins, target_mask, is_optimistic).overshot

        near, far = (
            _find_true_interval(predicate, self._max_margin)
            for predicate in (passes_near_bound, precedes_far_bound)
        )
        return max(near[0], far[0]), min(near[1], far[1])

    @np.errstate(all="ignore")
    def _assess_margins(
        self, margins: Floats, target_mask: Bools, is_optimistic: bool
    ) -> Assessment:
        """Assess the prediction at each margin. `is_optimistic` resolves an uncertain threshold."""
        model, goal = self._model, self._goal
        predictions = self._link(np.tile(margins[:, None], self._output_count)).clip(-1e300, 1e300)
        if isinstance(goal, ClassGoal) and self._output_count == 2:
            predictions[:, 0] = (model.unit == "probability") - predictions[:, 1]
        decisions: Ints = np.zeros(len(margins), np.intp)
        if goal.needs_decisions and model.decides_from_scores:
            decisions = model.predict_class_indices_from_inputs(None, predictions)
        elif isinstance(goal, ClassGoal) and goal.thresholds is not None:
            decisive = int(target_mask.argmin() if is_optimistic else target_mask.argmax())
            scores = to_class_scores(predictions, goal.unit)[:, decisive]
            decisions = np.where(scores >= goal.thresholds[decisive], decisive, 1 - decisive)
        target_masks = np.tile(target_mask, (len(margins), 1))
        return goal.assess_predictions(predictions, decisions, target_masks)


def _find_true_interval(predicate: Callable[[Floats], Bools], limit: float) -> tuple[float, float]:
    """Return the interval in which the monotonic `predicate` holds, searching within ±`limit`."""
    is_true_below, is_true_above = predicate(np.array([-limit, limit])).tolist()
    if is_true_below == is_true_above:
        return (-np.inf, np.inf) if is_true_below else (np.inf, -np.inf)
    inside, outside = (-limit, limit) if is_true_below else (limit, -limit)
    for _ in range(_SECTION_ROUNDS):
        points = np.linspace(inside, outside, _SECTION_COUNT)
        first_false = int(predicate(points).argmin())
        inside, outside = points[first_false - 1 : first_false + 1].tolist()
    return (-np.inf, inside) if is_true_below else (inside, np.inf)
