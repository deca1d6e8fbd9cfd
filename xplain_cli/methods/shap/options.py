"""Options of the `shap` command."""

from dataclasses import dataclass
from typing import Literal

from xplain_cli.data.options import SegmentOptions
from xplain_cli.options import MethodOptions, define_option


@dataclass(frozen=True, kw_only=True)
class ShapOptions(SegmentOptions, MethodOptions):
    unit: Literal["auto", "probability", "prediction"] = define_option(
        "auto",
        "What to explain. auto: the raw margin of boosters and logistic models. prediction: the "
        "model's own output, whatever its unit.",
    )
    interactions: bool = define_option(False, "Also split each value among pairs of columns.")
    include_values: bool = define_option(
        False, "Also write each row's feature values, beside its SHAP values."
    )
    engine: Literal["auto", "shap"] = define_option("auto", "shap: run the shap package itself.")
    precision: float = define_option(
        0.02,
        "Where values are estimated: the standard error to reach, as a fraction of the row's "
        "largest value.",
        "SHARE",
        min=0.001,
        max=1,
    )
    dependence: str | None = define_option(
        None, "Column of the dependence plot. Default: the most influential.", "COLUMN"
    )
    partner: str | None = define_option(
        None,
        "Column that colors the dependence plot. Default: its strongest interaction.",
        "COLUMN",
    )
