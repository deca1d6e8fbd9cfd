"""The rules of `check`, against brute force and models with known effects."""

from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from tests.helpers.comparisons import GRID, get_outcomes, make_linear_model
from tests.helpers.workspace import ROOT

EXAMPLE = ROOT / "docs" / "examples" / "release.toml"


def test_equivalent_retrained_model_passes_example_config(xplain, credit, retrain):
    old, new = (retrain(credit.sample(frac=0.9, random_state=seed)) for seed in (1, 2))
    outcomes = get_outcomes(xplain, new, credit, "--config", EXAMPLE, "--baseline", old)
    assert len(outcomes) == 18
    assert [check["text"] for check in outcomes.values() if not check["passed"]] == []
    assert outcomes["baseline-flips"]["value"] == np.mean(
        old.predict(credit) != new.predict(credit)
    )


def test_leaked_label_fails_max_share(xplain, credit, retrain):
    leaky = credit.assign(Debt=np.where(credit.Status == "bad", 999, credit.Debt))
    outcome = get_outcomes(xplain, retrain(leaky), leaky, "--max-share", 0.4)["max-share"]
    assert (outcome["passed"], outcome["feature"]) == (False, "Debt")
    assert set(leaky.Debt[outcome["examples"]]) == {999}


def test_shuffled_top_column_fails_share_shift_and_rank(xplain, credit, retrain):
    broken = credit.assign(Seniority=np.random.default_rng(0).permutation(credit.Seniority))
    outcomes = get_outcomes(
        xplain, retrain(broken), credit, "--config", EXAMPLE, "--baseline", retrain(credit)
    )
    assert (outcomes["share-shift"]["passed"], outcomes["share-shift"]["feature"]) == (
        False,
        "Seniority",
    )
    assert not outcomes["in-top:Seniority"]["passed"]


@pytest.mark.parametrize("column", ["Age", "Marital"])
def test_reliance_on_a_protected_column_equals_brute_force(xplain, credit, retrain, column):
    model, flips = retrain(credit), np.zeros(len(credit), dtype=bool)
    decisions = model.predict(credit)
    for value in credit[column].unique():
        altered = credit.assign(**{column: pd.Series(value, credit.index, credit[column].dtype)})
        flips |= model.predict(altered) != decisions
    outcomes = get_outcomes(xplain, model, credit, "--protected", column, "--max-flip-rate", 0.01)
    outcome = outcomes[f"protected:{column}"]
    assert (outcome["passed"], outcome["value"], outcome["limit"]) == (False, flips.mean(), 0.01)
    assert outcome["examples"] == np.flatnonzero(flips)[:5].tolist()


class OverriddenPredictClassifier(LogisticRegression):
    def predict(self, rows):
        return super().predict(rows) & (rows.b > 0).to_numpy()


def test_protected_rule_uses_overridden_predict(xplain):
    model = OverriddenPredictClassifier().fit(GRID, GRID.a > 6)
    assert get_outcomes(xplain, model, GRID, "--protected", "b")["protected:b"]["value"] == 0.3


@pytest.mark.parametrize("threshold", [None, 0.25])
def test_tied_votes_flip_as_the_model_itself_decides(xplain, threshold):
    labels = np.random.default_rng(0).integers(2, size=len(GRID))
    forest = RandomForestClassifier(4, random_state=0).fit(GRID, labels)

    def predict_decisions(rows):
        return forest.predict_proba(rows)[:, 1] >= threshold if threshold else forest.predict(rows)

    flips = np.any(
        [predict_decisions(GRID.assign(b=b)) != predict_decisions(GRID) for b in range(10)], axis=0
    )
    flags = ["--threshold", threshold] if threshold else []
    outcomes = get_outcomes(xplain, forest, GRID, "--protected", "b", *flags)
    assert outcomes["protected:b"]["value"] == flips.mean()


