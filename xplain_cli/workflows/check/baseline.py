"""Rules that compare the model with --baseline: an older model or its SHAP result."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from xplain_cli.data.columns import Bools, Ints
from xplain_cli.diagnostics import Diagnostics
from xplain_cli.exceptions import InputError
from xplain_cli.methods.reasons.options import ReasonsOptions
from xplain_cli.methods.reasons.ranking import mark_eligible_features, rank_reasons
from xplain_cli.methods.reasons.reference_rows import (
    validate_accepted_rows,
)
from xplain_cli.models.adverse_outcome import AdverseOutcome, resolve_adverse_outcome
from xplain_cli.results.summary import format_count
from xplain_cli.stats.weights import compute_mean, select_weights
from xplain_cli.workflows.check.coverage import (
    IMPRECISE_SHAP_MESSAGE,
    find_hidden_feature_gaps,
    find_row_count_gaps,
)
from xplain_cli.workflows.check.options import CheckOptions
from xplain_cli.workflows.check.outcomes import (
    Rule,
    RuleEvaluation,
    format_percent,
    select_example_ids,
)
from xplain_cli.workflows.check.result import CheckOutcome
from xplain_cli.workflows.diff.alignment import (
    align_attributions,
    combine_diagnostics,
    validate_comparable,
)
from xplain_cli.workflows.diff.attributions import Attributions
from xplain_cli.workflows.diff.compute import compute_share_changes
from xplain_cli.workflows.diff.operands import ModelOperand, Operand
from xplain_cli.workflows.diff.pairing import UNPAIRED_MESSAGE, RowPairing, mark_flips, pair_rows

_MIN_PAIRED_FRACTION = 0.5
_MIN_REFUSED_ROW_COUNT = 5


def make_baseline_rules(old: Operand, new: ModelOperand, options: CheckOptions) -> Iterator[Rule]:
    """Yield the rules on the flip rate, the share shift and the change of top reasons."""
    max_flip_rate, max_shift = options.max_baseline_flip_rate, options.max_share_shift
    max_reason_change = options.max_reason_change
    max_flip_rate = options.max_flip_rate if max_flip_rate is None else max_flip_rate
    if max_flip_rate is None and max_shift is None and max_reason_change is None:
        has_other_limit = options.max_score_drop or options.min_map_similarity is not None
        if has_other_limit or (options.max_slice_loss_ratio and isinstance(old, ModelOperand)):
            return
        raise InputError(
            "--baseline has no limit. Give --max-score-drop, --max-flip-rate, --max-share-shift or "
            "--max-reason-change."
        )
    validate_comparable(old, new)
    uses_attributions = max_shift is not None or max_reason_change is not None
    if uses_attributions and not old.provenance.has_same_background(new.provenance):
        raise InputError(
            "The baseline's SHAP values have a different background from this run's, so they "
            "cannot be compared. Save it with `xplain shap OLD DATA --background FILE`, and give "
            "the same --background and --weight here."
        )
    if max_flip_rate is not None:
        if new.task == "regression" and options.tolerance is None:
            raise InputError(
                "A regressor makes no decisions, so its flip rate needs --tolerance, the largest "
                "allowed change of a prediction."
            )
        pairing = get_validated_pairing(old, new)
        yield partial(_evaluate_flip_rate, old, new, options, pairing, max_flip_rate)
    if max_shift is not None:
        yield partial(_evaluate_share_shift, old, new, options, max_shift)
    if max_reason_change is not None:
        output = options.class_ if new.model.task == "regression" else None
        adverse_outcome = resolve_adverse_outcome(new.model, options.refused, output)
        if new.model.output_spec.is_multi_label and not adverse_outcome.is_label_decision:
            raise InputError("--max-reason-change needs --refused 0 or 1 for a multi-label model.")
        pairing = get_validated_pairing(old, new)
        yield partial(
            _evaluate_reason_change, old, new, options, pairing, adverse_outcome, max_reason_change
        )


def diagnose_baseline(old: Operand, new: ModelOperand) -> Diagnostics:
    """Return the diagnostics of both operands, with those about the choice of baseline."""
    diagnostics = combine_diagnostics(old, new)
    model_sha256 = new.provenance.model_sha256  # None for an in-memory model
    if model_sha256 is not None and model_sha256 == old.provenance.model_sha256:
        # A saved result can still show a change of data, threshold or library version.
        is_identical = isinstance(old, ModelOperand) and old.model.threshold == new.model.threshold
        (diagnostics.warnings if is_identical else diagnostics.notes).append(
            "The baseline comes from this very model file, so it cannot show a change of model."
        )
    pairing = pair_rows(old, new)
    if pairing is None:
        diagnostics.notes.append(
            f"The baseline's shares may be those of other rows. {UNPAIRED_MESSAGE}"
        )
    elif unpaired_count := len(new.ids) - len(pairing.new_indices):
        diagnostics.notes.append(
            f"The baseline lacks {format_count(unpaired_count, 'row')}, so flips and reasons leave "
            "those out."
        )
    return diagnostics


def get_validated_pairing(old: Operand, new: ModelOperand) -> RowPairing:
    """Pair the rows, and raise InputError if under half of those of `new` have a partner."""
    pairing = pair_rows(old, new)
    if pairing is None:
        raise InputError(f"The baseline's rows cannot be paired with these. {UNPAIRED_MESSAGE}")
    is_paired = np.isin(np.arange(len(new.ids)), pairing.new_indices)
    if compute_mean(is_paired.astype(float), new.weights) < _MIN_PAIRED_FRACTION:
        raise InputError(
            f"The baseline holds only {len(pairing.new_indices):,} of these {len(new.ids):,} rows, "
            "and a rate needs at least half. Save it again on these rows."
        )
    return pairing


def _evaluate_flip_rate(
    old: Operand, new: ModelOperand, options: CheckOptions, pairing: RowPairing, limit: float
) -> RuleEvaluation:
    flips = mark_flips(old, new, pairing, options.tolerance)
    assert flips is not None
    rate = float(compute_mean(flips.astype(float), pairing.weights))
    outcome = CheckOutcome(
        name="baseline-flips",
        passed=rate <= limit,
        value=rate,
        limit=limit,
        text=f"{format_percent(rate)} of {format_count(len(flips), 'decision')} differ from the "
        f"baseline's; the limit is {format_percent(limit)}.",
        examples=select_example_ids([new.ids[row] for row in pairing.new_indices.tolist()], flips),
    )
    return RuleEvaluation(
        outcome, find_row_count_gaps(new, len(flips), "are paired with the baseline")
    )


def _evaluate_share_shift(
    old: Operand, new: ModelOperand, options: CheckOptions, limit: float
) -> RuleEvaluation:
    old_attributions, new_attributions = align_attributions(old, new, options)
    change = compute_share_changes(old_attributions, new_attributions)[0]
    pairing = pair_rows(old, new)
    rows: Ints = np.arange(len(new.ids))
    differences = new_attributions.get_feature_values(change.feature)
    if pairing:
        rows = pairing.new_indices
        differences = (
            differences[rows]
            - old_attributions.get_feature_values(change.feature)[pairing.old_indices]
        )
    outcome = CheckOutcome(
        name="share-shift",
        passed=abs(change.shift) <= limit,
        value=abs(change.shift),
        limit=limit,
        feature=change.feature,
        text=f"The share of {change.feature} moved most, from {format_percent(change.old_share)} "
        f"to {format_percent(change.new_share)}; the limit is {100 * limit:.3g} points.",
        examples=select_example_ids(
            [new.ids[row] for row in rows.tolist()], np.nansum(np.abs(differences), axis=1)
        ),
    )

    def find_gaps() -> Iterator[str]:
        yield from _find_attribution_gaps(old, new, old_attributions, new_attributions)
        if len(old.ids) < len(new.ids):
            yield from find_row_count_gaps(new, len(old.ids), "are in the baseline")
        for name in new_attributions.shares | old_attributions.shares:
            old_low, old_high = old_attributions.share_bounds.get(name, (0, 0))
            new_low, new_high = new_attributions.share_bounds.get(name, (0, 0))
            if max(new_high - old_low, old_high - new_low) > limit:
                yield IMPRECISE_SHAP_MESSAGE

    return RuleEvaluation(outcome, find_gaps())


def _find_attribution_gaps(
    old: Operand, new: ModelOperand, old_attributions: Attributions, new_attributions: Attributions
) -> Iterator[str]:
    if len({*old_attributions.features, *new_attributions.features}) == 1:
        yield "both models have one column, which holds all the attribution. Remove the rule."
    for operand in (new, old):
        if isinstance(operand, ModelOperand):
            yield from find_hidden_feature_gaps(operand)
    if not (old_attributions.mean_abs.any() or new_attributions.mean_abs.any()):
        yield "no column moves either model's prediction on these rows. Check the background."


def _evaluate_reason_change(
    old: Operand,
    new: ModelOperand,
    options: CheckOptions,
    pairing: RowPairing,
    adverse_outcome: AdverseOutcome,
    limit: float,
) -> RuleEvaluation:
    is_adverse_in_old = _mark_adverse_rows(old, adverse_outcome)[pairing.old_indices]
    is_adverse_in_new = _mark_adverse_rows(new, adverse_outcome)[pairing.new_indices]
    is_adverse_in_both = is_adverse_in_old & is_adverse_in_new
    if not is_adverse_in_both.any():
        return _evaluate_disjoint_refusals(
            int(is_adverse_in_old.sum()), int(is_adverse_in_new.sum()), limit
        )
    old_attributions, new_attributions = align_attributions(old, new, options)
    if not new.data.has_explicit_background:
        validate_accepted_rows(new.model, new.data.background, adverse_outcome)
    old_reasons, _ = _find_top_reasons(
        old_attributions, pairing.old_indices[is_adverse_in_both], new, adverse_outcome
    )
    new_reasons, is_tied = _find_top_reasons(
        new_attributions, pairing.new_indices[is_adverse_in_both], new, adverse_outcome
    )
    # A swap of two nearly tied reasons is not a change.
    is_changed = (old_reasons[:, 0] != new_reasons[:, 0]) & ~(
        is_tied & (old_reasons[:, 0] == new_reasons[:, -1])
    )
    weights = select_weights(pairing.weights, is_adverse_in_both)
    rate = float(compute_mean(is_changed.astype(float), weights))
    outcome = CheckOutcome(
        name="reason-change",
        passed=rate <= limit,
        value=rate,
        limit=limit,
        text=f"The top reason changed for {format_percent(rate)} of the "
        f"{format_count(len(is_changed), 'row')} that both models refuse; the limit is "
        f"{format_percent(limit)}.",
        examples=select_example_ids(
            [new.ids[row] for row in pairing.new_indices[is_adverse_in_both].tolist()], is_changed
        ),
    )

    def find_gaps() -> Iterator[str]:
        yield from _find_attribution_gaps(old, new, old_attributions, new_attributions)
        row_count = int(((old_reasons[:, 0] != "") | (new_reasons[:, 0] != "")).sum())
        predicate = "are refused by both models with a reason"
        yield from find_row_count_gaps(new, row_count, predicate, _MIN_REFUSED_ROW_COUNT)

    return RuleEvaluation(outcome, find_gaps())


def _evaluate_disjoint_refusals(old_count: int, new_count: int, limit: float) -> RuleEvaluation:
    """If each model refuses enough rows, as with inverted labels, every reason has changed."""
    finding = (
        f"the baseline refuses {format_count(old_count, 'row')} and the model {new_count:,}, but "
        "no row is refused by both models"
    )
    rate = float(min(old_count, new_count) >= _MIN_REFUSED_ROW_COUNT)
    outcome = CheckOutcome(
        name="reason-change",
        passed=rate <= limit,
        value=rate,
        limit=limit,
        text=f"No refusal keeps its reason: {finding}; the limit is {format_percent(limit)}.",
        examples=[],
    )
    gap = f"{finding}, so there are no reasons to compare. Check --refused and the data."
    return RuleEvaluation(outcome, [gap])


def _mark_adverse_rows(operand: Operand, adverse_outcome: AdverseOutcome) -> Bools:
    if adverse_outcome.class_index is not None:
        return np.array([decision == adverse_outcome.label for decision in operand.decisions])
    predictions = np.reshape(operand.decisions, (len(operand.ids), -1))[:, adverse_outcome.output]
    return adverse_outcome.direction * (predictions - adverse_outcome.threshold) >= 0


def _find_top_reasons(
    attributions: Attributions, rows: Ints, new: ModelOperand, adverse_outcome: AdverseOutcome
) -> tuple[np.ndarray, Bools]:
    """Return the names of the first two reasons, rows × 2, and whether they nearly tie."""
    label = new.model.labels[adverse_outcome.output]
    sign = adverse_outcome.get_effect_sign(attributions.unit)
    if label not in attributions.labels and len(new.model.classes) == 2:
        label, sign = attributions.labels[0], -sign
    if label not in attributions.labels:
        raise InputError(
            f"--max-reason-change needs SHAP values of the class {label!r}. Leave out --class, "
            "here and where the baseline was saved."
        )
    effects = sign * attributions.values[rows, attributions.labels.index(label)]
    effects *= mark_eligible_features(new.model, attributions.features)
    ranking = rank_reasons(effects, None, 2, ReasonsOptions.tie, [])
    return np.array([*attributions.features, ""])[ranking.group_indices], ranking.near_ties[:, 0]
