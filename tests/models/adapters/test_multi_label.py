"""Multi-label classifiers: unusual labels, and SHAP values against brute force."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.tree import DecisionTreeClassifier

from tests.helpers.oracles import build_marginal_game, compute_shapley_values
from tests.models.adapters.cases import FEATURES, TARGETS, sum_shap_values

LABELS = TARGETS["three_labels"]


class MultiLabelRule:
    """A user's own model, with no `classes_`."""

    def predict_proba(self, frame):
        return 1 / (1 + np.exp(-frame[["a", "b"]].to_numpy()))

    def predict(self, frame):
        return (self.predict_proba(frame) > 0.7).astype(int)


def predict_second_label(estimator, rows):
    probabilities = estimator.predict_proba(rows)
    return probabilities[1][:, 1] if isinstance(probabilities, list) else probabilities[:, 1]


def get_decisions(result):
    return [row["decision"] for row in result["rows"]]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        RandomForestClassifier(3, max_depth=3, random_state=0),
        MLPClassifier([4], max_iter=5, random_state=0),
        MultiOutputClassifier(DecisionTreeClassifier(max_depth=3)),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_shap_values_of_label_equal_brute_force(xplain, estimator):
    rows, background = FEATURES[:4], FEATURES[4:24]
    estimator.fit(FEATURES, LABELS ^ (FEATURES[["c"]].to_numpy() > 1))
    result = xplain("shap", estimator, rows, "--background", background, "--class", 1)
    expected = [
        compute_shapley_values(
            build_marginal_game(lambda X: predict_second_label(estimator, X), row, background)
        )
        for _, row in rows.iterrows()
    ]
    actual = [list(row["values"].values()) for row in result["rows"]]
    np.testing.assert_allclose(actual, expected, atol=1e-5)
    assert get_decisions(result) == estimator.predict(rows).tolist()


@pytest.mark.parametrize("constant", [0, 1])
def test_label_that_was_constant_in_training_keeps_its_value(xplain, constant):
    labels = np.column_stack([LABELS[:, 0], np.full(len(LABELS), constant)])
    forest = RandomForestClassifier(3, max_depth=2, random_state=0).fit(FEATURES, labels)
    result = xplain("shap", forest, FEATURES, "--class", 1)
    assert result["method"] == "tree"
    np.testing.assert_allclose(sum_shap_values(result), constant, atol=1e-9)
    assert get_decisions(result) == forest.predict(FEATURES).tolist()


def test_second_class_of_text_label_counts_as_assigned(xplain):
    labels = np.where(LABELS, "yes", "no")
    estimator = MultiOutputClassifier(LogisticRegression()).fit(FEATURES, labels)
    result = xplain("shap", estimator, FEATURES, "--class", 0)
    assert get_decisions(result) == (estimator.predict(FEATURES) == "yes").tolist()


def test_sparse_label_matrix(xplain):
    estimator = OneVsRestClassifier(LogisticRegression()).fit(FEATURES, sparse.csr_matrix(LABELS))
    result = xplain("shap", estimator, FEATURES, "--class", 0)
    assert get_decisions(result) == estimator.predict(FEATURES).toarray().tolist()


def test_decisions_come_from_custom_predict(xplain):
    result = xplain("shap", MultiLabelRule(), FEATURES[:30], "--class", 0)
    assert get_decisions(result) == MultiLabelRule().predict(FEATURES[:30]).tolist()


def test_label_with_three_classes_is_refused(xplain):
    labels = np.column_stack([TARGETS["binary"], TARGETS["three_classes"]])
    tree = DecisionTreeClassifier(max_depth=2).fit(FEATURES, labels)
    assert "more than 2 classes" in xplain.get_error("shap", tree, FEATURES)


@pytest.mark.parametrize("command", ["shap", "effects", "importance", "surrogate", "diff"])
def test_summary_names_a_label_instead_of_a_class(xplain, command):
    model = DecisionTreeClassifier(max_depth=3, random_state=0).fit(FEATURES, LABELS)
    models = [model] * (2 if command == "diff" else 1)
    outcome = xplain.run_command(command, *models, FEATURES, "--class", 0, "--no-plots")
    assert outcome.exit_code == 0, outcome.output
    summary = " ".join(outcome.output.split())
    assert "of label 0" in summary
    assert "class 0" not in summary
