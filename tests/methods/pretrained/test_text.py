"""Text transformers: tiny models of the library's classes, against Captum and brute force."""

import copy

import numpy as np
import pandas as pd
import pytest
import torch
from captum.attr import LayerGradientXActivation, LayerIntegratedGradients

import xplain_cli as api
from tests.helpers.text_models import WORDS, make_text_model
from tests.helpers.words import compute_brute_force_word_values, get_token_values
from xplain_cli.exceptions import InputError

TEXTS = ["The views was not fine!", "awful", "very awful room", " the view, very fine", ""]
FRAME = pd.DataFrame({"key": [f"k{index}" for index in range(5)], "review": TEXTS})


@torch.no_grad()
def predict_logits(model, texts, **settings):
    """Return the logits of the second class, from one padded batch."""
    module, tokenizer = model
    inputs = tokenizer(texts, padding=len(texts) > 1, return_tensors="pt", **settings)
    return module(**inputs).logits[:, 1].numpy()


def save_text_model(directory, **settings):
    for part in make_text_model(**settings):
        part.save_pretrained(directory)
    return directory


@pytest.mark.parametrize("family", ["bert", "roberta", "gpt2"])
def test_tokens_and_gradients_equal_the_library_and_captum(family):
    module, tokenizer = model = make_text_model(family)
    gradients = api.compute_saliency(model, FRAME)
    integrals = api.compute_saliency(model, FRAME, method="integrated", steps=4)
    layer = module.get_input_embeddings()

    def forward(token_ids):
        return module(token_ids).logits[:, 1]

    for text, gradient, integral in zip(TEXTS[:4], gradients.rows, integrals.rows, strict=False):
        encoded = tokenizer(text, return_special_tokens_mask=True, return_tensors="pt")
        assert [token.text for token in gradient.tokens] == encoded.tokens()
        assert gradient.prediction == pytest.approx(predict_logits(model, [text])[0], abs=1e-5)
        ids = encoded["input_ids"]
        expected = LayerGradientXActivation(forward, layer, multiply_by_inputs=False).attribute(ids)
        assert get_token_values(gradient) == pytest.approx(expected[0].norm(dim=1), abs=1e-4)
        if family != "bert":  # RoBERTa derives positions from the ids, which Captum replaces too
            assert sum(get_token_values(integral)) == pytest.approx(
                integral.prediction - integral.base_value + integral.completeness_error, abs=1e-4
            )
            continue
        baseline = ids.where(encoded["special_tokens_mask"].bool(), tokenizer.pad_token_id)
        expected = LayerIntegratedGradients(forward, layer).attribute(ids, baseline, n_steps=4)
        assert get_token_values(integral) == pytest.approx(expected[0].sum(dim=1), abs=1e-4)
    assert (gradients.text, integrals.baseline) == (
        "review",
        "zero" if family == "gpt2" else "padding",
    )


@pytest.mark.parametrize("method", ["smoothgrad", "integrated"])
def test_values_are_independent_of_longer_texts_and_of_the_engine(method):
    options = {"method": method, "samples": 4, "steps": 2, "text": "review"}
    batch = api.compute_saliency(make_text_model(), FRAME, jobs=2, **options)
    single = api.compute_saliency(make_text_model(), FRAME[2:3], engine="captum", **options)
    assert get_token_values(batch.rows[2]) == pytest.approx(single.values[0], abs=1e-4)
    assert single.values.any()


def test_smoothgrad_without_noise_is_the_gradient_of_each_class():
    options = {"of": "probability", "class_": "all", "samples": 2}
    smooth = api.compute_saliency(make_text_model(), FRAME, method="smoothgrad", noise=0, **options)
    gradient = api.compute_saliency(make_text_model(), FRAME, of="probability")
    assert smooth.values[1::2] == pytest.approx(gradient.values, abs=1e-5)


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_shap_equals_brute_force(family):
    model, text = make_text_model(family), "the views not very fine"
    result = api.compute_shap_values(model, pd.DataFrame({"review": [text]}))
    expected = compute_brute_force_word_values(lambda texts: predict_logits(model, texts), text)
    assert (result.exact, result.explains.unit, result.explains.class_) == (True, "logit", "good")
    assert result.values[0] == pytest.approx(expected, abs=1e-5)


