"""Decoding and resizing one image into a model's input."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import Image, ImageOps

from xplain_cli.data.columns import Floats
from xplain_cli.data.images import ImageProcessor, Preprocessing
from xplain_cli.exceptions import InputError
from xplain_cli.io.images.memory import ImageSource, MemoryImage

MAX_FILE_PIXELS = 150_000_000
_MAX_UINT16 = 65535
_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)  # ITU-R 601-2, as in Pillow's mode L


def read_image(preprocessing: Preprocessing, source: ImageSource) -> Floats:
    """Read and preprocess one image, as float32 of shape (height, width, channels)."""
    if isinstance(source, MemoryImage) and source.pixels.dtype != np.uint8:
        return preprocessing.to_inputs(_resize_float_pixels(preprocessing, source))
    with _open_image(source) as file:
        image = _resize_image(preprocessing, _convert_mode(preprocessing, file), source)
    white = _MAX_UINT16 if image.mode == "F" else 255
    return preprocessing.to_inputs(np.atleast_3d(np.asarray(image, dtype=np.float32)) / white)


def read_processed_image(
    processor: ImageProcessor, preprocessing: Preprocessing, source: ImageSource
) -> Floats:
    """Read one image, and let the model's own `processor` prepare it."""
    image = read_rgb_image(preprocessing, source)
    if preprocessing.crop:
        _compute_resized_size(preprocessing, image.size, source)  # raises past the pixel limit
    return processor.transform(image)


def read_rgb_image(preprocessing: Preprocessing, source: ImageSource) -> Image.Image:
    """Read one image at its own size: upright, on its matte, and as 8-bit RGB."""
    if isinstance(source, MemoryImage) and source.pixels.dtype != np.uint8:
        image = _quantize_pixels(
            source.pixels, _MAX_UINT16 if source.pixels.dtype.kind == "u" else 1
        )
    else:
        with _open_image(source) as file:
            image = _convert_mode(preprocessing, file)
        if image.mode == "F":
            image = _quantize_pixels(np.asarray(image), _MAX_UINT16)
    return image.convert("RGB")


def read_image_size(source: ImageSource) -> tuple[int, int]:
    """Return the height and width of an image, after EXIF rotation."""
    if isinstance(source, MemoryImage):
        return source.pixels.shape[0], source.pixels.shape[1]
    with _open_image(source) as file:
        width, height = ImageOps.exif_transpose(file).size
    return height, width


def check_readable(path: str) -> None:
    """Read only the header, so that most bad files are found before a long run starts."""
    with _open_image(path):
        pass


def _quantize_pixels(pixels: Floats, white: float) -> Image.Image:
    return Image.fromarray(np.round(pixels.astype(np.float32) * (255 / white)).astype(np.uint8))


def _resize_float_pixels(preprocessing: Preprocessing, source: MemoryImage) -> Floats:
    """Resize each channel separately, since Pillow's color modes would round to 8 bits."""
    pixels = np.atleast_3d(source.pixels).astype(np.float32)
    if source.pixels.dtype == np.uint16:
        pixels /= _MAX_UINT16
    if preprocessing.channels == "grey" and pixels.shape[-1] == 3:
        pixels = (pixels @ _LUMA_WEIGHTS)[..., None]
    channels = [
        np.asarray(_resize_image(preprocessing, Image.fromarray(channel), source))
        for channel in np.moveaxis(pixels, -1, 0)
    ]
    return np.stack(channels, axis=-1).clip(0, 1)


@contextmanager
def _open_image(source: ImageSource) -> Iterator[Image.Image]:
    if isinstance(source, MemoryImage):
        yield Image.fromarray(source.pixels)
        return
    try:
        with Image.open(source) as file:
            if file.width * file.height > MAX_FILE_PIXELS:
                raise Image.DecompressionBombError
            yield file
    except Image.DecompressionBombError as error:
        raise InputError(
            f"{source} has more than {MAX_FILE_PIXELS:,} pixels, which is the limit. Scale it down."
        ) from error
    except (OSError, ValueError, SyntaxError) as error:
        cause = "not an image" if isinstance(error, Image.UnidentifiedImageError) else error
        raise InputError(
            f"Cannot read the image {source} ({getattr(error, 'strerror', None) or cause}). "
            "Replace or remove it."
        ) from error


def _convert_mode(preprocessing: Preprocessing, file: Image.Image) -> Image.Image:
    image = ImageOps.exif_transpose(file)
    if image.mode.startswith(("I", "F")):
        # Pillow's own conversion would clip these at 255, giving a white image.
        pixels = np.asarray(image, dtype=np.float32)
        if image.mode == "F" or pixels.min() < 0 or pixels.max() > _MAX_UINT16:
            raise ValueError("its pixels have no fixed range; save it with 8 or 16 bits")
        return Image.fromarray(pixels)
    if image.has_transparency_data:
        matte = Image.new("RGBA", image.size, preprocessing.matte)
        image = Image.alpha_composite(matte, image.convert("RGBA"))
    return image.convert("L" if preprocessing.channels == "grey" else "RGB")


def _resize_image(
    preprocessing: Preprocessing, image: Image.Image, source: ImageSource
) -> Image.Image:
    size = preprocessing.width, preprocessing.height
    if preprocessing.resize == "none" and image.size != size:
        raise InputError(
            f"{source} is {image.height}x{image.width}, but the first image is "
            f"{preprocessing.height}x{preprocessing.width}. Give the model's input size with "
            "--size."
        )
    resampling = Image.Resampling[preprocessing.interpolation.upper()]
    if preprocessing.crop is None:
        return image.resize(size, resampling)
    width, height = _compute_resized_size(preprocessing, image.size, source)
    left, top = round((width - preprocessing.width) / 2), round((height - preprocessing.height) / 2)
    box = left, top, left + preprocessing.width, top + preprocessing.height
    return image.resize((width, height), resampling).crop(box)


def _compute_resized_size(
    preprocessing: Preprocessing, size: tuple[int, int], source: ImageSource
) -> tuple[int, int]:
    """The width and height after torchvision's Resize(floor(side / crop)), within the limit."""
    (width, height), crop = size, max(preprocessing.crop or 1, 1e-9)
    # The tolerance admits a rounded ratio, such as 0.9656 for 224 / 232.
    min_width, min_height = (
        int(side / crop + 0.05) for side in (preprocessing.width, preprocessing.height)
    )
    if min_width * height >= min_height * width:
        width, height = min_width, min_width * height // width
    else:
        width, height = min_height * width // height, min_height
    if width * height > MAX_FILE_PIXELS:
        raise InputError(
            f"{source} would be resized to {height}x{width} before its center is cropped, and "
            f"the limit is {MAX_FILE_PIXELS:,} pixels. Crop the file, or raise --crop."
        )
    return width, height
