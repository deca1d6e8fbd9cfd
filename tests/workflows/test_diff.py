"""`diff` on models and saved results, against brute force and linear models."""

from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.svm import SVC

from tests.helpers.comparisons import save_shap_result
from tests.helpers.oracles import build_marginal_game, compute_shapley_values
from xplain_cli import check_model, compare_models, compute_shap_values
from xplain_cli.io.tables import loading

ROWS = pd.DataFrame(np.indices((4, 4, 4)).reshape(3, -1).T, columns=list("abc"))
NAMED = ROWS.assign(key=[f"{n:03}" for n in range(64)])


def fit_linear_model(**weights):
    return LinearRegression().fit(ROWS[list(weights)], ROWS[list(weights)] @ pd.Series(weights))


def get_shares(result, side):
    return {change["feature"]: change[f"{side}_share"] for change in result["changes"]}


def test_shares_ranks_columns_and_movers_of_linear_models(xplain):
    result = xplain(
        "diff",
        fit_linear_model(a=3, b=1),
        fit_linear_model(b=1, c=4),
        NAMED,
        "--id",
        "key",
        plots=True,
    )
    assert get_shares(result, "old") == pytest.approx({"a": 0.75, "b": 0.25, "c": 0})
    assert get_shares(result, "new") == pytest.approx({"a": 0, "b": 0.2, "c": 0.8})
    ranks = [(c["feature"], c["old_rank"], c["new_rank"]) for c in result["changes"]]
    assert ranks == [("c", None, 1), ("a", 1, None), ("b", 2, 2)]
    assert (result["added"], result["dropped"], result["flip_rate"]) == (["c"], ["a"], None)
    mover = result["movers"][0]
    assert NAMED.set_index("key").loc[mover["id"], ["a", "c"]].tolist() == [0, 3]
    assert mover["new_prediction"] - mover["old_prediction"] == pytest.approx(12)
    assert mover["causes"][0] == {"feature": "c", "old": 0, "new": pytest.approx(6)}
    assert len(list(xplain.out.glob("diff*.png"))) == 3


@pytest.mark.parametrize(("new", "parse_count"), [({"a": 1, "b": 3}, 1), ({"b": 3, "a": 1}, 2)])
def test_models_with_same_columns_share_one_parse(xplain, monkeypatch, new, parse_count):
    monkeypatch.setattr(loading, "TableParser", parser := Mock(wraps=loading.TableParser))
    result = xplain("diff", fit_linear_model(a=3, b=1), fit_linear_model(**new), ROWS)
    assert get_shares(result, "old") == pytest.approx({"a": 0.75, "b": 0.25})
    assert get_shares(result, "new") == pytest.approx({"a": 0.25, "b": 0.75})
    assert parser.call_count == parse_count


def test_change_common_to_all_rows_is_attributed_to_base_value(xplain):
    raised = fit_linear_model(a=3, b=1.1)
    raised.intercept_ += 5
    outcome = xplain.run_command("diff", fit_linear_model(a=3, b=1), raised, ROWS, "--no-plots")
    assert "chiefly through the base value" in outcome.output


def compute_exact_shares(predict):
    magnitudes = np.abs(
        [
            compute_shapley_values(build_marginal_game(predict, row, ROWS))
            for _, row in ROWS.iterrows()
        ]
    )
    return dict(zip(ROWS, magnitudes.sum(axis=0) / magnitudes.sum(), strict=True))


