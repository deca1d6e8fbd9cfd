"""Deletion and insertion tests of an attribution map, against a random order."""

import zlib
from collections.abc import Callable, Set
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from msgspec import Struct

from xplain_cli.data.arrays import ArrayExplanationData
from xplain_cli.data.columns import Floats, Ints
from xplain_cli.data.selection import make_even_indices
from xplain_cli.models.networks.array_model import ArrayModel
from xplain_cli.models.networks.masking import predict_masked
from xplain_cli.models.networks.quantity import ExplainedQuantity

MAX_PLOTTED_MAPS_PER_IMAGE = 12
"""Of an image's explained classes, figures show those with the highest predictions."""
# Masking single pixels would add high-frequency noise, which lowers any network's output.
_GRID_SIDE = 8
_FRACTIONS = np.array([1, 3, 5, 7]) / 8
"""The midpoint rule's nodes for the area under a curve."""


class Faithfulness(Struct):
    """Mean outputs over masked copies of an image. A good map has deletion < random < insertion."""

    deletion: float
    """With the highest-ranked regions masked."""
    insertion: float
    """With only the highest-ranked regions kept."""
    random: float
    """With as many regions masked in a random order."""


@dataclass(frozen=True)
class FaithfulnessTest:
    """Measures at most `max_maps_per_image` maps of each image in `row_indices`."""

    model: ArrayModel
    quantity: ExplainedQuantity
    make_baseline: Callable[[Floats], Floats]
    ranks_by_magnitude: bool
    """For gradients, whose sign does not say whether removing a region lowers the output."""
    seed: int
    row_indices: Set[int]
    max_maps_per_image: int

    def measure_map(self, image: Floats, values: Floats, target: int | float) -> Faithfulness:
        """Test the map `values` of `image` for `target`. Both are (height, width, channels)."""
        regions = _make_grid_regions(*image.shape[:2])
        pixel_values = np.abs(values).max(axis=-1) if self.ranks_by_magnitude else values.sum(-1)
        sizes = np.bincount(regions.ravel())
        region_values = np.bincount(regions.ravel(), pixel_values.ravel()) / sizes
        # Seeding by content gives each image its own order, whatever its position in the batch.
        rng = np.random.default_rng([self.seed, zlib.crc32(np.ascontiguousarray(image).data)])
        random_keys = rng.permutation(len(sizes))
        # Each order masks its first regions. Ties follow the random order, so that a constant map
        # scores exactly as that order does.
        orders = [np.lexsort((random_keys, sign * region_values)) for sign in (-1, 1, 0)]
        masked_counts = np.round(_FRACTIONS * len(sizes))
        masks = np.argsort(orders, axis=1)[:, None, :] >= masked_counts[:, None]
        raw = predict_masked(
            self.model, image, self.make_baseline(image), regions, masks.reshape(-1, len(sizes))
        )
        outputs = self.quantity.compute_values(raw, np.full(len(raw), target))
        return Faithfulness(*outputs.reshape(len(orders), -1).mean(axis=1).tolist())


def build_faithfulness_test(
    model: ArrayModel,
    data: ArrayExplanationData,
    quantity: ExplainedQuantity,
    options: Any,
    ranks_by_magnitude: bool = False,
) -> FaithfulnessTest | None:
    """Select every plotted map, then evenly spaced images up to --faithfulness maps in total.

    `options` is a `MapOptions` with a `baseline`. A table has no test.
    """
    preprocessing, map_count = data.rows.preprocessing, options.tested_map_count
    if preprocessing is None or not map_count:
        return None
    class_count = model.output_spec.count_targets(options.class_)
    maps_per_image = min(class_count, max(MAX_PLOTTED_MAPS_PER_IMAGE, map_count // len(data.rows)))
    image_count = min(
        len(data.rows), max(1, len(data.plotted_row_indices), map_count // maps_per_image)
    )
    even_indices = make_even_indices(len(data.rows), image_count).tolist()
    return FaithfulnessTest(
        model,
        select_test_quantity(quantity),
        partial(preprocessing.make_baseline, options.baseline or "zero"),
        ranks_by_magnitude,
        options.seed,
        set(islice(dict.fromkeys([*data.plotted_row_indices, *even_indices]), image_count)),
        maps_per_image,
    )


def select_test_quantity(quantity: ExplainedQuantity) -> ExplainedQuantity:
    """Test a class's score by its probability where that is known, which compares across images."""
    is_convertible = quantity.kind == "score" and quantity.output_spec.has_probabilities
    return ExplainedQuantity(quantity.output_spec, "probability") if is_convertible else quantity


def _make_grid_regions(height: int, width: int) -> Ints:
    """Return each pixel's index in a grid of at most _GRID_SIDE cells a side, row by row."""
    rows, columns = (np.arange(side) * min(side, _GRID_SIDE) // side for side in (height, width))
    return rows[:, None] * (columns[-1] + 1) + columns
