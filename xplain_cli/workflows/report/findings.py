"""The report's findings: sentences for non-technical readers, derived from the results."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

from xplain_cli.data.columns import format_value
from xplain_cli.methods.counterfactual.result import CounterfactualResult
from xplain_cli.methods.effects.result import Curve, EffectsResult
from xplain_cli.methods.importance.summary import describe_metric, describe_output
from xplain_cli.methods.reasons.result import ReasonsResult
from xplain_cli.methods.reasons.summary import describe_refusal
from xplain_cli.methods.shap.summary import describe_outputs
from xplain_cli.results.result import Explains
from xplain_cli.results.summary import format_amount, format_count, join_with_and
from xplain_cli.workflows.report.result import Driver, Drivers, Finding

_MAX_NAMED_FEATURES = 3
_MIN_RELATIVE_SIZE = 0.1
"""A smaller fraction of the largest share, or of the largest curve's range, is not mentioned."""
_DOMINANT_FRACTION, _MIN_FEATURES_FOR_DOMINANCE = 0.7, 4
_MONOTONIC_TOLERANCE = 0.15
"""A curve that reverses by less than this fraction of its range counts as monotonic."""


def find_drivers(results: Mapping[str, Any], table_is_representative: bool) -> Drivers | None:
    """Rank the features by SHAP values if the table is representative, or else by importance."""
    if (shap := results.get("shap")) and table_is_representative:
        averaging_text = (
            f", averaged over {describe_outputs(shap)}" if shap.summary.by_class else ""
        )
        measure = f"Mean absolute SHAP value, in {shap.explains.format_quantity()}{averaging_text}"
        return _build_drivers("shap", measure, shap.summary.mean_abs, shap.unmeasured_features)
    if importance := results.get("importance"):
        magnitudes = {entry.feature: max(entry.mean, 0) for entry in importance.importances}
        measure = f"{describe_metric(importance)}; {describe_output(importance)}"
        return _build_drivers("importance", measure, magnitudes, importance.unmeasured_features)
    return None


def build_findings(results: Mapping[str, Any], drivers: Drivers | None) -> list[Finding]:
    """Describe `drivers` and the results of `effects`, `reasons` and `counterfactual`."""
    findings = (
        [Finding(drivers.method, text) for text in _describe_drivers(drivers)] if drivers else []
    )
    ranking = [driver.feature for driver in drivers.shares] if drivers else []
    describers: dict[str, Any] = {
        "effects": partial(_describe_effects, ranking),
        "reasons": _describe_reasons,
        "counterfactual": _describe_counterfactuals,
    }
    for method, describe_result in describers.items():
        if method in results:
            findings += [Finding(method, text) for text in describe_result(results[method])]
    return findings


def join_names(names: Sequence[str], max_count: int = 5) -> str:
    """Join `names` as in "a, b and c", abbreviating a list longer than `max_count`."""
    if len(names) > max_count:
        names = [*names[: max_count - 1], f"{len(names) - max_count + 1:,} more"]
    return join_with_and(names)


def format_percent(fraction: float) -> str:
    """Format `fraction` as a percentage, without rounding it to 0% or 100%."""
    if 0 < fraction < 0.01:
        return "under 1%"
    return "over 99%" if 0.99 < fraction < 1 - 1e-9 else f"{fraction:.0%}"


def _build_drivers(
    method: str, measure: str, magnitudes: Mapping[str, float], unmeasured_features: Sequence[str]
) -> Drivers | None:
    """Normalize `magnitudes`. Unmeasured features are omitted, as 0 would imply unimportance."""
    unmeasured = set(unmeasured_features)
    magnitudes = {
        name: magnitude for name, magnitude in magnitudes.items() if name not in unmeasured
    }
    if not magnitudes:
        return None
    total = sum(magnitudes.values()) or 1.0
    return Drivers(
        method, measure, [Driver(name, magnitude / total) for name, magnitude in magnitudes.items()]
    )


