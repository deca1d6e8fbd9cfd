"""In-memory modules and images through the Python API."""

import copy

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch import nn

import xplain_cli
from tests.helpers.frames import make_normal_frame
from tests.helpers.images import make_noise_images
from tests.methods.networks import architectures
from tests.methods.networks.architectures import make_linear_network
from xplain_cli.io.results.image_result import iter_entries

PIXELS = make_noise_images(3, 8, 8, 3)
FRAME = make_normal_frame(30)


def compute_maps(module, data, **options):
    result = xplain_cli.compute_saliency(module, data, preprocess="plain", **options)
    return np.stack([entry.values for entry in iter_entries(result)])


def get_torch_settings():
    return torch.get_num_threads(), torch.is_grad_enabled(), torch.get_rng_state().tolist()


@pytest.mark.parametrize(
    "images",
    [
        PIXELS,
        PIXELS / 255,
        PIXELS.astype(np.uint16) * 257,
        torch.tensor(PIXELS / 255, requires_grad=True).permute(0, 3, 1, 2),
        [Image.fromarray(image) for image in PIXELS],
    ],
    ids=["uint8", "float", "uint16", "channels-first tensor", "PIL"],
)
def test_in_memory_images_match_files(image_directory, images):
    module = architectures.Residual()
    expected = compute_maps(module, image_directory, method="integrated", steps=4)
    actual = compute_maps(module, images, method="integrated", steps=4)
    np.testing.assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize("channels", ["bgr", "grey"])
def test_float_images_are_resized_and_converted_like_8_bit_images(channels):
    module = nn.Sequential(nn.Flatten(), nn.Linear(16 if channels == "grey" else 48, 1))
    nn.init.ones_(module[1].weight)  # so that integrated gradients equal the inputs
    options = {"method": "integrated", "size": 4, "crop": 0.8, "channels": channels}
    expected = compute_maps(module, PIXELS, **options)
    actual = compute_maps(module, PIXELS / 255, **options)
    np.testing.assert_allclose(actual, expected, atol=1.5 / 255)


def test_labels_come_from_tuple_or_frame_of_paths(image_directory):
    module, options = architectures.Residual(), {"of": "loss", "outputs": "logits"}
    expected = compute_maps(module, image_directory, **options)
    frame = pd.DataFrame({"path": map(str, sorted(image_directory.glob("*/*"))), "y": range(3)})
    assert (compute_maps(module, (PIXELS, torch.arange(3)), **options) == expected).all()
    assert (compute_maps(module, frame, target="y", **options) == expected).all()


def test_background_may_be_in_memory():
    module = make_linear_network()
    result = xplain_cli.compute_shap_values(
        module, PIXELS[:1], background=PIXELS, preprocess="plain", method="deep"
    )
    assert (result.reference, result.background_rows) == ("background", 3)
    result = xplain_cli.compute_saliency(
        architectures.make_linear_layer(), FRAME[:1], background=FRAME, method="occlusion"
    )
    assert result.baseline == pytest.approx(FRAME.mean().to_dict())


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (PIXELS / 128 - 1, "before normalization"),
        (PIXELS.astype(np.int64), "before normalization"),
        (np.full((1, 8, 8, 3), np.nan), "before normalization"),
        (PIXELS[0], "one color image or several"),
        (np.zeros((2, 8, 8, 5)), r"got \(8, 8, 5\)"),
        (PIXELS[:0], "non-empty"),
        ((PIXELS, ["a"]), "3 images, but 1 labels"),
        ([PIXELS[0], PIXELS[1, :5]], r"data\[1\] is 5x8"),
    ],
)
def test_invalid_in_memory_images_are_rejected(images, message):
    with pytest.raises(xplain_cli.XplainError, match=message):
        compute_maps(architectures.Residual(), images)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_module_and_torch_settings_are_unchanged(dtype):
    module = architectures.Residual().to(dtype).train()
    state, settings = copy.deepcopy(module.state_dict()), get_torch_settings()
    layer_types = [type(layer) for layer in module.modules()]
    images = PIXELS.copy()
    images.flags.writeable = False

    xplain_cli.compute_saliency(module, images, preprocess="plain", jobs=2)
    xplain_cli.inspect_layers(module, images, preprocess="plain")
    xplain_cli.maximize_activation(module, images, preprocess="plain", layer="first", steps=2)

    assert get_torch_settings() == settings
    assert [type(layer) for layer in module.modules()] == layer_types
    assert all(layer.training and not layer._forward_hooks for layer in module.modules())
    assert all(p.requires_grad and p.grad is None for p in module.parameters())
    torch.testing.assert_close(module.state_dict(), state, rtol=0, atol=0, check_stride=True)


def test_factory_leaves_random_state_unchanged():
    weights, settings = architectures.Residual().state_dict(), get_torch_settings()
    compute_maps(weights, PIXELS, code=architectures.__file__, factory="Residual")
    assert get_torch_settings() == settings


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_gradients_are_independent_of_caller_autograd_mode(mode):
    module = nn.Sequential(architectures.Residual(), nn.Linear(3, 1), nn.Sigmoid())
    expected = compute_maps(module, PIXELS, of="probability")
    with mode():
        actual = compute_maps(module, PIXELS, of="probability")
        assert not torch.is_grad_enabled()
    np.testing.assert_array_equal(actual, expected)
