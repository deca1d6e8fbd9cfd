"""Attributions of networks, against closed forms, autograd and Captum."""

import numpy as np
import pytest
import torch
from captum import attr
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from tests.helpers.images import PLAIN_PREPROCESSING, load_maps, make_noise_images, save_images
from tests.methods.networks import architectures
from tests.methods.networks.architectures import CODE, make_linear_network
from xplain_cli.models.networks.network import Network
from xplain_cli.models.networks.optimization import optimize_network


def to_channels_last(tensor):
    return tensor.detach().permute(0, 2, 3, 1).numpy()


def make_cnn():
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.AvgPool2d(2), nn.Flatten()
    return nn.Sequential(*layers, nn.Linear(36, 5), nn.Tanh(), nn.Linear(5, 3)).eval()


@pytest.mark.parametrize("method", ["gradient", "smoothgrad", "integrated", "occlusion"])
def test_linear_networks_saliency_has_its_closed_form(
    xplain, save_network, image_directory, image_tensor, method
):
    network = make_linear_network()
    weights = network[1].weight[2].reshape(1, 3, 8, 8).expand_as(image_tensor)
    terms = weights * (image_tensor.flip(1) - 0.5) / 0.25
    expected = {"integrated": terms, "occlusion": terms.sum(1, keepdim=True)}.get(method, weights)
    flags = ["--channels", "bgr", "--mean", 0.5, "--std", 0.25, "--window", 1, "--class", 2]
    result = xplain(
        "saliency",
        save_network(network),
        image_directory,
        *PLAIN_PREPROCESSING,
        *flags,
        "--method",
        method,
    )
    np.testing.assert_allclose(load_maps(xplain, result), to_channels_last(expected), atol=1e-5)


@pytest.mark.parametrize("method", ["gradient", "deep"])
def test_linear_networks_shap_values_have_their_closed_form(
    xplain, save_network, image_directory, image_tensor, method
):
    network = make_linear_network()
    flags = [
        *PLAIN_PREPROCESSING,
        "--method",
        method,
        "--class",
        1,
        "--background",
        image_directory,
    ]
    expected = network[1].weight[1].reshape(1, 3, 8, 8) * (image_tensor - image_tensor.mean(0))
    result = xplain(
        "shap", save_network(network), image_directory, *flags, "--rows", "0,1", plots=True
    )
    np.testing.assert_allclose(load_maps(xplain, result), to_channels_last(expected[:2]), atol=1e-5)
    assert "not both" in xplain.get_error(
        "shap", save_network(network), image_directory, *flags, "--baseline", "blur"
    )


@pytest.mark.parametrize("of", ["score", "probability", "loss"])
def test_gradients_match_autograd(xplain, save_network, image_directory, image_tensor, of):
    network = architectures.Residual()
    flags = [*PLAIN_PREPROCESSING, *CODE, "--outputs", "logits", "--of", of]
    result = xplain("saliency", save_network(network), image_directory, *flags)
    logits = network.eval()(image_tensor.requires_grad_())
    quantities = {
        "score": logits.amax(1),
        "probability": logits.softmax(1).amax(1),
        "loss": nn.functional.cross_entropy(logits, torch.arange(3), reduction="none"),
    }
    quantities[of].sum().backward()
    np.testing.assert_allclose(
        load_maps(xplain, result), to_channels_last(image_tensor.grad), atol=1e-6
    )
    assert [row["prediction"] for row in result["rows"]] == pytest.approx(
        quantities[of].tolist(), 1e-4
    )


def test_integrated_gradients_sum_to_the_change_in_output(
    xplain, save_network, image_directory, image_tensor
):
    network, flags = (
        architectures.Residual().eval(),
        [*PLAIN_PREPROCESSING, *CODE, "--method", "integrated", "--class", 0],
    )
    change = (network(image_tensor) - network(torch.ones_like(image_tensor)))[:, 0].detach().numpy()
    result = xplain(
        "saliency", save_network(network), image_directory, *flags, "--baseline", "white"
    )
    sums = load_maps(xplain, result).sum(axis=(1, 2, 3))
    assert sums == pytest.approx(change, rel=0.02)
    errors = [row["completeness_error"] for row in result["rows"]]
    assert errors == pytest.approx(sums - change, abs=1e-5)
    coarse = xplain(
        "saliency",
        save_network(network),
        image_directory,
        *flags,
        "--baseline",
        "white",
        "--steps",
        2,
    )
    assert any("More --steps" in warning for warning in coarse["warnings"])


