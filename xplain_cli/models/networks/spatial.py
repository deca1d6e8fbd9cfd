"""Viewing a layer's output as feature maps over the image, for convolutions and transformers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch

from xplain_cli.data.columns import Floats
from xplain_cli.models.networks.layers import LayerInfo, capture_outputs
from xplain_cli.models.networks.network import Network, to_array

_OUTLIER_QUARTILE_RANGES = 3
_MAX_PREFIX_TOKENS = 8
"""Class, distillation and register tokens, which precede the patches."""


@dataclass(frozen=True)
class SpatialLayer:
    """A layer whose output has a position for each cell of a grid over the image."""

    info: LayerInfo
    layout: Literal["channels-first", "channels-last", "tokens"]
    grid: tuple[int, int]
    """Rows and columns."""

    @property
    def name(self) -> str:
        return self.info.name

    @property
    def is_token_normalization(self) -> bool:
        """Whether this normalizes a transformer's tokens, as at the start of every block."""
        return self.layout == "tokens" and "Norm" in self.info.kind

    def to_maps(self, output: torch.Tensor) -> torch.Tensor:
        """Rearrange the layer's `output` to shape (inputs, channels, rows, columns)."""
        if self.layout == "channels-first":
            return output
        if self.layout == "tokens":
            output = output[:, -math.prod(self.grid) :].unflatten(1, self.grid)
        return output.movedim(-1, 1)


def find_spatial_layers(
    layers: Sequence[LayerInfo], input_shape: Sequence[int]
) -> dict[str, SpatialLayer]:
    """Return those of `layers` that have more than one position, in order and by name.

    `input_shape` is (height, width, channels), or (columns,) for a table.
    """
    image_size = (input_shape[0], input_shape[1]) if len(input_shape) == 3 else (1, 1)
    spatial_layers, latest_grid = {}, image_size
    for layer in layers:
        if len(layer.shape) == 3:
            # Swin and ConvNeXt put the channels last, which shows in the aspect ratio.
            first, last = (layer.shape[1], layer.shape[2]), (layer.shape[0], layer.shape[1])
            is_last = "Conv" not in layer.kind and (
                _is_proportional(last, image_size) and not _is_proportional(first, image_size)
            )
            layout: Literal["channels-first", "channels-last"] = (
                "channels-last" if is_last else "channels-first"
            )
            spatial = SpatialLayer(layer, layout, last if is_last else first)
            latest_grid = first if "Conv" in layer.kind and math.prod(first) > 1 else latest_grid
        elif (
            len(layer.shape) == 2
            and not layer.is_channels_first
            and (grid := _find_token_grid(layer.shape[0], latest_grid))
        ):
            spatial = SpatialLayer(layer, "tokens", grid)
        else:
            continue
        if math.prod(spatial.grid) > 1:
            spatial_layers[layer.name] = spatial
    return spatial_layers


@torch.no_grad()
def compute_feature_maps(network: Network, inputs: Floats, layer: SpatialLayer) -> Floats:
    """Return the output of `layer`, shape (inputs, channels, rows, columns).

    A few of a transformer's tokens are far larger than the rest, so outliers are clipped there.
    """

    def run_batch(tensor: torch.Tensor, _: object) -> list[Floats]:
        (maps,) = capture_outputs(
            network.module,
            lambda: network.module(tensor),
            [layer.info],
            lambda _, output: layer.to_maps(output),
        )
        return [to_array(maps)]

    maps = network.map_batches(inputs, run_batch)[0]
    if layer.layout != "tokens":
        return maps
    low, high = np.quantile(maps, [0.25, 0.75], axis=(2, 3), keepdims=True)
    margin = _OUTLIER_QUARTILE_RANGES * (high - low)
    return maps.clip(low - margin, high + margin)


def _is_proportional(grid: tuple[int, int], image_size: tuple[int, int]) -> bool:
    """Whether `grid` is `image_size` scaled down, up to rounding."""
    height, width = image_size
    is_within = grid[0] <= height and grid[1] <= width
    return is_within and abs(grid[0] * width - grid[1] * height) < max(height, width)


def _find_token_grid(token_count: int, source_grid: tuple[int, int]) -> tuple[int, int] | None:
    """Return the finest division of `source_grid` into square patches that fits `token_count`."""
    rows, columns = source_grid
    for side in range(1, min(source_grid) + 1):
        prefix_count = token_count - (rows // side) * (columns // side)
        if rows % side == columns % side == 0 and 0 <= prefix_count <= _MAX_PREFIX_TOKENS:
            return rows // side, columns // side
    return None
