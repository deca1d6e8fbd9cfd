"""The image options that are equivalent to a pretrained model's own preprocessing."""

from typing import Any

import numpy as np
from PIL import Image

from xplain_cli.data.images import ImageProcessor
from xplain_cli.exceptions import translate_exceptions

_LANDSCAPE, _PORTRAIT = (320, 240), (240, 320)
_DECIMALS = 6


def infer_processor_settings(processor: ImageProcessor) -> dict[str, Any]:
    """Return values for the image options, without `size` if the output size follows the input's.

    Libraries rescale, normalize and reorder channels in many ways. Each is affine per channel, so
    transforming three uniform images determines it.
    """
    with translate_exceptions(
        "The model's image processor fails", "Give --preprocess, or each image option."
    ):
        black, white, red = (
            processor.transform(Image.new("RGB", size, color))
            for color, size in (("black", _LANDSCAPE), ("white", _PORTRAIT), ("red", _LANDSCAPE))
        )
    # The center pixel is never padding.
    low, high, red_value = (
        image[len(image) // 2, image.shape[1] // 2].astype(float) for image in (black, white, red)
    )
    std = 1 / (high - low)
    is_reversed = ((red_value - low) * std).argmax() == 2
    height, width, channel_count = black.shape
    return ({"size": f"{height}x{width}"} if black.shape == white.shape else {}) | {
        "crop": processor.crop,
        "interpolation": processor.interpolation,
        "channels": "grey" if channel_count == 1 else "bgr" if is_reversed else "rgb",
        "scale": 1.0,
        "mean": _format_values(-low * std),
        "std": _format_values(std),
    }


def _format_values(values: Any) -> str:
    return ",".join(f"{value + 0:.{_DECIMALS}g}" for value in np.round(values, 2 * _DECIMALS))
