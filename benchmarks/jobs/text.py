"""Text: a network of DistilBERT's size beside Captum, and TF-IDF beside lime and shap."""

from functools import partial

import numpy as np
import pandas as pd
import shap
import torch
import transformers
from captum.attr import LayerGradientXActivation, LayerIntegratedGradients
from lime.lime_text import LimeTextExplainer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import xplain_cli as xplain
from benchmarks.measure import Comparison, compute_relative_error, measure_cpu_seconds

VOCABULARY = [f"w{index}" for index in range(2000)]
GRADIENT_ROWS, INTEGRATED_ROWS, PEER_BATCH_SIZE = 64, 2, 32
PIPELINE_ROWS, PEER_ROWS = 100, 5


def compare_with_peers():
    yield from _compare_saliency()
    yield from _compare_pipeline_methods()


def _make_texts(count, min_length, max_length):
    rng = np.random.default_rng(0)
    lengths = rng.integers(min_length, max_length, count)
    return [" ".join(rng.choice(VOCABULARY, length, replace=False)) for length in lengths]


def _compare_saliency():
    """The weights are random, which does not affect the time."""
    torch.manual_seed(0)
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *VOCABULARY]
    tokenizer = transformers.DistilBertTokenizer(vocab={t: k for k, t in enumerate(tokens)})
    config = transformers.DistilBertConfig(vocab_size=len(tokens))
    module = transformers.DistilBertForSequenceClassification(config).eval()
    texts, layer = _make_texts(GRADIENT_ROWS, 6, 20), module.get_input_embeddings()

    def forward(token_ids, attention_mask=None):
        return module(token_ids, attention_mask).logits[:, 1]

    def run_xplain(texts, **options):
        frame = pd.DataFrame({"text": texts})
        rows = xplain.compute_saliency((module, tokenizer), frame, jobs=1, **options).rows
        return [[token.value for token in row.tokens] for row in rows]

    def run_captum_gradients():
        method, norms = LayerGradientXActivation(forward, layer, multiply_by_inputs=False), []
        for start in range(0, len(texts), PEER_BATCH_SIZE):
            batch = tokenizer(
                texts[start : start + PEER_BATCH_SIZE], padding=True, return_tensors="pt"
            )
            values = method.attribute(batch.input_ids, additional_forward_args=batch.attention_mask)
            norms += map(
                torch.masked_select,
                values.detach().norm(dim=2),
                batch.attention_mask > 0,
                strict=True,
            )
        return norms

    def run_captum_integrals():
        for text in texts[:INTEGRATED_ROWS]:
            token_ids = tokenizer(text, return_tensors="pt").input_ids
            baseline = token_ids.clone()
            baseline[:, 1:-1] = tokenizer.pad_token_id
            values = LayerIntegratedGradients(forward, layer).attribute(token_ids, baseline)
            yield values[0].detach().sum(dim=1)

    run_xplain(texts[:1])  # imports
    for name, count, options, run_peer in (
        ("Gradients", GRADIENT_ROWS, {}, run_captum_gradients),
        (
            "Integrated gradients",
            INTEGRATED_ROWS,
            {"method": "integrated", "steps": 50},
            run_captum_integrals,
        ),
    ):
        actual, seconds = measure_cpu_seconds(partial(run_xplain, texts[:count], **options))
        expected, peer_seconds = measure_cpu_seconds(lambda run=run_peer: list(run()))
        error = max(
            map(compute_relative_error, actual, (row.numpy() for row in expected), strict=True)
        )
        yield Comparison(
            f"{name} of tokens, DistilBERT, {count} texts",
            seconds,
            "Captum",
            peer_seconds,
            1,
            f"within {error:.0e} of Captum",
            error < 1e-3,
        )


def _compare_pipeline_methods():
    texts = _make_texts(2000, 30, 60)
    labels = [
        sum(int(word[1:]) < 1000 for word in text.split()) > len(text.split()) / 2 for text in texts
    ]
    model = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(texts, labels)
    frame, options = pd.DataFrame({"text": texts[:PIPELINE_ROWS]}), {"text": "text", "jobs": 1}
    scale = PIPELINE_ROWS / PEER_ROWS

    def run_lime_package():
        explain = LimeTextExplainer(random_state=0).explain_instance
        return [
            dict(explain(text, model.predict_proba, num_features=60).as_list())
            for text in texts[:PEER_ROWS]
        ]

    def order_weights(weights_by_row):
        pairs = zip(texts[:PEER_ROWS], weights_by_row, strict=False)
        return [[weights[word] for word in text.split()] for text, weights in pairs]

    xplain.compute_lime_weights(model, frame[:1], **options)  # imports
    result, seconds = measure_cpu_seconds(
        lambda: xplain.compute_lime_weights(model, frame, top=60, **options)
    )
    expected, peer_seconds = measure_cpu_seconds(run_lime_package)
    actual = order_weights(row.weights for row in result.rows)
    error = max(map(compute_relative_error, actual, order_weights(expected), strict=True))
    job = f"TF-IDF, {PIPELINE_ROWS} texts"
    yield Comparison(
        f"LIME of words, {job}",
        seconds,
        "lime",
        peer_seconds * scale,
        1,
        f"within {error:.1%} of lime",
        error < 0.1,
    )

    def compute_shap_values(rows, **settings):
        result = xplain.compute_shap_values(model, rows, unit="probability", **options, **settings)
        return [[token.value for token in row.tokens] for row in result.rows]

    explainer = shap.Explainer(
        lambda texts: model.predict_proba(texts)[:, 1], shap.maskers.Text(mask_token=" ")
    )
    explainer(texts[:1], silent=True)  # compilation
    reference = compute_shap_values(frame[:PEER_ROWS], precision=0.001, samples=50_000, seed=1)
    actual, seconds = measure_cpu_seconds(lambda: compute_shap_values(frame))
    explanation, peer_seconds = measure_cpu_seconds(
        lambda: explainer(texts[:PEER_ROWS], silent=True)
    )
    error, peer_error = (
        max(map(compute_relative_error, values, reference, strict=False))
        for values in (actual, explanation.values)
    )
    yield Comparison(
        f"SHAP of words, {job}",
        seconds,
        "shap",
        peer_seconds * scale,
        1,
        f"{error:.1%} from a long run; shap's partition values {peer_error:.1%}",
        error <= min(0.05, peer_error),
    )