def test_a_protected_value_is_tried_even_if_no_row_has_it(xplain):
    rows = GRID.assign(woman=GRID.b % 2)
    tree = DecisionTreeClassifier().fit(rows[["a", "woman"]], (rows.a > 6) & (rows.woman == 0))
    outcomes = get_outcomes(xplain, tree, rows[rows.woman == 0], "--protected", "woman")
    assert outcomes["protected:woman"]["value"] == 0.3


def test_a_protected_value_is_tried_even_if_the_background_lacks_it(xplain):
    tree = DecisionTreeClassifier().fit(GRID, GRID.b > 7)
    outcomes = get_outcomes(
        xplain, tree, GRID, "--protected", "b", "--background", GRID[GRID.b < 3]
    )
    assert outcomes["protected:b"]["value"] == 0.2 + 0.8


def test_a_protected_dummy_is_tried_even_if_no_row_sets_it(xplain):
    rows = pd.get_dummies(pd.DataFrame({"race": np.resize(list("xyz"), 99)}), dtype=int)
    tree = DecisionTreeClassifier().fit(rows, rows.race_z)
    outcomes = get_outcomes(xplain, tree, rows[rows.race_z == 0], "--protected", "race")
    assert outcomes["protected:race"]["value"] == 1


def test_narrow_tree_interval_is_found_among_many_values(xplain):
    rows = pd.DataFrame({"a": np.arange(3000)})
    tree = DecisionTreeRegressor().fit(rows, (rows.a >= 2250) - 2 * (rows.a == 1234))
    flags = ["--protected", "a", "--tolerance", 2.5, "--increasing", "a"]
    outcomes = get_outcomes(xplain, tree, rows, *flags)
    assert outcomes["protected:a"]["value"] == 751 / 3000
    assert outcomes["increasing:a"]["value"] == 2


@pytest.mark.parametrize(
    ("step", "calibrated"), [("passthrough", False), (PCA(2), False), ("passthrough", True)]
)
def test_column_dropped_by_pipeline_is_untested(xplain, step, calibrated):
    rows = GRID.assign(sex=GRID.a % 2)
    model = make_pipeline(make_column_transformer((step, ["a", "b"])), LogisticRegression())
    model = (CalibratedClassifierCV(model, cv=2) if calibrated else model).fit(rows, rows.a > 4)
    assert "proxies" in xplain.get_error("check", model, rows, "--protected", "sex")
    assert "drops" in xplain.get_error("check", model, rows, "--increasing", "sex")
    assert not get_outcomes(xplain, model, rows, "--protected", "a")["protected:a"]["passed"]


def test_protected_dummies_change_together(xplain):
    """Only an impossible row, with no dummy or two of them set, could flip this model."""
    rows = pd.get_dummies(pd.DataFrame({"sex": np.resize(["f", "m"], 100)}), dtype=int).assign(
        a=GRID.a
    )
    model = LogisticRegression().fit(rows, rows.a > 4)
    model.coef_[0, :2], model.intercept_[0] = 50, model.intercept_[0] - 50
    assert get_outcomes(xplain, model, rows, "--protected", "sex_f")["protected:sex"]["value"] == 0


def test_a_regressor_flips_beyond_a_tolerance(xplain):
    outcomes = get_outcomes(
        xplain, make_linear_model(1, 0.1), GRID, "--protected", "b", "--tolerance", 0.75
    )
    assert outcomes["protected:b"]["value"] == 0.4  # b of 0, 1, 8 or 9 can move by 8 or more


def test_shares_and_ranks_of_a_linear_model(xplain):
    flags = ["--max-share", 0.7, "--top", 1, "--in-top", "a,b", "--not-in-top", "a,b"]
    outcomes = get_outcomes(xplain, make_linear_model(3, -1), GRID, *flags)
    assert outcomes["max-share"]["value"] == pytest.approx(0.75)
    assert [name for name, check in outcomes.items() if check["passed"]] == [
        "in-top:a",
        "not-in-top:b",
    ]


