"""Options of the `fairness` command, and those that `check` shares with it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from xplain_cli.data.options import BinOptions
from xplain_cli.options import MethodOptions, define_option


@dataclass(frozen=True, kw_only=True)
class SensitiveOptions(BinOptions, MethodOptions):
    sensitive: Sequence[str] = define_option(
        (), "Columns whose groups to compare, whether or not the model takes them.", "A,B"
    )
    no_cross: bool = define_option(
        False, "Compare the groups of each sensitive column alone, without their combinations."
    )


@dataclass(frozen=True, kw_only=True)
class FairnessOptions(SensitiveOptions):
    refused: str | None = define_option(
        None,
        "What counts as refused, as in `reasons`. Every other row is selected. Without it, there "
        "are no selection rates.",
        "LABEL",
    )
    unit: Literal["auto", "probability", "prediction"] = define_option(
        "auto",
        "The unit in which a gap is split among the columns. auto: the raw margin of boosters and "
        "logistic models, which is exact. prediction: the model's own output.",
    )
    samples: int | None = define_option(
        None,
        "Estimate the parts of a gap from this many draws for each group. Default: exact values "
        "where those are affordable, and otherwise up to 8,192 draws.",
        "N",
        min=32,
        max=100_000,
    )
