"""Options of `lime` on a text column."""

from dataclasses import dataclass
from typing import Literal

from xplain_cli.options import MethodOptions


@dataclass(frozen=True, kw_only=True)
class TextLimeOptions(MethodOptions):
    """Every field shares its flag with LIME on tables."""

    samples: int | None = None
    top: int = 10
    engine: Literal["auto", "lime"] = "auto"
    text: str | None = None
