"""The comparison of columns that `monitor` and `diff` share."""

import numpy as np
import pytest
from scipy.stats import fisher_exact

import xplain_cli
from tests.workflows.monitor.factories import REFERENCE, REGRESSOR, monitor_frame, sample_frame
from xplain_cli.data.columns import Column
from xplain_cli.stats.distribution import Distribution
from xplain_cli.workflows.drift.comparison import ColumnComparison
from xplain_cli.workflows.drift.significance import compute_p_value, compute_proportion_z

DAY = sample_frame(1000, seed=1)


@pytest.mark.parametrize(
    ("reference_count", "reference_size", "count", "size"),
    [(0, 2000, 3, 100), (20, 2000, 7, 100), (500, 1000, 75, 100), (900, 1000, 2, 8)],
)
def test_proportion_test_is_close_to_fishers(reference_count, reference_size, count, size):
    table = [[reference_count, reference_size - reference_count], [count, size - count]]
    expected = 2 * min(fisher_exact(table, side).pvalue for side in ("less", "greater"))
    z_score = compute_proportion_z(
        reference_count / reference_size, reference_size, count / size, size
    )
    assert expected / 3 < compute_p_value(z_score) < 3 * expected


@pytest.mark.parametrize(
    ("kind", "sample_values"),
    [
        ("number", lambda generator, size: generator.standard_cauchy(size)),
        ("number", lambda generator, size: generator.poisson(0.05, size)),
        ("category", lambda generator, size: generator.integers(1000, size=size)),
        ("category", lambda generator, size: generator.zipf(1.3, size)),
    ],
)
def test_false_alarm_rate_holds_for_a_finite_reference(kind, sample_values):
    generator, p_values = np.random.default_rng(0), []
    for sizes in generator.choice([30, 300, 3000], (200, 2)):
        samples = (Distribution.from_values(1.0 * sample_values(generator, n)) for n in sizes)
        p_values.append(ColumnComparison(Column("x", "x", kind), *samples).p_value)
    assert np.mean(np.array(p_values) < 0.05) <= 0.05
    assert min(p_values) > 1e-4


def test_false_alarm_rate_holds_for_skewed_weights():
    generator, p_values = np.random.default_rng(0), []
    for _ in range(200):
        samples = (
            Distribution.from_values(generator.normal(size=n), generator.lognormal(0, 1.5, n))
            for n in (2000, 500)
        )
        p_values.append(ColumnComparison(Column("x", "x"), *samples).p_value)
    assert np.mean(np.array(p_values) < 0.05) <= 0.05


def explain_frame(frame):
    return xplain_cli.compute_shap_values(REGRESSOR, frame, background=REFERENCE, jobs=1)


def test_diff_reports_the_changes_that_monitor_does(tmp_path):
    day = DAY.assign(
        income=DAY.income.mask(np.arange(len(DAY)) % 5 < 2),
        debt=DAY.debt * 100,
        job=DAY.job.replace("fixed", "permanent"),
    )
    old = xplain_cli.save_result(explain_frame(REFERENCE), tmp_path, plots=False)[-1]
    changes = xplain_cli.compare_models(old, explain_frame(day)).column_changes
    expected = {(alert.feature, alert.kind) for alert in monitor_frame(day).alerts}
    assert {(change.feature, change.kind) for change in changes} == expected
    assert [change.kind for change in changes] == ["unit_change", "renamed_category", "missing"]
    assert changes[-1].text == "income is missing in 40% of rows (previously 0%)."
    assert xplain_cli.compare_models(old, explain_frame(DAY)).column_changes == []
    assert xplain_cli.compare_models(old, explain_frame(DAY[:5])).column_changes is None


def test_profile_omits_extremes_and_rare_categories():
    day = DAY[:40].assign(job=[f"person-{index}" for index in range(40)])
    income, _, job, _ = explain_frame(day).column_profiles
    assert job.values == []
    assert len(income.values) == 8
    assert day.income.min() < min(income.values) < max(income.values) < day.income.max()
