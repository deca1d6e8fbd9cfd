"""Affine-layer shortcuts for SVMs, MLPs and linear models, against the estimators."""

import copy

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC, SVR, LinearSVC, NuSVC, OneClassSVM

from xplain_cli.models.adapters.working_copy import make_working_copy
from xplain_cli.perturbation.masked import AffineMasker, RowMasker
from xplain_cli.shapley.game import build_game

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore::FutureWarning"
)

RANDOM = np.random.default_rng(0)
NUMBERS = pd.DataFrame(RANDOM.normal(size=(90, 4)), columns=list("abcd"))
MIXED = NUMBERS.assign(kind=RANDOM.choice(list("uvwxyz"), 90))
VALUE = NUMBERS.a * NUMBERS.b + NUMBERS.c
TWO, THREE = np.digitize(VALUE, [0]), np.digitize(VALUE, [-0.5, 0.5])


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("kernel", ["rbf", "poly", "sigmoid", "linear"])
@pytest.mark.parametrize(
    ("machine", "target"),
    [(SVC(probability=True), TWO), (NuSVC(probability=True), THREE), (SVR(), VALUE)],
    ids=["two classes", "three", "regression"],
)
def test_matrix_products_match_libsvm(machine, target, kernel, storage):
    original = copy.deepcopy(machine).set_params(kernel=kernel, coef0=0.3)
    accelerated = make_working_copy(original.fit(storage(NUMBERS.values), target))
    rows = storage(np.random.default_rng(1).normal(size=(300, 4)))
    for name in ("predict", "predict_proba", "decision_function"):
        if hasattr(original, name):
            assert any(key.endswith(name) for key in vars(accelerated))
            np.testing.assert_allclose(
                getattr(accelerated, name)(rows), getattr(original, name)(rows)
            )


def test_rbf_decisions_match_libsvm_within_float32_error_of_the_boundary():
    original = SVC(C=100).fit(NUMBERS.values, TWO)
    is_positive = original.predict(NUMBERS.values) == 1
    negative, positive = NUMBERS.values[~is_positive][:20], NUMBERS.values[is_positive][:20]
    for _ in range(26):  # bisect to about 1e-8 from the boundary
        middle = (negative + positive) / 2
        is_positive = original.predict(middle)[:, None] == 1
        negative = np.where(is_positive, negative, middle)
        positive = np.where(is_positive, middle, positive)
    actual = make_working_copy(original).predict(np.vstack([negative, positive]))
    assert actual.tolist() == [0] * 20 + [1] * 20


MODELS = {
    "perceptron": (MLPClassifier(hidden_layer_sizes=(9, 5), max_iter=30, random_state=0), TWO),
    "tanh, three classes": (
        MLPClassifier(hidden_layer_sizes=7, activation="tanh", max_iter=30, random_state=0),
        THREE,
    ),
    "two outputs": (
        MLPRegressor(hidden_layer_sizes=6, max_iter=30, random_state=0),
        np.column_stack([VALUE, TWO]),
    ),
    "transformed target": (
        TransformedTargetRegressor(Ridge(), func=np.arcsinh, inverse_func=np.sinh),
        VALUE,
    ),
    "logistic": (LogisticRegression(), THREE),
    "svm": (SVC(), TWO),
    "svm, three classes": (SVC(kernel="poly"), THREE),
    "svm, probabilities": (SVC(probability=True, random_state=0), THREE),
    "svm, regression": (SVR(), VALUE),
    "svm, anomalies": (OneClassSVM(), None),
    "calibrated svm": (CalibratedClassifierCV(SVC(), cv=2), TWO),
    "calibrated weights": (CalibratedClassifierCV(LinearSVC(dual=False), cv=2), THREE),
}


def make_game(xplain, name, frame):
    estimator, target = MODELS[name]
    encode = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    pipeline = make_pipeline(encode, copy.deepcopy(estimator)).fit(MIXED, target)
    model, data = xplain.prepare_inputs(pipeline, frame, group=("both=a,c",))
    return model, build_game(model, data, list(range(len(model.labels))), on_margin=False)


def assert_maskers_agree(game, row):
    sample_indices = np.array([0, 0, 0, 2, 3, 3, 4])
    present = np.random.default_rng(0).random((len(sample_indices), game.player_count)) < 0.5
    arguments = present, game.encode_background_rows(np.arange(6)), sample_indices
    masker = game.build_masker(row)
    assert isinstance(masker, AffineMasker)
    row_masker = RowMasker(
        row, game.player_indices, game.player_count, game.predict, game.rows_per_call
    )
    np.testing.assert_allclose(
        masker.predict_masks(*arguments),
        row_masker.predict_masks(*arguments),
        atol=1e-5,
    )
    ranks = np.argsort(np.random.default_rng(0).random((6, game.player_count)))
    arguments = ranks, arguments[1], sample_indices, np.array([1, 2, 3, 1, 1, 2, 3])
    np.testing.assert_allclose(
        masker.predict_prefixes(*arguments),
        row_masker.predict_prefixes(*arguments),
        atol=1e-5,
    )


@pytest.mark.parametrize("name", MODELS)
def test_affine_masker_matches_row_masker(xplain, name):
    _, game = make_game(xplain, name, MIXED)
    assert_maskers_agree(game, game.encode_background_rows(np.array([50]))[0])


def test_extreme_value_preserves_precision_of_other_terms(xplain):
    model, game = make_game(xplain, "svm", MIXED)
    feature_matrix = model.validation_rows[50:51].copy()
    feature_matrix[0, 1] = 9999
    assert_maskers_agree(game, game.encode(feature_matrix)[0])
