"""Rules that compare predictions with labels: scores, calibration and error slices."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from msgspec import structs

from xplain_cli.exceptions import InputError, OptionError
from xplain_cli.methods.evaluate.evaluation import MIN_RELIABLE_ROWS, count_supporting_rows
from xplain_cli.methods.evaluate.slices import MIN_SEARCHABLE_ROWS
from xplain_cli.methods.evaluate.summary import describe_slice, format_estimate, format_loss_name
from xplain_cli.metrics.calibration import calibrate_scored_rows
from xplain_cli.metrics.estimates import describe_inversion, measure_metric, to_estimate
from xplain_cli.metrics.metric import UndefinedMetricError
from xplain_cli.metrics.scored_rows import ScoredRows
from xplain_cli.results.estimate import Estimate
from xplain_cli.results.summary import format_amount
from xplain_cli.stats.measurement import Measurement
from xplain_cli.stats.weights import compute_effective_size
from xplain_cli.workflows.check.labeled_comparison import LabeledComparison, evaluate_operand
from xplain_cli.workflows.check.options import CheckOptions
from xplain_cli.workflows.check.outcomes import (
    ROUNDING_TOLERANCE,
    Rule,
    RuleEvaluation,
    format_interval,
    select_example_ids,
)
from xplain_cli.workflows.check.result import CheckOutcome
from xplain_cli.workflows.diff.operands import ModelOperand, Operand

_MAX_NAMED_FEATURES = 3


def make_score_rules(
    new: ModelOperand, old: Operand | None, options: CheckOptions
) -> Iterator[Rule]:
    """Yield --min-score, --max-score-drop, --max-calibration-error and --max-slice-loss-ratio."""
    min_scores = options.parse_limits("min_score")
    max_drops = options.parse_limits("max_score_drop")
    max_error, max_ratio = options.max_calibration_error, options.max_slice_loss_ratio
    if not (min_scores or max_drops or max_error is not None or max_ratio):
        return
    if new.data.rows.target is None:
        raise OptionError(
            "--min-score, --max-score-drop, --max-calibration-error and --max-slice-loss-ratio "
            "need labels. Name their column with --target."
        )
    unpaired = evaluate_operand(new, options)
    compares_slices = max_ratio and isinstance(old, ModelOperand)
    paired = (
        unpaired.compare_with_baseline(old, new) if old and (max_drops or compares_slices) else None
    )
    for metric, limit in min_scores.items():
        yield partial(_add_causes, unpaired, _check_min_score(unpaired, metric, limit))
    for metric, limit in max_drops.items():
        assert paired is not None
        yield partial(_add_causes, paired, _check_score_drop(paired, metric, limit))
    if max_error is not None:
        yield partial(_add_causes, unpaired, _check_calibration(unpaired, max_error))
    if max_ratio:
        for comparison in [unpaired, paired] if paired and compares_slices else [unpaired]:
            name = "slice-loss-ratio" + ":baseline" * (comparison is paired)
            _validate_slice_rule(comparison, name)
            yield partial(_evaluate_slices, comparison, name, max_ratio)


def _check_min_score(comparison: LabeledComparison, metric: str, limit: float) -> CheckOutcome:
    name, scored = f"min-score:{metric}", comparison.new.scored
    if metric.startswith("neg_") and limit > 0:
        raise OptionError(
            f"--min-score: {metric} is a negated loss, so its limit must be at most 0; got "
            f"{limit:g}. Write {metric}={-limit:g}."
        )
    _validate_row_count(scored, name, metric)
    estimate = to_estimate(_measure_score(metric, scored, "--min-score", comparison.options.seed))
    return CheckOutcome(
        name=name,
        passed=estimate.value >= limit - ROUNDING_TOLERANCE,
        value=estimate.value,
        limit=limit,
        unit="score",
        must_be="at least",
        text=f"{metric} is {format_interval(estimate)}; the minimum is {limit:g}.",
        examples=[],
        interval=estimate,
    )


def _check_score_drop(comparison: LabeledComparison, metric: str, limit: float) -> CheckOutcome:
    assert comparison.old is not None
    name, scored = f"score-drop:{metric}", comparison.new.scored
    _validate_row_count(scored, name, metric)
    new, old = (
        _measure_score(metric, rows, "--max-score-drop", comparison.options.seed)
        for rows in (scored, comparison.new.align_baseline(comparison.old))
    )
    drop = to_estimate(old.subtract_paired(new))
    return CheckOutcome(
        name=name,
        passed=drop.value <= limit + ROUNDING_TOLERANCE,
        value=drop.value,
        limit=limit,
        unit="score",
        text=f"{metric} is {format_amount(new.value)} against the baseline's "
        f"{format_amount(old.value)}, a drop of {format_interval(drop)}; the limit is {limit:g}.",
        examples=[],
        interval=drop,
    )


def _check_calibration(comparison: LabeledComparison, limit: float) -> CheckOutcome:
    name, scored = "calibration-error", comparison.new.scored
    if (calibration := calibrate_scored_rows(scored)) is None:
        raise OptionError(
            "--max-calibration-error needs probabilities; the model gives the unit "
            f"{scored.model.unit!r}. Leave it out."
        )
    _validate_row_count(scored, name)
    worst = max(
        calibration.bins,
        key=lambda entry: entry.row_count * abs(entry.mean_outcome.value - entry.mean_prediction),
    )
    return CheckOutcome(
        name=name,
        passed=calibration.error.value <= limit,
        value=calibration.error.value,
        limit=limit,
        unit="score",
        text=f"The calibration error is {format_interval(calibration.error)}; the limit is "
        f"{limit:g}. Where the model predicts {format_amount(worst.mean_prediction)}, the observed "
        f"frequency is {format_amount(worst.mean_outcome.value)}.",
        examples=[],
        interval=calibration.error,
    )


def _add_causes(comparison: LabeledComparison, outcome: CheckOutcome) -> RuleEvaluation:
    """Add the features, slices and rows behind a failure. A pass needs none, and they take time."""
    if outcome.passed:
        return RuleEvaluation(outcome, ())
    scored, slices = comparison.new.scored, comparison.slices
    sentences, examples = [outcome.text], []
    features: list[str] = []
    if inversion := describe_inversion(scored):
        sentences.append(inversion)
    if comparison.shared_loss:
        loss, row_losses = comparison.shared_loss
        examples = select_example_ids(scored.rows.ids.tolist(), row_losses.compute_excess())
        if attribution := comparison.loss_attribution:
            features, sentence = _describe_features(attribution, loss.name, bool(comparison.old))
            sentences += [sentence] * bool(features)
    if slices:
        subject = "The worst slice against the baseline" if comparison.old else "The worst slice"
        sentences.append(f"{subject} is {describe_slice(slices[0])}.")
    names = features or (slices[0].features if slices else [])
    outcome = structs.replace(
        outcome,
        text=" ".join(sentences),
        feature=names[0] if names else None,
        features=names,
        slices=slices,
        examples=examples,
    )
    return RuleEvaluation(outcome, ())


def _describe_features(
    attribution: dict[str, Estimate], loss_name: str, has_baseline: bool
) -> tuple[list[str], str]:
    """Name the features that do significant harm, or else those that the score rests on."""
    names = [name for name, estimate in attribution.items() if estimate.high < 0]
    effect = f"increase the {format_loss_name(loss_name)}" + " over the baseline" * has_baseline
    if not names and not has_baseline:
        names = [name for name, estimate in reversed(attribution.items()) if estimate.low > 0]
        effect = f"reduce the {format_loss_name(loss_name)} most"
    names = names[:_MAX_NAMED_FEATURES]
    terms = [f"{name} (by {format_amount(abs(attribution[name].value))})" for name in names]
    return names, f"Columns that {effect}: {', '.join(terms)}."


def _validate_slice_rule(comparison: LabeledComparison, name: str) -> None:
    scored = comparison.new.scored
    if comparison.shared_loss is None:
        raise OptionError(
            "--max-slice-loss-ratio needs a loss of single rows, which survival and ranking "
            "models lack. Leave it out."
        )
    _validate_row_count(scored, name)
    if len(scored) < MIN_SEARCHABLE_ROWS:
        raise InputError(
            f"Not tested ({name}): the search needs at least {MIN_SEARCHABLE_ROWS} labeled rows; "
            f"got {len(scored)}. Give more rows."
        )


def _evaluate_slices(comparison: LabeledComparison, name: str, limit: float) -> RuleEvaluation:
    """Against a baseline, all rows together count as a slice, since a slice must exceed them."""
    assert comparison.shared_loss is not None
    (loss, row_losses), slices = comparison.shared_loss, comparison.slices
    reference = "the baseline's" if comparison.old else "that of all rows"
    subject = f"{format_loss_name(loss.name)} above {reference}"
    if slices:
        ratio, features = slices[0].loss_ratio, slices[0].features
        text = f"The worst slice with a {subject} is {describe_slice(slices[0])}"
    else:
        ratio = row_losses.measure_loss_ratio(np.ones(len(row_losses.losses), bool))[0]
        features = []
        text = f"No slice was confirmed to have a {subject}"
        text += f". For all rows, the ratio is {format_estimate(ratio)}" * bool(comparison.old)
    outcome = CheckOutcome(
        name=name,
        passed=ratio.value <= limit + ROUNDING_TOLERANCE,
        value=ratio.value,
        limit=limit,
        unit="ratio",
        feature=features[0] if features else None,
        text=f"{text}; the limit is {limit:g}.",
        examples=[],
        interval=ratio if slices or comparison.old else None,
        features=features,
        slices=slices,
    )
    return RuleEvaluation(outcome, ())


def _measure_score(metric: str, scored: ScoredRows, flag: str, seed: int) -> Measurement:
    try:
        return measure_metric(metric, scored, seed)
    except UndefinedMetricError as error:
        raise InputError(f"{flag}: {metric} is undefined here, because {error.cause}.") from error
    except InputError as error:  # an unknown name
        raise OptionError(str(error).replace("--metric", flag)) from error


def _validate_row_count(scored: ScoredRows, rule_name: str, metric: str = "") -> None:
    count, subject = count_supporting_rows(scored, metric)
    if count < MIN_RELIABLE_ROWS:
        raise InputError(
            f"Not tested ({rule_name}): a verdict needs at least {MIN_RELIABLE_ROWS} {subject}; "
            f"got {count}. Give more rows."
        )
    # If a few rows hold nearly all the weight, no slice or calibration error can be significant.
    effective_size = round(compute_effective_size(len(scored), scored.weights))
    if effective_size < MIN_RELIABLE_ROWS:
        raise InputError(
            f"Not tested ({rule_name}): a verdict needs an effective sample size of at least "
            f"{MIN_RELIABLE_ROWS}; --weight reduces the {len(scored):,} labeled rows to "
            f"{effective_size}. Give more rows, or cap the largest weights."
        )
