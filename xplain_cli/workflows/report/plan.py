"""Planning of a report: the methods to run, with their options and rows."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from xplain_cli.data.dataset import ExplanationData
from xplain_cli.data.options import DataOptions
from xplain_cli.data.selection import sample_rows, select_plotted_rows
from xplain_cli.exceptions import InputError, OptionError, suggest_choice
from xplain_cli.methods.counterfactual.options import CounterfactualOptions
from xplain_cli.methods.describe.options import DescribeOptions
from xplain_cli.methods.effects.options import EffectsOptions
from xplain_cli.methods.fallback import run_with_fallback
from xplain_cli.methods.importance.options import ImportanceOptions
from xplain_cli.methods.lime.options import LimeOptions
from xplain_cli.methods.prototypes.options import PrototypesOptions
from xplain_cli.methods.reasons.options import ReasonsOptions
from xplain_cli.methods.shap.options import ShapOptions
from xplain_cli.methods.similar.options import SimilarOptions
from xplain_cli.methods.surrogate.options import SurrogateOptions
from xplain_cli.metrics.target_scale import validate_target_scale
from xplain_cli.models.adverse_outcome import resolve_adverse_outcome
from xplain_cli.models.model import Model
from xplain_cli.models.output_selection import select_outputs
from xplain_cli.workflows.diff.options import DiffOptions
from xplain_cli.workflows.report.method_options import (
    make_anchors_options,
    make_evaluate_options,
    make_fairness_options,
    make_reversal_options,
    resolve_outcome_options,
)
from xplain_cli.workflows.report.options import ReportOptions
from xplain_cli.workflows.report.privacy import (
    anonymize_background,
    describe_omission,
    has_unselected_rows,
)
from xplain_cli.workflows.report.requirements import (
    count_weighted_rows,
    find_missing_inputs,
    find_unmet_requirements,
)
from xplain_cli.workflows.report.row_limits import choose_row_limits

_MIN_POPULATION_ROWS = 100
_MIN_DRIVER_ROWS = 25
_MAX_ANCHOR_ROWS, _MAX_EXPLICIT_ANCHOR_ROWS = 100, 1_000
_METHODS_WITH_LABELS = {"importance", "prototypes", "similar", "evaluate"}


@dataclass(frozen=True)
class ReportConfig:
    """The option groups that the report takes."""

    data: DataOptions
    report: ReportOptions
    reasons: ReasonsOptions
    counterfactual: CounterfactualOptions


@dataclass(frozen=True)
class RowSelection:
    """The rows that one method receives."""

    explanation_data: ExplanationData
    data_options: DataOptions
    """The options with which the method's own command would select these rows."""
    source: Literal["data", "background"] = "data"
    is_anonymous: bool = False
    """Whether the report must not identify these rows."""

    def select_same_rows(self, other: ExplanationData) -> ExplanationData:
        """Select these rows from `other`, which is the same table as another model reads it."""
        rows = other.rows if self.source == "data" else other.background
        selected_indices = self.explanation_data.rows.source_indices
        assert rows.source_indices is not None and selected_indices is not None
        rows = rows.select_rows(np.flatnonzero(np.isin(rows.source_indices, selected_indices)))
        return replace(other, rows=rows, plotted_row_indices=())


@dataclass(frozen=True)
class ReportStep:
    """One method of a report, with its options and rows, or the reason that it is skipped."""

    method: str
    options: Any
    selection: RowSelection
    skip_reason: str | None
    """Why the method is not run and how to enable it. None if it is run."""
    reversal_options: CounterfactualOptions | None = None
    """For `counterfactual`, the search for the rows that are already at its goal."""
    table_data: ExplanationData | None = None
    """The rows of the page's table, of which `selection` may be a sample."""


@dataclass(frozen=True)
class ReportPlan:
    """The steps of a report, and the rows of the page's table."""

    steps: list[ReportStep]
    table_data: ExplanationData
    """The rows that are explained individually."""
    table_is_representative: bool
    """Whether there are enough of those rows to describe the whole model."""

    def get_step(self, method: str) -> ReportStep:
        return next(step for step in self.steps if step.method == method)


