"""The conversion of image files to model inputs."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.helpers.images import PLAIN_PREPROCESSING, WeightedSum, make_noise_images, save_images
from xplain_cli.io.images.options import ImageOptions
from xplain_cli.io.images.preprocessing import resolve_preprocessing
from xplain_cli.io.images.reading import read_image

ANY_SIZE = WeightedSum(1.0)


def preprocess_file(path, **options):
    options = ImageOptions(**{"preprocess": "plain"} | options)
    return read_image(resolve_preprocessing(options, str(path), "channels-last"), str(path))


def save_image(tmp_path, image, name="a.png", **settings):
    image.save(tmp_path / name, **settings)
    return tmp_path / name


def test_scale_mean_and_deviation_follow_the_models_channel_order(tmp_path):
    path = save_image(tmp_path, Image.new("RGB", (2, 2), (10, 20, 30)))
    actual = preprocess_file(path, channels="bgr", scale=255, mean="1,2,3", std="1,2,7")
    assert actual[0, 0] == pytest.approx([29, 9, 1], rel=1e-5)


def test_grayscale_palette_and_16_bit_files_keep_brightness(tmp_path):
    palette = Image.new("P", (2, 2), 1)
    palette.putpalette([0, 0, 0, 51, 51, 51])
    sixteen_bit = Image.fromarray(np.full((2, 2), 13107, dtype=np.uint16))
    for image in (Image.new("L", (2, 2), 51), palette, sixteen_bit):
        assert preprocess_file(save_image(tmp_path, image)) == pytest.approx(
            np.full((2, 2, 3), 0.2)
        )
        assert preprocess_file(save_image(tmp_path, image), channels="grey").shape == (2, 2, 1)


def test_transparent_pixels_take_matte_color(tmp_path):
    palette = Image.new("P", (1, 1), 0)
    palette.putpalette([255, 0, 0])
    paths = [
        save_image(tmp_path, Image.new("RGBA", (1, 1), (255, 0, 0, 0))),
        save_image(tmp_path, Image.new("LA", (1, 1), (90, 0)), "b.png"),
        save_image(tmp_path, palette, "c.png", transparency=0),
    ]
    for path in paths:
        assert preprocess_file(path).ravel().tolist() == [1, 1, 1]
        assert preprocess_file(path, matte="black").ravel().tolist() == [0, 0, 0]


def test_exif_rotation_is_applied(tmp_path):
    pixels, exif = make_noise_images(1, 2, 3, 3)[0], Image.Exif()
    exif[0x0112] = 6  # to be turned a quarter clockwise
    path = save_image(tmp_path, Image.fromarray(pixels), exif=exif)
    assert preprocess_file(path) == pytest.approx(np.rot90(pixels, -1) / 255)


def test_imagenet_preset_resizes_to_256_and_crops_the_middle(tmp_path):
    pixels = make_noise_images(1, 256, 320, 3)[0]
    expected = (pixels[16:240, 48:272] / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    actual = preprocess_file(save_image(tmp_path, Image.fromarray(pixels)), preprocess="imagenet")
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_interpolation_can_be_chosen(tmp_path):
    path = save_image(tmp_path, Image.fromarray(np.uint8([[0, 255]])))
    assert preprocess_file(path, size="1x4", interpolation="nearest")[0, :, 0].tolist() == [
        0,
        0,
        1,
        1,
    ]
    assert preprocess_file(path, size="1x4")[0, :, 0] == pytest.approx([0, 0.25, 0.75, 1], abs=0.01)


@given(st.sampled_from(["rgb", "bgr"]), st.floats(1, 255), st.floats(0, 1), st.floats(0.1, 60))
def test_to_pixels_inverts_to_inputs(channels, scale, mean, std):
    options = ImageOptions(
        size="2", channels=channels, scale=scale, mean=f"{mean},0,1", std=f"1,{std},2"
    )
    preprocessing, pixels = (
        resolve_preprocessing(options, "", "channels-last"),
        make_noise_images(1, 2, 2, 3)[0] / 255,
    )
    np.testing.assert_allclose(
        preprocessing.to_pixels(preprocessing.to_inputs(pixels)), pixels, atol=1e-5
    )


@pytest.fixture
def image_directory(tmp_path):
    return save_images(
        tmp_path / "images", make_noise_images(4, 6, 6, 3), ["cat", "cat", "dog", "dog"]
    )


def test_preprocessing_is_never_guessed_and_is_recorded(xplain, image_directory):
    assert "--size, --channels, --scale, --mean, --std" in xplain.get_error(
        "lime", ANY_SIZE, image_directory
    )
    flags = ["--size", "4x5", "--channels", "bgr", "--scale", 255, "--mean", 100]
    assert "Give --std;" in xplain.get_error("saliency", ANY_SIZE, image_directory, *flags)
    preprocessing = xplain("saliency", ANY_SIZE, image_directory, *flags, "--std", 2)[
        "preprocessing"
    ]
    assert (preprocessing["height"], preprocessing["width"], preprocessing["channels"]) == (
        4,
        5,
        "bgr",
    )
    assert (preprocessing["scale"], preprocessing["mean"], preprocessing["std"]) == (
        255,
        [100] * 3,
        [2] * 3,
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--mean", "123,116,103"], "--scale"),
        (["--preprocess", "imagenet", "--channels", "bgr"], "--mean and --std too"),
        (["--preprocess", "imagenet", "--scale", "255", "--std", "1"], "--mean and --std too"),
        (["--std", "0"], "above 0"),
        (["--std", "1,2"], "or 3 with commas"),
        (["--size", "big"], "120x160"),
        (["--window", "2", "--stride", "3"], "skip pixels"),
    ],
)
def test_invalid_options_are_rejected(xplain, image_directory, flags, message):
    assert message in xplain.get_error(
        "saliency", ANY_SIZE, image_directory, *PLAIN_PREPROCESSING, *flags
    )


@pytest.mark.parametrize("byte_count", [0, 60])
def test_empty_or_truncated_file_is_named(xplain, image_directory, byte_count):
    bad = image_directory / "cat" / "0001.png"
    bad.write_bytes(bad.read_bytes()[:byte_count])
    assert str(bad) in xplain.get_error("saliency", ANY_SIZE, image_directory, *PLAIN_PREPROCESSING)


def test_image_of_another_size_is_named_unless_a_size_is_given(xplain, image_directory):
    odd = save_image(image_directory / "dog", Image.new("RGB", (9, 9)))
    assert str(odd) in xplain.get_error("saliency", ANY_SIZE, image_directory, *PLAIN_PREPROCESSING)
    assert (
        len(
            xplain("saliency", ANY_SIZE, image_directory, *PLAIN_PREPROCESSING, "--size", 6)["rows"]
        )
        == 5
    )


def test_subdirectories_are_labels_and_skipped_files_are_reported(xplain, image_directory):
    (image_directory / "cat" / "x.heic").write_text("?")
    (image_directory / "cat" / "._0000.png").write_text("?")
    (image_directory / "cat" / "loop").symlink_to(image_directory)
    result = xplain("saliency", ANY_SIZE, image_directory, *PLAIN_PREPROCESSING, "--rows", "1-2")
    assert [(r["id"], r["label"]) for r in result["rows"]] == [
        ("cat/0001.png", "cat"),
        ("dog/0002.png", "dog"),
    ]
    assert "format is not read: 'cat/x.heic'" in result["warnings"][0]


def test_csv_lists_images_relative_to_itself(xplain, image_directory):
    paths = ["images/dog/0003.png", "images/cat/0000.png"]
    table = pd.DataFrame({"key": ["007", "008"], "file": paths, "pet": ["dog", "cat"]})
    rows = xplain(
        "saliency", ANY_SIZE, table, *PLAIN_PREPROCESSING, "--id", "key", "--target", "pet"
    )["rows"]
    assert [(r["id"], r["label"]) for r in rows] == [("007", "dog"), ("008", "cat")]
    assert rows[0]["prediction"] == pytest.approx(make_noise_images(4, 6, 6, 3)[3].sum() / 255)
    table.loc[1, "file"] = "images/gone.png"
    assert "gone.png" in xplain.get_error("saliency", ANY_SIZE, table, *PLAIN_PREPROCESSING)
