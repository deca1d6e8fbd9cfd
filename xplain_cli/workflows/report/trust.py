"""The reliability of each explanation, assessed from the method's own diagnostics."""

from collections.abc import Mapping, Sequence
from typing import Any

from xplain_cli.methods.anchors.result import AnchorsResult
from xplain_cli.methods.counterfactual.result import CounterfactualResult
from xplain_cli.methods.effects.result import EffectsResult
from xplain_cli.methods.evaluate.result import EvaluateResult
from xplain_cli.methods.fairness.result import MIN_GROUP_ROWS, FairnessResult
from xplain_cli.methods.importance.result import PREDICTION_CHANGE, ImportanceResult
from xplain_cli.methods.importance.summary import describe_correlations
from xplain_cli.methods.lime.result import LimeResult
from xplain_cli.methods.reasons.result import ReasonsResult
from xplain_cli.methods.shap.result import ShapResult
from xplain_cli.methods.surrogate.result import SurrogateResult
from xplain_cli.results.summary import format_count
from xplain_cli.workflows.report.findings import format_percent, join_names
from xplain_cli.workflows.report.result import Trust, Verdict

type Assessment = tuple[Verdict, str] | None

_MAX_SOUND_FRACTION, _MAX_CAUTION_FRACTION = 0.1, 0.5
"""The largest fractions of unreliable rows for the verdicts "sound" and "caution"."""
_MIN_SOUND_LABELED_ROWS = 200


def assess_results(results: Mapping[str, Any]) -> list[Trust]:
    """Return a verdict and its justification for each result that has diagnostics."""
    assessors: dict[str, Any] = {
        "shap": _assess_shap,
        "importance": _assess_importance,
        "effects": _assess_effects,
        "reasons": _assess_reasons,
        "counterfactual": _assess_counterfactual,
        "surrogate": _assess_surrogate,
        "lime": _assess_lime,
        "anchors": _assess_anchors,
        "evaluate": _assess_evaluation,
        "fairness": _assess_fairness,
    }
    assessments = (
        (name, assessors[name](result)) for name, result in results.items() if name in assessors
    )
    return [
        _add_unmeasured(Trust(name, *assessment), results[name].unmeasured_features)
        for name, assessment in assessments
        if assessment
    ]


def _add_unmeasured(trust: Trust, unmeasured_features: Sequence[str]) -> Trust:
    if not unmeasured_features:
        return trust
    verdict = "caution" if trust.verdict == "sound" else trust.verdict
    text = f"{trust.text} It could not measure {join_names(unmeasured_features)}."
    return Trust(trust.method, verdict, text)


def _classify_fraction(unreliable_fraction: float) -> Verdict:
    return (
        "sound"
        if unreliable_fraction <= _MAX_SOUND_FRACTION
        else "caution"
        if unreliable_fraction <= _MAX_CAUTION_FRACTION
        else "poor"
    )


def _assess_shap(result: ShapResult) -> Assessment:
    background_text = "the rows that the trees were grown on"
    if result.reference == "background":
        background_text = format_count(result.background_rows or 0, "reference row")
    if result.exact:
        return "sound", f"The contributions are exact, measured against {background_text}."
    text = f"The contributions are estimates, measured against {background_text}."
    if not result.imprecise_rows:
        return "sound", f"{text} Their sampling error is small in every row."
    imprecise_text = format_count(result.imprecise_rows, "row")
    verdict: Verdict = (
        "sound" if result.imprecise_rows <= _MAX_SOUND_FRACTION * len(result.rows) else "caution"
    )
    return verdict, f"{text} They are less precise than was aimed for in {imprecise_text}."


def _assess_importance(result: ImportanceResult) -> Assessment:
    text = "It shows how much accuracy each column brings on these rows."
    if result.metric == PREDICTION_CHANGE:
        text = (
            "It shows how much each column moves the predictions. For what it brings in accuracy, "
            "name the true label with --target."
        )
    if result.correlated:
        return "caution", f"{text} {describe_correlations(result)}"
    return "sound", text


