"""Measuring each period of DATA, and adding it to the history."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

import numpy as np

from xplain_cli import parallel
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.data.groups import resolve_columns
from xplain_cli.exceptions import InputError
from xplain_cli.io.tables.unseen_categories import is_unseen_categories_message
from xplain_cli.methods.fallback import run_with_fallback
from xplain_cli.metrics.targets import align_targets
from xplain_cli.models.model import Model
from xplain_cli.models.output_selection import select_outputs
from xplain_cli.results.column_profile import MIN_DISCLOSED_ROWS
from xplain_cli.results.result import Explains
from xplain_cli.stats.distribution import Distribution
from xplain_cli.stats.weights import (
    compute_effective_size,
    compute_mean,
    compute_quantiles,
    compute_std,
)
from xplain_cli.version import __version__
from xplain_cli.workflows.drift.causes import identify_cause
from xplain_cli.workflows.drift.comparison import DECILES, ColumnComparison
from xplain_cli.workflows.monitor.alerts import Limits
from xplain_cli.workflows.monitor.attribution import ShapMeans, compute_shap_means
from xplain_cli.workflows.monitor.history import update_history
from xplain_cli.workflows.monitor.impact import ColumnEffect, measure_effects
from xplain_cli.workflows.monitor.measures import (
    ROUNDING_TOLERANCE,
    ColumnChange,
    ColumnMeasures,
    DecisionRate,
    OutputMeasures,
    Period,
    PeriodRun,
)
from xplain_cli.workflows.monitor.monitored_rows import MonitoredRows
from xplain_cli.workflows.monitor.options import MAX_FALSE_ALARM_RATE, MonitorOptions
from xplain_cli.workflows.monitor.performance import measure_metrics, select_tested_metric
from xplain_cli.workflows.monitor.periods import split_periods
from xplain_cli.workflows.monitor.reference import Reference, measure_reference
from xplain_cli.workflows.monitor.result import MonitorResult
from xplain_cli.workflows.monitor.timeline import build_result

_MIN_REFERENCE_ROWS = 20
_MAX_IMPACT_ROWS = 2000
_COMPARED_OPTIONS = (
    "class",
    "weight",
    "exposure",
    "offset",
    "where",
    "target-transform",
    "after-step",
)


def monitor_periods(
    model: Model,
    data: ExplanationData,
    options: MonitorOptions,
    run_options: Mapping[str, Any],
    sha256: Mapping[str, str],
) -> MonitorResult:
    """Measure `data.rows`, record them, and evaluate the history.

    `run_options` and `sha256` are as in a result's `run`.
    """
    rows, background = data.rows.drop_zero_weight_rows(), data.background.drop_zero_weight_rows()
    if len(background) < _MIN_REFERENCE_ROWS:
        raise InputError(
            f"--background must have at least {_MIN_REFERENCE_ROWS} rows to serve as the "
            f"reference; got {len(background)}."
        )
    data = align_targets(model, replace(data, rows=rows, background=background))
    names = [column.name for column in data.columns]
    ignored = [names[j] for j in resolve_columns(options.ignore, data.columns, "--ignore")]
    if (
        options.time
        and (time_name := rows.read_column(options.time, "--time").column.name) in names
    ):
        ignored = list(dict.fromkeys([*ignored, time_name]))
    settings = {key: run_options[key] for key in _COMPARED_OPTIONS} | {"threshold": model.threshold}
    periods = run_with_fallback(
        model, data, lambda: _measure_periods(model, data, options, settings, sha256)
    )
    limits = Limits(options.false_alarm_rate, options.min_impact, options.min_rows, ignored)
    result = build_result(update_history(options.history, periods), periods, limits)
    result.add_diagnostics(data, model.diagnostics)
    # Unseen categories are measured, and need attention only where they raise an alert.
    result.warnings = [text for text in result.warnings if not is_unseen_categories_message(text)]
    result.notes = [text for text in result.notes if not is_unseen_categories_message(text)]
    return result


def _measure_periods(
    model: Model,
    data: ExplanationData,
    options: MonitorOptions,
    settings: Mapping[str, Any],
    sha256: Mapping[str, str],
) -> list[Period]:
    outputs, row_indices = select_outputs(model, options.class_), split_periods(data.rows, options)
    reference = measure_reference(model, outputs, data.background, options.seed)
    predicted = MonitoredRows.from_rows(model, outputs, data.rows)
    labels, periods = list(row_indices), list(map(predicted.select_rows, row_indices.values()))
    reference_shap, *period_shaps = compute_shap_means(
        model, data, [period.rows for period in periods], outputs, options
    )
    run = PeriodRun(
        recorded_at=datetime.now(UTC).replace(microsecond=0),
        version=__version__,
        sha256=dict(sha256),
        options={key: value for key, value in settings.items() if value not in (None, [])},
        model_checksum=reference.model_checksum,
    )
    measurer = _PeriodMeasurer(reference, reference_shap, run, options.seed)

    def measure_period(chunk: slice) -> Period:
        index = chunk.start
        return measurer.measure_period(labels[index], periods[index], period_shaps[index])

    return parallel.map_in_threads(measure_period, len(periods), 1, "Periods")


@dataclass(frozen=True)
class _PeriodMeasurer:
    reference: Reference
    reference_shap: ShapMeans
    run: PeriodRun
    seed: int

    def measure_period(self, label: str, predicted: MonitoredRows, shap: ShapMeans) -> Period:
        reference, rows = self.reference, predicted.rows
        predictions = self._measure_outputs(predicted)
        main_output_index = int(np.argmax([abs(output.shift) for output in predictions]))
        scored = predicted.select_labeled()
        metrics = measure_metrics(scored, self.seed)
        estimator = None if metrics else reference.performance_estimator
        return Period(
            period=label,
            row_count=len(rows),
            effective_size=compute_effective_size(len(rows), rows.weights),
            reference_size=reference.size,
            explains=Explains.from_model(predicted.model, predicted.outputs),
            predictions=predictions,
            decisions=[
                DecisionRate(decision, rate, reference.decision_rates[decision])
                for decision, rate in predicted.compute_decision_rates().items()
            ],
            columns=self._measure_columns(predicted, shap, main_output_index),
            shap_unit=shap.unit,
            shap_size=shap.size,
            label_count=0 if scored is None else len(scored),
            metrics=metrics,
            estimated_metrics=estimator.estimate_metrics(predicted) if estimator else {},
            reference_metrics=reference.metrics,
            tested_metric=select_tested_metric(scored, metrics),
            run=self.run,
        )

    def _sample_impact_rows(self, row_count: int) -> np.ndarray:
        return np.random.default_rng(self.seed).permutation(row_count)[:_MAX_IMPACT_ROWS]

    def _measure_outputs(self, predicted: MonitoredRows) -> list[OutputMeasures]:
        weights, has_deciles = predicted.rows.weights, len(predicted.rows) >= MIN_DISCLOSED_ROWS
        return [
            OutputMeasures(
                class_=predicted.model.labels[output],
                mean=float(compute_mean(values, weights)),
                std=float(compute_std(values, weights)),
                deciles=compute_quantiles(values, DECILES, weights).tolist() if has_deciles else [],
                reference_mean=reference_mean,
                reference_std=reference_std,
            )
            for output, values, reference_mean, reference_std in zip(
                predicted.outputs,
                predicted.monitored_predictions.T,
                self.reference.prediction_means.tolist(),
                self.reference.prediction_stds.tolist(),
                strict=True,
            )
        ]

    def _measure_columns(
        self, predicted: MonitoredRows, shap: ShapMeans, main_output_index: int
    ) -> list[ColumnMeasures]:
        rows = predicted.rows
        comparisons = [
            ColumnComparison(column, reference, Distribution.from_values(values, rows.weights))
            for column, reference, values in zip(
                rows.columns, self.reference.distributions, rows.feature_matrix.T, strict=True
            )
        ]
        # A later run may evaluate this period by any limits, so the loosest ones apply here.
        changed_columns = {
            index: comparison
            for index, comparison in enumerate(comparisons)
            if comparison.p_value * len(comparisons) < MAX_FALSE_ALARM_RATE
        }
        sample = predicted.select_rows(self._sample_impact_rows(len(rows)))
        changes = {
            index: self._describe_change(comparisons[index], effect, main_output_index)
            for index, effect in measure_effects(sample, changed_columns, self.seed + 1).items()
        }
        return [
            ColumnMeasures(
                feature=comparison.column.name,
                missing_rate=comparison.current.missing_rate,
                unseen_rate=comparison.unseen_rate,
                out_of_range_rate=comparison.out_of_range_rate,
                psi=comparison.psi,
                psi_bin_count=comparison.bin_count,
                p_value=comparison.p_value,
                mean_shap=shap.means[index],
                mean_abs_shap=shap.abs_means[index],
                change=changes.get(index),
                reference_missing_rate=comparison.reference.missing_rate,
                reference_mean_abs_shap=self.reference_shap.abs_means[index],
                reference_shap_std=self.reference_shap.stds[index],
            )
            for index, comparison in enumerate(comparisons)
        ]

    def _describe_change(
        self, comparison: ColumnComparison, effect: ColumnEffect, main_output_index: int
    ) -> ColumnChange:
        scale, cause = self.reference.prediction_scale, identify_cause(comparison)
        mean_abs_effect = effect.mean_abs if effect.mean_abs >= ROUNDING_TOLERANCE * scale else 0.0
        return ColumnChange(
            kind=cause.kind,
            text=cause.text,
            mean_abs_effect=mean_abs_effect,
            mean_effect=float(effect.means[main_output_index]),
            impact=mean_abs_effect / scale,
        )
