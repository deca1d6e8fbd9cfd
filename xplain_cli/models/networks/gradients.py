"""Input gradients of a quantity, at single inputs or summed over generated points."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from xplain_cli import parallel
from xplain_cli.data.columns import Floats, Ints
from xplain_cli.models.networks.quantity import ExplainedQuantity

if TYPE_CHECKING:
    from xplain_cli.models.networks.network import Network

PointGenerator = Callable[[Ints, Ints], tuple[Floats, Any]]
"""Maps target indices and point indices to inputs and the weights of their gradients."""
_BATCHES_PER_GROUP = 64


@dataclass(frozen=True)
class GradientEvaluator:
    """Differentiates `quantity` with respect to the network's input."""

    network: Network
    quantity: ExplainedQuantity
    batch_size: int

    def compute_gradients(self, inputs: Floats, targets: Any) -> Floats:
        """Return the gradient for each input's target, in the shape of `inputs`."""

        def compute_output_gradients(raw: Floats, rows: Ints) -> Floats:
            return self.quantity.compute_output_gradients(raw, targets[rows])

        return self.network.compute_gradients(inputs, compute_output_gradients)[1]

    def sum_weighted_gradients(
        self, targets: Any, point_count: int, generate_points: PointGenerator
    ) -> Floats:
        """Sum weight × gradient over `point_count` points; shape (targets, *input shape)."""

        def sum_chunk(chunk_slice: slice) -> tuple[Ints, Floats]:
            target_indices, point_indices = np.divmod(
                np.arange(chunk_slice.start, chunk_slice.stop), point_count
            )
            inputs, factors = generate_points(target_indices, point_indices)
            terms = self.compute_gradients(inputs, targets[target_indices]) * factors
            unique_indices, start_indices = np.unique(target_indices, return_index=True)
            terms_by_target = np.split(terms, start_indices[1:])
            return unique_indices, np.stack([array.sum(axis=0) for array in terms_by_target])

        totals: Any = None
        total_count = len(targets) * point_count
        # Process a bounded number of batches at a time: each partial sum is as large as an input.
        for start in range(0, total_count, group_size := _BATCHES_PER_GROUP * self.batch_size):
            task = partial(_call_with_offset, sum_chunk, start)
            for unique_indices, sums in parallel.map_in_threads(
                task, min(group_size, total_count - start), self.batch_size
            ):
                totals = np.zeros((len(targets), *sums.shape[1:])) if totals is None else totals
                totals[unique_indices] += sums
        return totals


def expand_row_scalars(scalars: Floats, like: Floats) -> Floats:
    """Reshape one scalar per row to broadcast against `like`."""
    return scalars.astype(like.dtype).reshape(-1, *[1] * (like.ndim - 1))


def _call_with_offset(task: Callable[[slice], Any], offset: int, chunk_slice: slice) -> Any:
    return task(slice(offset + chunk_slice.start, offset + chunk_slice.stop))
