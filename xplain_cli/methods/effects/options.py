"""Options of the `effects` command."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from xplain_cli.data.options import SegmentOptions
from xplain_cli.options import MethodOptions, define_option

DEFAULT_GRID_SIZE, MAX_GRID_SIZE = 20, 1000


@dataclass(frozen=True, kw_only=True)
class EffectsOptions(SegmentOptions, MethodOptions):
    kind: Literal["pdp", "ice", "ale"] = define_option(
        "pdp", "Partial dependence, a curve for every row, or accumulated local effects."
    )
    features: Sequence[str] = define_option(
        (), "Columns to plot. Default: those of --pair, or else the six most important.", "A,B"
    )
    pair: Sequence[str] = define_option(
        (), "Two columns: their joint surfaces and Friedman's H². Repeatable.", "A,B"
    )
    grid: int | None = define_option(
        None,
        f"Maximum points along a numeric column. Default: {DEFAULT_GRID_SIZE}, or up to "
        f"{MAX_GRID_SIZE:,} where that would alias a cycle.",
        "N",
        min=2,
        max=MAX_GRID_SIZE,
    )
