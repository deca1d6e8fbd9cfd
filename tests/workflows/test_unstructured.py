"""`diff`, `check` and `report` on classifiers of images and of text."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from torch import nn

from tests.helpers.images import make_noise_images, save_images

IMAGE_OPTIONS = ("--preprocess", "plain", "--channels", "grey", "--outputs", "logits")
PIXELS = make_noise_images(70, 5, 5)
LABELS = np.arange(70) // 35
WORDS = ["good", "fine", "bad", "dull", "film", "plot"]


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    """A directory, and two linear networks: each path, weights (5 × 5) and log-odds."""
    directory, networks = tmp_path_factory.mktemp("unstructured"), []
    for seed in range(2):
        weights = np.random.default_rng(seed).normal(size=(5, 5)).astype(np.float32)
        network = nn.Sequential(nn.Flatten(), nn.Linear(25, 1))
        network[1].weight.data = torch.tensor(weights.reshape(1, 25))
        network[1].bias.data.fill_(-weights.sum() / 2)
        torch.save(network, path := directory / f"network{seed}.pt")
        networks.append((path, weights, ((PIXELS / 255 - 0.5) * weights).sum(axis=(1, 2))))
    return save_images(directory / "images", PIXELS, LABELS), *networks


@pytest.fixture(scope="module")
def texts():
    """A table, and two pipelines that were fitted to different rows of it."""
    generator = np.random.default_rng(0)
    reviews = [" ".join(generator.choice(WORDS, 4)) for _ in range(80)]
    labels = ["yes" if "good" in review else "no" for review in reviews]
    pipelines = [
        make_pipeline(CountVectorizer(), LogisticRegression()).fit(reviews[:n], labels[:n])
        for n in (80, 8)
    ]
    return pd.DataFrame({"review": reviews, "label": labels}), *pipelines


def run_check(xplain, *arguments):
    outcome = xplain.run_command("check", *arguments, "--no-plots")
    assert outcome.exit_code in (0, 1), outcome.output
    checks = json.loads((xplain.out / "check.json").read_bytes())["checks"]
    assert outcome.exit_code == (not all(check["passed"] for check in checks))
    return {check["name"]: check for check in checks}


def test_image_diff_has_flips_accuracy_and_each_regions_effect(xplain, images):
    directory, (old_path, old_weights, old_logits), (new_path, new_weights, new_logits) = images
    result = xplain(
        "diff", old_path, new_path, directory, *IMAGE_OPTIONS, "--movers", 2, plots=True
    )
    assert result["flip_rate"] == pytest.approx(np.mean((old_logits > 0) != (new_logits > 0)))
    assert result["accuracy"]["new"] == pytest.approx(np.mean((new_logits > 0) == LABELS))
    row = np.abs(1 / (1 + np.exp(-old_logits)) - 1 / (1 + np.exp(-new_logits))).argmax()
    mover = result["movers"][0]
    assert mover["id"] == f"{LABELS[row]}/{row:04}.png"
    for side, weights in (("old", old_weights), ("new", new_weights)):
        actual = [effect[side] for effect in mover["effects"]]
        np.testing.assert_allclose(actual, (PIXELS[row] / 255 * weights).ravel(), atol=1e-4)
    assert (xplain.out / "diff-movers.png").is_file()


def test_image_baseline_is_the_fill(xplain, images):
    directory, (old_path, *_), (new_path, weights, _) = images
    options = "--image-baseline", "white", "--rows", 0
    (mover,) = xplain("diff", old_path, new_path, directory, *IMAGE_OPTIONS, *options)["movers"]
    expected = ((PIXELS[0] / 255 - 1) * weights).ravel()
    np.testing.assert_allclose([effect["new"] for effect in mover["effects"]], expected, atol=1e-4)


def test_saved_image_results_are_operands(xplain, images, tmp_path):
    directory, (old_path, old_weights, old_logits), (new_path, new_weights, new_logits) = images
    for name, path in (("old", old_path), ("new", new_path)):
        xplain("saliency", path, directory, *IMAGE_OPTIONS, "--faithfulness", 0)
        xplain.out.rename(tmp_path / name)
    old, new = tmp_path / "old" / "saliency.json", tmp_path / "new" / "saliency.json"
    expected = pytest.approx(np.mean((old_logits > 0) != (new_logits > 0)))
    result = xplain("diff", old, new)
    correlation = np.corrcoef(old_weights.ravel(), new_weights.ravel())[0, 1]
    assert result["flip_rate"] == expected
    assert result["movers"][0]["similarity"] == pytest.approx(correlation, abs=1e-5)
    assert xplain("diff", old, new_path, directory, *IMAGE_OPTIONS)["flip_rate"] == expected
    options = *IMAGE_OPTIONS, "--baseline", old, "--max-flip-rate", 0.01
    assert run_check(xplain, new_path, directory, *options)["baseline-flips"]["value"] == expected


def test_image_check_takes_a_table_of_paths(xplain, images):
    directory, (old_path, old_weights, old_logits), (new_path, new_weights, new_logits) = images
    table = pd.DataFrame({"file": sorted(directory.rglob("*.png")), "label": LABELS})
    rules = "--min-score", "roc_auc=0.99", "--max-score-drop", "roc_auc=1"
    rules += "--baseline", old_path, "--min-map-similarity", 0.9
    checks = run_check(xplain, new_path, table, *IMAGE_OPTIONS, "--target", "label", *rules)
    old_auc, new_auc = roc_auc_score(LABELS, old_logits), roc_auc_score(LABELS, new_logits)
    assert checks["min-score:roc_auc"]["value"] == pytest.approx(new_auc)
    assert checks["min-score:roc_auc"]["features"] == []
    assert checks["score-drop:roc_auc"]["value"] == pytest.approx(old_auc - new_auc)
    compared = PIXELS[np.linspace(0, 69, 32).astype(int)]
    expected = np.mean(
        [np.corrcoef((p * old_weights).ravel(), (p * new_weights).ravel())[0, 1] for p in compared]
    )
    assert checks["map-similarity"]["value"] == pytest.approx(expected, abs=1e-4)
    assert not checks["map-similarity"]["passed"]


def test_inapplicable_rules_are_refused_by_name(xplain, images, texts):
    rules = "--max-share", 0.5, "--max-slice-loss-ratio", 2, "--min-score", "accuracy=0"
    for arguments in ((images[1][0], images[0], *IMAGE_OPTIONS), (texts[1], texts[0])):
        error = xplain.get_error("check", *arguments, *rules)
        assert "--max-slice-loss-ratio, --max-share do not apply" in error
    error = xplain.get_error("check", images[1][0], images[0] / "0", *IMAGE_OPTIONS, *rules[4:])
    assert "subdirectory for each class" in error


def test_text_diff_has_each_words_effect(xplain, texts):
    table, old, new = texts
    result = xplain("diff", old, new, table, "--target", "label")
    flips = old.predict(table.review) != new.predict(table.review)
    assert result["flip_rate"] == pytest.approx(flips.mean()) and flips.any()
    mover = result["movers"][0]
    assert mover["text"] == table.review[mover["id"]]
    coefficients = dict(zip(old[0].get_feature_names_out(), old[1].coef_[0], strict=True))
    expected = {
        word: mover["text"].count(word) * coefficients[word] for word in mover["text"].split()
    }
    assert {effect["feature"]: effect["old"] for effect in mover["effects"]} == pytest.approx(
        expected
    )


def test_text_check_has_scores_and_similarity(xplain, texts):
    table, old, new = texts
    rules = "--target", "label", "--min-score", "accuracy=0.99", "--min-map-similarity", 0.99
    checks = run_check(xplain, new, table, "--baseline", old, *rules)
    assert checks["min-score:accuracy"]["value"] == pytest.approx(
        new.score(table.review, table.label)
    )
    assert not checks["map-similarity"]["passed"]
    checks = run_check(xplain, old, table, "--baseline", old, *rules)
    assert checks["map-similarity"]["value"] == pytest.approx(1)


def test_image_report_explains_the_most_confident_mistake_first(xplain, images):
    directory, (path, _, logits), _ = images
    result = xplain("report", path, directory, *IMAGE_OPTIONS, "--skip", "shap")
    is_wrong = (logits > 0) != LABELS
    row = (np.abs(logits) * is_wrong).argmax()
    assert result["accuracy"]["value"] == pytest.approx(1 - is_wrong.mean())
    statuses = {run["method"]: run["status"] for run in result["methods"]}
    assert statuses == {"saliency": "done", "shap": "not_run", "lime": "done", "layers": "done"}
    first_row = json.loads((xplain.out / "saliency.json").read_bytes())["rows"][0]
    assert first_row["id"] == result["featured_rows"][0]["id"] == f"{LABELS[row]}/{row:04}.png"
    assert "--refused does not apply" in xplain.get_error(
        "report", path, directory, *IMAGE_OPTIONS, "--refused", 1
    )


def test_image_report_gives_no_verdict_on_two_maps(xplain, images):
    directory, (path, *_), _ = images
    flags = ["--sample", 2, "--skip", "shap,lime,layers"]
    (trust,) = xplain("report", path, directory, *IMAGE_OPTIONS, *flags)["trust"]
    assert trust["verdict"] == "caution" and "too few maps" in str(trust)


def test_text_report_names_words_and_escapes_ids(xplain, texts):
    table, model, _ = texts
    table = table[:5].assign(key=[f"<b>{index}</b>" for index in range(5)])
    result = xplain("report", model, table, "--text", "review", "--id", "key", "--skip", "lime")
    assert "matter most are 'good'" in result["findings"][-1]["text"]
    page = (xplain.out / "report.html").read_text()
    assert "&lt;b&gt;0" in page and "<b>" not in page