def test_models_with_different_units_are_compared_in_common_unit(xplain):
    label = np.where(ROWS.a * ROWS.b + ROWS.c > 3, "yes", "no")
    logistic, svm = LogisticRegression().fit(ROWS, label), SVC().fit(ROWS, label)
    forest = RandomForestClassifier(5, random_state=0).fit(ROWS, label)
    result = xplain("diff", logistic, forest, ROWS)
    assert result["explains"] == {"unit": "probability", "class": "yes"}
    assert result["flip_rate"] == np.mean(logistic.predict(ROWS) != forest.predict(ROWS)) > 0
    expected = compute_exact_shares(lambda rows: logistic.predict_proba(rows)[:, 1])
    assert get_shares(result, "old") == pytest.approx(expected)

    forest = VotingClassifier([("forest", forest)], voting="soft").fit(ROWS, label)
    result = xplain("diff", svm, forest, ROWS)
    assert result["explains"]["unit"] == "indicator"
    assert get_shares(result, "new") == pytest.approx(
        compute_exact_shares(lambda r: forest.predict(r) == "yes")
    )


@pytest.mark.parametrize("format", ["json", "jsonl", "csv", "parquet"])
def test_saved_results_compare_like_their_models(xplain, format):
    old, new = (LogisticRegression().fit(ROWS, (ROWS.a + k * ROWS.b) // 3 % 3) for k in (1, 2))
    data = xplain.save_input(ROWS)
    expected = xplain("diff", old, new, data)
    operands = [
        save_shap_result(xplain, model, data, "--format", format, "--class", "all")
        for model in (old, new)
    ]
    for actual in (xplain("diff", *operands), xplain("diff", operands[0], new, data)):
        assert actual["paired_by"] == "position"
        assert actual | {"run": None} == expected | {"run": None}
    by_predicted_class = xplain(
        "diff", *(save_shap_result(xplain, model, data) for model in (old, new))
    )
    assert set(old.predict(ROWS)) < set(old.classes_)  # a class that no row has still counts
    assert by_predicted_class["changes"] == expected["changes"]
    assert "--class all" in by_predicted_class["notes"][-1]


@pytest.mark.parametrize("labels", [[False, True], ["0", "1"], [1, 2], ['=a,"b"', "'c\nd"]])
def test_rows_saved_as_csv_keep_their_types(xplain, labels):
    old, new = (
        LogisticRegression().fit(ROWS, np.take(labels, ROWS.a + ROWS.b > n)) for n in (2, 4)
    )
    data = xplain.save_input(NAMED.assign(key="-" + NAMED.key + "x"))
    expected = xplain("diff", old, new, data, "--id", "key")
    operands = [
        save_shap_result(xplain, model, data, "--format", "csv", "--id", "key")
        for model in (old, new)
    ]
    assert repr(xplain("diff", *operands) | {"run": None}) == repr(expected | {"run": None})


def test_ids_of_different_columns_are_not_paired(xplain):
    data = xplain.save_input(NAMED.assign(other=NAMED.key[::-1].to_numpy()))
    operands = [
        save_shap_result(xplain, fit_linear_model(a=1), data, "--id", id, "--rows", "0-49")
        for id in ("key", "other")
    ]
    assert xplain("diff", *operands)["paired_by"] is None


def test_two_days_are_paired_only_by_id(xplain):
    model = LogisticRegression().fit(ROWS, ROWS.a + ROWS.b > 3)
    later = NAMED.assign(a=NAMED.a + 1)[:7:-1]
    fixed = ["--background", xplain.save_input(ROWS)]
    unpaired = xplain(
        "diff", *(save_shap_result(xplain, model, day, *fixed) for day in (NAMED, later))
    )
    assert (unpaired["paired_by"], unpaired["flip_rate"], unpaired["movers"]) == (None, None, [])
    drift = {c["feature"]: c["new_mean"] - c["old_mean"] for c in unpaired["changes"]}
    assert drift["a"] == pytest.approx(model.coef_[0, 0] * (later.a.mean() - 1.5))
    accepted = next(share for share in unpaired["decisions"] if share["decision"])
    assert accepted["new"] == model.predict(later[list(ROWS)]).mean()

    paired = xplain(
        "diff", *(save_shap_result(xplain, model, day, "--id", "key") for day in (NAMED, later))
    )
    flips = model.predict(ROWS[8:]) != model.predict(later[list(ROWS)])[::-1]
    assert (paired["paired_by"], paired["paired_rows"], paired["flip_rate"]) == (
        "id",
        56,
        flips.mean(),
    )
    assert not paired["same_reference"]


def test_incomparable_operands_are_rejected(xplain):
    boolean_model, string_model = (
        LogisticRegression().fit(ROWS, y) for y in (ROWS.a > 1, np.where(ROWS.a > 1, "y", "n"))
    )
    assert "one task" in xplain.get_error("diff", fit_linear_model(a=1), boolean_model, ROWS)
    assert "same labels" in xplain.get_error("diff", boolean_model, string_model, ROWS)
    assert "for regressors" in xplain.get_error(
        "diff", boolean_model, boolean_model, ROWS, "--tolerance", 0.1
    )
    multi_output_model = LinearRegression().fit(ROWS, ROWS[["a", "b"]])
    assert "same targets" in xplain.get_error(
        "diff", fit_linear_model(a=1), multi_output_model, ROWS
    )
    assert "Give DATA" in xplain.get_error("diff", boolean_model, boolean_model)
    odds, probabilities = (
        save_shap_result(xplain, boolean_model, ROWS),
        save_shap_result(xplain, boolean_model, ROWS, "--unit", "probability"),
    )
    assert "--unit prediction" in xplain.get_error("diff", odds, probabilities)
    assert "Leave out DATA" in xplain.get_error("diff", odds, odds, "--rows", "0-4")
    assert "shap.json" in xplain.get_error("diff", odds, xplain.directory)
    edited = probabilities / "shap.json"
    edited.write_bytes(edited.read_bytes().replace(b'"values":{"a"', b'"values":{"z"'))
    assert "lacks some" in xplain.get_error("diff", odds, edited)
    xplain("importance", boolean_model, ROWS)
    assert "xplain shap" in xplain.get_error("diff", odds, xplain.out / "importance.json")
    (odds / "shap.json").write_bytes((odds / "shap.json").read_bytes()[:-50])
    assert "not a complete result" in xplain.get_error("diff", odds, probabilities)


@pytest.mark.parametrize("class_count", [2, 3])
def test_in_memory_results_compare_like_their_models(class_count):
    old, new = (
        LogisticRegression().fit(ROWS, (ROWS.a + k * ROWS.b) // 3 % class_count) for k in (1, 2)
    )
    old_result, new_result = (compute_shap_values(m, ROWS, background=ROWS) for m in (old, new))
    expected = compare_models(old, new, ROWS)
    for actual in (compare_models(old_result, new_result), compare_models(old_result, new, ROWS)):
        assert (actual.paired_by, actual.same_reference) == ("position", True)
        assert (actual.changes, actual.movers) == (expected.changes, expected.movers)
        assert actual.flip_rate == expected.flip_rate > 0
    for baseline in (old, old_result):
        result = check_model(new, ROWS, baseline=baseline, max_flip_rate=0, max_share_shift=0.5)
        assert result.checks[0].value == expected.flip_rate
        assert not any("this very model" in text for text in result.warnings + result.notes)


def test_tree_covers_of_in_memory_models_are_different_backgrounds():
    forests = (RandomForestClassifier(2, random_state=0).fit(ROWS, ROWS.a > k) for k in (0, 1))
    old, new = (compute_shap_values(forest, ROWS) for forest in forests)
    assert old.reference == "tree_covers"
    assert not compare_models(old, new).same_reference


def test_duplicate_ids_are_not_taken_for_entries_of_one_row(xplain):
    """Each id has three rows, and those of the first and the last id list the classes in order."""
    rows = pd.DataFrame({"a": [0, 1, 2] * 3 + [2, 2, 0] + [0, 1, 2] * 4})
    model = LogisticRegression().fit(rows, rows.a)
    result = save_shap_result(xplain, model, rows.assign(key=rows.index // 3), "--id", "key")
    assert xplain("diff", result, result)["old_rows"] == len(rows)
