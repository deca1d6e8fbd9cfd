"""Rules on each feature's share of the total attribution."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from xplain_cli.data.columns import Floats
from xplain_cli.data.dataset import ExplanationData, RowId
from xplain_cli.data.groups import FeatureGroup, map_columns_to_groups, resolve_names
from xplain_cli.exceptions import InputError
from xplain_cli.perturbation.sensitivity import find_hidden_groups
from xplain_cli.shapley.explainer import validate_background
from xplain_cli.stats.weights import compute_mean
from xplain_cli.workflows.check.coverage import (
    IMPRECISE_SHAP_MESSAGE,
    find_column_gaps,
    find_hidden_feature_gaps,
    validate_measurable,
)
from xplain_cli.workflows.check.interventions import collect_candidate_values
from xplain_cli.workflows.check.options import CheckOptions
from xplain_cli.workflows.check.outcomes import (
    Rule,
    RuleEvaluation,
    format_percent,
    select_example_ids,
)
from xplain_cli.workflows.check.result import CheckOutcome
from xplain_cli.workflows.diff.attributions import Attributions
from xplain_cli.workflows.diff.operands import ModelOperand

_SHARE_TOLERANCE = 1e-5


def make_attribution_rules(new: ModelOperand, options: CheckOptions) -> Iterator[Rule]:
    """Yield the rules of --max-share, --in-top and --not-in-top."""
    if options.max_share is not None:
        yield partial(_evaluate_max_share, new, options, options.max_share)
    names = [group.name for group in new.data.groups]
    for is_required, requested in ((True, options.in_top), (False, options.not_in_top)):
        flag = "--in-top" if is_required else "--not-in-top"
        for index in resolve_names(requested, names, flag):
            if options.top >= len(names):
                raise InputError(
                    f"{flag} cannot {'fail' if is_required else 'hold'}: --top is {options.top} "
                    f"and the model has only {len(names)} columns. Lower --top."
                )
            group = new.data.groups[index]
            validate_background(new.data)
            validate_measurable(new.data, group, flag)
            yield partial(_evaluate_rank, new, options, group, is_required)


def _get_attributions(new: ModelOperand, options: CheckOptions) -> Attributions:
    attributions = new.get_attributions(new.units[0], options)
    if not attributions.mean_abs.any():
        raise InputError(
            "No feature affects the prediction on these rows, so the attribution shares are "
            "undefined. Check the model and DATA."
        )
    return attributions


def _select_top_rows(new: ModelOperand, attributions: Attributions, name: str) -> list[RowId]:
    return select_example_ids(new.ids, np.abs(attributions.get_feature_values(name)).sum(axis=1))


def _merge_dummy_attributions(attributions: Attributions, data: ExplanationData) -> Attributions:
    """Sum the values of each variable's dummies, so that a leak cannot be spread over them."""
    merged_groups = data.merge_dummy_groups().groups
    if len(merged_groups) == len(data.groups):
        return attributions
    feature_indices = map_columns_to_groups(data.groups)
    members = [np.unique(feature_indices[list(group.column_indices)]) for group in merged_groups]

    def sum_members(array: Floats) -> Floats:
        return np.stack([array[..., indices].sum(axis=-1) for indices in members], axis=-1)

    values = sum_members(attributions.values)
    return replace(
        attributions,
        features=[group.name for group in merged_groups],
        values=values,
        mean_abs=compute_mean(np.abs(values).astype(float), attributions.weights),
        mean_abs_errors=sum_members(attributions.mean_abs_errors),
    )


def _evaluate_max_share(new: ModelOperand, options: CheckOptions, limit: float) -> RuleEvaluation:
    attributions = _merge_dummy_attributions(_get_attributions(new, options), new.data)
    name, share = next(iter(attributions.shares.items()))
    outcome = CheckOutcome(
        name="max-share",
        passed=share <= limit,
        value=share,
        limit=limit,
        feature=name,
        text=f"{name} holds the most of the attribution, {format_percent(share)}; "
        f"the limit is {format_percent(limit)}.",
        examples=_select_top_rows(new, attributions, name),
    )

    def find_gaps() -> Iterator[str]:
        yield from find_hidden_feature_gaps(new)
        if max(high for _, high in attributions.share_bounds.values()) > limit:
            yield IMPRECISE_SHAP_MESSAGE

    return RuleEvaluation(outcome, find_gaps())


def _evaluate_rank(
    new: ModelOperand, options: CheckOptions, group: FeatureGroup, is_required: bool
) -> RuleEvaluation:
    attributions, name = _get_attributions(new, options), group.name
    share = attributions.shares[name]
    # An unused column is last, however many others are unused too.
    rank = (
        1 + sum(other > share for other in attributions.shares.values())
        if share
        else len(attributions.shares)
    )
    outcome = CheckOutcome(
        name=f"{'in-top' if is_required else 'not-in-top'}:{name}",
        passed=(rank <= options.top) == is_required,
        value=rank,
        limit=options.top,
        unit="rank",
        must_be="at most" if is_required else "over",
        feature=name,
        text=f"{name} ranks {rank} of {len(attributions.shares)}, with {format_percent(share)} of "
        f"the attribution; it must {'' if is_required else 'not '}be in the top {options.top}.",
        examples=_select_top_rows(new, attributions, name),
    )

    def find_gaps() -> Iterator[str]:
        best_rank, worst_rank = _compute_rank_bounds(attributions, name)
        if not is_required:
            values, has_effect = collect_candidate_values(new.data, group), share > _SHARE_TOLERANCE
            yield from find_column_gaps(new.model, new.data, group, values, has_effect)
        elif rank + len(find_hidden_groups(new.model, new.data)) > options.top:
            yield from find_hidden_feature_gaps(new)
        if best_rank <= options.top < worst_rank:
            yield IMPRECISE_SHAP_MESSAGE

    return RuleEvaluation(outcome, find_gaps())


def _compute_rank_bounds(attributions: Attributions, name: str) -> tuple[int, int]:
    """Return the best and the worst rank of `name` within the errors of the estimates."""
    magnitudes, errors = attributions.mean_abs.sum(axis=0), attributions.mean_abs_errors.sum(axis=0)
    index = attributions.features.index(name)
    differences = np.delete(magnitudes - magnitudes[index], index)
    error_margins = np.delete(np.hypot(errors, errors[index]), index)
    best_rank = 1 + int((differences > error_margins).sum())
    return best_rank, 1 + int((differences > -error_margins).sum())
