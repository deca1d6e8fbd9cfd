"""Checking the inputs against a mean and a standard deviation saved beside the network."""

from typing import TYPE_CHECKING

import numpy as np

from xplain_cli.data.columns import Floats
from xplain_cli.diagnostics import Resolution
from xplain_cli.exceptions import InputError

if TYPE_CHECKING:
    from xplain_cli.models.networks.network import Network

SCALING_TOLERANCE = 1e-2


def check_table_scaling(network: Network, rows: Floats) -> None:
    """Raise if `rows` are likelier under the saved statistics than as standardized values."""
    saved = get_unapplied_scaling(network, rows.shape[1])
    mean, std = saved.get("mean", np.zeros(1)), saved.get("std", np.ones(1))
    std = np.where(std > 0, std, 1)
    if np.allclose(mean, 0, atol=SCALING_TOLERANCE) and np.allclose(std, 1, atol=SCALING_TOLERANCE):
        return
    # Negative log-likelihoods of a Laplace distribution, which tolerates skewed columns.
    raw_loss = np.nanmean(np.sqrt(2) * np.abs(rows - mean) / std + np.log(std))
    if raw_loss < np.nanmean(np.sqrt(2) * np.abs(rows)):
        raise InputError(
            f"The checkpoint holds the inputs' {' and '.join(saved)} beside the network, and DATA "
            "is not scaled by them. Make the scaling the module's first step, and save the "
            "module; or, if the network takes these values, pass --bundle with the network's key."
        )
    network.resolutions.append(
        Resolution("input_scaling", "DATA is already standardized", "the saved statistics")
    )


def get_unapplied_scaling(network: Network, count: int) -> dict[str, Floats]:
    """Return the statistics that fit `count` columns or channels, unless the module holds them."""
    saved = {name: v for name, v in network.saved_scaling.items() if len(v) in (1, count)}
    tensors = [*network.module.buffers(), *network.module.parameters()] if saved else []
    module_arrays = [
        t.detach().cpu().double().numpy().ravel() for t in tensors if t.numel() <= count
    ]
    is_applied = any(
        len(tensor) == len(values)
        and np.allclose(tensor, values)
        and not np.isin(values, (0, 1)).all()
        for values in saved.values()
        for tensor in module_arrays
    )
    return {} if is_applied else saved
