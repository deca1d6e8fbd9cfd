"""The groups of the sensitive columns, their measures, and the comparisons between them."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, compress

import numpy as np

from xplain_cli.data.columns import Bools, Floats
from xplain_cli.data.dataset import Dataset
from xplain_cli.data.segments import Segmentation, cross_segmentations, segment_columns
from xplain_cli.exceptions import OptionError
from xplain_cli.methods.fairness.estimates import (
    GroupEstimates,
    estimate_by_group,
    estimate_range,
    estimate_ratio,
)
from xplain_cli.methods.fairness.options import SensitiveOptions
from xplain_cli.methods.fairness.result import MIN_GROUP_ROWS, Attribute, Group
from xplain_cli.methods.fairness.row_outcomes import RowOutcomes
from xplain_cli.results.estimate import Estimate

MAX_CROSSED_COLUMNS = 6
MAX_CROSSED_GROUPS = 2000


@dataclass(frozen=True)
class SensitiveGroups:
    """The groups of one sensitive column, or of a cross of several."""

    columns: list[str]
    segmentation: Segmentation

    @cached_property
    def is_compared(self) -> Bools:
        """Shape (groups,): whether the group has enough rows to be compared."""
        return self.segmentation.row_counts >= MIN_GROUP_ROWS

    @property
    def has_comparison(self) -> bool:
        return bool(self.is_compared.sum() >= 2)


def find_sensitive_groups(rows: Dataset, options: SensitiveOptions) -> list[SensitiveGroups]:
    """Group `rows` by each column of --sensitive, then by each pair, and then by all of them."""
    segmentations = segment_columns(rows, options.sensitive, options.bins, "--sensitive")
    subsets = [(segmentation,) for segmentation in segmentations]
    crosses: list[tuple[Segmentation, ...]] = []
    if not options.no_cross:
        if len(segmentations) > MAX_CROSSED_COLUMNS:
            raise OptionError(
                f"--sensitive crosses at most {MAX_CROSSED_COLUMNS} columns; got "
                f"{len(segmentations)}. Name fewer, or pass --no-cross."
            )
        crosses += combinations(segmentations, 2)
        crosses += [tuple(segmentations)] * (len(segmentations) > 2)
    all_groups = []
    for subset in (*subsets, *crosses):
        crossed = cross_segmentations(subset)
        if len(crossed) > MAX_CROSSED_GROUPS:
            raise OptionError(
                f"--sensitive: {crossed.name!r} gives {len(crossed):,} groups, and the limit is "
                f"{MAX_CROSSED_GROUPS:,}. Name fewer columns, or pass --no-cross."
            )
        all_groups.append(SensitiveGroups([item.name for item in subset], crossed))
    return all_groups


def measure_rates(outcomes: RowOutcomes, segmentation: Segmentation) -> dict[str, GroupEstimates]:
    """Estimate the rates of decisions that `outcomes` defines, by their field names in `Group`."""
    is_selected = outcomes.is_selected
    is_positive = outcomes.is_positive
    is_labeled = outcomes.is_labeled
    terms: dict[str, tuple[Bools, Bools | slice]] = {}
    if is_selected is not None:
        terms["selection_rate"] = is_selected, slice(None)
    if is_selected is not None and is_positive is not None:
        terms["true_positive_rate"] = is_selected, is_labeled & is_positive
        terms["false_positive_rate"] = is_selected, is_labeled & ~is_positive
        terms["precision"] = is_positive, is_labeled & is_selected
    if outcomes.is_correct is not None:
        terms["accuracy"] = outcomes.is_correct, is_labeled
    return {
        name: estimate_by_group(values, segmentation, outcomes.weights, rows)
        for name, (values, rows) in terms.items()
    }


def measure_means(outcomes: RowOutcomes, segmentation: Segmentation) -> dict[str, GroupEstimates]:
    """Estimate the means of predictions, labels and errors, by their field names in `Group`."""
    means = {
        "mean_prediction": estimate_by_group(outcomes.predictions, segmentation, outcomes.weights)
    }
    if outcomes.targets is None:
        return means
    errors = outcomes.predictions - outcomes.targets
    terms: dict[str, Floats | Bools] = {"mean_target": outcomes.targets, "mean_error": errors}
    if outcomes.targets.dtype != bool:
        terms["mean_absolute_error"] = np.abs(errors)
    return means | {
        name: estimate_by_group(values, segmentation, outcomes.weights, outcomes.is_labeled)
        for name, values in terms.items()
    }


def build_attribute(
    groups: SensitiveGroups, measures: dict[str, GroupEstimates], prediction_unit: str
) -> Attribute:
    """Tabulate `measures` by group, and compare the groups that are large enough."""
    segmentation, is_compared = groups.segmentation, groups.is_compared
    limits: dict[str, tuple[float, ...]] = {"mean_absolute_error": (0,)}
    if prediction_unit == "probability":
        limits |= {"mean_prediction": (0, 1), "mean_error": (-1, 1)}
    fields: dict[str, list[object]] = {
        "group": [*segmentation.labels],
        "condition": [*segmentation.conditions],
        "row_count": segmentation.row_counts.tolist(),
        "too_small": (~is_compared).tolist(),
    }
    for name, measure in measures.items():
        fields[name] = [*measure.to_estimates(*limits.get(name, ()))]
    if "true_positive_rate" in measures:
        fields["positive_count"] = measures["true_positive_rate"].row_counts.tolist()
        fields["negative_count"] = measures["false_positive_rate"].row_counts.tolist()

    def compare_groups(*names: str, min_row_count: int = 1) -> Estimate | None:
        if not measures.keys() >= set(names):
            return None
        selected = [
            measures[name].select_groups(is_compared & (measures[name].row_counts >= min_row_count))
            for name in names
        ]
        return estimate_range(selected) if all(len(item.values) > 1 for item in selected) else None

    has_ratio = groups.has_comparison and "selection_rate" in measures
    return Attribute(
        feature=segmentation.name,
        columns=groups.columns,
        groups=[
            Group(**{name: values[index] for name, values in fields.items()})  # type: ignore[arg-type]
            for index in range(len(segmentation))
        ],
        excluded_groups=list(compress(segmentation.labels, ~is_compared)),
        selection_ratio=estimate_ratio(measures["selection_rate"].select_groups(is_compared))
        if has_ratio
        else None,
        selection_difference=compare_groups("selection_rate"),
        equalized_odds_difference=compare_groups("true_positive_rate", "false_positive_rate"),
        mean_prediction_difference=compare_groups("mean_prediction"),
        mean_error_difference=compare_groups("mean_error", min_row_count=MIN_GROUP_ROWS),
    )
