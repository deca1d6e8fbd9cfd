"""The loss attribution, against the enumeration of every coalition."""

from itertools import permutations

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.helpers.labeled import FEATURES, make_labeled_frame, make_logistic_model
from xplain_cli import evaluate_model

FRAME, BACKGROUND = make_labeled_frame(120), make_labeled_frame(40, seed=1)


def enumerate_sage_values(predict, compute_loss, rows, background, weights, background_weights):
    """The first three columns are the players."""
    values, coalition_losses = np.zeros(3), {}
    for code in range(8):
        mixed = rows[FEATURES].loc[rows.index.repeat(len(background))].reset_index(drop=True)
        for name in [name for j, name in enumerate(FEATURES) if not code >> j & 1]:
            mixed[name] = np.tile(background[name], len(rows))
        means = np.average(predict(mixed).reshape(len(rows), -1), 1, background_weights)
        coalition_losses[code] = compute_loss(rows.y, means, sample_weight=weights)
    for order in permutations(range(3)):
        code = 0
        for j in order:
            values[j] += (coalition_losses[code] - coalition_losses[code | 1 << j]) / 6
            code |= 1 << j
    return values


@pytest.mark.parametrize("weight", [None, "w"])
def test_values_equal_enumeration_and_sum_to_the_loss_reduction(weight):
    model = make_logistic_model([2, -1, 1.5, 0])
    result = evaluate_model(model, FRAME, target="y", background=BACKGROUND, weight=weight)
    expected = enumerate_sage_values(
        lambda rows: model.predict_proba(rows)[:, 1],
        log_loss,
        FRAME,
        BACKGROUND,
        FRAME.get(weight),
        BACKGROUND.get(weight),
    )
    actual = result.loss_attribution
    assert [actual[name] for name in "abc"] == pytest.approx(expected, abs=0.015)
    assert actual["c"] < 0 == actual["d"]
    assert sum(actual.values()) == pytest.approx(expected.sum())
    assert sum(actual.values()) == pytest.approx(result.loss.constant_mean - result.loss.mean.value)


def test_group_of_a_pipeline_is_one_player():
    frame = FRAME.assign(y=3 * FRAME.a + FRAME.b + FRAME.c)
    model = make_pipeline(StandardScaler(), LinearRegression()).fit(frame[FEATURES], frame.y)
    actual = evaluate_model(
        model, frame, target="y", group={"bcd": ["b", "c", "d"]}
    ).loss_attribution
    # For an additive model without error, a player's value is its term's covariance with the label.
    expected = np.cov(3 * frame.a, frame.y, ddof=0)[0, 1]
    total = mean_squared_error(frame.y, np.full(len(frame), frame.y.mean()))
    assert actual == pytest.approx({"a": expected, "bcd": total - expected}, abs=0.02 * total)


def test_few_rows_without_a_background_get_a_note():
    result = evaluate_model(make_logistic_model(), FRAME[:10], target="y")
    assert result.loss_attribution == {}
    assert any(note.startswith("No loss attribution") for note in result.notes)