def _describe_drivers(drivers: Drivers) -> Iterator[str]:
    first = drivers.shares[0]
    if not first.share:
        yield "No column has a measurable influence on these rows."
        return
    top = [
        driver
        for driver in drivers.shares[:_MAX_NAMED_FEATURES]
        if driver.share >= _MIN_RELATIVE_SIZE * first.share
    ]
    names_text = join_names(
        [f"{driver.feature} ({format_percent(driver.share)})" for driver in top]
    )
    yield f"The model is driven most by {names_text}, as shares of all columns' influence."
    if first.share >= _DOMINANT_FRACTION and len(drivers.shares) >= _MIN_FEATURES_FOR_DOMINANCE:
        yield (
            f"{first.feature} outweighs all other columns together. Make sure that it is known "
            "before the outcome is, and does not give the answer away."
        )
    unused_features = [driver.feature for driver in drivers.shares if not driver.share]
    if unused_features and drivers.method == "shap":
        yield f"{join_names(unused_features)} made no difference to any row explained."


def _describe_effects(ranking: Sequence[str], result: EffectsResult) -> Iterator[str]:
    """Describe each top feature's curve, for the class in which its range is largest."""
    by_feature: dict[str, list[Curve]] = {}
    for curve in result.curves:
        by_feature.setdefault(curve.feature, []).append(curve)
    top_features = [name for name in ranking if name in by_feature] or list(by_feature)
    curves = [
        max(by_feature[name], key=Curve.compute_range)
        for name in top_features[:_MAX_NAMED_FEATURES]
    ]
    max_range = max(map(Curve.compute_range, curves), default=0)
    for curve in curves:
        if curve.compute_range() > max(
            _MIN_RELATIVE_SIZE * max_range, 1e-9 * max(curve.mean, default=0)
        ):
            yield _describe_curve(curve, result.explains)


def _describe_curve(curve: Curve, explains: Explains) -> str:
    means, quantity = curve.mean, explains.format_quantity(curve.class_)
    points = [
        str(value) if curve.scale == "category" else format_value(value) for value in curve.grid
    ]
    min_index, max_index = means.index(min(means)), means.index(max(means))
    total_variation = sum(abs(after - before) for before, after in pairwise(means))
    reversal = (total_variation - abs(means[-1] - means[0])) / 2
    if curve.scale != "category" and reversal <= _MONOTONIC_TOLERANCE * curve.compute_range():
        start, end = _format_distinct_pair(means[0], means[-1], explains.unit)
        return (
            f"As {curve.feature} goes from {points[0]} to {points[-1]}, the average {quantity} "
            f"{'rises' if means[-1] > means[0] else 'falls'} from {start} to {end}."
        )
    lowest, highest = _format_distinct_pair(means[min_index], means[max_index], explains.unit)
    return (
        f"The average {quantity} is highest when {curve.feature} is {points[max_index]} "
        f"({highest}), and lowest when it is {points[min_index]} ({lowest})."
    )


def _format_distinct_pair(first: float, second: float, unit: str) -> tuple[str, str]:
    """Format two numbers with enough digits to distinguish them."""
    if unit == "probability":
        decimals = 0 if abs(first - second) >= 0.05 else 2
        texts = f"{first:.{decimals}%}", f"{second:.{decimals}%}"
    else:
        texts = format_amount(first), format_amount(second)
    return texts if texts[0] != texts[1] else (f"{first:,.10g}", f"{second:,.10g}")


def _describe_reasons(result: ReasonsResult) -> Iterator[str]:
    summary = result.summary
    refused_count = summary.rows_refused
    text = (
        f"{refused_count:,} of {format_count(summary.rows_checked, 'row')} "
        f"{'is' if refused_count == 1 else 'are'} {describe_refusal(result)}."
    )
    if summary.frequencies:
        most_frequent = max(summary.frequencies, key=lambda entry: entry.first_share)
        text += (
            f" The main reason is most often {most_frequent.feature} ({most_frequent.first:,} of "
            "them)."
        )
    yield text


def _describe_counterfactuals(result: CounterfactualResult) -> Iterator[str]:
    summary = result.summary
    searched_count = summary.found + summary.not_found
    if summary.best and summary.changed:
        yield (
            f"Of {format_count(searched_count, 'row')} short of the goal ({result.goal}), "
            f"{summary.found:,} can reach it. That takes a change to {summary.best.changes:.1f} "
            f"columns on average, most often {summary.changed[0].feature}."
        )
    elif searched_count:
        yield f"No change was found that takes a row to the goal ({result.goal})."
