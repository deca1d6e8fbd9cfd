"""In-memory images as DATA: arrays, tensors and PIL images, with optional labels."""

from dataclasses import dataclass
from os import PathLike, fspath
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from xplain_cli.exceptions import InputError


@dataclass(frozen=True, eq=False)
class MemoryImage:
    """Validated pixels, which may be a view of the caller's array and are never written to."""

    name: str
    pixels: NDArray[Any]
    """Shape (height, width) or (height, width, 3 or 4); uint8, uint16, or floats in [0, 1]."""

    def __str__(self) -> str:
        return self.name


type ImageSource = str | MemoryImage
"""A file path or an in-memory image."""


def convert_images(data: Any, name: str) -> tuple[list[ImageSource], list[str | None]]:
    """Return the images and labels of `data`: a sequence of images, or (images, labels).

    Messages call `data` by `name`.
    """
    labels = None
    if isinstance(data, tuple) and len(data) == 2 and np.ndim(_to_numpy(data[1])) == 1:
        data, labels = data[0], np.asarray(_to_numpy(data[1]), object).tolist()
    data = _to_numpy(data)
    if not isinstance(data, list | tuple | np.ndarray) or not len(data):
        raise InputError(f"{name} must be a path, or a non-empty array or list of images.")
    if isinstance(data, np.ndarray) and data.ndim == 3 and {len(data), data.shape[-1]} & {3}:
        raise InputError(
            f"{name} has shape {data.shape}, which may be one color image or several grayscale "
            f"images. Pass [{name}] for one image, or list({name}) for several."
        )
    if labels is not None and len(labels) != len(data):
        raise InputError(f"{name} has {len(data)} images, but {len(labels)} labels.")
    images = [_convert_image(image, f"{name}[{index}]") for index, image in enumerate(data)]
    return images, [_format_label(label) for label in labels or [None] * len(images)]


def _convert_image(image: Any, name: str) -> ImageSource:
    if isinstance(image, str | PathLike):
        return fspath(image)
    if isinstance(image, Image.Image):
        image = ImageOps.exif_transpose(image)
        if not image.mode.startswith(("I", "F")) and (image.mode != "L" or image.info):
            image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    pixels = np.asarray(_to_numpy(image))
    channel_counts = (1, 3, 4) if pixels.dtype == np.uint8 else (1, 3)
    if pixels.ndim == 3 and pixels.shape[-1] not in channel_counts:
        pixels = np.moveaxis(pixels, 0, -1) if len(pixels) in channel_counts else pixels
    if pixels.ndim == 3 and pixels.shape[-1] == 1:
        pixels = pixels[..., 0]
    has_channels = pixels.ndim == 3 and pixels.shape[-1] in channel_counts
    if not pixels.size or not (pixels.ndim == 2 or has_channels):
        raise InputError(
            f"{name} must have shape (height, width), with or without a first or last axis of 1 "
            f"or 3 channels (or 4 for uint8); got {pixels.shape}."
        )
    is_unit_range = pixels.dtype.kind == "f" and pixels.min() >= 0 and pixels.max() <= 1
    if not (is_unit_range or pixels.dtype in (np.uint8, np.uint16)):
        raise InputError(
            f"{name} must hold pixels before normalization: uint8, uint16, or floats in [0, 1]; "
            f"got {pixels.dtype} outside these ranges. Give the normalization as --mean and --std."
        )
    return MemoryImage(name, pixels)


def _to_numpy(value: Any) -> Any:
    """Convert a torch tensor, without importing torch; return any other value unchanged."""
    return value.numpy(force=True) if hasattr(value, "requires_grad") else value


def _format_label(label: Any) -> str | None:
    is_missing = label is None or (isinstance(label, float) and np.isnan(label))
    return None if is_missing else str(label)
