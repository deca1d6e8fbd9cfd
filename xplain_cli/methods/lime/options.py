"""Options of the `lime` command."""

from dataclasses import dataclass
from typing import Literal

from xplain_cli.options import MethodOptions, define_option


@dataclass(frozen=True, kw_only=True)
class LimeOptions(MethodOptions):
    samples: int | None = define_option(
        None,
        "Size of the neighborhood. Default for tables: 20,000, or 5,000 with --engine lime.",
        "N",
        min=100,
        max=1_000_000,
    )
    top: int = define_option(10, "Maximum weights in each explanation.", "N", min=1, max=50_000)
    engine: Literal["auto", "lime"] = define_option("auto", "lime: run the lime package itself.")
