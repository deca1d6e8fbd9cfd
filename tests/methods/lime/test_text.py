"""LIME on a text column."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lime.lime_text import LimeTextExplainer
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline

from xplain_cli import compute_lime_weights
from xplain_cli.data.words import TokenizedText

FILLERS = ["the", "room", "staff", "was", "food", "very", "and", "view"]
GENERATOR = np.random.default_rng(0)
SENTIMENTS = GENERATOR.choice(["awful", "fine", "superb"], 120)
TEXTS = [
    " ".join(GENERATOR.permutation([mood, *GENERATOR.choice(FILLERS, 5)])) for mood in SENTIMENTS
]
REVIEW = "The room was awful, awful! And the $view$ was fine."


def make_review_frame(*texts):
    return pd.DataFrame({"key": range(len(texts)), "review": texts})


def fit_text_classifier(vectorizer):
    return make_pipeline(vectorizer, LogisticRegression()).fit(TEXTS, SENTIMENTS)


@pytest.mark.parametrize("text", [REVIEW.lower(), "fine view", "awful"])
def test_linear_word_weights_are_coefficients_times_counts(xplain, text):
    model = make_pipeline(CountVectorizer(), LinearRegression()).fit(
        TEXTS, 3.0 * (SENTIMENTS == "fine")
    )
    terms = model[0].transform([text]).toarray()[0] * model[1].coef_
    expected = {word: terms[k] for word, k in model[0].vocabulary_.items() if word in text}
    (row,) = xplain("lime", model, make_review_frame(text), "--text", "review")["rows"]
    assert row["weights"] == pytest.approx(expected, abs=0.005)


def test_values_have_a_column_per_word():
    model = fit_text_classifier(CountVectorizer())
    result = compute_lime_weights(model, make_review_frame("fine view", "awful"), text="review")
    first, second = (row.weights for row in result.rows)
    assert result.words == ["awful", "fine", "view"]
    assert result.values.tolist() == [[0, first["fine"], first["view"]], [second["awful"], 0, 0]]


def test_words_omitted_by_top_do_not_affect_other_weights(xplain):
    words = [f"w{k}" for k in range(150)]
    model = make_pipeline(CountVectorizer(vocabulary=words), LinearRegression())
    model.fit(["", *words], [0, -3, 2, *[1] * 148])
    result = xplain(
        "lime", model, make_review_frame(" ".join(words)), "--text", "review", "--top", 2
    )
    assert result["rows"][0]["weights"] == pytest.approx({"w0": -3, "w1": 2}, abs=0.01)
    assert result["rows"][0]["local_prediction"] == pytest.approx(147, abs=0.01)
    undersampled = xplain(
        "lime", model, make_review_frame(" ".join(words)), "--text", "review", "--samples", 200
    )
    assert any("--samples 450" in warning for warning in undersampled["warnings"])


def test_text_model_needs_no_text_option(xplain):
    model, frame = fit_text_classifier(TfidfVectorizer()), make_review_frame(REVIEW, "fine view")
    assert (
        xplain("lime", model, frame)["rows"]
        == xplain("lime", model, frame, "--text", "review")["rows"]
    )


def test_report_runs_lime_on_the_words_of_a_text_model(xplain):
    result = xplain("report", fit_text_classifier(TfidfVectorizer()), make_review_frame(*TEXTS))
    statuses = {entry["method"]: entry["status"] for entry in result["methods"]}
    assert (result["complete"], statuses["lime"]) == (True, "done")


@pytest.mark.parametrize(
    "vectorizer",
    [
        TfidfVectorizer(sublinear_tf=True),
        TfidfVectorizer(ngram_range=(1, 2)),
        CountVectorizer(binary=True),
    ],
)
def test_weights_agree_with_the_lime_package(xplain, vectorizer):
    model = fit_text_classifier(vectorizer)
    (row,) = xplain("lime", model, make_review_frame(REVIEW), "--text", "review", "--top", 3)[
        "rows"
    ]
    probabilities = model.predict_proba([REVIEW])[0]
    assert row["class"] == row["decision"] == model.predict([REVIEW])[0]
    assert row["prediction"] == pytest.approx(probabilities.max())
    expected = LimeTextExplainer(random_state=0).explain_instance(
        REVIEW, model.predict_proba, top_labels=1, num_features=99, num_samples=3000
    )
    for word, weight in expected.as_list(probabilities.argmax())[:2]:
        assert row["weights"][word] == pytest.approx(weight, rel=0.1)


def test_other_columns_keep_the_row_values(xplain):
    frame = pd.DataFrame({"review": TEXTS, "nights": np.arange(120) % 7})
    steps = make_column_transformer((CountVectorizer(), "review"), remainder="passthrough")
    stars = 3.0 * (SENTIMENTS == "fine") + frame.nights
    model = make_pipeline(steps, LinearRegression(fit_intercept=False)).fit(frame, stars)
    dataset = pd.DataFrame({"nights": [5], "review": ["fine view"]})
    (row,) = xplain("lime", model, dataset, "--text", "review")["rows"]
    empty, fine = model.predict(pd.DataFrame({"review": ["", "fine"], "nights": 5}))
    assert (row["intercept"], row["weights"]["fine"]) == pytest.approx((empty, fine - empty), 1e-3)
    assert "not one column of text" in xplain.get_error("lime", model, dataset, "--text", "nights")


def test_text_weights_are_independent_of_batch(xplain):
    model, flags = fit_text_classifier(TfidfVectorizer()), ["--text", "review", "--class", "all"]
    single_row = xplain("lime", model, make_review_frame(REVIEW), *flags)["rows"]
    batch_result = xplain(
        "lime", model, make_review_frame("", "NA", REVIEW, "?!"), *flags, "--jobs", 2, plots=True
    )
    assert [row["weights"] for row in batch_result["rows"][6:9]] == [
        row["weights"] for row in single_row
    ]
    assert [list(row["weights"]) for row in batch_result["rows"][:6:3]] == [[], ["NA"]]
    assert (xplain.out / "lime-row-2-awful.png").exists()


def test_misspelled_column_is_rejected(xplain):
    model = fit_text_classifier(TfidfVectorizer())
    assert "'review'" in xplain.get_error(
        "lime", model, make_review_frame(REVIEW), "--text", "reveiw"
    )


@given(st.text("ab é,\n", max_size=20), st.integers(0, 99))
def test_masked_text_omits_exactly_the_masked_words(text, seed):
    words = TokenizedText(text)
    mask = np.random.default_rng(seed).random(len(words.vocabulary)) < 0.5
    copy, unmasked = words.apply_masks(np.array([mask, mask | True])[:, words.vocabulary_indices])
    assert unmasked == text
    assert TokenizedText(copy).vocabulary == [
        w for w, s in zip(words.vocabulary, mask, strict=True) if s
    ]
