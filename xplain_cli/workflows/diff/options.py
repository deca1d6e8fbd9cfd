"""The options of `diff`, and those that `check` shares with it."""

from dataclasses import dataclass

from xplain_cli.io.images.options import ImageFillOptions
from xplain_cli.options import MethodOptions, define_option


@dataclass(frozen=True, kw_only=True)
class FlipOptions(ImageFillOptions, MethodOptions):
    tolerance: float | None = define_option(
        None,
        "For a regressor: a prediction that changes by more than this has flipped.",
        "X",
        min=0,
    )
    baseline_threshold: float | None = define_option(
        None,
        "Decision threshold of the older model. Default: the one saved with it, or else "
        "--threshold.",
        "P",
        min=0,
        max=1,
    )
    precision: float = define_option(
        0.02,
        "The target precision of estimated SHAP values, as in `shap`.",
        "SHARE",
        min=0.001,
        max=1,
    )


@dataclass(frozen=True, kw_only=True)
class DiffOptions(FlipOptions):
    movers: int = define_option(
        10, "How many of the rows whose prediction changed most to list.", "N", min=0, max=100_000
    )
