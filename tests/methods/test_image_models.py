"""Occlusion, LIME and partition SHAP on models that are not PyTorch's."""

import itertools
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lime.lime_image import LimeImageExplainer
from sklearn.linear_model import LogisticRegression

from tests.helpers.images import (
    PLAIN_PREPROCESSING,
    WeightedSum,
    load_maps,
    make_noise_images,
    save_images,
)
from tests.helpers.workspace import ROOT
from xplain_cli.methods.lime.image.design import sample_segment_masks
from xplain_cli.models.networks.output_spec import NetworkOutputSpec
from xplain_cli.models.networks.quantity import ExplainedQuantity

PIXELS = make_noise_images(2, 12, 12, 3)
WEIGHTS = np.random.default_rng(1).normal(size=(12, 12, 3))
PIXEL_TERMS = (PIXELS / 255 * WEIGHTS).sum(axis=-1)


class Saturating(WeightedSum):
    def predict(self, images):
        probability = 1 / (1 + np.exp(-super().predict(images) / 6))
        return np.column_stack([1 - probability, probability])


@pytest.fixture
def image_directory(tmp_path):
    return save_images(tmp_path / "images", PIXELS)


def test_occluding_single_pixels_gives_a_linear_models_terms(xplain, image_directory):
    result = xplain(
        "saliency",
        WeightedSum(WEIGHTS),
        image_directory,
        *PLAIN_PREPROCESSING,
        "--window",
        1,
        plots=True,
    )
    np.testing.assert_allclose(load_maps(xplain, result)[..., 0], PIXEL_TERMS, atol=1e-5)
    assert result["method"] == "occlusion"
    peak = np.unravel_index(np.abs(PIXEL_TERMS[0]).argmax(), (12, 12))
    assert result["rows"][0]["peak"] == list(peak)
    assert (xplain.out / "saliency.png").exists()


def test_layout_option_selects_channels_first(xplain, image_directory):
    model, layout = WeightedSum(WEIGHTS.transpose(2, 0, 1)), ["--layout", "channels-first"]
    assert "--layout" in xplain.get_error("saliency", model, image_directory, *PLAIN_PREPROCESSING)
    result = xplain(
        "saliency", model, image_directory, *PLAIN_PREPROCESSING, *layout, "--window", 1
    )
    np.testing.assert_allclose(load_maps(xplain, result)[..., 0], PIXEL_TERMS, atol=1e-5)


def test_partition_shap_gives_a_linear_models_terms(xplain, image_directory):
    corner = save_images(image_directory / "corner", PIXELS[:1, :3, :5])
    result = xplain("shap", WeightedSum(WEIGHTS[:3, :5]), corner, *PLAIN_PREPROCESSING)
    np.testing.assert_allclose(
        load_maps(xplain, result)[0, ..., 0], PIXEL_TERMS[0, :3, :5], atol=1e-4
    )


def test_partition_shap_is_complete_with_few_samples(xplain, image_directory):
    result = xplain(
        "shap",
        Saturating(WEIGHTS),
        image_directory,
        *PLAIN_PREPROCESSING,
        "--samples",
        30,
        plots=True,
    )
    probabilities = Saturating(WEIGHTS).predict(PIXELS / 255)[:, 1]
    assert result["explains"] == {"unit": "probability", "class": 1}
    assert load_maps(xplain, result).sum(axis=(1, 2, 3)) == pytest.approx(
        probabilities - 0.5, abs=1e-5
    )


def test_lime_weighs_each_superpixel_by_its_terms(xplain, image_directory):
    result = xplain(
        "lime", WeightedSum(WEIGHTS), image_directory, *PLAIN_PREPROCESSING, "--top", 3, plots=True
    )
    segments = np.load(xplain.out / result["segments"]["file"])[0]
    assert segments.max() >= 20
    exact = np.bincount(segments.ravel(), PIXEL_TERMS[0].ravel())
    np.testing.assert_allclose(load_maps(xplain, result)[0, ..., 0], exact[segments], atol=0.01)
    assert list(result["rows"][0]["weights"]) == [str(k) for k in np.argsort(-abs(exact))[:3]]


