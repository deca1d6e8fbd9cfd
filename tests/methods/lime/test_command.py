"""Classes, decisions, fit quality, reproducibility and figures."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import IsolationForest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.svm import LinearSVC

from tests.helpers.formulas import FormulaModel
from tests.helpers.frames import make_normal_frame


class HighThresholdClassifier(LogisticRegression):
    def predict(self, rows):
        return self.classes_[(self.predict_proba(rows)[:, 1] >= 0.8).astype(int)]


def fit_three_class_model():
    frame = make_normal_frame()
    frame.loc[0, "a"] = 2
    labels = np.array(["low", "mid", "top"])[np.digitize(frame.a, [-0.5, 0.5])]
    return LogisticRegression().fit(frame, labels), frame


@pytest.mark.parametrize("engine", ["auto", "lime"])
def test_the_predicted_class_is_explained(xplain, engine):
    model, frame = fit_three_class_model()
    (row,) = xplain("lime", model, frame, "--rows", 0, "--engine", engine)["rows"]
    assert (row["class"], row["decision"], row["reaches_decision"]) == ("top", "top", True)
    assert row["prediction"] == pytest.approx(model.predict_proba(frame[:1])[0, 2])
    assert row["weights"]["a"] > 0.6


def test_local_decision_is_argmax_over_classes(xplain):
    model, frame = fit_three_class_model()
    result = xplain("lime", model, frame, "--class", "all")
    local = np.reshape([row["local_prediction"] for row in result["rows"]], (200, 3))
    reached = model.classes_[local.argmax(axis=1)] == model.predict(frame)
    assert [row["reaches_decision"] for row in result["rows"][::3]] == reached.tolist()
    assert 0 < reached.sum() < 200
    assert local.sum(axis=1) == pytest.approx(1)
    low = result["rows"][::3]
    assert result["summary"]["by_class"]["low"]["a"] == pytest.approx(
        np.mean([abs(row["weights"]["a"]) for row in low])
    )
    assert xplain("lime", model, frame, "--class", "low")["rows"] == low


@pytest.mark.parametrize(
    ("kind", "flags", "threshold"),
    [
        (LogisticRegression, [], 0.5),
        (LogisticRegression, ["--threshold", 0.2], 0.2),
        (LogisticRegression, ["--threshold", 0.2, "--class", "no"], 0.8),
        (HighThresholdClassifier, [], 0.8),
        (LinearSVC, [], 0.0),
    ],
)
def test_local_decision_uses_model_threshold(xplain, kind, flags, threshold):
    frame = make_normal_frame()
    model = kind().fit(frame, np.where(frame.a + frame.b > 0, "yes", "no"))
    result = xplain("lime", model, frame, *flags)
    rows = pd.DataFrame(result["rows"])
    expected = (rows.local_prediction >= threshold) == (rows.decision == rows["class"])
    assert rows.reaches_decision.tolist() == expected.tolist()
    assert result["summary"]["missed_decisions"] == (~expected).sum() > 0
    assert (
        result["summary"]["untrusted"]
        == (~rows.trusted).sum()
        == (~expected | (rows.r2 < 0.2)).sum()
    )


def test_anomaly_scores_are_explained(xplain):
    frame = make_normal_frame(names="ab").assign(flag=np.arange(200) < 4)
    model = IsolationForest(n_estimators=20, random_state=0).fit(frame)
    result = xplain("lime", model, frame)
    rows = pd.DataFrame(result["rows"])
    assert result["explains"]["unit"] == "anomaly_score"
    assert rows.weights[0]["flag"] > 0.1
    expected = (rows.local_prediction > -model.offset_) == (model.predict(frame) == -1)
    assert rows.reaches_decision.tolist() == expected.tolist()


def test_each_output_of_a_regressor_is_explained(xplain):
    frame = make_normal_frame(names="ab")
    frame.loc[0] = 3
    model = LinearRegression().fit(frame, np.c_[frame.a, -frame.b])
    first, second = xplain("lime", model, frame, "--rows", 0, plots=True)["rows"]
    assert first["weights"]["a"] > 1 > -1 > second["weights"]["b"]
    assert (first["class"], second["class"], first["reaches_decision"]) == (0, 1, None)


def test_poor_fit_is_reported(xplain):
    frame = make_normal_frame()
    frame.loc[0] = [1, 1, 0]
    model = FormulaModel("np.sin(8 * a * b)", frame)
    result = xplain("lime", model, frame, "--rows", 0)
    assert result["rows"][0]["r2"] < 0.05
    assert not result["rows"][0]["trusted"]
    assert result["summary"]["poor_fits"] == 1
    assert any("fit is poor" in note for note in result["notes"])
    assert (
        "Too poor to trust: 1 of 1" in xplain.run_command("lime", model, frame, "--rows", 0).stdout
    )


@pytest.mark.parametrize(("engine", "count"), [("auto", 600), ("lime", 20)])
def test_weights_are_independent_of_batch(xplain, samples, engine, count):
    model, path = samples["credit"]
    rows = pd.read_csv(path)[:count].reset_index()
    rows.loc[[3, 9], "Home"] = ["boat", "attic"]
    flags = ["--background", path, "--id", "index", "--engine", engine, "--samples", 500]
    batch_rows = xplain("lime", model, rows, *flags, "--jobs", 1)["rows"]
    reversed_rows = xplain("lime", model, rows[::-1], *flags, "--jobs", 2)["rows"][::-1]
    single_row = xplain("lime", model, rows[3:4], *flags)["rows"]
    for expected, actual in zip(
        [*batch_rows, batch_rows[3]], [*reversed_rows, *single_row], strict=True
    ):
        assert expected["weights"] == pytest.approx(actual["weights"], abs=1e-9)
        assert expected["conditions"] == actual["conditions"]
    assert xplain("lime", model, rows[3:4], *flags, "--seed", 1)["rows"] != single_row


def test_one_row_needs_a_background(xplain):
    frame = make_normal_frame()
    assert "--background" in xplain.get_error("lime", FormulaModel("a", frame), frame[:1])


def test_oversized_neighborhood_is_rejected(xplain):
    frame = make_normal_frame(10, [f"x{j}" for j in range(50)])
    assert "--samples" in xplain.get_error(
        "lime", FormulaModel("x0", frame), frame, "--samples", 10**7
    )


def test_selected_rows_have_figures(xplain, samples):
    xplain("lime", *samples["penguins"], "--rows", "3,200", plots=True)
    names = sorted(path.name for path in xplain.out.glob("*.png"))
    assert names == ["lime-row-200.png", "lime-row-3.png", "lime.png"]


def test_plotted_rows_have_predictions_from_every_chunk(xplain):
    frame = make_normal_frame(300)
    model = LogisticRegression().fit(frame, frame.a > 0)
    result = xplain("lime", model, frame, "--rows", "0-299", "--plot-rows", 300, "--samples", 200)
    actual = np.array([row["predictions"] for row in result["pictured"]])
    assert actual == pytest.approx(model.predict_proba(frame))
