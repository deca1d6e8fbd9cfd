"""Options of the `importance` command."""

from dataclasses import dataclass
from typing import Literal

from xplain_cli.data.options import SegmentOptions
from xplain_cli.options import MethodOptions, define_option

DEFAULT_REPEATS = 5


@dataclass(frozen=True, kw_only=True)
class ImportanceOptions(SegmentOptions, MethodOptions):
    method: Literal["permutation", "shap", "native"] = define_option(
        "permutation", "Shuffle each column, average its |SHAP| values, or ask the model's library."
    )
    metric: str | None = define_option(
        None,
        "A scikit-learn scorer's name, concordance, neg_mean_pinball_loss, "
        "neg_mean_expectile_loss or neg_mean_tweedie_deviance; needs --target. Default: the one "
        "that matches the model's objective.",
        "NAME",
    )
    repeats: int = define_option(
        DEFAULT_REPEATS, "How many times each column is shuffled.", "N", min=1, max=10_000
    )
