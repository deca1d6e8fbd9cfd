"""The intervals of ranges and ratios of several groups."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import studentized_range

from benchmarks.fairness_coverage import SCENARIOS, simulate_coverage
from xplain_cli.methods.fairness.estimates import (
    GroupEstimates,
    compute_tukey_critical_value,
    estimate_range,
    estimate_ratio,
)


def make_rates(counts):
    selected_counts, row_counts = np.array(counts).T
    return GroupEstimates(selected_counts / row_counts, row_counts, row_counts.astype(float))


@pytest.mark.parametrize("name", ["6 equal groups", "2 different groups, weighted"])
def test_intervals_cover_the_truth_in_about_95_percent_of_samples(name):
    coverages = simulate_coverage(SCENARIOS[name], trial_count=300)
    assert coverages == pytest.approx(dict.fromkeys(coverages, 0.95), abs=0.04)


@pytest.mark.parametrize("group_count", [2, 7, 100])
def test_tukey_critical_value_equals_scipy(group_count):
    expected = studentized_range.ppf(0.95, group_count, np.inf) / np.sqrt(2)
    assert compute_tukey_critical_value(group_count, 0.95) == pytest.approx(expected, abs=1e-3)


def test_range_of_two_rates_equals_newcombes_published_example():
    difference = estimate_range([make_rates([(56, 70), (48, 80)])])
    assert (difference.low, difference.high) == pytest.approx((0.0524, 0.3339), abs=1e-4)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(st.sampled_from([0, 1, 15, 30]), st.integers(30, 31)), min_size=2, max_size=5
    )
)
def test_bounds_are_ordered_and_within_0_and_1_at_extreme_rates(counts):
    rates = make_rates(counts)
    for estimate in filter(None, (estimate_ratio(rates), estimate_range([rates]))):
        assert 0 <= estimate.low <= estimate.value <= estimate.high <= 1
        assert estimate.low < estimate.high