def make_plan(model: Model, data: ExplanationData, config: ReportConfig) -> ReportPlan:
    """Validate `config`, and select the options and rows of each method."""
    class_ = config.report.class_
    select_outputs(model, class_)  # report an invalid --class once, not per method
    if config.reasons.refused and model.task == "classification":  # likewise for --refused
        resolve_adverse_outcome(model, config.reasons.refused, None)
    limits, data_options = choose_row_limits(model), config.data
    has_explicit_rows = bool(data_options.rows or data_options.ids)
    _validate_dependent_options(config.report)
    if data_options.plot_rows is None and not has_explicit_rows:
        data_options = replace(data_options, plot_rows=1)
    is_private = not config.report.include_background_rows and has_unselected_rows(data)
    selected = RowSelection(anonymize_background(data) if is_private else data, data_options)
    table = _limit_rows(selected, len(data.rows) if has_explicit_rows else limits.table)
    anchor_count = (
        _MAX_EXPLICIT_ANCHOR_ROWS if has_explicit_rows else min(limits.table, _MAX_ANCHOR_ROWS)
    )
    summarized = _limit_rows(selected, limits.summarized)
    row_count = count_weighted_rows(data.rows)
    background_count = count_weighted_rows(data.background)
    is_representative = row_count >= min(_MIN_POPULATION_ROWS, background_count)
    population = selected if is_representative else _select_background(selected, is_private)
    # Scores on an explicit background, often the training data, would misstate those on DATA.
    measured = selected if data.has_explicit_background else population
    population = _limit_rows(population, limits.population)
    reasons, counterfactual = resolve_outcome_options(
        model, config.report, config.reasons, config.counterfactual
    )
    common_options: dict[str, Any] = {"seed": data_options.seed, "class_": class_}
    methods = {
        "shap": (ShapOptions(**common_options), table),
        "importance": (ImportanceOptions(**common_options), population),
        "effects": (EffectsOptions(**common_options), population),
        "reasons": (reasons, table),
        "counterfactual": (counterfactual, table),
        "surrogate": (SurrogateOptions(**common_options), population),
        "lime": (LimeOptions(**common_options), summarized),
        "prototypes": (PrototypesOptions(**common_options), population),
        "similar": (SimilarOptions(**common_options), summarized),
        "describe": (DescribeOptions(**common_options), summarized),
        "evaluate": (make_evaluate_options(config.report, common_options), measured),
        "fairness": (make_fairness_options(config.report, reasons), measured),
        "diff": (
            DiffOptions(**common_options, baseline_threshold=config.report.baseline_threshold),
            table,
        ),
        # Last, so that the figure worker renders all the other figures during its long search.
        "anchors": (make_anchors_options(model, reasons), _limit_rows(selected, anchor_count)),
    }
    skip_reasons = find_unmet_requirements(
        model, population.explanation_data, reasons, counterfactual
    ) | find_missing_inputs(measured.explanation_data, config.report)
    if data_options.after_step is not None:
        skip_reasons["counterfactual"] = (
            "With --after-step the features are derived columns, which cannot change on their own."
        )
    if is_private:
        skip_reasons["similar"] = describe_omission("neighbors")
    if population.is_anonymous:
        skip_reasons["prototypes"] = describe_omission("typical and unusual rows")
    for name in filter(None, map(str.strip, ",".join(config.report.skip).split(","))):
        if name not in methods:
            raise InputError(
                f"--skip: there is no method {name!r}. {suggest_choice(name, methods)}"
            )
        skip_reasons[name] = "It was left out with --skip."
    if _METHODS_WITH_LABELS - skip_reasons.keys():  # fail once, before any method runs
        run_with_fallback(model, data, lambda: validate_target_scale(model, data))
    reversals = {"counterfactual": make_reversal_options(model, reasons, counterfactual)}
    steps = [
        ReportStep(
            name, *settings, skip_reasons.get(name), reversals.get(name), table.explanation_data
        )
        for name, settings in methods.items()
    ]
    has_enough_rows = count_weighted_rows(table.explanation_data.rows) >= min(
        _MIN_DRIVER_ROWS, row_count
    )
    return ReportPlan(steps, table.explanation_data, is_representative and has_enough_rows)


def _validate_dependent_options(options: ReportOptions) -> None:
    if options.baseline_threshold is not None and not options.baseline:
        raise OptionError("--baseline-threshold needs --baseline.")
    if (options.bins or options.no_cross) and not options.sensitive:
        raise OptionError("--bins and --no-cross need --sensitive.")


def _limit_rows(selection: RowSelection, max_row_count: int) -> RowSelection:
    """Sample at most `max_row_count` rows, unless --sample sets the size explicitly."""
    data, data_options = selection.explanation_data, selection.data_options
    if data_options.sample is None and len(data.rows) > max_row_count:
        rows = data.rows.drop_zero_weight_rows()  # they could fill the whole sample
        data = replace(data, rows=sample_rows(rows, max_row_count, data_options.seed))
        data_options = replace(data_options, sample=max_row_count)
    data = replace(data, plotted_row_indices=select_plotted_rows(len(data.rows), data_options))
    return replace(selection, explanation_data=data, data_options=data_options)


def _select_background(selected: RowSelection, is_anonymous: bool) -> RowSelection:
    """Select the background instead of rows that are too few to describe the whole model."""
    note = (
        f"Fewer than {_MIN_POPULATION_ROWS} rows were chosen, so the methods that describe the "
        "whole model use the background's rows."
    )
    data = selected.explanation_data
    data = replace(data, rows=data.background, notes=[*data.notes, note])
    data_options = replace(selected.data_options, rows=(), ids=(), where=(), sample=None)
    return RowSelection(data, data_options, "background", is_anonymous)