def test_monotone_effects(xplain):
    tree = DecisionTreeRegressor().fit(GRID, GRID.a - 4 * ((GRID.a == 6) & (GRID.b > 4)) - GRID.b)
    outcomes = get_outcomes(xplain, tree, GRID, "--increasing", "a", "--decreasing", "b")
    assert (outcomes["increasing:a"]["passed"], outcomes["increasing:a"]["value"]) == (
        False,
        pytest.approx(1),
    )
    assert (GRID.b[outcomes["increasing:a"]["examples"]] > 4).all()
    assert outcomes["decreasing:b"]["passed"]
    assert get_outcomes(xplain, tree, GRID, "--increasing", "a", "--max-reversal", 1.5)[
        "increasing:a"
    ]["passed"]


def test_a_reversal_in_the_far_tail_counts(xplain):
    rows = pd.DataFrame({"a": np.r_[np.arange(999) % 50, 99]})
    tree = DecisionTreeRegressor().fit(rows, rows.a % 99)
    outcome = get_outcomes(xplain, tree, rows, "--increasing", "a")["increasing:a"]
    assert outcome["value"] == 49
    assert "between 49 and 99" in outcome["text"]


def test_surrogate_fidelity(xplain):
    checkerboard = DecisionTreeRegressor().fit(GRID, (GRID.a + GRID.b) % 2)
    flags = ["--min-fidelity", 0.9, "--surrogate", "linear"]
    assert get_outcomes(xplain, make_linear_model(1, 2), GRID, *flags)["min-fidelity"]["passed"]
    failed = get_outcomes(xplain, checkerboard, GRID, *flags)["min-fidelity"]
    assert (failed["passed"], len(failed["examples"])) == (False, 5)


def test_changed_top_reasons(xplain):
    flags = [
        "--baseline",
        make_linear_model(2, 1),
        "--refused",
        "19.5:",
        "--max-reason-change",
        0.1,
    ]
    outcome = get_outcomes(xplain, make_linear_model(1, 2), GRID, *flags)["reason-change"]
    both = GRID[(2 * GRID.a + GRID.b >= 20) & (GRID.a + 2 * GRID.b >= 20)] - 4.5
    changed = (2 * both.a > both.b) != (both.a > 2 * both.b)
    assert (outcome["passed"], outcome["value"]) == (False, changed.mean())
    assert outcome["examples"] == both.index[changed][:5].tolist()


def test_top_reasons_of_one_output_among_several(xplain):
    old, new = (LinearRegression().fit(GRID, GRID @ [[1, a], [0, b]]) for a, b in ((2, 1), (1, 2)))
    flags = ["--refused", "19.5:", "--max-reason-change", 0.1]
    expected = get_outcomes(
        xplain, make_linear_model(1, 2), GRID, "--baseline", make_linear_model(2, 1), *flags
    )
    assert get_outcomes(xplain, new, GRID, "--baseline", old, "--class", 1, *flags) == expected


def test_identical_baseline_gives_warning(xplain):
    flags = [GRID, "--max-share-shift", 0.5, "--baseline", make_linear_model(1, 1)]
    assert "this very model" in xplain("check", make_linear_model(1, 1), *flags)["warnings"][0]
    assert xplain("check", make_linear_model(2, 1), *flags)["warnings"] == []


def test_baseline_with_too_few_paired_rows_is_rejected(xplain):
    data, flags = xplain.save_input(GRID), ["--max-flip-rate", 0, "--tolerance", 1]
    xplain("shap", make_linear_model(1, 1), data, "--rows", "0-9")
    flags += ["--baseline", xplain.out]
    assert "only 10 of these 100" in xplain.get_error(
        "check", make_linear_model(2, 1), data, *flags
    )
    result = xplain("check", make_linear_model(2, 1), data, *flags, "--rows", "0-11")
    assert (result["warnings"], "lacks 2 rows" in result["notes"][-1]) == ([], True)


