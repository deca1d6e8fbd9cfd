"""Options of `shap` on a text column."""

from dataclasses import dataclass
from typing import Literal

from xplain_cli.options import MethodOptions


@dataclass(frozen=True, kw_only=True)
class TextShapOptions(MethodOptions):
    """Every field shares its flag with SHAP on tables or on images."""

    unit: Literal["auto", "probability", "prediction"] = "auto"
    precision: float = 0.02
    samples: int | None = None
    text: str | None = None
