"""The preprocessing of images, as recorded in results, and its arithmetic on pixel arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from msgspec import Struct

from xplain_cli.data.columns import Floats


@dataclass(frozen=True)
class ImageProcessor:
    """The preprocessing that was saved with a model, as its own library performs it."""

    transform: Callable[[Any], Floats]
    """Maps an RGB PIL image to the model's input, shape (height, width, channels)."""
    crop: float | None
    interpolation: str
    """This field and `crop` are the nearest values of the options of the same names."""


class Preprocessing(Struct, frozen=True, kw_only=True):
    """The preprocessing steps in order. Arrays have shape (height, width, channels)."""

    matte: str
    channels: str
    height: int
    width: int
    resize: Literal["none", "stretch", "crop", "model"]
    """`model`: every step is the saved image processor's, and the other fields describe it."""
    crop: float | None
    interpolation: str
    scale: float
    mean: tuple[float, ...]
    std: tuple[float, ...]
    layout: str

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, len(self.mean)

    def to_inputs(self, pixels: Floats) -> Floats:
        """Convert RGB or grayscale pixels in [0, 1] to model inputs."""
        ordered = pixels[..., ::-1] if self.channels == "bgr" else pixels
        mean, std = np.array([self.mean, self.std], dtype=np.float32)
        return ((ordered * self.scale - mean) / std).astype(np.float32, copy=False)

    def to_pixels(self, inputs: Floats) -> Floats:
        """Invert `to_inputs`, clipping to [0, 1]."""
        pixels = np.clip((inputs * np.array(self.std) + self.mean) / self.scale, 0, 1)
        return pixels[..., ::-1] if self.channels == "bgr" else pixels

    def make_baseline(self, kind: str, image: Floats) -> Floats:
        """Return the --baseline `kind` that replaces masked regions of `image`, in its shape."""
        if kind == "blur":
            from scipy.ndimage import gaussian_filter

            return gaussian_filter(image, (self.height / 12, self.width / 12, 0))
        if kind in ("black", "white"):
            return self.to_inputs(np.full_like(image, kind == "white"))
        return np.zeros_like(image) + (image.mean(axis=(0, 1)) if kind == "mean" else 0)
