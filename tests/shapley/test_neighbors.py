"""Nearest-neighbor models, against the estimator's own predictions of the mixed rows."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from tests.shapley.factories import make_gaussian_frame
from xplain_cli.models.verification import ShortcutMismatch
from xplain_cli.perturbation.masked import RowMasker
from xplain_cli.shapley.dispatch import select_explainer
from xplain_cli.shapley.explainer import ShapleyConfig
from xplain_cli.shapley.game import build_game

NUMBERS = make_gaussian_frame(301, 10)
LABELS = np.digitize(NUMBERS.x0 + NUMBERS.x1 * NUMBERS.x2, [-0.5, 0.5])
TWO_VALUES = np.column_stack([NUMBERS.x0, NUMBERS.x3**2])
EXTREME = NUMBERS.assign(x4=np.where(NUMBERS.index % 9 == 1, 1e9, NUMBERS.x4))

# The estimator, its rows and targets, and the largest fraction of masks that may call it.
CASES = {
    "classes": (KNeighborsClassifier(7, algorithm="brute"), NUMBERS, LABELS, 0.05),
    "one neighbor": (KNeighborsClassifier(1), NUMBERS + 1000, LABELS, 0.05),
    "manhattan": (KNeighborsRegressor(70, p=1), NUMBERS, TWO_VALUES, 0.05),
    "distance weights": (KNeighborsRegressor(weights="distance"), NUMBERS, TWO_VALUES, 0.05),
    "ties": (KNeighborsClassifier(), NUMBERS.round(), LABELS, 1),
    "extreme values": (KNeighborsRegressor(), EXTREME, TWO_VALUES, 0.2),
}


@pytest.mark.parametrize("name", CASES)
def test_masked_predictions_equal_the_estimator(xplain, name):
    estimator, frame, targets, max_call_fraction = CASES[name]
    model, data = xplain.prepare_inputs(estimator.fit(frame, targets), frame)
    game, rng = build_game(model, data, [0, 1], on_margin=False), np.random.default_rng(0)
    row, masks = data.rows.feature_matrix[0], rng.random((1000, 10)) < 0.5
    arguments = masks, game.background, np.sort(rng.integers(len(game.background), size=1000))
    row_counts = []

    def predict_and_count(rows):
        row_counts.append(len(rows))
        return game.predict(rows)

    masker = replace(game.build_masker(row), predict=predict_and_count)
    expected = RowMasker(row, np.arange(10), 10, game.predict, 1000).predict_masks(*arguments)
    np.testing.assert_allclose(masker.predict_masks(*arguments), expected, atol=1e-9)
    assert sum(row_counts) <= max_call_fraction * 2 * len(masks)


def test_pipeline_gets_the_same_values_as_from_the_estimator(xplain):
    frame = NUMBERS.assign(color=np.array(["red", "green", "blue"])[LABELS])
    encode = make_column_transformer((OneHotEncoder(), ["color"]), remainder=StandardScaler())
    pipeline = make_pipeline(encode, KNeighborsClassifier(9)).fit(frame, LABELS)
    model, data = xplain.prepare_inputs(pipeline, frame)
    config, rows = ShapleyConfig(outputs=[2], precision=0.1), data.rows.feature_matrix[:2]
    assert model.capabilities.neighbors is not None
    actual = select_explainer(model, data, config).explain(rows)
    model.capabilities.drop_shortcut("neighbors")
    expected = select_explainer(model, data, config).explain(rows)
    np.testing.assert_allclose([actual.values, actual.errors], [expected.values, expected.errors])


def test_wrong_training_targets_are_detected(xplain):
    model, data = xplain.prepare_inputs(KNeighborsRegressor().fit(NUMBERS, TWO_VALUES), NUMBERS)
    model.capabilities.neighbors = replace(model.capabilities.neighbors, targets=TWO_VALUES[::-1])
    explainer = select_explainer(model, data, ShapleyConfig(outputs=[0]))
    with pytest.raises(ShortcutMismatch, match="neighbors"):
        explainer.explain(data.rows.feature_matrix[:1])


@pytest.mark.parametrize(
    "estimator",
    [KNeighborsRegressor(metric="chebyshev"), make_pipeline(PCA(3), KNeighborsRegressor())],
    ids=["chebyshev", "pca"],
)
def test_distance_that_is_no_sum_over_columns_is_not_read(xplain, estimator):
    model, _ = xplain.prepare_inputs(estimator.fit(NUMBERS, LABELS), NUMBERS)
    assert model.capabilities.neighbors is None
