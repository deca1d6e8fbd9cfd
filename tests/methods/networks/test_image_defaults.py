"""The pixels that a network gets, and what they are compared with."""

import shutil

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image
from torch import nn
from torchvision import transforms

from tests.helpers.images import PLAIN_PREPROCESSING, load_maps, make_noise_images, save_images
from tests.methods.networks.architectures import make_linear_network
from xplain_cli.io.images.options import ImageOptions
from xplain_cli.io.images.preprocessing import resolve_preprocessing
from xplain_cli.io.images.reading import read_image


@given(
    st.tuples(st.integers(20, 500), st.integers(20, 500)),
    st.sampled_from(
        [({}, 256, 224), ({"crop": 0.9656}, 232, 224), ({"size": "64", "crop": 1}, 64, 64)]
    ),
    st.sampled_from(["bilinear", "bicubic", "nearest"]),
)
@example((300, 451), ({}, 256, 224), "bilinear")
def test_crop_matches_torchvision(tmp_path_factory, shape, sizes, interpolation):
    overrides, resize_size, crop_size = sizes
    path, image = (
        tmp_path_factory.getbasetemp() / "crop.bmp",
        Image.fromarray(make_noise_images(1, *shape, 3)[0]),
    )
    image.save(path)
    options = ImageOptions(preprocess="imagenet", interpolation=interpolation, **overrides)
    actual = read_image(resolve_preprocessing(options, str(path), "channels-first"), str(path))
    expected = transforms.Compose(
        [
            transforms.Resize(resize_size, transforms.InterpolationMode(interpolation)),
            transforms.CenterCrop(crop_size),
            transforms.ToTensor(),
            transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
        ]
    )(image)
    np.testing.assert_array_equal(actual, expected.permute(1, 2, 0))


@pytest.mark.parametrize("method", ["deep", "gradient"])
@pytest.mark.parametrize("reference", ["zero", "white", "background", "large directory"])
def test_shap_reference_is_a_baseline_without_a_real_background(
    xplain, save_network, tmp_path, method, reference
):
    network, pixels = (
        make_linear_network(),
        make_noise_images(20 if reference == "large directory" else 2, 8, 8, 3),
    )
    directory = save_images(tmp_path / "images", pixels)
    flags, start = {
        "zero": ([], 0),
        "white": (["--baseline", "white"], 1),
        "background": (["--background", directory], pixels.mean(axis=0) / 255),
        "large directory": ([], pixels.mean(axis=0) / 255),
    }[reference]
    flags += [*PLAIN_PREPROCESSING, "--method", method, "--class", 0, "--rows", "0,1"]
    result = xplain("shap", save_network(network), directory, *flags)
    weights = network[1].weight[0].detach().reshape(3, 8, 8).permute(1, 2, 0).numpy()
    expected = weights * (pixels[:2] / 255 - start)
    np.testing.assert_allclose(load_maps(xplain, result), expected, atol=1e-6)
    assert result["baseline"] == (reference if reference in ("zero", "white") else None)


def test_quiet_run_with_undeclared_logits_prints_nothing(xplain, save_network, image_directory):
    (image_directory / "README.txt").write_text("Notes")
    path = save_network(make_linear_network())
    for command in ("saliency", "layers", "maximize"):
        outcome = xplain.run_command(
            command, path, image_directory, *PLAIN_PREPROCESSING, "--quiet", "--no-plots"
        )
        assert (outcome.exit_code, outcome.output) == (0, "")


def test_listed_image_is_not_overwritten(xplain, save_network, image_directory):
    xplain.out.mkdir()
    image = shutil.copy(image_directory / "0" / "0000.png", xplain.out / "saliency.png")
    (listing := xplain.directory / "paths.csv").write_text("path\nout/saliency.png\n")
    xplain.get_error("saliency", save_network(make_linear_network()), listing, *PLAIN_PREPROCESSING)
    assert image.read_bytes() == (image_directory / "0" / "0000.png").read_bytes()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--size", 100_000], "limit of 25,000,000 pixels"),
        (["--size", 8, "--crop", 1e-4], "raise --crop"),
        (["--size", 600, "--method", "smoothgrad", "--samples", 1000], "--samples 1000 would hold"),
        (["--weight", "w"], "--weight does not apply to images"),
    ],
)
def test_oversized_or_inapplicable_option_is_refused(
    xplain, save_network, image_directory, flags, message
):
    network = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
    assert message in xplain.get_error(
        "saliency", save_network(network), image_directory, *PLAIN_PREPROCESSING, *flags
    )


@pytest.mark.parametrize("side", [13_000, 100_000])
def test_oversized_image_is_refused_from_its_header(xplain, save_network, tmp_path, side):
    (path := tmp_path / "large.pgm").write_bytes(f"P5 {side} {side} 255 ".encode())
    message = xplain.get_error(
        "saliency", save_network(make_linear_network()), path, *PLAIN_PREPROCESSING, "--size", 8
    )
    assert "more than 150,000,000 pixels" in message
