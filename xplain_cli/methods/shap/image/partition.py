"""Partition SHAP: the shap package's explainer, with image patches as features."""

from functools import cache
from typing import Any

import numpy as np
from shap.explainers import PartitionExplainer
from shap.maskers import Masker

from xplain_cli.data.columns import Bools, Floats, Ints
from xplain_cli.models.networks.array_model import ArrayModel
from xplain_cli.models.networks.masking import predict_masked
from xplain_cli.models.networks.quantity import ExplainedQuantity

_MAX_PATCHES_PER_SIDE = 16
_MASKS_PER_CALL = 32


class _IdentityMasker(Masker):
    """Passes masks through unchanged, so that shap never holds a batch of images."""

    def __init__(self, clustering: Floats) -> None:
        self.clustering = clustering
        self.shape = (1, len(clustering) + 1)

    def __call__(self, mask: Bools, row: Any) -> tuple[Bools]:
        return (mask[None],)


def compute_partition_values(
    model: ArrayModel,
    quantity: ExplainedQuantity,
    image: Floats,
    baseline: Floats,
    target: int,
    samples: int,
) -> Floats:
    """Return values of shape (height, width, 1), dividing each patch's equally among its pixels."""
    patches, clustering = _build_patch_hierarchy(*image.shape[:2])

    def predict_masks(masks: Any) -> Any:
        raw = predict_masked(model, image, baseline, patches, masks.astype(bool))
        return quantity.compute_all_outputs(raw)[:, target]

    full_mask = np.ones((1, len(clustering) + 1))
    if not len(clustering):
        values = predict_masks(full_mask) - predict_masks(0 * full_mask)
    else:
        explainer = PartitionExplainer(predict_masks, _IdentityMasker(clustering))
        explanation = explainer(
            full_mask, max_evals=samples, batch_size=_MASKS_PER_CALL, silent=True
        )
        values = explanation.values[0]
    return (values / np.bincount(patches.ravel()))[patches][..., None]


@cache
def _build_patch_hierarchy(height: int, width: int) -> tuple[Ints, Floats]:
    """Return each pixel's patch index, and a linkage matrix that bisects the longer side."""
    row_count, column_count = min(height, _MAX_PATCHES_PER_SIDE), min(width, _MAX_PATCHES_PER_SIDE)
    rows = np.arange(height) * row_count // height
    columns = np.arange(width) * column_count // width
    merges: list[tuple[int, int, int, int]] = []

    def add_node(block: Ints) -> int:
        if block.size == 1:
            return int(block.item())
        halves = np.array_split(block, 2, axis=int(block.shape[1] > block.shape[0]))
        merges.append((add_node(halves[0]), add_node(halves[1]), block.size, block.size))
        return row_count * column_count + len(merges) - 1

    add_node(np.arange(row_count * column_count).reshape(row_count, column_count))
    return rows[:, None] * column_count + columns, np.array(merges, dtype=float)
