"""--by, --bins and --include-values."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LinearRegression

import xplain_cli
from tests.helpers.frames import make_applicant_pipeline, make_mixed_applicants

FEATURES, SCORE = make_mixed_applicants(150)
LINEAR = make_applicant_pipeline(LinearRegression()).fit(FEATURES, SCORE)
FOREST = make_applicant_pipeline(RandomForestRegressor(4, max_depth=4, random_state=0))
FOREST.fit(FEATURES, SCORE)
TABLE = FEATURES.assign(
    score=SCORE,
    region=["south", "north", "east"] * 50,
    grade=np.arange(150) % 5,
    day=pd.date_range("2024-01-01", periods=150),
    w=np.random.default_rng(0).uniform(0.1, 3, 150),
)


def count_segment_rows(table=TABLE, **options):
    result = xplain_cli.compute_shap_values(LINEAR, table, **options)
    return {segment.segment: segment.row_count for segment in result.segments}


def test_numbers_are_cut_at_quartiles_and_missing_is_a_segment():
    bounds = TABLE.b.quantile([0.25, 0.5, 0.75], interpolation="lower")
    counts = count_segment_rows(by="b")
    expected = pd.cut(TABLE.b, [-np.inf, *bounds, np.inf]).value_counts(sort=False)
    assert list(counts.values()) == [*expected, TABLE.b.isna().sum()]
    assert [*counts][::4] == [f"b ≤ {bounds[0.25]}", "missing"]


def test_bins_are_closed_on_the_right_and_empty_segments_are_dropped():
    assert count_segment_rows(by="grade", bins={"grade": [1, 3, 9]}) == {
        "grade ≤ 1": 60,
        "1 < grade ≤ 3": 60,
        "3 < grade ≤ 9": 30,
    }
    assert count_segment_rows(by="day", bins="day=2024-01-31") == {
        "day ≤ 2024-01-31": 31,
        "day > 2024-01-31": 119,
    }


def test_few_distinct_numbers_are_categories_and_columns_are_crossed():
    expected = TABLE.groupby(["region", "grade"]).size()
    actual = count_segment_rows(by="region,grade")
    assert list(actual.items()) == [(f"{a} × {b}", count) for (a, b), count in expected.items()]


def test_a_dominant_largest_value_gets_its_own_segment():
    table = TABLE.assign(capped=np.minimum(np.arange(150), 20))
    assert count_segment_rows(table, by="capped") == {"capped ≤ 19": 20, "capped > 19": 130}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "regoin"}, "Did you mean 'region'"),
        ({"bins": "age=30"}, "does not name 'age'"),
        ({"by": "age", "bins": "age=40,30"}, "ascending order"),
        ({"by": "age", "bins": "30,40"}, "must have the form"),
        ({"by": "city", "bins": "city=1"}, "needs numbers or dates"),
        ({"by": "name"}, "150 segments, and the limit is 100"),
        ({"by": "age", "method": "native"}, "does not depend on the rows"),
    ],
)
def test_invalid_segment_options_are_rejected(options, message):
    table = TABLE.assign(name=[f"n{index}" for index in range(150)])
    with pytest.raises(xplain_cli.XplainError, match=message):
        xplain_cli.compute_importance(LINEAR, table, **options)


def test_shap_segments_are_weighted_means_against_one_background(xplain):
    result = xplain("shap", FOREST, TABLE, "--by", "region", "--weight", "w", plots=True)
    values = pd.DataFrame([row["values"] for row in result["rows"]])
    assert [segment["segment"] for segment in result["segments"]] == ["east", "north", "south"]
    for segment in result["segments"]:
        rows = TABLE[TABLE.region == segment["segment"]]
        for key, expected in (("mean", values), ("mean_abs", values.abs())):
            expected = rows.w @ expected.loc[rows.index] / rows.w.sum()
            assert segment["summary"][key] == pytest.approx(expected.to_dict(), abs=1e-6)
        assert sum(segment["summary"]["mean"].values()) + result["rows"][0]["base_value"] == (
            pytest.approx(np.average(FOREST.predict(rows[FEATURES.columns]), weights=rows.w))
        )
    assert {"shap-segments.png", "shap-segments-signed.png"} <= set(result["run"]["files"])


def test_signed_means_of_several_classes_agree_between_shap_and_importance():
    model = make_applicant_pipeline(RandomForestClassifier(3, max_depth=3, random_state=0))
    model.fit(FEATURES, pd.qcut(SCORE, 3, ["low", "mid", "high"]).astype(str))
    shap = xplain_cli.compute_shap_values(model, TABLE, by="region")
    importance = xplain_cli.compute_importance(model, TABLE, by="region", method="shap")
    for shap_segment, segment in zip(shap.segments, importance.segments, strict=True):
        expected = shap.values[TABLE.region == segment.segment].mean(axis=0)
        for entry in segment.by_class:
            index = shap.features.index(entry.feature), list(model.classes_).index(entry.class_)
            shap_mean = shap_segment.summary.mean_by_class[entry.class_][entry.feature]
            assert [entry.signed_mean, shap_mean] == pytest.approx([expected[index]] * 2, abs=1e-6)


@pytest.mark.parametrize("options", [{"target": "score", "weight": "w"}, {}, {"method": "shap"}])
def test_importance_of_a_segment_equals_that_of_its_rows_alone(options):
    result = xplain_cli.compute_importance(FOREST, TABLE, by="region", **options)
    segment = result.segments[1]
    expected = xplain_cli.compute_importance(FOREST, TABLE, where=segment.condition, **options)
    assert (segment.row_count, segment.baseline) == (expected.row_count, expected.baseline)
    assert {entry.feature: entry.mean for entry in segment.importances} == pytest.approx(
        {entry.feature: entry.mean for entry in expected.importances}
    )


def test_a_segment_without_labels_has_no_importances():
    table = TABLE.assign(score=TABLE.score.where(TABLE.region != "east"))
    result = xplain_cli.compute_importance(FOREST, table, by="region", target="score")
    assert [len(segment.importances) for segment in result.segments] == [0, 5, 5]
    assert "'region = east'" in result.notes[-1]
    assert "importance-segments" in xplain_cli.plot_result(result)


def test_partial_dependence_of_a_segment_equals_brute_force():
    result = xplain_cli.compute_effects(FOREST, TABLE, by="region", features="b", grid=4)
    for segment in result.segments:
        rows, (curve,) = FEATURES[TABLE.region == segment.segment], segment.curves
        assert curve.grid == result.curves[0].grid
        expected = [FOREST.predict(rows.assign(b=value)).mean() for value in [*curve.grid, np.nan]]
        assert [*curve.mean, curve.missing.mean] == pytest.approx(expected, abs=1e-6)
        assert curve.missing.share == pytest.approx(rows.b.isna().mean())


class ProductModel:
    feature_names_in_ = np.array(["a", "flag"])

    def predict(self, frame):
        return (frame.a * (4 * frame.flag - 1)).to_numpy()


def test_ale_recovers_the_slope_in_each_segment():
    options = {"by": "flag", "features": "a", "kind": "ale", "grid": 4}
    result = xplain_cli.compute_effects(ProductModel(), TABLE, **options)
    for segment, slope in zip(result.segments, (-1, 3), strict=True):
        (curve,) = segment.curves
        assert np.diff(curve.mean) / np.diff(curve.grid) == pytest.approx([slope] * 3)
    assert "effects-segments" in xplain_cli.plot_result(result)


def test_ale_accepts_a_segment_in_which_the_column_is_always_missing():
    result = xplain_cli.compute_effects(FOREST, TABLE, by="b", features="b", kind="ale")
    (curve,) = result.segments[-1].curves
    assert (curve.compute_range(), curve.missing.share) == (0, 1)


@pytest.mark.parametrize("format", ["json", "csv", "parquet"])
def test_included_values_are_written_loaded_and_compared(xplain, format):
    arguments = ["--include-values", "--format", format, "--group", "ab=a,b"]
    xplain("shap", LINEAR, TABLE, *arguments)
    saved = xplain.out.rename(xplain.directory / "saved")
    expected = FEATURES.astype(object).where(FEATURES.notna(), None).to_dict("records")
    assert [
        row.feature_values for row in xplain_cli.load_result(saved / "shap.json").rows
    ] == expected
    if format != "json":
        frame = getattr(pd, f"read_{format}")(saved / f"shap.{format}")
        actual = frame[[f"feature_values.{name}" for name in FEATURES]]
        pd.testing.assert_frame_equal(actual.set_axis(FEATURES.columns, axis=1), FEATURES)
    comparison = xplain_cli.compare_models(saved, saved)
    assert comparison.features == ["ab", "age", "city", "flag"]


def test_included_values_survive_pickling():
    result = xplain_cli.compute_shap_values(LINEAR, TABLE, include_values=True, rows=[5, 2])
    frame = pickle.loads(pickle.dumps(result)).to_frame()
    assert frame["feature_values.age"].tolist() == TABLE.age[[5, 2]].tolist()