def test_saved_baseline_gives_outcomes_of_its_model(xplain, credit, retrain):
    old, new = retrain(credit[:2000]), retrain(credit[2000:])
    data = xplain.save_input(credit[:600])
    xplain("shap", old, data, "--background", data)
    saved = (xplain.out / "shap.json").rename(xplain.directory / "released.json")
    limits = [
        "--max-flip-rate",
        0,
        "--max-share-shift",
        0,
        "--max-reason-change",
        0,
        "--refused",
        "bad",
    ]
    from_model = get_outcomes(xplain, new, data, "--baseline", old, *limits)
    assert get_outcomes(xplain, new, data, "--baseline", saved, *limits) == from_model
    assert not any(check["passed"] for check in from_model.values())

    assert "cannot be paired" in xplain.get_error(
        "check", new, credit[:99], "--baseline", saved, *limits[:2]
    )
    xplain("shap", old, data)
    assert "--background" in xplain.get_error("check", new, data, "--baseline", xplain.out, *limits)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "no rules"),
        (["--protected", "race", "--tolerance", 1], "proxies"),
        (["--protected", "a"], "--tolerance"),
        (["--max-flip-rate", 0.1], "nothing to apply"),
        (["--max-share-shift", 0.1], "--baseline"),
        (["--max-share", 1, "--max-reversal", 0.1], "--increasing"),
        (["--max-share", 1, "--surrogate", "gam"], "--min-fidelity"),
        (["--baseline", make_linear_model(1, 1)], "no limit"),
        (["--baseline", make_linear_model(1, 1), "--max-flip-rate", 0.1], "--tolerance"),
        (
            ["--baseline", make_linear_model(1, 1), "--max-reason-change", 0.1, "--refused", "99:"],
            "no row",
        ),
        (["--not-in-top", "aa"], "Did you mean 'a'?"),
        (["--in-top", "a"], "cannot fail"),
        (["--not-in-top", "a"], "cannot hold"),
        (["--max-share", 1, "--max-values", 9], "--protected"),
        (["--max-share", 1, "--baseline-threshold", 0.5], "--baseline"),
        (
            ["--baseline", make_linear_model(1, 1), "--max-share-shift", 1, "--tolerance", 1],
            "--max-flip-rate",
        ),
        (["--increasing", "c"], "no column"),
        (["--max-share", "nan"], "--max-share"),
    ],
)
def test_a_rule_that_cannot_be_evaluated_is_never_a_pass(xplain, flags, cause):
    assert cause in xplain.get_error("check", make_linear_model(1, 1), GRID, *flags)
    assert not (xplain.out / "check.json").exists()


def test_failed_run_removes_earlier_result(xplain):
    path = xplain.directory / "junit.xml"
    xplain("check", make_linear_model(1, 1), GRID, "--max-share", 0.9, "--junit", path, plots=True)
    xplain.get_error("check", make_linear_model(1, 1), GRID, "--not-in-top", "c", "--junit", path)
    assert {file.name for file in xplain.out.glob("check*")} == {"check.md", "check.xml"}
    assert "NOT EVALUATED" in (xplain.out / "check.md").read_text(encoding="utf-8")
    assert "no column 'c'" in ElementTree.parse(path).find(".//error").text


def test_reports_escape_feature_names(xplain):
    name = "<b>@team</b> | [x](y) & \x01"
    rows = GRID.rename(columns={"a": name})
    path = xplain.directory / "ci" / "junit.xml"
    model = LinearRegression().fit(rows, 9 * GRID.a + GRID.b)
    flags = ["--max-share", 0.5, "--not-in-top", "b", "--top", 1, "--junit", path]
    assert xplain.run_command("check", model, rows, *flags).exit_code == 1
    suite = ElementTree.parse(path).getroot()[0]
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    failure = suite.find("testcase/failure")
    assert failure.text.startswith(name[:-1])
    assert failure.get("message") == failure.text
    markdown = (xplain.out / "check.md").read_text(encoding="utf-8")
    assert r"\<b\>@<!-- -->team\</b\> \| \[x\](y) \&" in markdown
    assert (xplain.out / "check.png").stat().st_size > 5000