def test_lime_weight_of_a_single_word_is_its_effect_on_the_probability():
    module, tokenizer = model = make_text_model()
    with torch.no_grad():
        logits = module(**tokenizer(["awful", ""], padding=True, return_tensors="pt")).logits
    with_word, without_word = logits.softmax(dim=1)[:, 1].tolist()
    row = api.compute_lime_weights(model, FRAME, rows="1").rows[0]
    assert row.prediction == pytest.approx(with_word, abs=1e-6)
    assert row.weights == pytest.approx({"awful": with_word - without_word}, rel=0.02)


def test_truncation_is_reported_and_unread_words_stay_unread():
    model, words = make_text_model(), [*WORDS[:6], *["view"] * 40]
    frame = pd.DataFrame({"review": [" ".join(words), "fine"]})
    result = api.compute_shap_values(model, frame, max_tokens=8)
    visible = " ".join(words[:6])
    expected = compute_brute_force_word_values(lambda texts: predict_logits(model, texts), visible)
    assert get_token_values(result.rows[0]) == pytest.approx(expected, abs=1e-5)
    assert [row.read_range for row in result.rows] == [(0, len(visible)), None]
    assert any("Truncated texts: 1 of 2" in note for note in result.notes)
    assert model[1].backend_tokenizer.truncation is None
    for family, limit in (("bert", 32), ("roberta", 30)):
        result = api.compute_saliency(make_text_model(family), frame)
        assert len(result.rows[0].tokens) == limit
        assert f"only the first {limit} tokens" in result.warnings[0]


def test_model_directory_needs_two_arguments(xplain, tmp_path):
    save_text_model(tmp_path / "model")
    result = xplain("saliency", tmp_path / "model", FRAME, "--plot-rows", 1, plots=True)
    assert {path.name for path in xplain.out.glob("*.png")} == {
        "saliency.png",
        "saliency-row-0.png",
    }
    values = {token["text"]: token["value"] for token in result["rows"][0]["tokens"]}
    means = {word["word"]: word["mean"] for word in result["summary"]["words"]}
    assert means["views"] == pytest.approx(np.hypot(values["view"], values["##s"]))
    assert api.load_result(xplain.out / "saliency.json").method_name == "text_saliency"
    assert "takes text" in xplain.get_error("maximize", tmp_path / "model", FRAME)


def test_directory_without_a_vocabulary_is_refused(xplain, tmp_path):
    """transformers would encode every word as the unknown token."""
    directory = save_text_model(tmp_path / "model")
    for file_name in ("tokenizer.json", "tokenizer_config.json"):
        (directory / file_name).unlink()
        assert "no tokenizer vocabulary" in xplain.get_error("saliency", directory, FRAME)


def test_pooler_without_saved_weights_is_not_a_layer(tmp_path):
    result = api.inspect_layers(save_text_model(tmp_path / "model", head="ForMaskedLM"), FRAME)
    assert result.layers[-1].name == "encoder.layer.1"


