"""Options of `lime` on images."""

from dataclasses import dataclass
from typing import Literal

from xplain_cli.io.images.options import BASELINE_HELP, Baseline, MapOptions
from xplain_cli.options import define_option


@dataclass(frozen=True, kw_only=True)
class ImageLimeOptions(MapOptions):
    """`samples`, `top` and `engine` share their flags with LIME on tables."""

    samples: int | None = None
    top: int = 10
    engine: Literal["auto", "lime"] = "auto"
    segments: int | None = define_option(
        None, "Images: approximate number of superpixels. Default: 40.", "N", min=2, max=1000
    )
    baseline: Baseline | None = define_option(None, f"{BASELINE_HELP} Default: zero.")
