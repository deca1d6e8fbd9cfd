"""What a release wrote must open in every later one. Never rewrite the files in `stored/`.

`stored/0.1.0` holds results for its `rows.csv`, with that file as --background and `--id key`:
`three-classes*` of `make_classifier(THREE_CLASSES)`, and `threshold` of
`make_classifier(TWO_CLASSES)` with `--threshold 0.8`.

`stored/0.2.0` holds results of `make_classifier(TWO_CLASSES)` for `make_labeled_rows()`.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

from xplain_cli import load_result

STORED = Path(__file__).with_name("stored")
RELEASE = STORED / "0.1.0"
DATA = RELEASE / "rows.csv"
ROWS = pd.read_csv(DATA)[["a", "b"]]
SHARED = ["--id", "key", "--background", DATA]
THREE_CLASSES = [[1, 0], [0, 1], [-1, -1]]
TWO_CLASSES = [[1, 0.5]]


def make_classifier(coefficients):
    labels = ["no", "yes"] if len(coefficients) == 1 else ["x", "y", "z"]
    model = LogisticRegression().fit(ROWS, np.resize(labels, len(ROWS)))
    model.coef_, model.intercept_ = np.array(coefficients, float), np.zeros(len(coefficients))
    return model


def make_labeled_rows():
    """Return 80 rows in two regions. The label is `a > 0`, except in every fifth row."""
    index = np.arange(80)
    a, b = index % 8 - 3.5, index % 3 - 1.0
    label = np.where((a > 0) != (index % 5 == 0), "yes", "no")
    return pd.DataFrame({"a": a, "b": b, "region": np.where(index % 2, "east", "west"), "y": label})


def test_a_result_of_schema_1_is_a_baseline(xplain):
    """It explains 3a + b on these rows."""
    rows = pd.DataFrame({"a": [0, 1, 2, 5], "b": [4, 0, 1, 3]})
    new = LinearRegression().fit(rows, rows.a + rows.b)
    result = xplain("diff", STORED / "shap-1.json", new, rows, "--background", rows)
    (a,) = (change for change in result["changes"] if change["feature"] == "a")
    assert (a["old_share"], a["new_share"]) == pytest.approx((0.75, 0.5))
    assert result["paired_by"] == "position"
    assert "its own 4 rows" in result["warnings"][0]


@pytest.mark.parametrize("row_format", ["json", "jsonl", "csv", "parquet"])
def test_multi_class_log_odds_compare_with_margins(xplain, row_format):
    stored, model = RELEASE / f"three-classes-{row_format}", make_classifier(THREE_CLASSES)
    assert json.loads((stored / "shap.json").read_bytes())["explains"]["unit"] == "log_odds"
    result = xplain("diff", stored, model, DATA, *SHARED)
    assert (result["explains"]["unit"], result["flip_rate"]) == ("margin", 0)
    for change in result["changes"]:
        assert change["old_share"] == pytest.approx(change["new_share"])
    limits = ["--max-flip-rate", 0, "--max-share-shift", 1e-6]
    assert xplain("check", model, DATA, *SHARED, "--baseline", stored, *limits)["warnings"] == []


def test_stored_log_odds_compare_with_a_new_saved_result(xplain):
    old, new = make_classifier(THREE_CLASSES), make_classifier([[1, 0], [0, 3], [-1, -1]])
    xplain("shap", new, DATA, *SHARED)
    result = xplain("diff", RELEASE / "three-classes-json", xplain.out)
    assert result["flip_rate"] == np.mean(old.predict(ROWS) != new.predict(ROWS)) > 0


def test_a_stored_result_keeps_its_threshold(xplain):
    model, stored = make_classifier(TWO_CLASSES), RELEASE / "threshold"
    probabilities = model.predict_proba(ROWS)[:, 1]
    expected = np.mean((probabilities > 0.5) != (probabilities >= 0.8))
    assert xplain("diff", stored, model, DATA, *SHARED)["flip_rate"] == expected > 0
    flags = [model, DATA, *SHARED, "--baseline", stored, "--max-flip-rate", 0]
    assert xplain.run_command("check", *flags, "--no-plots").exit_code == 1
    assert xplain("check", *flags, "--threshold", 0.8)["passed"]
    assert "needs a model" in xplain.get_error("check", *flags, "--baseline-threshold", 0.5)


def test_a_stored_config_and_codes_file_open(xplain):
    model = make_classifier(TWO_CLASSES)
    flags = [model, DATA, "--background", DATA, "--config", RELEASE / "config.toml"]
    assert len(xplain("check", *flags, "--baseline", RELEASE / "threshold")["checks"]) == 8
    rows = xplain("reasons", *flags, "--codes", RELEASE / "codes.toml")["rows"]
    assert rows[0]["reasons"][0]["text"] == "a de -2, inférieur à 83 % des dossiers"


def test_stored_results_of_the_commands_added_in_0_2_0_open():
    anchors, evaluate, fairness, monitor = (
        load_result(STORED / "0.2.0" / f"{command}.json")
        for command in ("anchors", "evaluate", "fairness", "monitor")
    )
    rows = make_labeled_rows()
    decisions = pd.Series(make_classifier(TWO_CLASSES).predict(rows[["a", "b"]]))
    assert list(anchors.to_frame().decision) == list(decisions[:2])
    assert evaluate.metrics["accuracy"].value == pytest.approx((decisions == rows.y).mean())
    actual_rates = fairness.to_frame().set_index("group")["selection_rate.value"]
    expected_rates = (decisions == "yes").groupby(rows.region).mean()
    assert actual_rates.to_dict() == pytest.approx(expected_rates.to_dict())
    assert list(monitor.to_frame()[["feature", "kind"]].iloc[0]) == ["a", "unit_change"]
