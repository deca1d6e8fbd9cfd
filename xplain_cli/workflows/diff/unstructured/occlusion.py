"""The effect of removing each region of an image or each word of a text.

Parts are removed before a model's own preprocessing, so the effects of two models line up whatever
their crops or tokenizers.
"""

from dataclasses import dataclass
from itertools import pairwise, product
from typing import Literal

import numpy as np
from PIL import Image, ImageFilter, ImageStat
from scipy.special import logit

from xplain_cli import parallel
from xplain_cli.data.arrays import ArrayDataset
from xplain_cli.data.columns import Floats
from xplain_cli.data.words import TokenizedText
from xplain_cli.io.images.memory import MemoryImage
from xplain_cli.io.images.reading import read_rgb_image
from xplain_cli.models.networks.array_model import ArrayModel
from xplain_cli.models.text.masking import WordModel

type InputKind = Literal["image", "text"]

GRID_SIDE = 5
REGION_NAMES = [f"row {r}, column {c}" for r, c in product(range(1, GRID_SIDE + 1), repeat=2)]
_MAX_WORD_COUNT = 200
_MAX_SIZE_RATIO = 3
"""Larger photographs are first reduced to this multiple of the model's input size."""
_BLUR_RADII_PER_SIDE = 12
_MIN_PROBABILITY = 1e-12


@dataclass(frozen=True)
class ImageOccluder:
    """Masks the cells of a grid over the whole file with the --image-baseline `fill`."""

    model: ArrayModel
    images: ArrayDataset
    fill: str
    input_kind: InputKind = "image"

    def read_image(self, row: int) -> Image.Image:
        """Return the image at index `row` in RGB, before the model's preprocessing."""
        preprocessing = self.images.preprocessing
        assert preprocessing is not None
        image = read_rgb_image(preprocessing, self.images.items[row])
        max_side = _MAX_SIZE_RATIO * max(preprocessing.height, preprocessing.width)
        if preprocessing.resize != "none" and (factor := min(image.size) // max_side) > 1:
            return image.reduce(factor)
        return image

    def predict_variants(self, row: int) -> tuple[list[str], Floats]:
        """Return the regions' names and (1 + regions) × outputs, the unmasked image's first."""
        image, read_item = self.read_image(row), self.images.read_item
        assert read_item is not None
        pixels, fill = np.asarray(image), np.asarray(self._make_fill(image))
        regions = [(slice(0), slice(0)), *list_grid_regions(image.height, image.width)]

        def read_variant(region: tuple[slice, slice]) -> Floats:
            masked = pixels.copy()
            masked[region] = fill[region]
            return read_item(MemoryImage(str(self.images.ids[row]), masked))

        def predict_chunk(chunk_slice: slice) -> Floats:
            inputs = np.stack([read_variant(region) for region in regions[chunk_slice]])
            return self.model.output_spec.to_predictions(self.model.predict(inputs))

        chunks = parallel.map_in_threads(predict_chunk, len(regions), self.model.batch_size)
        return REGION_NAMES, np.concatenate(chunks)

    def _make_fill(self, image: Image.Image) -> Image.Image:
        if self.fill == "blur":
            return image.filter(ImageFilter.GaussianBlur(min(image.size) / _BLUR_RADII_PER_SIDE))
        if self.fill in ("black", "white"):
            return Image.new("RGB", image.size, self.fill)
        preprocessing = self.images.preprocessing
        assert preprocessing is not None
        color = 255 * preprocessing.to_pixels(np.zeros(preprocessing.shape[-1]))
        color = np.array(ImageStat.Stat(image).mean) if self.fill == "mean" else color
        return Image.new("RGB", image.size, tuple(map(round, np.broadcast_to(color, 3).tolist())))


@dataclass(frozen=True)
class TextOccluder:
    """Removes every occurrence of one word at a time, for a text's first distinct words."""

    word_model: WordModel
    feature_matrix: Floats
    input_kind: InputKind = "text"

    def read_text(self, row: int) -> str:
        return self.word_model.split_text(self.feature_matrix[row]).text

    def predict_variants(self, row: int) -> tuple[list[str], Floats]:
        """Return the words and (1 + words) × outputs, the whole text's first."""
        text = TokenizedText(self.read_text(row))
        words = text.vocabulary[:_MAX_WORD_COUNT]
        masks = text.vocabulary_indices != np.arange(-1, len(words))[:, None]
        variants = text.apply_masks(masks)
        return words, self.word_model.predict_texts(self.feature_matrix[row], variants)


type Occluder = ImageOccluder | TextOccluder


def compute_effects(
    occluder: Occluder, row: int, output: int, unit: str
) -> tuple[list[str], Floats]:
    """Return the parts of `row`, and the decrease of `output` when each is removed.

    A probability is converted to log-odds, which do not saturate.
    """
    names, scores = occluder.predict_variants(row)
    values = scores[:, output]
    if unit == "probability":
        values = logit(values.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY))
    return names, values[0] - values[1:]


def compute_similarity(old_effects: Floats, new_effects: Floats) -> float | None:
    """Return Pearson's correlation, or None if either has under two distinct values."""
    if len(old_effects) < 2 or not (np.ptp(old_effects) and np.ptp(new_effects)):
        return None
    return float(np.corrcoef(old_effects, new_effects)[0, 1])


def list_grid_regions(height: int, width: int) -> list[tuple[slice, slice]]:
    """Return the index of each grid cell, in the order of REGION_NAMES."""
    rows, columns = (
        [slice(*bounds) for bounds in pairwise(np.arange(GRID_SIDE + 1) * side // GRID_SIDE)]
        for side in (height, width)
    )
    return list(product(rows, columns))