def test_multi_label_outputs_keep_their_names_and_get_no_softmax():
    module, tokenizer = make_text_model()
    module, reordered = copy.deepcopy(module), copy.deepcopy(module)
    module.config.problem_type = reordered.config.problem_type = "multi_label_classification"
    reordered.config.id2label = {0: "good", 1: "bad"}
    model, frame = (module, tokenizer), FRAME[["review"]][1:3]
    expected = predict_logits(model, TEXTS[1:3])
    for explain in (api.compute_shap_values, api.compute_lime_weights, api.compute_saliency):
        rows = explain(model, frame, class_="good").rows
        assert [row.class_ for row in rows] == ["good", "good"]
        assert [row.prediction for row in rows] == pytest.approx(expected, abs=1e-5)
    with pytest.raises(InputError, match="labels are independent"):
        api.compute_shap_values(model, frame, outputs="logits")
    with pytest.raises(InputError, match="single-label classifier"):
        api.build_report(model, frame)
    with pytest.raises(InputError, match="scored as a regressor"):
        api.evaluate_model(model, frame.assign(bad=[1, 0], good=[0, 1]), target=["bad", "good"])
    with pytest.raises(InputError, match="same order"):
        api.compare_models(model, (reordered, tokenizer), frame)


def make_tagged_frame():
    sentences = np.random.default_rng(0).choice([*WORDS[:5], "views"], (40, 3))
    frame = pd.DataFrame({"review": map(" ".join, sentences)})
    is_noun = np.isin(sentences, ["room", "views"])
    return frame.assign(
        tags=list(map(" ".join, np.where(is_noun, "NOUN", "OTHER"))), has_noun=is_noun.any(axis=1)
    )


def test_layers_project_the_mean_of_the_last_hidden_state():
    module, tokenizer = model = make_text_model(head="Model")
    result = api.inspect_layers(model, FRAME)
    shapes = {layer.name: layer.shape for layer in result.layers}
    assert (shapes["encoder.layer.0"], shapes["pooler"]) == ((9, 16), (16,))
    assert "embeddings.position_embeddings" not in shapes
    with torch.no_grad():
        states = [module(**tokenizer(text, return_tensors="pt"))[0][0].mean(0) for text in TEXTS]
    centered = np.array(states) - np.mean(states, axis=0)
    expected = centered @ np.linalg.svd(centered)[2][0]
    assert np.abs(result.maps[0].layer.x) == pytest.approx(np.abs(expected), abs=1e-4)


@pytest.mark.parametrize(("target", "labels_per"), [("tags", "word"), ("has_noun", "text")])
def test_probe_reads_labels_of_words_or_texts_from_default_layers(target, labels_per):
    frame = make_tagged_frame()[["review", target]]
    result = api.probe_layers(make_text_model(head="Model"), frame, target=target, folds=2)
    expected = [None, "embeddings", "encoder.layer.0", "encoder.layer.1"]
    assert [probe.layer for probe in result.probes] == expected
    assert (result.labels_per, result.inputs) == (labels_per, 120 if target == "tags" else 40)
    assert result.probes[0].accuracy > (0.99 if target == "tags" else 0.8)
    assert result.probes[0].control < 0.65


def test_invalid_requests_name_their_cause():
    encoder, frame = make_text_model(head="Model"), make_tagged_frame()
    mismatched = frame.assign(tags=["NOUN", *frame.tags[1:]])
    for function, model, data, options, expected in [
        (api.compute_saliency, encoder, FRAME, {}, "no head"),
        (api.compute_shap_values, encoder, FRAME, {}, "no head"),
        (api.probe_layers, encoder, FRAME, {}, "needs labels"),
        (api.probe_layers, encoder, mismatched, {"target": "tags"}, "3 words and 1 labels"),
        (api.probe_layers, encoder, frame, {"target": "tags", "layer": "pooler"}, "whole text"),
        (api.compute_saliency, make_text_model(), frame, {}, "has several"),
        (
            api.compute_saliency,
            make_text_model(),
            FRAME,
            {"text": "reveiw"},
            "Did you mean 'review'",
        ),
        (
            api.compute_saliency,
            make_text_model(),
            FRAME,
            {"method": "occlusion"},
            "not apply to text",
        ),
        (
            api.compute_saliency,
            make_text_model(),
            FRAME,
            {"max_tokens": 33},
            "the model's limit, 32",
        ),
    ]:
        with pytest.raises(InputError, match=expected):
            function(model, data, **options)
