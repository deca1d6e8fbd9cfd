"""ONNX models of images, with the methods that need no gradients."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from tests.helpers.images import load_maps, make_noise_images, save_images
from tests.helpers.onnx_models import build_graph, save_graph

PIXELS = make_noise_images(3, 8, 6, 3)
WEIGHTS = np.random.default_rng(0).normal(size=(8, 6, 3)).astype(np.float32)


def save_weighted_sum(directory, axes=(2, 0, 1), batch_size=None, input_type=TensorProto.FLOAT):
    """Save a graph that weights an image whose (height, width, channel) axes are in `axes`."""
    weights = WEIGHTS.transpose(axes)
    nodes = [
        helper.make_node("Cast", ["x"], ["pixels"], to=TensorProto.FLOAT),
        helper.make_node("Flatten", ["pixels"], ["row"]),
        helper.make_node("MatMul", ["row", "w"], ["y"]),
    ]
    constants = {"w": weights.reshape(-1, 1)}
    proto = build_graph(nodes, [batch_size, *weights.shape], constants, input_type=input_type)
    return save_graph(directory, proto)


@pytest.fixture
def images(tmp_path):
    return save_images(tmp_path / "images", PIXELS)


@pytest.mark.parametrize(
    ("axes", "batch_size", "input_type", "scale"),
    [
        ((2, 0, 1), 1, TensorProto.FLOAT, 1),
        ((0, 1, 2), None, TensorProto.UINT8, 255),
    ],
)
def test_shap_maps_sum_to_weighted_pixels(xplain, images, axes, batch_size, input_type, scale):
    path = save_weighted_sum(xplain.directory, axes, batch_size, input_type)
    result = xplain("shap", path, images, "--preprocess", "plain", "--scale", scale)
    expected = (PIXELS / 255 * scale * WEIGHTS).sum(axis=(1, 2, 3))
    actual = load_maps(xplain, result).reshape(len(PIXELS), -1).sum(axis=1)
    np.testing.assert_allclose(actual, expected, rtol=1e-3)


@pytest.mark.parametrize("arguments", [["lime"], ["saliency", "--method", "occlusion"]])
def test_methods_without_gradients_predict_weighted_pixels(xplain, images, arguments):
    command, *options = arguments
    path = save_weighted_sum(xplain.directory)
    result = xplain(command, path, images, "--preprocess", "plain", *options)
    expected = (PIXELS / 255 * WEIGHTS).sum(axis=(1, 2, 3))
    np.testing.assert_allclose([row["prediction"] for row in result["rows"]], expected, rtol=1e-4)


@pytest.mark.parametrize(
    "arguments",
    [["saliency", "--method", "gradcam"], ["saliency", "--method", "gradient"], ["layers"]],
)
def test_methods_with_gradients_or_layers_are_refused(xplain, images, arguments):
    command, *options = arguments
    path = save_weighted_sum(xplain.directory)
    error = xplain.get_error(command, path, images, "--preprocess", "plain", *options)
    assert "needs a PyTorch network" in error
    assert "occlusion" in error


def test_wrong_size_error_gives_expected_shape(xplain, images):
    path = save_weighted_sum(xplain.directory)
    error = xplain.get_error("shap", path, images, "--preprocess", "plain", "--size", "10")
    assert "takes 3 × 8 × 6 values" in error
