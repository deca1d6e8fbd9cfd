"""Grad-CAM, faithfulness, views and class names, on networks with known answers."""

import numpy as np
import pytest
import torch
from captum.attr import LayerGradCam
from torch import nn

import xplain_cli
from tests.helpers.frames import make_normal_frame
from tests.helpers.images import PLAIN_PREPROCESSING, WeightedSum, load_maps, make_noise_images
from xplain_cli.exceptions import InputError
from xplain_cli.models.networks.layers import LayerInfo
from xplain_cli.models.networks.output_spec import NetworkOutputSpec, make_unique_labels
from xplain_cli.models.networks.spatial import find_spatial_layers

GRADCAM = (*PLAIN_PREPROCESSING, "--method", "gradcam")


def make_convolutional_network():
    features = [nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.Conv2d(4, 6, 3)]
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(6, 3)]
    network = nn.Sequential(*features, nn.ReLU(), *head)
    network[1].running_mean.normal_(std=0.2)
    return network.eval()


@pytest.mark.parametrize(("options", "index"), [((), 4), (("--layer", 0), 0)])
def test_gradcam_equals_captum_for_every_class(
    xplain, save_network, image_directory, image_tensor, options, index
):
    network = make_convolutional_network()
    path = save_network(network)
    result = xplain("saliency", path, image_directory, *GRADCAM, "--class", "all", *options)
    assert result["layers"] == [str(index)]
    explainer = LayerGradCam(network, network[index])
    maps = [explainer.attribute(image_tensor, k, relu_attributions=True) for k in range(3)]
    expected = nn.functional.interpolate(torch.cat(maps, 1).detach(), (8, 8), mode="bilinear")
    assert expected.any()
    np.testing.assert_allclose(load_maps(xplain, result).reshape(3, 3, 8, 8), expected, atol=1e-7)


def test_gradcam_of_an_export_equals_the_modules(
    xplain, save_network, image_directory, image_tensor, tmp_path
):
    network, path = make_convolutional_network(), tmp_path / "network.pt2"
    torch.export.save(torch.export.export(network, (image_tensor[:2],)), path)
    expected = load_maps(
        xplain, xplain("saliency", save_network(network), image_directory, *GRADCAM)
    )
    actual = load_maps(xplain, xplain("saliency", path, image_directory, *GRADCAM))
    np.testing.assert_allclose(actual, expected, atol=1e-7)


def test_inapplicable_options_are_refused(xplain, save_network, image_directory):
    convolutional = save_network(make_convolutional_network()), image_directory
    dense = save_network(nn.Sequential(nn.Flatten(), nn.Linear(192, 2))), image_directory
    table = save_network(nn.Linear(3, 1)), make_normal_frame(30)
    for arguments, expected in (
        ((*convolutional, *GRADCAM, "--layer", 7), "no positions"),
        ((*convolutional, *PLAIN_PREPROCESSING, "--layer", 0), "--layer applies"),
        ((*convolutional, *PLAIN_PREPROCESSING, "--method", "relevance"), "vision transformer"),
        ((*dense, *GRADCAM), "feature maps"),
        ((*table, "--method", "gradcam"), "applies to images"),
        ((*table, "--view", "positive"), "apply to images"),
    ):
        assert expected in xplain.get_error("saliency", *arguments)


@pytest.mark.parametrize(
    ("kind", "shape", "image_size", "expected"),
    [
        ("LayerNorm", (197, 768), (224, 224), ("tokens", (14, 14))),
        ("LayerNorm", (6 * 8 + 5, 64), (96, 128), ("tokens", (6, 8))),
        ("LayerNorm", (7, 7, 768), (224, 224), ("channels-last", (7, 7))),
        ("ReLU", (7, 7, 7), (224, 224), ("channels-first", (7, 7))),
        ("ReLU", (512, 4, 5), (120, 160), ("channels-first", (4, 5))),
        ("ReLU", (512, 1, 1), (224, 224), None),
        ("Linear", (77, 64), (224, 224), None),
    ],
)
def test_layout_is_inferred_from_the_shape(kind, shape, image_size, expected):
    layer = find_spatial_layers([LayerInfo("a", kind, shape, 0, False)], (*image_size, 3)).get("a")
    assert (layer and (layer.layout, layer.grid)) == expected


def explain_weighted_sum(weights, images, **options):
    options = {"method": "occlusion", "window": 1, "preprocess": "plain"} | options
    return xplain_cli.compute_saliency(WeightedSum(weights), images, **options)


