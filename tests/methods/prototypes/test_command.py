"""The `prototypes` command, end to end."""

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.ensemble import IsolationForest
from sklearn.linear_model import LinearRegression
from sklearn.svm import LinearSVC

from tests.methods.prototypes.factories import fit_dummy_pipeline, make_mixed_frame


def get_ids(result, kind="prototypes"):
    return [row["id"] for row in result[kind]]


def test_large_clusters_get_prototypes_and_a_small_one_a_criticism(xplain):
    centers = np.repeat([[0, 0], [10, 0], [5, 12]], [240, 240, 20], axis=0)
    frame = pd.DataFrame(np.random.default_rng(0).normal(centers), columns=["a", "b"])
    result = xplain("prototypes", fit_dummy_pipeline(frame), frame, "--count", 2, "--criticisms", 1)
    first, second = sorted(get_ids(result))
    assert first < 240 <= second < 480 <= get_ids(result, "criticisms")[0]
    assert result["prototypes"][0]["share"] == pytest.approx(0.5, abs=0.021)
    assert result["criticisms"][0]["share"] == pytest.approx(0.04)
    assert next(iter(result["criticisms"][0]["stands_out"])) == "b"


def test_search_continues_when_mmd_increases(xplain):
    frame = load_iris(as_frame=True).data[:50]
    result = xplain("prototypes", fit_dummy_pipeline(frame), frame, "--width", 2)
    assert len({*get_ids(result), *get_ids(result, "criticisms")}) == 15
    assert (np.diff(result["sets"][0]["mmd2_by_count"]) > 0).any()


def test_duplicate_rows_are_selected_once(xplain):
    frame = pd.DataFrame({"a": np.resize([1.5, 1.5, 2.5, 7.0], 40)})
    result = xplain("prototypes", fit_dummy_pipeline(frame), frame, plots=True)
    fractions = {row["values"]["a"]: row["share"] for row in result["prototypes"]}
    assert (fractions, len(result["prototypes"])) == ({1.5: 0.5, 2.5: 0.25, 7.0: 0.25}, 3)
    assert result["criticisms"] == []
    assert "only 3 different rows" in result["notes"][0]


def test_entries_are_real_rows_of_their_predicted_class(xplain, samples):
    path, dataset = samples["penguins"]
    model, frame = joblib.load(path), pd.read_csv(dataset)
    flags = ["--per-class", "--target", "species", "--count", 3, "--criticisms", 2]
    result = xplain("prototypes", path, dataset, *flags, plots=True)
    decisions = model.predict(frame)
    assert {s["class"]: s["rows"] for s in result["sets"]} == dict(
        pd.Series(decisions).value_counts()
    )
    assert [row["decision"] for row in result["prototypes"]] == list(model.classes_.repeat(3))
    assert sum(row["share"] for row in result["prototypes"]) == pytest.approx(3)
    for row in result["prototypes"] + result["criticisms"]:
        source_row = frame.iloc[row["id"]]
        assert row["values"] == {
            n: None if pd.isna(source_row[n]) else source_row[n] for n in result["features"]
        }
        assert (row["target"], row["class"]) == (source_row.species, decisions[row["id"]])
        assert row["prediction"] == pytest.approx(model.predict_proba(frame)[row["id"]].max())
    assert {path.name for path in xplain.out.glob("*.png")} == {
        "prototypes.png",
        "prototypes-mmd.png",
    }
    first = xplain("prototypes", path, dataset, *flags, "--class", "Gentoo")
    assert get_ids(first) == get_ids(result)[6:]


def test_the_threshold_decides_the_classes(xplain, samples):
    path, dataset = samples["credit"]
    result = xplain("prototypes", path, dataset, "--per-class", "--threshold", 0.9)
    above = joblib.load(path).predict_proba(pd.read_csv(dataset))[:, 1] >= 0.9
    assert [actual["rows"] for actual in result["sets"]] == [(~above).sum(), above.sum()]
    assert above[get_ids(result)].tolist() == [False] * 10 + [True] * 10


def test_selection_is_independent_of_row_order_and_scale(xplain):
    frame = make_mixed_frame(700, 2)
    model, indexed = fit_dummy_pipeline(frame), frame.reset_index()
    changed = indexed.assign(b=indexed.b / 1024).sample(frac=1, random_state=0)
    first, second = (
        xplain("prototypes", model, rows, "--id", "index") for rows in (indexed, changed)
    )
    assert (get_ids(first), get_ids(first, "criticisms")) == (
        get_ids(second),
        get_ids(second, "criticisms"),
    )


def test_dummies_and_groups_count_as_one_column(xplain):
    frame = make_mixed_frame(200, 3).dropna()[["a", "kind"]]
    expected = xplain("prototypes", fit_dummy_pipeline(frame), frame)
    expanded = pd.get_dummies(frame, dtype=int).assign(copy=frame.a)
    grouped = xplain("prototypes", fit_dummy_pipeline(expanded), expanded, "--group", "both=a,copy")
    assert get_ids(grouped) == get_ids(expected)
    assert grouped["mmd2"] == pytest.approx(expected["mmd2"], abs=1e-6)


def test_one_row_needs_a_background_and_is_its_own_prototype(xplain):
    frame = make_mixed_frame(50, 0)
    assert "--background" in xplain.get_error("prototypes", fit_dummy_pipeline(frame), frame[1:2])
    result = xplain(
        "prototypes", fit_dummy_pipeline(frame), frame[1:2], "--background", frame, plots=True
    )
    assert [(row["id"], row["share"]) for row in result["prototypes"]] == [(0, 1)]
    assert result["mmd2"] == pytest.approx(0, abs=1e-6)


def test_detectors_margin_classifiers_and_regressors_are_supported(xplain):
    frame = make_mixed_frame(100, 0)[["a", "flag"]]
    detector = IsolationForest(n_estimators=10, random_state=0).fit(frame)
    classifier = LinearSVC().fit(frame, frame.a > 2)
    regressor = LinearRegression().fit(frame, np.c_[frame.a, -frame.a])
    for model, flags, expected in [
        (detector, ["--per-class"], -detector.score_samples(frame)),
        (classifier, [], classifier.decision_function(frame)),
        (regressor, ["--class", 1], -frame.a.to_numpy()),
    ]:
        result = xplain("prototypes", model, frame, *flags)
        actual = [row["prediction"] for row in result["prototypes"]]
        assert actual == pytest.approx(expected[get_ids(result)])
    assert "regressor" in xplain.get_error("prototypes", regressor, frame, "--per-class")


def test_wide_table_with_many_categories_is_supported(xplain):
    numbers = np.random.default_rng(0).normal(size=(1000, 500)).round(1)
    numbers[:300] += 3
    frame = pd.DataFrame(numbers).add_prefix("x").assign(shop=[f"s{n}" for n in range(1000)])
    result = xplain("prototypes", fit_dummy_pipeline(frame), frame, "--count", 2)
    assert sorted(row["share"] for row in result["prototypes"]) == [0.3, 0.7]
    assert sorted(np.sign(row["place"][0]) for row in result["prototypes"]) == [-1, 1]
