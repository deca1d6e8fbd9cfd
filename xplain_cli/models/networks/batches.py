"""Batch sizes and allocation limits for array inputs."""

import math
from collections.abc import Sequence

from xplain_cli.exceptions import InputError

MAX_ALLOCATED_VALUES = 500_000_000

# Large enough to amortize loading the weights, and small enough to keep activations in cache.
_VALUES_PER_BATCH = 460_000
_MAX_IMAGES_PER_BATCH, _MAX_ROWS_PER_BATCH = 384, 4096
_GPU_FACTOR = 32


def select_batch_size(shape: Sequence[int], on_gpu: bool = False) -> int:
    """Return the number of inputs of `shape` to process per forward pass."""
    max_size = _MAX_IMAGES_PER_BATCH if len(shape) > 1 else _MAX_ROWS_PER_BATCH
    return max(1, min(max_size, _VALUES_PER_BATCH // math.prod(shape))) * (
        _GPU_FACTOR if on_gpu else 1
    )


def check_allocation_size(
    array_count: int, values_per_array: int, option: str, hint: str = "Lower it."
) -> None:
    """Raise if `option` requires more than MAX_ALLOCATED_VALUES array elements in total."""
    if array_count * values_per_array > MAX_ALLOCATED_VALUES:
        raise InputError(
            f"{option} would hold {array_count:,} × {values_per_array:,} values in memory, and "
            f"the limit is {MAX_ALLOCATED_VALUES:,}. {hint}"
        )