def _assess_effects(result: EffectsResult) -> Assessment:
    text = (
        f"Each curve is an average over {format_count(result.row_count, 'row')}; one row may "
        "differ."
    )
    if not result.correlated:
        return "sound", text
    pair = join_names(result.correlated[0].features)
    return "caution", f"{text} {pair} move together, so changing one alone makes unlikely rows."


def _assess_reasons(result: ReasonsResult) -> Assessment:
    summary = result.summary
    if not summary.rows_refused:
        return None
    text = f"They come from {'exact' if result.exact else 'estimated'} contributions."
    if summary.rows_with_near_ties:
        tied_text = format_percent(summary.rows_with_near_ties / summary.rows_refused)
        text += f" In {tied_text} of rows some count almost equally, and are marked as a near-tie."
    if summary.rows_without_reasons:
        text += f" No reason was found for {format_count(summary.rows_without_reasons, 'row')}."
    return _classify_fraction(summary.rows_without_reasons / summary.rows_refused), text


def _assess_counterfactual(result: CounterfactualResult) -> Assessment:
    best = result.summary.best
    if best is None:
        return None
    text = (
        f"The model itself confirmed each change, and {format_percent(best.robust)} still work "
        "when taken a little further."
    )
    if result.run and result.run.options["immutable"]:
        return _classify_fraction(1 - best.robust), text
    mutability_text = "Any column may change, even one that nobody can. Fix those with --immutable."
    return (
        "poor" if 1 - best.robust > _MAX_CAUTION_FRACTION else "caution",
        f"{text} {mutability_text}",
    )


def _assess_surrogate(result: SurrogateResult) -> Assessment:
    fidelity = result.fidelity
    text = (
        f"On rows it has not seen, the small tree reproduces {format_percent(max(fidelity.r2, 0))} "
        "of the "
    )
    text += "variation in the predictions"
    if fidelity.agreement is not None:
        text += f" and {format_percent(fidelity.agreement)} of the decisions"
    if fidelity.trusted:
        return "sound", f"{text}."
    return "poor", f"{text}. {fidelity.verdict}"


def _assess_lime(result: LimeResult) -> Assessment:
    poor_fit_count, row_count = result.summary.untrusted, len(result.rows)
    text = (
        f"The local fit is too poor to trust in {poor_fit_count:,} of "
        f"{format_count(row_count, 'case')}.{' Prefer SHAP for those.' * bool(poor_fit_count)}"
    )
    return _classify_fraction(poor_fit_count / row_count), text


def _assess_anchors(result: AnchorsResult) -> Assessment:
    row_count = result.count_input_rows()
    text = (
        f"A rule that gives the same decision in at least {result.min_precision:.0%} of cases was "
        f"confirmed for {result.summary.found:,} of {format_count(row_count, 'row')}."
    )
    return _classify_fraction(result.summary.not_found / row_count), text


def _assess_evaluation(result: EvaluateResult) -> Assessment:
    is_small = result.row_count < _MIN_SOUND_LABELED_ROWS
    text = (
        f"The scores come from {'only ' * is_small}{format_count(result.row_count, 'row')} with a "
        "known outcome. They are too good if the model was trained on these rows."
    )
    return "caution" if is_small else "sound", text


def _assess_fairness(result: FairnessResult) -> Assessment:
    attributes = [entry for entry in result.attributes if len(entry.columns) == 1]
    if not any(entry.gap for entry in attributes):
        return "poor", f"No two groups have the {MIN_GROUP_ROWS} rows that a comparison needs."
    text = "It measures differences between groups, and not whether they are justified."
    if small_count := sum(len(entry.excluded_groups) for entry in attributes):
        small_text = format_count(small_count, "group")
        return "caution", f"{text} It leaves out {small_text} with under {MIN_GROUP_ROWS} rows."
    return "sound", text
