"""The coverage of the intervals of `fairness`: `python -m benchmarks.fairness_coverage`."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from xplain_cli.data.segments import Segmentation
from xplain_cli.methods.fairness.groups import (
    SensitiveGroups,
    build_attribute,
    measure_means,
    measure_rates,
)
from xplain_cli.methods.fairness.row_outcomes import RowOutcomes

_POSITIVE_FRACTION = 0.6


class Scenario(NamedTuple):
    """Each list has one entry per group."""

    row_counts: list[int]
    true_positive_rates: list[float]
    false_positive_rates: list[float]
    is_weighted: bool = False


SCENARIOS = {
    "2 equal groups": Scenario([300] * 2, [0.8] * 2, [0.3] * 2),
    "2 different groups": Scenario([400, 100], [0.8, 0.6], [0.3, 0.25]),
    "6 equal groups": Scenario([60, 100, 200, 200, 400, 800], [0.8] * 6, [0.3] * 6),
    "20 equal groups": Scenario([100] * 20, [0.7] * 20, [0.3] * 20),
    "5 close groups": Scenario([300] * 5, [0.8, 0.79, 0.78, 0.77, 0.76], [0.3] * 5),
    "4 different groups": Scenario([300] * 4, [0.9, 0.8, 0.7, 0.5], [0.4, 0.3, 0.3, 0.2]),
    "2 groups, rarely selected": Scenario([300] * 2, [0.08, 0.04], [0.02, 0.01]),
    "3 equal groups, weighted": Scenario([300] * 3, [0.8] * 3, [0.3] * 3, is_weighted=True),
    "2 different groups, weighted": Scenario([300] * 2, [0.8, 0.5], [0.3, 0.2], is_weighted=True),
}


def simulate_coverage(scenario, trial_count, seed=0):
    """Return, by field name, the fraction of the samples whose interval covers the true value."""
    generator = np.random.default_rng(seed)
    codes = np.repeat(np.arange(len(scenario.row_counts)), scenario.row_counts)
    labels = [str(code) for code in range(len(scenario.row_counts))]
    groups = SensitiveGroups(["group"], Segmentation("group", labels, labels, codes))
    tpr, fpr = np.array(scenario.true_positive_rates), np.array(scenario.false_positive_rates)
    selection_rates = _POSITIVE_FRACTION * tpr + (1 - _POSITIVE_FRACTION) * fpr
    attribute_truths = {
        "selection_ratio": selection_rates.min() / selection_rates.max(),
        "selection_difference": np.ptp(selection_rates),
        "equalized_odds_difference": max(np.ptp(tpr), np.ptp(fpr)),
        "mean_prediction_difference": np.ptp(tpr),
    }
    first_group_truths = {
        "selection_rate": selection_rates[0],
        "false_positive_rate": fpr[0],
        "mean_error": tpr[0] - _POSITIVE_FRACTION,
    }
    covered_counts = Counter()
    for _ in range(trial_count):
        is_positive = generator.random(len(codes)) < _POSITIVE_FRACTION
        outcomes = RowOutcomes(
            output=0,
            adverse_outcome=None,
            all_predictions=generator.beta(5 * tpr[codes], 5 * (1 - tpr[codes]))[:, None],
            weights=generator.exponential(size=len(codes)) if scenario.is_weighted else None,
            is_labeled=np.ones(len(codes), dtype=bool),
            is_selected=generator.random(len(codes))
            < np.where(is_positive, tpr[codes], fpr[codes]),
            is_positive=is_positive,
            targets=is_positive,
        )
        measures = measure_rates(outcomes, groups.segmentation)
        measures |= measure_means(outcomes, groups.segmentation)
        attribute = build_attribute(groups, measures, "probability")
        for record, truths in (
            (attribute, attribute_truths),
            (attribute.groups[0], first_group_truths),
        ):
            for name, truth in truths.items():
                estimate = getattr(record, name)
                covered_counts[name] += bool(estimate.low <= truth <= estimate.high)
    return {name: count / trial_count for name, count in covered_counts.items()}


def main():
    coverages = {name: simulate_coverage(scenario, 1000) for name, scenario in SCENARIOS.items()}
    fields = list(next(iter(coverages.values())))
    print(f"| Scenario | {' | '.join(fields)} |\n|{'---|' * (len(fields) + 1)}")
    for name, coverage in coverages.items():
        print(f"| {name} | {' | '.join(f'{coverage[field]:.1%}' for field in fields)} |")


if __name__ == "__main__":
    main()
