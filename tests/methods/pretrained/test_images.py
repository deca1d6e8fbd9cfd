"""Tiny transformers and timm image models, saved as their libraries save them."""

import json
import shutil
from functools import partial

import huggingface_hub
import numpy as np
import pandas as pd
import pytest
import timm
import torch
import transformers
from captum.attr import LayerGradCam
from PIL import Image
from timm.models._hub import save_for_hf

import xplain_cli
from tests.helpers.images import load_maps, make_noise_images, save_images
from xplain_cli.io.models import extras

LABELS = ["tabby, tabby cat", "espresso", "crane", "crane"]
LABEL_SETTINGS = {"id2label": dict(enumerate(LABELS))}
VIT_SETTINGS = {"image_size": 16, "patch_size": 4, "hidden_size": 8, "intermediate_size": 16}
VIT_SETTINGS |= {"num_hidden_layers": 2, "num_attention_heads": 2, "initializer_range": 0.5}


def save_transformers_model(directory, model, processor):
    model.eval().save_pretrained(directory)
    processor.save_pretrained(directory)
    return directory, model, lambda image: processor(image, return_tensors="pt").pixel_values


def save_timm_model(directory, name, size, **settings):
    overlay = {"input_size": (3, size, size), "crop_pct": 0.95}
    model = timm.create_model(name, num_classes=4, pretrained_cfg_overlay=overlay, **settings)
    save_for_hf(model.eval(), directory, {"label_names": LABELS}, safe_serialization=True)
    transform = timm.data.create_transform(**timm.data.resolve_data_config(model=model))
    return directory, model, lambda image: transform(image)[None]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """By name: the directory, the module, and the library's own preprocessing."""
    torch.manual_seed(0)
    directory = tmp_path_factory.mktemp("models")
    resnet_config = transformers.ResNetConfig(
        embedding_size=4, hidden_sizes=[4, 8], depths=[1, 1], layer_type="basic", **LABEL_SETTINGS
    )
    vit_processor = transformers.ViTImageProcessor(size={"height": 16, "width": 16})
    return {
        "resnet": save_transformers_model(
            directory / "resnet",
            transformers.ResNetForImageClassification(resnet_config),
            transformers.ConvNextImageProcessor(
                size={"shortest_edge": 32}, image_mean=[0.4, 0.5, 0.6], image_std=[0.2, 0.3, 0.25]
            ),
        ),
        "vit": save_transformers_model(
            directory / "vit",
            transformers.ViTForImageClassification(
                transformers.ViTConfig(**VIT_SETTINGS, **LABEL_SETTINGS)
            ),
            vit_processor,
        ),
        "encoder": save_transformers_model(
            directory / "encoder",
            transformers.ViTModel(transformers.ViTConfig(**VIT_SETTINGS)),
            vit_processor,
        ),
        "timm_resnet": save_timm_model(directory / "timm_resnet", "test_resnet", 64),
        "timm_vit": save_timm_model(directory / "timm_vit", "test_vit", 32, img_size=32, depth=2),
    }


@pytest.fixture(scope="module")
def photographs(tmp_path_factory):
    images = [*make_noise_images(2, 75, 98, 3), *make_noise_images(1, 91, 70, 3)]
    return save_images(tmp_path_factory.mktemp("photographs"), images)


def read_inputs(photographs, transform):
    return torch.cat([transform(Image.open(path)) for path in sorted(photographs.iterdir())])


def compute_logits(model, inputs):
    outputs = model(inputs)
    return getattr(outputs, "logits", outputs)


@pytest.mark.parametrize("name", ["resnet", "vit", "timm_resnet"])
def test_inputs_labels_and_probabilities_are_the_librarys(models, photographs, name):
    directory, model, transform = models[name]
    inputs = read_inputs(photographs, transform)
    result = xplain_cli.compute_saliency(directory, photographs, class_="tabby", faithfulness=0)
    actual = np.stack([result.plot_data.get_image(index) for index in range(3)])
    np.testing.assert_array_equal(actual, inputs.permute(0, 2, 3, 1))
    expected = compute_logits(model, inputs).softmax(1)[:, 0].tolist()
    assert [row.probability for row in result.rows] == pytest.approx(expected, abs=1e-5)
    assert result.explains.class_ == "tabby, tabby cat"
    assert result.method == ("relevance" if "vit" in name else "gradient")


def test_table_of_paths_needs_no_option_and_records_the_preprocessing(xplain, models, photographs):
    table = pd.DataFrame({"file": sorted(photographs.iterdir())})
    preprocessing = xplain("saliency", models["resnet"][0], table)["preprocessing"]
    assert (preprocessing["resize"], preprocessing["crop"]) == ("model", 0.875)
    assert (preprocessing["mean"], preprocessing["std"]) == ([0.4, 0.5, 0.6], [0.2, 0.3, 0.25])
    assert "takes images" in xplain.get_error("importance", models["resnet"][0], table)


