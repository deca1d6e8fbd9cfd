"""Rules on the differences between the groups of the sensitive columns."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import compress

import numpy as np
from msgspec import structs

from xplain_cli.data.columns import Bools, Ints
from xplain_cli.exceptions import InputError, format_list
from xplain_cli.methods.fairness.estimates import GroupEstimates, estimate_range, estimate_ratio
from xplain_cli.methods.fairness.groups import SensitiveGroups, find_sensitive_groups, measure_rates
from xplain_cli.methods.fairness.mean_shap import (
    MeanShapValues,
    compute_mean_shap_values,
    make_gap_config,
)
from xplain_cli.methods.fairness.result import MIN_GROUP_ROWS
from xplain_cli.methods.fairness.row_outcomes import RowOutcomes, predict_row_outcomes
from xplain_cli.methods.fairness.summary import format_largest_parts
from xplain_cli.methods.fallback import run_with_fallback
from xplain_cli.results.result import Explains, sort_weights
from xplain_cli.results.summary import format_amount
from xplain_cli.workflows.check.options import CheckOptions
from xplain_cli.workflows.check.outcomes import (
    ROUNDING_TOLERANCE,
    Rule,
    RuleEvaluation,
    format_interval,
    format_percent,
)
from xplain_cli.workflows.check.result import MAX_EXAMPLES, CheckOutcome
from xplain_cli.workflows.diff.operands import ModelOperand


@dataclass(frozen=True)
class _RateComparison:
    """One rate of one attribute's groups."""

    groups: SensitiveGroups
    rate_name: str
    rates: GroupEstimates
    is_counted: Bools
    """Shape (rows,): whether the row is in the rate's denominator."""
    row_noun: str

    @property
    def is_compared(self) -> Bools:
        return self.rates.row_counts >= MIN_GROUP_ROWS

    @property
    def compared_rates(self) -> GroupEstimates:
        return self.rates.select_groups(self.is_compared)

    def validate_row_counts(self, rule_name: str) -> None:
        """Raise InputError unless two groups have enough rows."""
        if self.is_compared.sum() >= 2:
            return
        labels, counts = self.groups.segmentation.labels, self.rates.row_counts
        largest = [f"{counts[i]:,} in {labels[i]!r}" for i in np.argsort(-counts)[:3]]
        hint = "pass --no-cross" if len(self.groups.columns) > 1 else "widen the groups with --bins"
        raise InputError(
            f"Not tested ({rule_name}): the {self.rate_name} needs two groups with at least "
            f"{MIN_GROUP_ROWS} {self.row_noun} each; got {', '.join(largest)}. Give more rows, or "
            f"{hint}."
        )

    def list_extreme_rows(self) -> list[Ints]:
        """Return the counted rows of the groups with the highest and the lowest rate."""
        codes, extremes = self.groups.segmentation.codes, self.find_extreme_groups()
        return [np.flatnonzero(self.is_counted & (codes == index)) for index in extremes]

    def find_extreme_groups(self) -> tuple[int, int]:
        return self.rates.find_extreme_groups(self.is_compared)

    def describe_extremes(self) -> str:
        conditions, values = self.groups.segmentation.conditions, self.rates.values
        texts = [
            f"{format_percent(values[i])} where {conditions[i]}" for i in self.find_extreme_groups()
        ]
        return f"The {self.rate_name} is {', and '.join(texts)}."

    def list_excluded_groups(self) -> list[str]:
        return list(compress(self.groups.segmentation.labels, ~self.is_compared))


@dataclass(frozen=True)
class _Measurement:
    """An outcome that still lacks the features behind it."""

    outcome: CheckOutcome
    comparisons: Sequence[_RateComparison]
    """The first one determines the value."""
    coverage_gaps: list[str]


def make_group_rules(new: ModelOperand, options: CheckOptions) -> Iterator[Rule]:
    """Yield --min-selection-ratio and --max-odds-difference for each sensitive column and cross."""
    min_ratio, max_difference = options.min_selection_ratio, options.max_odds_difference
    if min_ratio is None and max_difference is None:
        return
    model, data = new.model, new.data
    if options.refused is None and model.task != "anomaly":
        raise InputError("--sensitive compares the rows that are not refused. Pass --refused.")
    all_groups = find_sensitive_groups(data.rows, options)
    outcomes = run_with_fallback(
        model, data, partial(predict_row_outcomes, model, data, options.refused, options.class_)
    )
    measurements = []
    for groups in all_groups:
        rates = measure_rates(outcomes, groups.segmentation)
        if min_ratio is not None:
            measurements.append(_measure_selection_ratio(outcomes, groups, rates, min_ratio))
        if max_difference is not None:
            measurements.append(_measure_odds_difference(outcomes, groups, rates, max_difference))

    @cache
    def get_means() -> MeanShapValues:
        """One pass over the rows serves all rules: sets 2i and 2i + 1 belong to rule i."""
        row_sets = [
            rows for item in measurements for rows in item.comparisons[0].list_extreme_rows()
        ]
        config = make_gap_config(model, outcomes.output, options.seed)
        return compute_mean_shap_values(model, data, outcomes.all_predictions, row_sets, config)

    for index, measurement in enumerate(measurements):
        yield partial(_complete_outcome, new, outcomes.output, measurement, get_means, index)


