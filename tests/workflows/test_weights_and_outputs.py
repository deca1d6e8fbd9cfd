"""`check` and `diff` with sample weights, exposure, multi-label models and new data."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.multioutput import MultiOutputClassifier
from sklearn.tree import DecisionTreeClassifier

from tests.helpers.comparisons import GRID, get_outcomes, save_shap_result
from xplain_cli.workflows.diff.compute import _interpolate_quantiles

WEIGHTED = GRID.assign(w=np.random.default_rng(0).integers(4, size=100) * (GRID.b < 9))
REPEATED = GRID.loc[GRID.index.repeat(WEIGHTED.w)]
OLD = LogisticRegression().fit(GRID, 2 * GRID.a + GRID.b > 13)
NEW = DecisionTreeClassifier(random_state=0).fit(GRID, (GRID.a + GRID.b > 9) & (GRID.a != 8))


def test_integer_weights_give_the_outcomes_of_repeated_rows(xplain):
    flags = ["--protected", "b", "--max-share", 0.1, "--increasing", "a", "--baseline", OLD]
    flags += ["--max-flip-rate", 0, "--max-share-shift", 0, "--max-reason-change", 0]
    flags += ["--refused", "False"]
    actual = get_outcomes(xplain, NEW, WEIGHTED, "--weight", "w", *flags)
    expected = get_outcomes(xplain, NEW, REPEATED, *flags)
    assert len(expected) == 6
    for name, outcome in expected.items():
        assert actual[name]["value"] == pytest.approx(outcome["value"]) != 0
        assert WEIGHTED.w[actual[name]["examples"]].all()


def list_statistics(result):
    numbers = [result["flip_rate"]]
    for side in ("old", "new"):
        distribution = result[f"{side}_predictions"]
        numbers += [distribution["mean"], *distribution["deciles"]]
        numbers += [entry[side] for entry in result["decisions"]]
        for change in sorted(result["changes"], key=lambda change: change["feature"]):
            numbers += [change[f"{side}_share"], change[f"{side}_mean"]]
    return numbers


def test_integer_weights_give_the_diff_of_repeated_rows(xplain):
    expected = list_statistics(xplain("diff", OLD, NEW, REPEATED))
    data = xplain.save_input(WEIGHTED)
    flags = [data, "--weight", "w", "--background", data]
    old = save_shap_result(xplain, OLD, *flags, "--unit", "probability", "--format", "csv")
    new = save_shap_result(xplain, NEW, *flags)
    for arguments in ([OLD, NEW, *flags], [old, NEW, *flags], [old, new]):
        assert list_statistics(xplain("diff", *arguments)) == pytest.approx(expected, abs=1e-6)
    flags = [data, "--background", data, "--baseline", old, "--max-share-shift", 0.5]
    assert "--weight" in xplain.get_error("check", NEW, *flags)


@given(st.lists(st.tuples(st.integers(-9, 9), st.integers(0, 4)), min_size=1))
def test_weighted_deciles_equal_those_of_repeated_values(pairs):
    values, weights = np.array([*pairs, (0, 1)], float).T
    levels = np.linspace(0, 1, 11)
    expected = np.quantile(values.repeat(weights.astype(int)), levels)
    assert _interpolate_quantiles(values, levels, weights) == pytest.approx(expected, abs=1e-9)


def test_flips_include_the_exposure(xplain):
    rows = GRID.assign(years=np.resize([0.5, 1, 4], 100))
    old, new = (PoissonRegressor().fit(GRID, GRID.a + k * GRID.b) for k in (1, 1.5))
    flags = ["--exposure", "years", "--tolerance", 2, "--baseline", old, "--max-flip-rate", 0]
    outcomes = get_outcomes(xplain, new, rows, *flags, "--increasing", "a")
    moves = rows.years * (new.predict(GRID) - old.predict(GRID))
    assert outcomes["baseline-flips"]["value"] == np.mean(moves.abs() > 2)
    assert outcomes["increasing:a"]["passed"]


def test_a_multi_label_row_flips_when_any_label_changes(xplain):
    old, new = (
        MultiOutputClassifier(LogisticRegression()).fit(
            GRID, np.column_stack([GRID.a > 4, GRID.a + GRID.b > limit]).astype(int)
        )
        for limit in (12, 14)
    )
    data = xplain.save_input(GRID)
    expected = (old.predict(GRID) != new.predict(GRID)).any(axis=1).mean()
    result = xplain("diff", old, new, data)
    assert result["flip_rate"] == expected > 0
    assert (result["flips"][0]["old"], result["flips"][0]["new"]) == ("[1, 1]", "[1, 0]")
    baseline = save_shap_result(xplain, old, data, "--background", data)
    flags = ["--baseline", baseline, "--max-flip-rate", 0, "--protected", "b"]
    outcomes = get_outcomes(xplain, new, data, *flags)
    assert outcomes["baseline-flips"]["value"] == expected
    flips = [new.predict(GRID.assign(b=b)) != new.predict(GRID) for b in range(10)]
    assert outcomes["protected:b"]["value"] == np.any(flips, axis=(0, 2)).mean()


def test_a_nightly_run_on_new_rows_prints_nothing(xplain):
    keyed, flags = (
        GRID.assign(key=range(100)),
        ["--background", xplain.save_input(GRID), "--id", "key"],
    )
    model = xplain.save_input(
        LogisticRegression().fit(GRID, pd.cut(GRID.a + GRID.b, 3, labels=False))
    )
    baseline = save_shap_result(xplain, model, keyed, *flags)
    for first_key in (30, 500):
        today = xplain.save_input(GRID.assign(key=range(first_key, first_key + 100)))
        for arguments in (
            ["diff", baseline, save_shap_result(xplain, model, today, *flags)],
            ["check", model, today, *flags, "--baseline", baseline, "--max-share-shift", 0.1],
        ):
            outcome = xplain.run_command(*arguments, "--quiet", "--no-plots")
            assert (outcome.exit_code, outcome.output) == (0, "")
    assert "other rows" in (xplain.out / "check.md").read_text(encoding="utf-8")
