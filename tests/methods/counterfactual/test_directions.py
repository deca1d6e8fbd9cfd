"""The default objective follows the direction in which the model generally improves."""

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

from tests.methods.counterfactual.assertions import list_counterfactuals


def test_small_move_against_the_trend_is_only_a_fallback(xplain):
    frame = pd.DataFrame({"income": np.arange(200)})
    is_accepted = (frame.income >= 150) | frame.income.between(83, 96)
    model = DecisionTreeClassifier().fit(frame, is_accepted * 1)

    def find_income(*flags):
        result = xplain("counterfactual", model, frame, "--rows=97", *flags)
        [(_, counterfactual)] = list_counterfactuals(result)
        return counterfactual["changes"]["income"]["to"]

    assert find_income() == 150
    assert find_income("--objective=nearest") == find_income("--only-down=income") == 96


def test_advice_never_contradicts_a_reason_on_credit(xplain, samples):
    inputs = (*samples["credit"], "--rows=1000-1200")
    reasons = {
        (row["id"], reason["feature"]): reason["text"]
        for row in xplain("reasons", *inputs, "--refused=bad")["rows"]
        for reason in row["reasons"]
    }
    result = xplain("counterfactual", *inputs, "--desired=good")
    compared_count = 0
    for row, counterfactual in list_counterfactuals(result):
        for name, change in counterfactual["changes"].items():
            text = reasons.get((row["id"], name), "")
            if " than " in text:
                assert (change["to"] > change["from"]) == ("lower than" in text)
                compared_count += 1
    assert compared_count > 10