def test_faithfulness_of_an_exact_map_has_a_closed_form():
    weights, images = np.random.default_rng(0).normal(size=(8, 8, 3)), make_noise_images(2, 8, 8, 3)
    result = explain_weighted_sum(weights, images)
    for row, image in zip(result.rows, images, strict=True):
        terms = np.sort((image / 255 * weights).sum(axis=-1), axis=None)
        kept_counts = (8, 24, 40, 56)
        expected = [
            np.mean([order[:n].sum() for n in kept_counts]) for order in (terms, terms[::-1])
        ]
        test = row.faithfulness
        assert [test.deletion, test.insertion] == pytest.approx(expected, rel=1e-5)
        assert test.deletion < test.random < test.insertion
    assert (result.faithfulness.map_count, result.faithfulness.better_than_random_count) == (2, 2)


def test_constant_map_scores_as_the_random_order():
    """The gradient is the same at every pixel, although the pixels' effects differ."""
    network = nn.Sequential(nn.Flatten(), nn.Linear(192, 1))
    nn.init.ones_(network[1].weight)
    result = xplain_cli.compute_saliency(network, make_noise_images(1, 8, 8, 3), preprocess="plain")
    test = result.rows[0].faithfulness
    assert test.deletion == pytest.approx(test.random) == pytest.approx(test.insertion)


@pytest.mark.parametrize(
    ("limit", "expected_count"), [(None, 32), (0, 0), (1, 6), (7, 7), ("all", 40)]
)
def test_faithfulness_is_limited_and_covers_the_plotted_images(limit, expected_count):
    images = make_noise_images(40, 2, 2, 3)
    result = explain_weighted_sum(np.ones((2, 2, 3)), images, faithfulness=limit)
    tested = {index for index, row in enumerate(result.rows) if row.faithfulness}
    assert len(tested) == expected_count
    assert not tested or tested >= set(result.plot_data.plotted_row_indices)


@pytest.mark.parametrize(("limit", "expected_counts"), [(None, [12, 0, 12] * 2), ("all", [13] * 6)])
def test_faithfulness_covers_the_plotted_classes_of_every_plotted_image(limit, expected_counts):
    network, images = nn.Sequential(nn.Flatten(), nn.Linear(12, 13)), make_noise_images(6, 2, 2, 3)
    options = {"preprocess": "plain", "class_": "all", "plot_rows": 4, "faithfulness": limit}
    result = xplain_cli.compute_saliency(network, images, **options)
    is_tested = np.reshape([row.faithfulness is not None for row in result.rows], (6, 13))
    predictions = np.reshape([row.prediction for row in result.rows], (6, 13))
    assert is_tested.sum(axis=1).tolist() == expected_counts
    assert is_tested[0, predictions[0].argsort()[1:]].all()
    with pytest.raises(xplain_cli.XplainError, match="'all' or an integer"):
        xplain_cli.compute_saliency(network, images, **options | {"faithfulness": -1})


@pytest.mark.parametrize(
    ("view", "transform"),
    [(None, np.asarray), ("absolute", np.abs), ("positive", lambda values: values.clip(min=0))],
)
def test_view_changes_the_figure_and_not_the_values(view, transform):
    weights, images = np.random.default_rng(0).normal(size=(4, 4, 3)), make_noise_images(1, 4, 4, 3)
    result = explain_weighted_sum(weights, images, view=view)
    expected = (images[0] / 255 * weights).sum(axis=-1)
    np.testing.assert_allclose(result.values[0, ..., 0], expected, atol=1e-5)
    (figure,) = xplain_cli.plot_result(result).values()
    np.testing.assert_allclose(figure.axes[1].images[1].get_array(), transform(expected), atol=1e-5)


def test_caption_has_the_probability(image_tensor):
    network = make_convolutional_network()
    result = xplain_cli.compute_saliency(
        network, list(image_tensor[:1]), preprocess="plain", outputs="logits"
    )
    (figure,) = xplain_cli.plot_result(result).values()
    expected = network(image_tensor[:1]).softmax(1).max().item()
    assert f"probability {expected:.2g}, logit" in figure.axes[1].get_title(loc="left")


def test_class_is_found_by_synonym_or_index():
    labels = make_unique_labels(["tabby, tabby cat", "tiger cat", "tiger", "crane", "crane"])
    spec = NetworkOutputSpec.from_kind("logits", 5, labels)
    texts = ["tabby", "Tabby_Cat", "tiger", "crane (4)", "1"]
    assert [spec.find_class_index(text, "--class") for text in texts] == [0, 0, 2, 4, 1]
    for text, expected in (("crane", "matches 'crane .3.', 'crane .4.'"), ("cat", "no class")):
        with pytest.raises(InputError, match=expected):
            spec.find_class_index(text, "--class")
