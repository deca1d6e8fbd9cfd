"""One case for each method and workflow. A new one needs only an entry in CASES."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import torch
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC
from torch import nn

import xplain_cli as xplain
from tests.helpers.images import make_noise_images, save_images


def make_table_inputs(directory, classifier=None):
    """Return a pipeline with the classes "no" and "yes", and its 60 rows with their labels."""
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(generator.normal(size=(60, 2)).round(2), columns=["income", "debt"])
    frame["home"] = generator.choice(["rent", "own", "other"], len(frame))
    labels = np.where(frame.income - frame.debt + (frame.home == "own") > 0, "yes", "no")
    if classifier is None:
        classifier = RandomForestClassifier(5, max_depth=3, n_jobs=1, random_state=0)
    encoder = make_column_transformer((OneHotEncoder(), ["home"]), remainder="passthrough")
    return make_pipeline(encoder, classifier).fit(frame, labels), frame.assign(label=labels)


def make_svm_inputs(directory):
    """xplain replaces the prediction functions of an SVC, which it must do on a copy."""
    return make_table_inputs(directory, SVC())


def make_comparison_inputs(directory):
    return make_table_inputs(directory, LogisticRegression())[0], *make_table_inputs(directory)


def make_text_inputs(directory):
    texts = ["good cheap meal", "bad cold meal", "good warm bread", "bad stale bread"] * 3
    model = make_pipeline(CountVectorizer(), LogisticRegression()).fit(texts, ["yes", "no"] * 6)
    return model, pd.DataFrame({"review": texts})


def make_text_network_inputs(directory):
    from tests.helpers.text_models import make_text_model  # importing transformers is slow

    for part in make_text_model():
        part.save_pretrained(directory / "transformer")
    texts = ["the view was fine", "awful", "not very fine", "the room was awful!"] * 3
    return directory / "transformer", pd.DataFrame({"review": texts})


def make_image_inputs(directory):
    """Return a network in training mode, which xplain must not change, and 20 labeled images."""
    torch.manual_seed(0)
    layers = [nn.Conv2d(3, 2, 3), nn.BatchNorm2d(2), nn.ReLU(), nn.Flatten(), nn.Linear(72, 2)]
    images = save_images(directory / "images", make_noise_images(20, 8, 8, 3), [0, 1] * 10)
    return nn.Sequential(*layers), images


def make_image_comparison_inputs(directory):
    new, images = make_image_inputs(directory)
    return nn.Sequential(nn.Flatten(), nn.Linear(192, 2)), new, images


def make_table_network_inputs(directory):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(2, 4), nn.Tanh(), nn.Linear(4, 2))
    return network, make_table_inputs(directory)[1][["income", "debt"]]


@dataclass(frozen=True)
class Case:
    function: Callable
    make_inputs: Callable
    """From a directory to the positional arguments."""
    options: dict = field(default_factory=dict)
    """Strings and numbers, which are also valid as flags."""
    is_row_wise: bool = False
    """Whether `rows` has one independent entry for each row."""
    has_background: bool = False
    """Whether DATA must also be passed as the background."""


_IMAGES = {"preprocess": "plain", "outputs": "logits"}
_SKIPPED_METHODS = "effects,counterfactual,surrogate,lime,prototypes,similar,describe,anchors"

CASES = {
    "anchors": Case(xplain.find_anchors, make_table_inputs, {}, True),
    "check": Case(xplain.check_model, make_table_inputs, {"max_share": 0.99}),
    "counterfactual": Case(xplain.find_counterfactuals, make_table_inputs, {}, True),
    "describe": Case(xplain.describe_model, make_table_inputs),
    "diff": Case(xplain.compare_models, make_comparison_inputs),
    "effects": Case(xplain.compute_effects, make_table_inputs, {"kind": "ice", "features": "debt"}),
    "evaluate": Case(xplain.evaluate_model, make_table_inputs, {"target": "label", "by": "home"}),
    "fairness": Case(
        xplain.measure_fairness,
        make_table_inputs,
        {"sensitive": "debt", "bins": "debt=0.21", "refused": "no", "target": "label"},
    ),
    "image_lime": Case(
        xplain.compute_lime_weights,
        make_image_inputs,
        _IMAGES | {"samples": 100, "segments": 4},
        True,
    ),
    "image_shap": Case(
        xplain.compute_shap_values, make_image_inputs, _IMAGES | {"samples": 16}, True
    ),
    "importance": Case(xplain.compute_importance, make_table_inputs, {"target": "label"}),
    "layers": Case(xplain.inspect_layers, make_image_inputs, _IMAGES),
    "lime": Case(xplain.compute_lime_weights, make_table_inputs, {"samples": 200}, True),
    "maximize": Case(xplain.maximize_activation, make_image_inputs, _IMAGES | {"steps": 3}),
    "monitor": Case(
        xplain.monitor_drift,
        make_table_inputs,
        {"target": "label", "period": "monday"},
        has_background=True,
    ),
    "probe": Case(xplain.probe_layers, make_image_inputs, _IMAGES | {"folds": 2}),
    "prototypes": Case(xplain.find_prototypes, make_table_inputs, {"count": 3, "criticisms": 1}),
    "reasons": Case(xplain.compute_reasons, make_table_inputs, {"refused": "no"}, True),
    "report": Case(
        xplain.build_report,
        make_table_inputs,
        {"refused": "no", "skip": _SKIPPED_METHODS, "no_plots": True},
    ),
    "saliency": Case(
        xplain.compute_saliency,
        make_image_inputs,
        _IMAGES | {"method": "smoothgrad", "samples": 3},
        True,
    ),
    "saliency-gradcam": Case(
        xplain.compute_saliency, make_image_inputs, _IMAGES | {"method": "gradcam"}, True
    ),
    "saliency-table": Case(
        xplain.compute_saliency, make_table_network_inputs, {"outputs": "logits"}, True
    ),
    "shap": Case(xplain.compute_shap_values, make_table_inputs, {}, True),
    "shap-svm": Case(xplain.compute_shap_values, make_svm_inputs, {}, True),
    "similar": Case(xplain.find_similar_rows, make_table_inputs, {}, True),
    "surrogate": Case(xplain.fit_surrogate, make_table_inputs, {"max_depth": 2}),
    "text_lime": Case(
        xplain.compute_lime_weights, make_text_inputs, {"text": "review", "samples": 100}, True
    ),
    "text_saliency": Case(xplain.compute_saliency, make_text_network_inputs, {}, True),
    "text_shap": Case(xplain.compute_shap_values, make_text_inputs, {"text": "review"}, True),
    "unstructured_diff": Case(
        xplain.compare_models, make_image_comparison_inputs, _IMAGES | {"movers": 1}
    ),
    "unstructured_report": Case(
        xplain.build_report,
        make_image_inputs,
        _IMAGES | {"skip": "shap,lime,layers", "no_plots": True},
    ),
}
"""By method name, with a suffix for a further case of one method."""
