"""Options of `saliency` on a text column."""

from dataclasses import dataclass
from typing import Literal

from xplain_cli.options import MethodOptions


@dataclass(frozen=True, kw_only=True)
class TextSaliencyOptions(MethodOptions):
    """Every field shares its flag with saliency on images and tables."""

    method: str | None = None
    of: Literal["score", "probability", "loss"] = "score"
    samples: int = 50
    noise: float = 0.15
    steps: int | None = None
    baseline: str | None = None
    engine: Literal["auto", "captum"] = "auto"