def _measure_selection_ratio(
    outcomes: RowOutcomes, groups: SensitiveGroups, rates: dict[str, GroupEstimates], limit: float
) -> _Measurement:
    assert outcomes.is_selected is not None
    name = f"selection-ratio:{groups.segmentation.name}"
    is_counted = np.ones_like(outcomes.is_selected)
    comparison = _RateComparison(
        groups, "selection rate", rates["selection_rate"], is_counted, "rows"
    )
    comparison.validate_row_counts(name)
    if (ratio := estimate_ratio(comparison.compared_rates)) is None:
        raise InputError(
            f"Not tested ({name}): the model selects 0 rows of the compared groups, so there is no "
            "ratio. Check --refused and --threshold."
        )
    gaps = _find_constant_decision_gaps(outcomes)
    is_compared_row = comparison.is_compared[groups.segmentation.codes]
    if (selected_count := outcomes.is_selected[is_compared_row].sum()) < MIN_GROUP_ROWS:
        gaps.append(
            f"a pass needs at least {MIN_GROUP_ROWS} selected rows; got {selected_count}. Give "
            "more rows."
        )
    outcome = CheckOutcome(
        name=name,
        passed=ratio.value >= limit - ROUNDING_TOLERANCE,
        value=ratio.value,
        limit=limit,
        unit="ratio",
        must_be="at least",
        feature=groups.segmentation.name,
        text=f"The selection ratio is {format_interval(ratio)}; the limit is {limit:g}.",
        examples=[],
        interval=ratio,
    )
    return _Measurement(outcome, [comparison], gaps)


def _measure_odds_difference(
    outcomes: RowOutcomes, groups: SensitiveGroups, rates: dict[str, GroupEstimates], limit: float
) -> _Measurement:
    if outcomes.is_positive is None:
        raise InputError(
            "--max-odds-difference needs --target COLUMN, with the labels of a classifier or a "
            "regressor."
        )
    assert outcomes.adverse_outcome is not None
    name, refused = f"odds-difference:{groups.segmentation.name}", outcomes.adverse_outcome.label
    comparisons = [
        _RateComparison(
            groups, key.replace("_", " "), rates[key], outcomes.is_labeled & is_in_class, row_noun
        )
        for key, is_in_class, row_noun in (
            ("true_positive_rate", outcomes.is_positive, f"rows not labeled {refused}"),
            ("false_positive_rate", ~outcomes.is_positive, f"rows labeled {refused}"),
        )
    ]
    for comparison in comparisons:
        comparison.validate_row_counts(name)
    comparisons.sort(key=lambda comparison: -np.ptp(comparison.compared_rates.values))
    difference = estimate_range([comparison.compared_rates for comparison in comparisons])
    outcome = CheckOutcome(
        name=name,
        passed=difference.value <= limit + ROUNDING_TOLERANCE,
        value=difference.value,
        limit=limit,
        feature=groups.segmentation.name,
        text=f"The equalized odds difference is {format_interval(difference, format_percent)}; "
        f"the limit is {format_percent(limit)}.",
        examples=[],
        interval=difference,
    )
    return _Measurement(outcome, comparisons, _find_constant_decision_gaps(outcomes))


def _find_constant_decision_gaps(outcomes: RowOutcomes) -> list[str]:
    assert outcomes.is_selected is not None
    if outcomes.is_selected.any() and not outcomes.is_selected.all():
        return []
    return ["the model gives every row the same decision. Check --refused and --threshold."]


def _complete_outcome(
    new: ModelOperand,
    output: int,
    measurement: _Measurement,
    get_means: Callable[[], MeanShapValues],
    rule_index: int,
) -> RuleEvaluation:
    """Add the extreme groups, the features behind their gap, and the groups that are left out."""
    outcome, comparisons, means = measurement.outcome, measurement.comparisons, get_means()
    values, _ = means.split_gap(2 * rule_index, 2 * rule_index + 1)
    names = [feature.name for feature in new.data.groups]
    parts = sort_weights(dict(zip(names, values.tolist(), strict=True)))
    quantity = Explains.from_model(new.model, [output], means.unit).format_quantity()
    gap = format_amount(float(values.sum()), signed=True)
    sentences = [
        outcome.text,
        comparisons[0].describe_extremes(),
        f"Those rows differ by {gap} in mean {quantity}; "
        f"the largest parts are {format_largest_parts(parts)}.",
    ]
    for comparison in comparisons:
        if excluded_groups := comparison.list_excluded_groups():
            sentences.append(
                f"Left out of the {comparison.rate_name}, with under {MIN_GROUP_ROWS} "
                f"{comparison.row_noun}: {format_list(excluded_groups, 5)}."
            )
    completed = structs.replace(
        outcome,
        text=" ".join(sentences),
        features=[name for name, part in parts.items() if part][:MAX_EXAMPLES],
        excluded_groups=list(
            dict.fromkeys(group for item in comparisons for group in item.list_excluded_groups())
        ),
    )
    return RuleEvaluation(completed, measurement.coverage_gaps)
