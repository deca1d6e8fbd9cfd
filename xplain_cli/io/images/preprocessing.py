"""Resolution of the image options and presets into a `Preprocessing`."""

import re
from dataclasses import asdict
from typing import Any

import numpy as np

from xplain_cli.data.images import ImageProcessor, Preprocessing
from xplain_cli.exceptions import InputError
from xplain_cli.io.images.memory import ImageSource
from xplain_cli.io.images.options import ImageOptions
from xplain_cli.io.images.processors import infer_processor_settings
from xplain_cli.io.images.reading import read_image_size

_REQUIRED_OPTIONS = ("size", "channels", "scale", "mean", "std")
_PRESETS: dict[str | None, dict[str, Any]] = {
    None: {},
    "plain": {"size": None, "channels": "rgb", "scale": 1.0, "mean": "0", "std": "1"},
    "imagenet": {
        "size": "224",
        "crop": 0.875,
        "channels": "rgb",
        "scale": 1.0,
        "mean": "0.485,0.456,0.406",
        "std": "0.229,0.224,0.225",
    },
}
MAX_INPUT_PIXELS = 25_000_000
_STATISTIC_TOLERANCE = 1e-3


def resolve_preprocessing(
    options: ImageOptions,
    first_image: ImageSource,
    layout: str,
    processor: ImageProcessor | None = None,
) -> Preprocessing:
    """Combine explicit options with a preset, or else with the model's own `processor`.

    `layout` is the framework's default axis order.
    """
    explicit_options = {name: value for name, value in asdict(options).items() if value is not None}
    model_settings = infer_processor_settings(processor) if processor else {}
    uses_model_settings = bool(model_settings) and options.preprocess is None
    defaults = model_settings if uses_model_settings else _PRESETS[options.preprocess]
    settings = defaults | explicit_options
    if missing_flags := [f"--{name}" for name in _REQUIRED_OPTIONS if name not in settings]:
        raise InputError(
            "Images must be prepared exactly as in training, and xplain does not guess how. Give "
            f"{', '.join(missing_flags)}; or --preprocess imagenet; or --preprocess plain for RGB "
            "from 0 to 1 at the files' own size (with --channels grey for one channel)."
        )
    if not {"mean", "std"} <= explicit_options.keys():
        _validate_default_statistics(options.preprocess, settings, model_settings)
    channel_count = 1 if settings["channels"] == "grey" else 3
    scale, crop = settings["scale"], settings.get("crop") or None
    mean, std = (
        _parse_channel_values(settings[name], f"--{name}", channel_count)
        for name in ("mean", "std")
    )
    if not (0 < scale < np.inf and min(std) > 0):
        raise InputError("--scale and --std must be above 0. Give the values used in training.")
    if min(mean) < 0 or max(mean) > scale:
        raise InputError(
            f"--mean {settings['mean']} lies outside the pixels' range, 0 to {scale:g}. Give the "
            "--scale that it was measured on, such as 255."
        )
    height, width = (
        _parse_size(settings["size"]) if settings["size"] else read_image_size(first_image)
    )
    if height * width > MAX_INPUT_PIXELS:
        raise InputError(
            f"An input of {height}x{width} exceeds the limit of {MAX_INPUT_PIXELS:,} pixels. Give "
            "the model's input size with --size."
        )
    resize: Any = "crop" if crop else "stretch" if settings["size"] else "none"
    if uses_model_settings and not explicit_options.keys() & {"size", *model_settings}:
        resize = "model"
    return Preprocessing(
        matte=settings.get("matte", "white"),
        channels=settings["channels"],
        height=height,
        width=width,
        resize=resize,
        crop=crop,
        interpolation=settings.get("interpolation", "bilinear"),
        scale=scale,
        mean=mean,
        std=std,
        layout=settings.get("layout", layout),
    )


def _validate_default_statistics(
    preset: str | None, settings: dict[str, Any], model_settings: dict[str, Any]
) -> None:
    """Raise if a default mean or std does not fit the other `settings`, or the model's own."""
    pixel_format = settings["channels"], settings["scale"]
    if preset == "imagenet" and pixel_format != ("rgb", 1):
        raise InputError(
            "The mean and std of --preprocess imagenet are for RGB from 0 to 1. With other "
            "--channels or another --scale, give --mean and --std too."
        )
    if not model_settings:
        return
    if pixel_format != (model_settings["channels"], model_settings["scale"]):
        raise InputError(
            f"The model's mean and std are for {model_settings['channels']} from 0 to 1. With "
            "other --channels or another --scale, give --mean and --std too."
        )
    for name in ("mean", "std") if preset else ():
        actual, expected = (
            _parse_channel_values(values[name], f"--{name}", model_settings[name].count(",") + 1)
            for values in (settings, model_settings)
        )
        if not np.allclose(actual, expected, atol=_STATISTIC_TOLERANCE):
            raise InputError(
                f"--preprocess {preset} gives a {name} of {settings[name]}, and the model's own "
                f"is {model_settings[name]}. Leave it out, or give --mean and --std too."
            )


def _parse_size(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([1-9]\d{0,9})(?:[x×]([1-9]\d{0,9}))?", text.strip())
    if not match:
        raise InputError(f"--size: cannot read {text!r}. Write it as 224 or as 120x160.")
    return int(match[1]), int(match[2] or match[1])


def _parse_channel_values(text: str, flag: str, channel_count: int) -> tuple[float, ...]:
    try:
        numbers = tuple(float(field) for field in text.split(","))
    except ValueError:
        numbers = ()
    if len(numbers) not in (1, channel_count) or not np.isfinite(numbers).all():
        alternative = (
            f", or {channel_count} with commas between"
            if channel_count > 1
            else " for a grayscale image"
        )
        raise InputError(f"{flag}: cannot use {text!r}. Give one number{alternative}.")
    return numbers * (channel_count // len(numbers))