def test_lime_agrees_with_the_package_on_the_same_superpixels(xplain, image_directory):
    model, flags = Saturating(WEIGHTS), [*PLAIN_PREPROCESSING, "--rows", 0, "--segments", 9]
    actual = load_maps(xplain, xplain("lime", model, image_directory, *flags))[0, ..., 0]
    segments = np.load(xplain.out / "lime-segments.npy")[0]
    explanation = LimeImageExplainer(random_state=0).explain_instance(
        PIXELS[0] / 255,
        model.predict,
        hide_color=0,
        num_samples=8000,
        segmentation_fn=lambda _: segments,
    )
    expected = np.array([weight for _, weight in sorted(explanation.local_exp[1])])[segments]
    assert np.abs(actual - expected).max() < 0.05 * np.abs(expected).max()
    by_package = load_maps(
        xplain, xplain("lime", model, image_directory, *flags, "--engine", "lime")
    )
    np.testing.assert_allclose(by_package[0, ..., 0], actual, atol=0.03 * np.abs(actual).max())


@given(st.integers(3, 60), st.integers(0, 99))
def test_segment_masks_are_balanced_for_every_triple(segments, seed):
    masks = sample_segment_masks(640, segments, seed)
    assert masks[0].all()
    for triple in itertools.islice(
        itertools.combinations(range(segments), 3), 0, None, segments**2 // 4
    ):
        assert np.bincount(masks[1:, triple] @ [1, 2, 4]).tolist() == [80] * 8


def test_scikit_learn_model_of_flattened_pixels_keeps_its_classes(xplain, image_directory):
    model = LogisticRegression().fit(PIXELS.reshape(2, -1) / 255, ["ham", "spam"])
    rows = xplain("lime", model, image_directory, *PLAIN_PREPROCESSING, "--class", "ham")["rows"]
    assert [(r["class"], r["decision"]) for r in rows] == [("ham", "ham"), ("ham", "spam")]
    probabilities = model.predict_proba(PIXELS.reshape(2, -1) / 255)[:, 0]
    assert [r["prediction"] for r in rows] == pytest.approx(probabilities, abs=1e-5)


def test_options_of_another_kind_of_data_are_refused(xplain, image_directory, samples):
    model = WeightedSum(WEIGHTS)
    assert "--interactions" in xplain.get_error(
        "shap", model, image_directory, *PLAIN_PREPROCESSING, "--interactions"
    )
    assert "--method does not" in xplain.get_error("shap", *samples["diabetes"], "--method", "deep")
    assert "PyTorch" in xplain.get_error(
        "saliency", model, image_directory, *PLAIN_PREPROCESSING, "--method", "gradient"
    )


@pytest.mark.parametrize("command", ["saliency", "layers", "probe", "maximize", "shap", "lime"])
def test_missing_torch_error_has_install_instructions(xplain, monkeypatch, command):
    monkeypatch.setitem(sys.modules, "torch", None)
    arguments = (
        ROOT / "sample_models" / "digits.pt",
        ROOT / "sample_data" / "digits",
        *PLAIN_PREPROCESSING,
    )
    assert "pip install 'xplain-cli[torch]'" in xplain.get_error(command, *arguments)


def test_memory_is_independent_of_image_count(xplain, tmp_path):
    image_directory = save_images(tmp_path / "many", np.zeros((160, 256, 256), dtype=np.uint8))

    def measure_peak_memory(count):
        flags = ["--channels", "grey", "--window", 256, "--sample", count, "--jobs", 1]
        tracemalloc.start()
        xplain("saliency", WeightedSum(1.0), image_directory, *PLAIN_PREPROCESSING, *flags)
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    small_peak = measure_peak_memory(10)
    assert measure_peak_memory(160) - small_peak < 0.1 * 160 * 256 * 256 * 4


@given(
    st.sampled_from(["logits", "probabilities", "log-probabilities"]),
    st.sampled_from(["score", "probability", "loss"]),
    st.sampled_from([1, 3]),
    st.integers(0, 99),
)
def test_output_gradients_match_finite_differences(kind, of, width, seed):
    rng = np.random.default_rng(seed)
    width = 3 if kind == "log-probabilities" else width
    quantity = ExplainedQuantity(
        NetworkOutputSpec.from_kind(kind, width, tuple(range(max(width, 2)))), of
    )
    raw, targets = rng.uniform(0.1, 0.9, (4, width)), rng.integers(2, size=4)
    steps = 1e-6 * np.eye(width)
    differences = [
        quantity.compute_values(raw + h, targets) - quantity.compute_values(raw - h, targets)
        for h in steps
    ]
    np.testing.assert_allclose(
        quantity.compute_output_gradients(raw, targets), np.transpose(differences) / 2e-6, atol=1e-6
    )
