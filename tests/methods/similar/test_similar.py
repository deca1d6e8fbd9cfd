"""Nearest neighbors, against a brute-force search."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import IsolationForest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.multioutput import MultiOutputClassifier
from sklearn.svm import LinearSVC

from tests.helpers.formulas import FunctionModel
from tests.helpers.frames import make_applicant_pipeline, make_applicants, make_mixed_applicants
from xplain_cli.data.columns import Column
from xplain_cli.data.groups import FeatureGroup
from xplain_cli.methods.similar.compute import _compute_median
from xplain_cli.stats.distance import DistanceMetric
from xplain_cli.stats.neighbor_filter import NeighborFilter
from xplain_cli.stats.neighbors import NeighborSearch


def compute_feature_distances(row, frame):
    distances = {}
    for name, values in frame.items():
        if name == "city":
            distances[name] = (values.fillna("") != ("" if pd.isna(row[name]) else row[name])) * 1.0
        else:
            fractions = (values - row[name]).abs() / (values.max() - values.min())
            distances[name] = fractions.fillna((values.isna() != pd.isna(row[name])) * 1.0)
    return pd.DataFrame(distances)


def assert_nearest(result, frame, is_same, count=3):
    assert result["rows"]
    for row in result["rows"]:
        distances = compute_feature_distances(frame.loc[row["id"]], frame) * pd.Series(
            result["weights"]
        )
        same = is_same(row["id"])
        for side, is_candidate in (("same", same & (frame.index != row["id"])), ("other", ~same)):
            expected = distances[is_candidate].sum(axis=1).nsmallest(count)
            assert [neighbor["id"] for neighbor in row[side]] == list(expected.index)
            assert [neighbor["distance"] for neighbor in row[side]] == pytest.approx(list(expected))


@pytest.mark.parametrize("distance", ["data", "model"])
def test_neighbors_of_mixed_rows_match_brute_force(xplain, distance):
    frame, score = make_mixed_applicants(1500)
    model = make_applicant_pipeline(LogisticRegression()).fit(frame, np.digitize(score, [-1, 1]))
    result = xplain("similar", model, frame, "--rows", "0-29", "--distance", distance)
    decisions, probabilities = model.predict(frame), model.predict_proba(frame)
    assert_nearest(result, frame, lambda row: decisions == decisions[row])
    for row in result["rows"]:
        for neighbor in row["other"]:
            assert neighbor["decision"] == decisions[neighbor["id"]]
            assert neighbor["prediction"] == pytest.approx(
                probabilities[neighbor["id"], row["class"]]
            )


def test_differences_are_listed_largest_first_with_the_true_label(xplain):
    frame, score = make_mixed_applicants()
    labels = np.where(score > 0, "good", "bad")
    model = make_applicant_pipeline(LogisticRegression()).fit(frame, labels)
    result = xplain("similar", model, frame.assign(y=labels), "--target", "y", "--top", 2)
    values = frame.astype(object).where(frame.notna(), None)
    for row in result["rows"][:30]:
        neighbor = row["other"][0]
        distances = compute_feature_distances(frame.loc[row["id"]], frame).loc[neighbor["id"]]
        assert neighbor["target"] == labels[neighbor["id"]]
        assert neighbor["differing"] == (distances > 0).sum()
        assert list(neighbor["differences"]) == list(distances[distances > 0].nlargest(2).index)
        for name, difference in neighbor["differences"].items():
            pair = list(values.loc[[row["id"], neighbor["id"]], name])
            assert [difference["row"], difference["neighbour"]] == pair
    nearest = [row["other"][0]["distance"] for row in result["rows"]]
    assert result["summary"]["other_distance"] == pytest.approx(np.median(nearest))
    extra = np.mean(nearest) - np.mean([row["same"][0]["distance"] for row in result["rows"]])
    assert sum(result["summary"]["separating"].values()) == pytest.approx(extra)


@pytest.mark.parametrize(
    "estimator", [IsolationForest(n_estimators=5, random_state=0), LinearSVC(dual=False)]
)
def test_models_without_probabilities_use_their_decision(xplain, estimator):
    frame, labels = make_applicants()
    decisions = estimator.fit(frame, labels).predict(frame)
    result = xplain("similar", estimator, frame, "--rows", "0-9")
    assert_nearest(result, frame, lambda row: decisions == decisions[row])


def test_the_threshold_decides_the_outcome(xplain):
    frame, labels = make_applicants()
    model = LogisticRegression().fit(frame, labels)
    is_positive = model.predict_proba(frame)[:, 1] >= 0.9
    result = xplain("similar", model, frame, "--rows", "0-9", "--threshold", 0.9, "--count", 1)
    assert_nearest(result, frame, lambda row: is_positive == is_positive[row], count=1)


def test_regression_outcome_uses_tolerance(xplain):
    frame, _ = make_applicants()
    outputs = frame[["a", "b"]]
    model = LinearRegression().fit(frame, outputs)
    result = xplain("similar", model, frame, "--rows", "0-9")
    tolerances = outputs.std(ddof=0) / 2
    assert_nearest(
        result, frame, lambda r: ((outputs - outputs.loc[r]).abs() <= tolerances).all(axis=1)
    )
    result = xplain("similar", model, frame, "--rows", "0-9", "--class", 1, "--tolerance", 0.1005)
    assert_nearest(result, frame, lambda row: (frame.b - frame.b[row]).abs() <= 0.1005)


def test_model_weights_follow_the_effect_of_each_columns_range(xplain):
    frame, _ = make_applicants()
    model = LinearRegression().fit(frame, 4 * frame.a + frame.b)
    weights = xplain("similar", model, frame, "--distance", "model")["weights"]
    expected = 4 * np.ptp(frame.a) / np.ptp(frame.b)
    assert weights["a"] / weights["b"] == pytest.approx(expected, rel=0.15)
    assert weights["age"] == pytest.approx(0, abs=1e-9)


def test_row_is_excluded_from_its_neighbors_but_duplicate_is_not(xplain):
    frame, labels = make_applicants()
    frame.loc[1] = frame.loc[0]
    model = LogisticRegression().fit(frame, labels)
    frame["key"] = [f"{n:03}" for n in frame.index]
    expected = xplain("similar", model, frame, "--id", "key")["rows"]
    assert [row["same"][0]["id"] for row in expected[:2]] == ["001", "000"]
    actual = xplain("similar", model, frame.iloc[[7, 1]], "--id", "key", "--background", frame)
    assert actual["rows"] == [expected[7], expected[1]]


def test_feature_with_unique_values_has_zero_separation(xplain):
    frame = pd.DataFrame({"code": [f"c{n}" for n in range(20)], "size": range(20)})
    result = xplain("similar", FunctionModel(is_large, frame), frame)
    # The nearest other outcome is 10, 9, ... or 1 away on each side, and the nearest same is 1.
    assert result["summary"]["separating"] == pytest.approx({"size": 4.5 / 19, "code": 0})


def is_large(rows):
    return rows["size"] >= 10


def test_dummies_differ_as_one_column(xplain):
    colors = pd.Series(["red", "green", "blue"] * 20)
    frame = pd.get_dummies(colors, prefix="color", dtype=int).assign(constant=5)
    result = xplain("similar", LogisticRegression().fit(frame, colors == "red"), frame)
    assert result["rows"][0]["other"][0]["differences"] == {
        "color": {"row": "red", "neighbour": "green", "distance": 1}
    }


def test_single_outcome_background_gives_warning_and_figures(xplain):
    frame, labels = make_applicants()
    model = LogisticRegression().fit(frame, labels)
    single_outcome_rows = frame[model.predict(frame) == 1].head(20)
    result = xplain("similar", model, single_outcome_rows, "--plot-rows", 1, plots=True)
    assert [(len(row["same"]), row["other"]) for row in result["rows"]] == [(3, [])] * 20
    assert "another outcome" in result["warnings"][0]
    assert "--background" in xplain.get_error("similar", model, single_outcome_rows.head(1))
    assert "regressors" in xplain.get_error("similar", model, single_outcome_rows, "--tolerance", 1)


def test_each_selected_row_has_figure(xplain, samples):
    xplain("similar", *samples["penguins"], "--rows", "3,200", plots=True)
    names = {path.name for path in xplain.out.glob("*.png")}
    assert names == {"similar.png", "similar-row-3.png", "similar-row-200.png"}


@given(st.integers(0, 10**6), st.integers(1, 1500), st.integers(1, 6), st.integers(1, 5))
def test_pruned_search_matches_brute_force(seed, row_count, column_count, count):
    generator = np.random.default_rng(seed)
    values = generator.integers(
        0, generator.choice([2, 5, 1000], column_count), (row_count + 20, column_count)
    ).astype(float)
    values[generator.random(values.shape) < 0.05] = np.nan
    kinds = generator.choice(["number", "category"], column_count)
    columns = [Column(str(j), j, kind) for j, kind in enumerate(kinds)]
    queries, reference = 2 * values[:20], values[20:]
    groups = [FeatureGroup(str(j), (j,)) for j in range(column_count)]
    metric = DistanceMetric(columns, groups, reference, generator.choice([0, 0.3, 2], column_count))
    query_keys, reference_keys = (
        generator.integers(0, 4, (rows, 2)).astype(float) for rows in (20, row_count)
    )
    candidate_filter = NeighborFilter(
        query_keys, reference_keys, generator.choice([0.0, 1.0, 3.0], 2), bool(seed % 2)
    )
    strata = reference_keys[:, 0].astype(int) if seed % 3 else None
    exhaustive, indexed = (
        NeighborSearch(metric, reference, total, strata) for total in (20, 10**9)
    )
    neighbor_indices = exhaustive.find_nearest(queries, count, candidate_filter)
    assert np.array_equal(indexed.find_nearest(queries, count, candidate_filter), neighbor_indices)
    assert np.array_equal(
        indexed.find_nearest(queries, count), exhaustive.find_nearest(queries, count)
    )
    for n, (query, positions) in enumerate(zip(queries, neighbor_indices, strict=True)):
        distances = metric.compute_distances(np.tile(query, (row_count, 1)), reference)
        agrees = (np.abs(query_keys[n] - reference_keys) <= candidate_filter.tolerance).all(axis=1)
        expected = np.sort(distances[agrees == candidate_filter.requires_match])[:count]
        assert distances[positions[positions >= 0]] == pytest.approx(expected, abs=1e-5)


def test_integer_weights_give_the_summary_of_repeated_rows(xplain):
    frame, _ = make_applicants()
    frame = frame[["a", "b"]].assign(w=np.arange(len(frame)) % 4)
    frame.loc[frame.w == 0, "a"] *= 50  # would stretch the range and the tolerance
    model = LinearRegression().fit(frame[["a", "b"]], frame.a + frame.b)
    frame["key"] = [f"k{n}" for n in frame.index]
    repeated = frame.loc[frame.index.repeat(frame.w)]
    rows, flags = frame.index[:40], ["--id", "key", "--count", 1]

    def find_neighbors(table, *options):
        is_row = table.index.isin(rows)
        return xplain("similar", model, table[is_row], "--background", table[~is_row], *options)

    actual = find_neighbors(frame, *flags, "--weight", "w")
    expected = find_neighbors(repeated, *flags)
    assert actual["tolerance"] == pytest.approx(expected["tolerance"])
    for field in ("same_distance", "other_distance", "separating"):
        assert actual["summary"][field] == pytest.approx(expected["summary"][field])
    actual_rows = {row["id"]: row for row in actual["rows"]}
    for row in expected["rows"]:
        for side in ("same", "other"):
            assert [n["id"] for n in actual_rows[row["id"]][side]] == [n["id"] for n in row[side]]


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 4)), min_size=1))
def test_the_weighted_median_is_the_median_of_repeated_values(pairs):
    values, weights = np.array(pairs).T
    expected = np.median(values.repeat(weights)) if weights.any() else None
    assert _compute_median(values.astype(float), weights.astype(float)) == expected


def test_model_distance_uses_the_weighted_background(xplain):
    frame, _ = make_applicants()
    frame = frame[["a", "b"]].assign(w=1.0)
    model = LinearRegression().fit(frame[["a", "b"]], frame.a + frame.b)
    frame.loc[:49, ["b", "w"]] = 0, 1e9  # b is constant in the rows that carry the weight
    weights = xplain("similar", model, frame, "--distance", "model", "--weight", "w")["weights"]
    assert weights["b"] == 0 < weights["a"]


def test_each_infinity_is_distinct_category():
    values = np.array([[0.0], [1.0], [np.inf], [-np.inf], [np.nan], [np.inf]])
    metric = DistanceMetric([Column("a", "a", "number")], [FeatureGroup("a", (0,))], values)
    assert metric.compute_distances(values[[2] * 6], values).tolist() == [1, 1, 0, 1, 1, 0]
    assert NeighborSearch(metric, values, 1).find_nearest(values[[2]], 2).tolist() == [[2, 5]]


def test_a_multi_label_outcome_is_the_set_of_labels(xplain):
    frame, _ = make_applicants()
    model = MultiOutputClassifier(LogisticRegression()).fit(frame, frame[["a", "b"]] > 0)
    labels = model.predict(frame)
    result = xplain("similar", model, frame, "--rows", "0-9", "--plot-rows", 1, plots=True)
    assert_nearest(result, frame, lambda row: (labels == labels[row]).all(axis=1))
    result = xplain("similar", model, frame, "--rows", "0-9", "--class", 1)
    assert_nearest(result, frame, lambda row: labels[:, 1] == labels[row, 1])


def test_a_constant_column_is_reported_as_not_measured(xplain):
    frame, labels = make_applicants()
    outcome = xplain.run_command(
        "similar", LogisticRegression().fit(frame, labels), frame.assign(age=30)
    )
    assert "Not measured: 'age'" in outcome.stdout and outcome.stdout.count("age") == 1
