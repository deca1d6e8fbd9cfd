"""Options of the `similar` command."""

from dataclasses import dataclass
from typing import Literal

from xplain_cli.options import MethodOptions, define_option


@dataclass(frozen=True, kw_only=True)
class SimilarOptions(MethodOptions):
    count: int = define_option(3, "Neighbors to list for each outcome.", "N", min=1, max=100)
    distance: Literal["data", "model"] = define_option(
        "data", "data: columns have equal weights. model: weighted by their effect on predictions."
    )
    tolerance: float | None = define_option(
        None,
        "How far a regressor's predictions may differ and still be the same outcome. Default: "
        "half their standard deviation in the background.",
        "AMOUNT",
        min=0,
    )
    top: int = define_option(20, "Maximum differences listed per neighbor.", "N", min=0, max=50_000)