@pytest.mark.parametrize("method", ["gradient", "smoothgrad", "integrated", "occlusion"])
def test_saliency_agrees_with_captum(xplain, save_network, image_directory, method):
    flags = [
        *PLAIN_PREPROCESSING,
        *CODE,
        "--method",
        method,
        "--window",
        3,
        "--stride",
        2,
        "--samples",
        6,
    ]
    flags += ["--steps", 20, "--outputs", "logits", "--of", "probability", "--class", "all"]
    path = save_network(architectures.Residual())
    actual = load_maps(xplain, xplain("saliency", path, image_directory, *flags))
    expected = load_maps(
        xplain, xplain("saliency", path, image_directory, *flags, "--engine", "captum")
    )
    np.testing.assert_allclose(actual, expected, atol=1e-4 * np.abs(expected).max())


def test_deep_shap_agrees_with_captum(xplain, save_network, image_directory, image_tensor):
    network = make_cnn()
    flags = [
        *PLAIN_PREPROCESSING,
        "--method",
        "deep",
        "--class",
        1,
        "--background",
        image_directory,
    ]
    result = xplain("shap", save_network(network), image_directory, *flags)
    expected = attr.DeepLiftShap(network).attribute(image_tensor, image_tensor.clone(), target=1)
    np.testing.assert_allclose(load_maps(xplain, result), to_channels_last(expected), atol=1e-6)


@pytest.mark.parametrize("unit", ["auto", "probability"])
def test_deep_shap_is_complete_with_shared_and_functional_layers(
    xplain, save_network, image_directory, image_tensor, unit
):
    network, flags = architectures.Residual().eval(), ["--method", "deep", "--outputs", "logits"]
    flags += ["--background", image_directory]
    result = xplain(
        "shap",
        save_network(network),
        image_directory,
        *PLAIN_PREPROCESSING,
        *CODE,
        *flags,
        "--class",
        0,
        "--unit",
        unit,
    )
    outputs = (
        (network(image_tensor) if unit == "auto" else network(image_tensor).softmax(1))[:, 0]
        .detach()
        .numpy()
    )
    sums = load_maps(xplain, result).sum(axis=(1, 2, 3))
    assert sums == pytest.approx(outputs - outputs.mean(), abs=1e-5)


def test_deep_shap_rejects_unsupported_layers(xplain, save_network, image_directory):
    network = nn.Sequential(nn.Flatten(), nn.Linear(192, 4), nn.LayerNorm(4), nn.Linear(4, 3))
    message = xplain.get_error(
        "shap", save_network(network), image_directory, *PLAIN_PREPROCESSING, "--method", "deep"
    )
    assert "--method gradient" in message


@given(*[st.integers(1, 3)] * 2, st.integers(0, 3), *[st.integers(1, 2)] * 2)
def test_optimized_network_has_same_gradients(size, stride, padding, dilation, groups):
    convs = nn.Conv2d(2, 4, size, stride, padding, dilation, groups), nn.Conv2d(4, 2, (1, 2))
    module = nn.Sequential(convs[0], nn.BatchNorm2d(4), nn.ReLU(), convs[1]).eval()
    network = Network(module.requires_grad_(False), torch.device("cpu"))
    images = np.float32(make_noise_images(2, 9, 10, 2) / 255)
    optimized = optimize_network(network, images)
    assert isinstance(optimized.module[1], nn.Identity)
    actual, expected = (
        n.compute_gradients(images, lambda raw, _: raw)[1] for n in (optimized, network)
    )
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("fault", ["removed", "wrong", "misshapen", "wrong backwards"])
def test_faulty_private_operator_falls_back_to_public_one(
    xplain, save_network, image_directory, image_tensor, monkeypatch, fault
):
    original_operator, calls = torch.ops.mkldnn._convolution_pointwise, []

    def call_faulty_operator(*arguments):
        calls.append(actual := original_operator(*arguments))
        if fault == "removed":
            raise AttributeError("_convolution_pointwise")
        if fault == "misshapen":
            return actual[..., :1]
        has_bias = arguments[2] is not None
        return actual if fault == "wrong backwards" and has_bias else 1.01 * actual

    monkeypatch.setattr(torch.ops.mkldnn, "_convolution_pointwise", call_faulty_operator)
    network = make_cnn()
    result = xplain("saliency", save_network(network), image_directory, *PLAIN_PREPROCESSING)
    network(image_tensor.requires_grad_()).amax(1).sum().backward()
    assert calls
    np.testing.assert_allclose(
        load_maps(xplain, result), to_channels_last(image_tensor.grad), atol=1e-6
    )


