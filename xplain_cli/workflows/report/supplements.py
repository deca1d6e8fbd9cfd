"""What the page needs beyond each method's result.

The files of a report equal those of the methods' own commands. The page also shows what those
omit, so these functions run a method a second time, and their results go to the page only.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from xplain_cli.data.columns import Ints
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.methods.anchors.result import AnchorRow, AnchorsResult
from xplain_cli.methods.counterfactual.result import CounterfactualResult, CounterfactualRow
from xplain_cli.methods.effects.result import Curve, EffectsResult
from xplain_cli.methods.evaluate.result import EvaluateResult
from xplain_cli.methods.fallback import run_with_fallback
from xplain_cli.methods.reasons.reference_rows import select_near_threshold_rows
from xplain_cli.methods.reasons.result import ReasonsResult
from xplain_cli.methods.registry import load_method
from xplain_cli.methods.shap.options import ShapOptions
from xplain_cli.models.adverse_outcome import resolve_adverse_outcome
from xplain_cli.models.model import Model
from xplain_cli.results.result import Result
from xplain_cli.workflows.report.plan import ReportStep
from xplain_cli.workflows.report.row_limits import choose_row_limits

_MAX_ANCHOR_CONDITIONS = 9
"""More than the default of `anchors`, which many rows near the threshold need."""


@dataclass(frozen=True)
class Reversals:
    """For the rows that are already at the goal, the nearest changes that would lose it."""

    row_indices: Ints
    rows: list[CounterfactualRow]
    max_changes: int | None


def compute_supplement(
    model: Model, step: ReportStep, result: Result, earlier_results: Mapping[str, Any]
) -> Any:
    """Return the supplement to the `result` of `step`, or None if its method has none."""
    functions: dict[str, Callable[..., Any]] = {
        "reasons": _explain_against_reasons_reference,
        "counterfactual": _find_reversals,
        "effects": _compute_remaining_curves,
        "evaluate": _find_absolute_slices,
        "anchors": _find_table_anchors,
    }
    function = functions.get(step.method)
    return function(model, step, result, earlier_results) if function else None


def _explain_against_reasons_reference(
    model: Model, step: ReportStep, reasons: ReasonsResult, earlier_results: Mapping[str, Any]
) -> Result | None:
    """Compute every row's SHAP values as `reasons` does, unless those of `shap` are the same.

    They differ where `shap` uses tree covers, or explains dummy columns separately.
    """
    if not (shap := earlier_results.get("shap")):
        return None
    options, data = step.options, step.selection.explanation_data
    outcome = resolve_adverse_outcome(model, options.refused, options.class_)
    class_ = shap.run.options["class"]
    # Estimates for several outputs share their draws, so they differ from those for one output.
    is_same_estimate = shap.exact or not shap.summary.by_class
    has_refused_output = len(model.classes) == 2 or shap.explains.class_ in (
        None,
        reasons.explains.class_,
    )
    if not (is_same_estimate and has_refused_output):
        class_ = str(reasons.explains.class_)
    elif (shap.reference, shap.features, "all") == (
        reasons.reference,
        reasons.features,
        reasons.reference_group,
    ):
        return None
    data = replace(data, background=data.background.drop_zero_weight_rows()).merge_dummy_groups()
    if reasons.reference_group == "cutoff":
        data = replace(data, background=select_near_threshold_rows(model, data.background, outcome))
    data = replace(data, has_explicit_background=reasons.reference == "background")
    return load_method("shap").run(model, data, ShapOptions(seed=options.seed, class_=class_))


def _find_reversals(
    model: Model, step: ReportStep, result: CounterfactualResult, _: Mapping[str, Any]
) -> Reversals | None:
    indices = np.flatnonzero([row.status == "already" for row in result.rows])
    if not len(indices) or step.reversal_options is None:
        return None
    data = step.selection.explanation_data
    options, method = step.reversal_options, load_method("counterfactual")
    method = replace(method, compute=partial(method.compute, include_ranges=False))  # never shown
    reversals: dict[int, CounterfactualRow] = {}
    # One change is simpler to read and faster to find, so only the other rows get a second one.
    pending = indices.tolist()
    for max_changes in dict.fromkeys((1, options.max_changes)):
        if pending:
            pending_data = _select_rows(data, np.array(pending))
            pending_result: Any = method.run(
                model, pending_data, replace(options, max_changes=max_changes)
            )
            reversals.update(zip(pending, pending_result.rows, strict=True))
            pending = [index for index in pending if reversals[index].status == "not_found"]
    return Reversals(indices, list(reversals.values()), options.max_changes)


def _find_table_anchors(
    model: Model, step: ReportStep, result: AnchorsResult, _: Mapping[str, Any]
) -> list[list[AnchorRow]]:
    """Return the anchors of each row of the table: only its own, if `result` confirms one."""
    from xplain_cli.methods.anchors.cover import cover_rows  # imports numba

    assert step.table_data is not None
    table_indices = step.table_data.rows.source_indices
    searched_indices = step.selection.explanation_data.rows.source_indices
    assert table_indices is not None and searched_indices is not None
    searched = dict(zip(searched_indices.tolist(), result.rows, strict=True))
    entries = [[searched[i]] if i in searched else [] for i in table_indices.tolist()]
    pending = np.flatnonzero(
        [not row_entries or row_entries[0].status != "found" for row_entries in entries]
    )
    if not len(pending):
        return entries
    data = _select_rows(step.table_data, pending)
    options = replace(step.options, max_conditions=_MAX_ANCHOR_CONDITIONS)
    search = partial(cover_rows, model, data, options, choose_row_limits(model).anchor_searches)
    for index, rules in zip(pending.tolist(), run_with_fallback(model, data, search), strict=True):
        entries[index] = rules or entries[index]
    return entries


def _select_rows(data: ExplanationData, indices: Ints) -> ExplanationData:
    return replace(data, rows=data.rows.select_rows(indices), plotted_row_indices=())


def _find_absolute_slices(
    model: Model, step: ReportStep, result: EvaluateResult, _: Mapping[str, Any]
) -> Result | None:
    """With --baseline, the slices of `result` are relative to it. Find the model's own too."""
    if not step.options.baseline:
        return None
    options = replace(step.options, baseline=None, baseline_threshold=None, attribution_samples=0)
    return load_method("evaluate").run(model, step.selection.explanation_data, options)


def _compute_remaining_curves(
    model: Model, step: ReportStep, result: EffectsResult, earlier_results: Mapping[str, Any]
) -> list[Curve]:
    """Compute the curves of the features that `result` omits, the most influential first."""
    data = step.selection.explanation_data
    computed = {curve.feature for curve in result.curves}
    names = [
        group.name
        for group in data.merge_dummy_groups().groups
        if group.name not in computed and group.name not in result.unmeasured_features
    ]
    if shap := earlier_results.get("shap"):
        names.sort(key=lambda name: -shap.summary.mean_abs.get(name, np.inf))
    if not (names := names[: choose_row_limits(model).curves - len(computed)]):
        return []
    remaining: Any = load_method("effects").run(model, data, replace(step.options, features=names))
    return remaining.curves
