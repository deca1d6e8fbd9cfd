"""Options of `shap` on images."""

from dataclasses import dataclass
from typing import Literal

from xplain_cli.io.images.options import BASELINE_HELP, Baseline, MapOptions
from xplain_cli.options import define_option


@dataclass(frozen=True, kw_only=True)
class ImageShapOptions(MapOptions):
    unit: Literal["auto", "probability"] = "auto"
    """Shares its flag with SHAP on tables."""
    method: Literal["partition", "gradient", "deep"] | None = define_option(
        None, "Images: gradient and deep need PyTorch. Default: partition."
    )
    samples: int | None = define_option(
        None,
        "Images: predictions for partition (500), gradients for gradient (200), or reference "
        "images for deep (20).",
        "N",
        min=4,
        max=100_000,
    )
    baseline: Baseline | None = define_option(
        None,
        f"{BASELINE_HELP} Default: zero, or for gradient and deep a background if there is one.",
    )
