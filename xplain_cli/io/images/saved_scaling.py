"""Validation of the image options against the statistics in a network's checkpoint."""

from typing import TYPE_CHECKING

import numpy as np

from xplain_cli.data.images import Preprocessing
from xplain_cli.exceptions import InputError
from xplain_cli.io.images.options import ImageOptions
from xplain_cli.models.networks.saved_scaling import SCALING_TOLERANCE, get_unapplied_scaling

if TYPE_CHECKING:
    from xplain_cli.models.networks.network import Network


def check_image_scaling(
    network: Network, preprocessing: Preprocessing, options: ImageOptions
) -> None:
    """Raise if a preset's --mean or --std differs from the saved one."""
    saved = get_unapplied_scaling(network, len(preprocessing.mean))
    flags = {f"--{name} {','.join(f'{v:g}' for v in saved[name])}": name for name in saved}
    differing = [
        flag
        for flag, name in flags.items()
        if getattr(options, name) is None
        # The saved statistics may be for pixels from 0 to 255.
        and not any(
            np.allclose(saved[name] / scale, getattr(preprocessing, name), atol=SCALING_TOLERANCE)
            for scale in (1, 255)
        )
    ]
    if differing:
        raise InputError(
            f"The checkpoint's statistics differ from those of --preprocess {options.preprocess}. "
            f"Pass {' '.join(flags)}, or the values that the network takes."
        )
