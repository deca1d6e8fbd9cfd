"""Prediction on copies of an image with some segments replaced by a baseline."""

import numpy as np

from xplain_cli import parallel
from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.models.networks.array_model import ArrayModel


def predict_masked(
    model: ArrayModel, image: Floats, baseline: Floats, segments: Ints, masks: Bools
) -> Floats:
    """Return raw outputs of shape (masks, outputs).

    `image` and `baseline` have shape (height, width, channels), `segments` (height, width), and
    `masks` (masks, segments), where True keeps the segment.
    """
    # One index per array element makes `np.where` a single pass over contiguous memory.
    segment_indices = np.repeat(segments, image.shape[-1]).reshape(image.shape)

    def predict_chunk(rows: slice) -> Floats:
        return model.predict(np.where(masks[rows].take(segment_indices, axis=1), image, baseline))

    return np.concatenate(parallel.map_in_threads(predict_chunk, len(masks), model.batch_size))