def test_options_override_the_models_preprocessing(xplain, models, photographs):
    arguments = models["resnet"][0], photographs
    preprocessing = xplain("saliency", *arguments, "--size", 40)["preprocessing"]
    assert (preprocessing["height"], preprocessing["resize"]) == (40, "crop")
    assert preprocessing["mean"] == [0.4, 0.5, 0.6]
    assert "model's own" in xplain.get_error("saliency", *arguments, "--preprocess", "imagenet")
    assert "--mean" in xplain.get_error("saliency", *arguments, "--scale", 255)


@pytest.mark.parametrize(
    ("name", "layer"), [("resnet", "resnet.encoder.stages.1"), ("timm_resnet", "layer4")]
)
def test_gradcam_equals_captum_at_the_last_stage(xplain, models, photographs, name, layer):
    directory, model, transform = models[name]
    result = xplain("saliency", directory, photographs, "--method", "gradcam", "--class", 1)
    assert result["layers"] == [layer]
    inputs = read_inputs(photographs, transform)
    explainer = LayerGradCam(partial(compute_logits, model), model.get_submodule(layer))
    coarse = explainer.attribute(inputs, target=1, relu_attributions=True).detach()
    expected = torch.nn.functional.interpolate(coarse, inputs.shape[2:], mode="bilinear")
    np.testing.assert_allclose(load_maps(xplain, result)[..., 0], expected[:, 0], atol=1e-6)


def test_gradcam_of_a_vit_uses_the_patches_before_the_last_attention(xplain, models, photographs):
    arguments = models["timm_vit"][0], photographs, "--method", "gradcam"
    result = xplain("saliency", *arguments)
    assert result["layers"] == ["blocks.1.norm1"] and load_maps(xplain, result).any()
    assert "does not depend" in xplain.get_error("saliency", *arguments, "--layer", "norm")


@pytest.mark.parametrize("name", ["vit", "timm_vit"])
def test_relevance_is_activation_times_gradient_under_constant_attention(models, photographs, name):
    """The oracle is a central difference, which needs no overridden gradient."""
    directory, model, transform = models[name]
    result = xplain_cli.compute_saliency(directory, photographs, rows=[0], class_=1, faithfulness=0)
    (layer,) = result.layers
    inputs = read_inputs(photographs, transform)[:1]

    def scale_patches(factor, module, arguments, output):
        return torch.cat([output[:, :1], factor * output[:, 1:]], dim=1)

    def predict_scaled(factor, mode):
        hook = model.get_submodule(layer).register_forward_hook(partial(scale_patches, factor))
        with hook, mode, torch.no_grad():
            return compute_logits(model, inputs)[0, 1].item()

    factors = _ConstantFactors()
    predict_scaled(1, factors)
    expected = predict_scaled(1.5, factors.replay()) - predict_scaled(0.5, factors.replay())
    patch_area = (4 if name == "vit" else 16) ** 2
    assert result.values.sum() / patch_area == pytest.approx(expected, rel=2e-3, abs=1e-6)
    assert abs(expected) > 1e-4


class _ConstantFactors(torch.overrides.TorchFunctionMode):
    """Records the queries, keys, variances and gates of one pass, and reuses them in later ones."""

    def __init__(self):
        super().__init__()
        self.recorded, self.remaining = [], None

    def replay(self):
        self.remaining = iter(self.recorded)
        return self

    def get_constant(self, value):
        if self.remaining is not None:
            return next(self.remaining)
        self.recorded.append(value)
        return value

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, getattr(func, "__name__", "")
        if name == "scaled_dot_product_attention":
            return func(*self.get_constant(args[:2]), *args[2:], **kwargs)
        if name == "gelu":
            return args[0] * self.get_constant(torch.special.ndtr(args[0]))
        if name == "layer_norm":
            centered = args[0] - args[0].mean(-1, keepdim=True)
            variance = self.get_constant(centered.square().mean(-1, keepdim=True))
            return centered / (variance + kwargs["eps"]).sqrt() * kwargs["weight"] + kwargs["bias"]
        return func(*args, **kwargs)


def test_feature_maps_of_a_vit_block_lie_on_the_patch_grid(models, photographs):
    directory, model, transform = models["timm_vit"]
    result = xplain_cli.inspect_layers(directory, photographs, layer="blocks.1", rows=[0])
    inputs = read_inputs(photographs, transform)[:1]
    expected = model.forward_intermediates(inputs, [1], intermediates_only=True)[0][0].detach()
    filters = result.feature_maps[0].filters
    np.testing.assert_allclose(result.plot_data.arrays["maps-0"], expected[filters], atol=1e-5)


def test_encoder_has_layers_and_no_prediction(xplain, models, photographs):
    assert xplain("layers", models["encoder"][0], photographs)["maps"]
    assert "classification head" in xplain.get_error("saliency", models["encoder"][0], photographs)


def test_pipeline_and_tuple_equal_the_directory(models, photographs):
    directory, model, _ = models["vit"]
    processor = transformers.AutoImageProcessor.from_pretrained(directory)
    pipeline = transformers.pipeline("image-classification", model, image_processor=processor)
    expected = xplain_cli.compute_saliency(directory, photographs)
    for source in (pipeline, (model, processor)):
        np.testing.assert_allclose(
            xplain_cli.compute_saliency(source, photographs).values, expected.values, atol=1e-6
        )
    assert all(parameter.requires_grad for parameter in model.parameters())


