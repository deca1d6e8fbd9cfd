"""Error slices: planted ones are named, and noise has none."""

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression

from benchmarks.interval_coverage import simulate_slice_search
from tests.helpers.labeled import (
    FEATURES,
    invert_labels_in_slice,
    make_labeled_frame,
    make_logistic_model,
)
from xplain_cli import evaluate_model

ROW_COUNT = 4000
FRAME = make_labeled_frame(ROW_COUNT)
GENERATOR = np.random.default_rng(1)
NOISE = GENERATOR.normal(size=ROW_COUNT)
TABLE = FRAME[FEATURES].assign(
    region=GENERATOR.choice(list("nsewxyz"), ROW_COUNT),
    income=GENERATOR.choice([np.nan, 10, 20, 30, 40], ROW_COUNT),
    w=FRAME.w,
)


def find_slices(labels, **options):
    """Evaluate a model that predicts 0, so that each row's loss is its squared label."""
    model = DummyRegressor(strategy="constant", constant=0).fit(FRAME[FEATURES], labels)
    settings = {
        "columns": FEATURES,
        "slice_columns": ["region", "income"],
        "target_transform": "none",
    }
    return evaluate_model(
        model, TABLE.assign(y=labels), target="y", attribution_samples=0, **settings, **options
    ).slices


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("a > 0.5 and region == 'n'", "a > 0.5 and region = n"),
        ("income.isna() and b <= 0", "b ≤ 0 and income is missing"),
        ("a > 0 and -1 < c <= 0 and income <= 20", "a > 0 and -1 < c ≤ 0 and income ≤ 20"),
    ],
)
@pytest.mark.parametrize("weight", [None, "w"])
def test_planted_slice_is_the_only_one(query, text, weight):
    is_planted = TABLE.eval(query)
    labels = np.where(is_planted, 4 * np.sign(NOISE), NOISE)
    [entry] = find_slices(labels, weight=weight)
    weights = TABLE.w if weight else np.ones(ROW_COUNT)
    assert (entry.text, entry.row_count) == (text, (is_planted & (weights > 0)).sum())
    assert entry.loss == pytest.approx(16)
    expected = 16 / np.average(labels**2, weights=weights)
    assert entry.loss_ratio.value == pytest.approx(expected, rel=0.15)


def test_separate_slices_are_sorted_by_loss_ratio():
    labels = np.sqrt(
        NOISE**2 + 8 * TABLE.region.isin(["e", "w"]) + 35 * TABLE.eval("a > 1 and b > 1")
    )
    assert [entry.features for entry in find_slices(labels)] == [["a", "b"], ["region"]]


def test_nested_slice_is_kept_only_if_it_is_the_larger_finding():
    is_outer = TABLE.a > 0
    for inner_loss, expected in ((8, [["a"]]), (25, [["a", "b"], ["a"]])):
        losses = 1 + 4 * is_outer + (inner_loss - 5) * (is_outer & (TABLE.b > 2))
        assert [entry.features for entry in find_slices(np.sqrt(losses))] == expected


def test_slice_without_marginal_effects_is_found():
    [first, second] = find_slices(np.where((TABLE.c > 0) ^ (TABLE.d > 0), 3, NOISE))
    assert {first.text, second.text} == {"c > 0 and d ≤ 0", "c ≤ 0 and d > 0"}


@pytest.mark.parametrize("has_baseline", [False, True])
def test_noise_has_no_slices(has_baseline):
    assert not any(simulate_slice_search(seed, 1000, 1, has_baseline) for seed in range(15))


def test_outliers_and_rounding_errors_make_no_slices():
    assert find_slices(np.where(np.arange(ROW_COUNT) < 6, 1000, NOISE)) == []
    frame = FRAME.assign(y=FRAME.a / 3)
    exact = LinearRegression().fit(frame[FEATURES], frame.y)
    assert evaluate_model(exact, frame, target="y", attribution_samples=0).slices == []


def test_classifier_with_inverted_labels_in_a_slice(xplain):
    frame = invert_labels_in_slice(FRAME).assign(group=lambda rows: rows.index % 2)
    flags = "--target", "y", "--attribution-samples", 100, "--by", "group"
    result = xplain("evaluate", make_logistic_model(), frame, *flags, plots=True)
    assert [entry["features"] for entry in result["slices"]] == [["c", "d"]]
    names = {path.stem.removeprefix("evaluate-") for path in xplain.out.glob("evaluate-*.png")}
    assert names == {
        "calibration",
        "confusion",
        "thresholds",
        "slices",
        "loss-attribution",
        "segments",
    }


def test_slice_against_a_baseline_uses_the_column_that_only_it_takes():
    frame = pd.DataFrame({"a": FRAME.a, "promoted": (FRAME.b > 1).astype(int)})
    # Both models have large errors where a > 0, which is therefore no slice against the baseline.
    frame["y"] = frame.a + 6 * frame.promoted + NOISE * np.where(frame.a > 0, 2, 1)
    old = LinearRegression().fit(frame[["a", "promoted"]], frame.y)
    new = LinearRegression().fit(frame[["a"]], frame.y)
    result = evaluate_model(new, frame, target="y", baseline=old, attribution_samples=0)
    assert result.slice_reference == "baseline"
    assert "promoted = 1" in [entry.text for entry in result.slices]
    assert all("promoted" in entry.features for entry in result.slices)
