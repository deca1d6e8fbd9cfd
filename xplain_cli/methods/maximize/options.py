"""Options of `maximize`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from xplain_cli.options import MethodOptions, define_option


@dataclass(frozen=True, kw_only=True)
class MaximizeOptions(MethodOptions):
    layer: str | None = define_option(
        None, "Maximize this layer's filters instead of classes.", "NAME"
    )
    filter: Sequence[str] = define_option((), "Filters of --layer. Default: the first 12.", "0,5")
    steps: int = define_option(150, "Steps of the ascent.", "N", min=1, max=100_000)
    decay: float = define_option(
        0.5, "Decay toward the mean input, or the mean latent.", "N", min=0, max=10
    )
    smooth: float = define_option(
        1.0, "Images: smoothing and jitter; 0 for none.", "N", min=0, max=4
    )
    generator: Path | None = define_option(
        None, "Search this network's latent space instead.", "FILE"
    )
    generator_factory: str | None = define_option(None, "As --factory, for the generator.", "NAME")
    generator_output: Literal["0..1", "-1..1", "input"] | None = define_option(
        None, "Output of the generator: pixels in one of these ranges, or the model's own input."
    )
    latent: int | None = define_option(
        None,
        "Length of the generator's input. Default: that of its first layer.",
        "N",
        min=1,
        max=100_000,
    )