def test_hub_name_is_downloaded_without_code(xplain, models, photographs, monkeypatch):
    requests = []

    def download_snapshot(repository_id, revision, allow_patterns, **settings):
        requests.append((repository_id, revision, "*.py" in allow_patterns))
        return str(models["resnet"][0])

    monkeypatch.setattr("huggingface_hub.snapshot_download", download_snapshot)
    expected = xplain("saliency", models["resnet"][0], photographs)
    assert requests == []
    actual = xplain("saliency", "hf://owner/name@v2", photographs)
    assert requests == [("owner/name", "v2", False)]
    assert (actual["rows"], actual["run"]["sha256"]) == (
        expected["rows"],
        expected["run"]["sha256"],
    )


def test_repository_code_runs_only_with_trust(xplain, models, photographs, tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path))
    monkeypatch.syspath_prepend(tmp_path)
    directory, marker = shutil.copytree(models["vit"][0], tmp_path / "custom"), tmp_path / "marker"
    (directory / "custom.py").write_text(
        f"from transformers import ViTForImageClassification\nopen({str(marker)!r}, 'w').close()\n"
        "class Custom(ViTForImageClassification): pass\n"
    )
    config = json.loads((directory / "config.json").read_text())
    config["auto_map"] = {"AutoModelForImageClassification": "custom.Custom"}
    (directory / "config.json").write_text(json.dumps(config))
    assert "--trust" in xplain.get_error("saliency", directory, photographs)
    assert not marker.exists()
    assert xplain("saliency", directory, photographs, "--trust")["rows"] and marker.exists()


def test_missing_weights_and_libraries_are_named(
    xplain, models, photographs, tmp_path, monkeypatch
):
    directory = shutil.copytree(models["vit"][0], tmp_path / "untrained")
    shutil.copy(models["encoder"][0] / "model.safetensors", directory)
    assert "'classifier.bias'" in xplain.get_error("saliency", directory, photographs)
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    error = xplain.get_error("saliency", models["timm_vit"][0], photographs)
    assert "pip install 'xplain-cli[timm]'" in error


def test_timm_classifier_of_another_size_is_refused(xplain, models, photographs, tmp_path):
    """timm would replace the saved classifier with a random one."""
    directory = shutil.copytree(models["timm_vit"][0], tmp_path / "resized")
    config = json.loads((directory / "config.json").read_text())
    config["model_args"] = {"img_size": 32, "depth": 2, "num_classes": 3}
    (directory / "config.json").write_text(json.dumps(config))
    assert "weights for 4 classes" in xplain.get_error("saliency", directory, photographs)


def test_directory_is_loaded_offline_and_without_hub_kernels(xplain, tmp_path, monkeypatch):
    offline_states = []

    def record_lookup(api, repository_id):
        offline_states.append(huggingface_hub.is_offline_mode())
        raise ConnectionError(repository_id)

    monkeypatch.setattr(huggingface_hub.HfApi, "repo_exists", record_lookup)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    (path := tmp_path / "model" / "config.json").parent.mkdir()
    path.write_text(json.dumps({"model_type": "dpt", "backbone": "owner/backbone"}))
    assert "owner/backbone" in xplain.get_error("describe", path.parent)
    assert offline_states == [True] and not huggingface_hub.is_offline_mode()
    path.write_text(json.dumps({"model_type": "dpt", "attn_implementation": "flash_attention_2"}))
    assert "--trust" in xplain.get_error("describe", path.parent)


def test_describe_lists_the_architecture_and_the_labels(xplain, models):
    directory, model, _ = models["vit"]
    result = xplain("describe", directory)
    assert (result["model"], result["input_kind"]) == ("ViTForImageClassification", "image")
    assert result["classes"] == ["tabby, tabby cat", "espresso", "crane (2)", "crane (3)"]
    counts = {step["name"]: step["settings"]["parameters"] for step in result["steps"]}
    assert (counts[None], counts["classifier"]) == (model.num_parameters(), 8 * 4 + 4)
    assert not result["notes"]


def test_factory_takes_the_safetensors_file_of_a_vit(xplain, models, photographs, tmp_path):
    """transformers saves a ViT under other keys than its module has."""
    directory, code = models["vit"][0], tmp_path / "factory.py"
    code.write_text(
        "from transformers import ViTConfig, ViTForImageClassification\n"
        "def build():\n"
        f"    return ViTForImageClassification(ViTConfig.from_pretrained({str(directory)!r}))\n"
    )
    arguments = directory / "model.safetensors", photographs
    assert "Give its directory" in xplain.get_error("saliency", *arguments)
    options = "--size", 16, "--preprocess", "plain", "--mean", 0.5, "--std", 0.5
    actual = xplain("saliency", *arguments, *options, "--code", code, "--factory", "build")
    expected = xplain("saliency", directory, photographs, *options)
    assert [row["prediction"] for row in actual["rows"]] == pytest.approx(
        [row["prediction"] for row in expected["rows"]]
    )