def test_unoptimizable_network_is_explained_unchanged(
    xplain, save_network, image_directory, image_tensor
):
    network = architectures.Viewing().eval()
    result = xplain("saliency", save_network(network), image_directory, *PLAIN_PREPROCESSING, *CODE)
    network(image_tensor.requires_grad_())["logits"].amax(1).sum().backward()
    np.testing.assert_allclose(
        load_maps(xplain, result), to_channels_last(image_tensor.grad), atol=1e-6
    )


METHODS = [
    ("saliency", "--method", m) for m in ("gradient", "smoothgrad", "integrated", "occlusion")
]
METHODS += [("shap", "--method", m) for m in ("partition", "gradient", "deep")] + [("lime",)]


@pytest.fixture(scope="module")
def marker_case(tmp_path_factory):
    """A network that is trained to detect a bright corner, and images with and without one."""
    torch.manual_seed(0)
    pixels, labels = make_noise_images(256, 16, 16) // 2, np.arange(256) % 2
    pixels[labels == 1, :4, 12:] = 255
    layers = nn.Conv2d(1, 4, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()
    network = nn.Sequential(*layers, nn.Linear(256, 2))
    optimizer = torch.optim.Adam(network.parameters(), 0.01, weight_decay=0.01)
    images = torch.tensor(pixels[:, None] / 255).float()
    for _ in range(80):
        optimizer.zero_grad()
        nn.functional.cross_entropy(network(images), torch.tensor(labels)).backward()
        optimizer.step()
    return network, save_images(tmp_path_factory.mktemp("marked"), pixels[:8], labels)


@pytest.mark.parametrize("method", METHODS, ids=lambda method: "-".join(method[::2]))
def test_maps_locate_marker_unless_weights_are_randomized(
    xplain, save_network, marker_case, method
):
    network, image_directory = marker_case
    flags = [
        *method[1:],
        *PLAIN_PREPROCESSING,
        "--channels",
        "grey",
        "--outputs",
        "logits",
        "--rows",
        4,
    ]

    def compute_normalized_map(path):
        actual = np.abs(load_maps(xplain, xplain(method[0], path, image_directory, *flags)))[
            0, ..., 0
        ]
        return actual / actual.sum()

    trained = compute_normalized_map(path := save_network(network))
    assert trained[:5, 11:].sum() > 0.4  # on a tenth of the pixels
    assert trained[:5, 11:].max() == trained.max()
    random = torch.load(path, weights_only=False)
    for layer in (random[0], random[4]):
        layer.reset_parameters()
    assert (
        compute_normalized_map(save_network(random))[:5, 11:].sum() < 0.7 * trained[:5, 11:].sum()
    )


@pytest.mark.parametrize("method", METHODS, ids=lambda method: "-".join(method[::2]))
def test_image_has_the_same_map_alone_and_in_a_batch(xplain, save_network, image_directory, method):
    command, path = method[0], save_network(make_cnn())
    flags = [*method[1:], *PLAIN_PREPROCESSING, "--background", image_directory]
    together = load_maps(xplain, xplain(command, path, image_directory, *flags, "--jobs", 2))[2]
    alone = load_maps(xplain, xplain(command, path, image_directory / "2", *flags, "--jobs", 1))[0]
    np.testing.assert_allclose(alone, together, atol=1e-5 * np.abs(alone).max())
