"""Options of the `surrogate` command."""

from dataclasses import dataclass
from typing import Literal

from xplain_cli.options import MethodOptions, define_option


@dataclass(frozen=True, kw_only=True)
class SurrogateOptions(MethodOptions):
    kind: Literal["tree", "linear", "gam", "all"] = define_option(
        "tree", "A tree, a sparse linear or logistic model, an additive one, or all three compared."
    )
    max_depth: int = define_option(
        4, "Maximum conditions in a rule of the tree.", "N", min=1, max=20
    )
    max_columns: int = define_option(
        10, "Maximum columns in a linear or additive surrogate.", "N", min=1, max=1000
    )
