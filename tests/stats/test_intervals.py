"""Confidence intervals, against scipy."""

import pytest
from scipy.stats import binomtest

from xplain_cli.stats.intervals import compute_wilson_interval


@pytest.mark.parametrize(("successes", "trials"), [(0, 5), (5, 5), (3, 40), (950, 1000)])
def test_wilson_interval_equals_scipy(successes, trials):
    expected = binomtest(successes, trials).proportion_ci(method="wilson")
    actual = compute_wilson_interval(successes / trials, trials)
    assert actual == pytest.approx(tuple(expected), abs=1e-12)
