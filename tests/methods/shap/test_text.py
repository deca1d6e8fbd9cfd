"""SHAP values of the words of a scikit-learn pipeline."""

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline, make_union

from tests.helpers.words import compute_brute_force_word_values, get_token_values
from xplain_cli import compute_lime_weights, compute_shap_values, load_result, plot_result
from xplain_cli.exceptions import InputError

WORDS = ["the", "room", "was", "not", "fine", "awful", "view", "very"]
TEXTS = [" ".join(words) for words in np.random.default_rng(0).choice(WORDS, (60, 4))]
LABELS = np.array(["good" if "fine" in text else "bad" for text in TEXTS])
REVIEW = "the view was not very very fine unknown"


def fit_classifier(vectorizer):
    return make_pipeline(vectorizer, LogisticRegression()).fit(TEXTS, LABELS)


def explain_texts(model, *texts, **options):
    return compute_shap_values(model, pd.DataFrame({"review": texts}), text="review", **options)


@pytest.mark.parametrize("unit", ["auto", "probability"])
@pytest.mark.parametrize(
    "vectorizer", [TfidfVectorizer(sublinear_tf=True), CountVectorizer(ngram_range=(1, 2))]
)
def test_short_text_equals_brute_force(vectorizer, unit):
    model = fit_classifier(vectorizer)

    def predict(texts):
        return (
            model.predict_proba(texts)[:, 1] if unit != "auto" else model.decision_function(texts)
        )

    result = explain_texts(model, REVIEW, unit=unit)
    (row,) = result.rows
    assert (result.exact, result.explains.unit) == (True, "log_odds" if unit == "auto" else unit)
    assert [REVIEW[token.start : token.end] for token in row.tokens] == REVIEW.split()
    assert get_token_values(row) == pytest.approx(compute_brute_force_word_values(predict, REVIEW))
    assert [row.base_value, row.prediction] == pytest.approx(predict(["", REVIEW]))


@pytest.mark.parametrize("word_count", [40, 1200])
def test_long_text_of_linear_model_gets_the_coefficients(word_count):
    model = fit_classifier(CountVectorizer())
    coefficients = dict(zip(model[0].get_feature_names_out(), model[1].coef_[0], strict=True))
    words = np.random.default_rng(0).choice([*WORDS, "unknown"], word_count)
    (row,) = explain_texts(model, ", ".join(words)).rows
    assert get_token_values(row) == pytest.approx([coefficients.get(word, 0) for word in words])


def test_too_few_samples_cause_a_warning():
    model, text = fit_classifier(TfidfVectorizer()), " ".join(TEXTS[:8])
    result = explain_texts(model, text, samples=128, precision=0.001, unit="probability")
    errors = [token.standard_error for token in result.rows[0].tokens]
    assert result.worst_precision == pytest.approx(max(errors) / abs(result.values).max())
    assert "--samples" in result.warnings[0].replace("samples=", "--samples")


def test_summary_weights_each_text_and_sums_occurrences():
    model = fit_classifier(CountVectorizer())
    coefficient = model[1].coef_[0, model[0].vocabulary_["fine"]]
    frame = pd.DataFrame({"review": ["Fine fine", "fine view", "view"], "w": [1, 3, 4]})
    first = compute_shap_values(model, frame, text="review", weight="w").summary.words[0]
    assert (first.word, first.class_, first.count) == ("fine", "good", 2)
    assert (first.mean, first.rms) == pytest.approx(coefficient * np.array([5 / 4, (7 / 8) ** 0.5]))


def test_other_columns_keep_the_row_values():
    frame = pd.DataFrame({"review": TEXTS, "nights": np.arange(60) % 7})
    steps = make_column_transformer((TfidfVectorizer(), "review"), remainder="passthrough")
    model = make_pipeline(steps, Ridge()).fit(frame, frame.nights + (LABELS == "good"))
    (row,) = compute_shap_values(model, frame, text="review", rows="5").rows
    expected = compute_brute_force_word_values(
        lambda texts: model.predict(pd.DataFrame({"review": texts, "nights": 5})), TEXTS[5]
    )
    assert get_token_values(row) == pytest.approx(expected)


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_rows_file_and_figures_keep_unusual_texts(xplain, format):
    frame = pd.DataFrame({"review": ["=1+1 $fine$ <b>", "", "007"], "key": [*"abc"]})
    model, flags = fit_classifier(TfidfVectorizer()), ["--text", "review", "--id", "key"]
    xplain("shap", model, frame, *flags, "--format", format)
    loaded = load_result(xplain.out / "shap.json")
    expected = compute_shap_values(model, frame, text="review", id="key")
    assert [row.text for row in loaded.rows] == frame.review.tolist()
    assert loaded.rows == list(expected.rows)
    if format == "csv":
        drawn = [text.get_text() for text in plot_result(expected)["shap-row-a"].texts[2:]]
        assert "".join(drawn) == "=1+1$fine$<b>"


def test_shap_explanation_has_the_complete_texts():
    result = explain_texts(fit_classifier(TfidfVectorizer()), "(fine, view!)", "awful")
    explanation = result.to_shap_explanation()
    assert explanation[0].data.tolist() == ["(fine, ", "view!)"]
    assert explanation[1].values.tolist() == get_token_values(result.rows[1])


@pytest.mark.parametrize("kind", ["bundle", "union", "calibrated", "array"])
def test_text_column_keeps_its_name_in_any_container(kind):
    frame, pipeline = pd.DataFrame({"text": TEXTS}), fit_classifier(TfidfVectorizer())
    by_index = make_pipeline(make_column_transformer((CountVectorizer(), 0)), LogisticRegression())
    model = {
        "bundle": lambda: tuple(pipeline),
        "union": lambda: fit_classifier(make_union(CountVectorizer(), TfidfVectorizer())),
        "calibrated": lambda: CalibratedClassifierCV(pipeline, cv=2).fit(TEXTS, LABELS),
        "array": lambda: by_index.fit(frame.to_numpy(), LABELS),
    }[kind]()
    text = "text" if kind == "array" else None
    result = compute_lime_weights(model, frame[LABELS == "good"][:5], text=text, samples=100)
    assert (result.text, result.features) == ("text", ["text"])
    assert result.summary.words[0].word == "fine"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"interactions": True}, "interactions.* does not apply to text"),
        ({"max_tokens": 9}, "a model with a tokenizer"),
        ({"group": "a=review"}, "group.* does not apply"),
    ],
)
def test_inapplicable_option_is_rejected(options, expected):
    with pytest.raises(InputError, match=expected):
        explain_texts(fit_classifier(CountVectorizer()), REVIEW, **options)


def test_text_past_the_word_limit_is_rejected():
    with pytest.raises(InputError, match="Row 1 has 4,001 different words"):
        explain_texts(fit_classifier(CountVectorizer()), "fine", " ".join(map(str, range(4001))))
