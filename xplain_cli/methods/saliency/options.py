"""Options of `saliency`."""

from dataclasses import dataclass
from typing import Literal

from xplain_cli.io.images.options import BASELINE_HELP, Baseline, MapOptions
from xplain_cli.options import define_option

LAYER_METHODS = ("gradcam", "relevance")
"""The methods that map a hidden layer instead of the input."""


@dataclass(frozen=True, kw_only=True)
class SaliencyOptions(MapOptions):
    method: (
        Literal["gradient", "smoothgrad", "integrated", "occlusion", "gradcam", "relevance"] | None
    ) = define_option(
        None,
        "Default: relevance for a vision transformer, gradient for any other PyTorch network, and "
        "occlusion for any other model.",
    )
    layer: str | None = define_option(
        None,
        "gradcam, relevance: the layers whose maps are averaged. Default: the last feature maps "
        "for gradcam, and the later half of the blocks for relevance.",
        "A,B",
    )
    of: Literal["score", "probability", "loss"] = define_option(
        "score", "What to explain. score: the class's output as the network gives it."
    )
    samples: int = define_option(
        50, "smoothgrad: noisy copies of each input.", "N", min=2, max=1000
    )
    noise: float = define_option(
        0.15,
        "smoothgrad: standard deviation of the noise, as a fraction of the pixel range or of a "
        "column's standard deviation.",
        "SHARE",
        min=0,
        max=10,
    )
    steps: int | None = define_option(
        None,
        "integrated: points on the path. Default: 50, and up to 450 where the values do not yet "
        "add up.",
        "N",
        min=2,
        max=5000,
    )
    baseline: Baseline | None = define_option(None, f"{BASELINE_HELP} Default: zero.")
    window: int | None = define_option(
        None,
        "occlusion: side of the masked window. Default: a fifth of the image.",
        "N",
        min=1,
        max=10_000,
    )
    stride: int | None = define_option(
        None, "occlusion: step between windows. Default: half the window.", "N", min=1, max=10_000
    )
    engine: Literal["auto", "captum"] = define_option("auto", "captum: run Captum itself.")
