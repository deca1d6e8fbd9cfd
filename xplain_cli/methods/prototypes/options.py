"""Options of the `prototypes` command."""

from dataclasses import dataclass
from typing import Literal

from xplain_cli.options import MethodOptions, define_option


@dataclass(frozen=True, kw_only=True)
class PrototypesOptions(MethodOptions):
    count: int = define_option(10, "How many typical rows to find.", "N", min=1, max=1000)
    criticisms: int = define_option(
        5, "How many rows to find that those represent badly.", "N", min=0, max=200
    )
    per_class: bool = define_option(False, "Find that many among the rows of each predicted class.")
    width: float | None = define_option(
        None,
        "Width of the Gaussian kernel, in standard deviations of a column. Default: half the "
        "median distance between rows.",
        "SIGMA",
        min=0.001,
        max=1000,
    )
    witness: Literal["signed", "absolute"] = define_option(
        "signed",
        "Where criticisms are sought. signed: where prototypes are too few. absolute: also where "
        "they are too many, as in the paper.",
    )
