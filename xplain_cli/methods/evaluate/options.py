"""Options of the `evaluate` command."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from xplain_cli.data.options import SegmentOptions
from xplain_cli.options import MethodOptions, define_option

DEFAULT_MAX_SLICES = 6


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions(SegmentOptions, MethodOptions):
    metric: Sequence[str] = define_option(
        (),
        "scikit-learn scorer names, concordance, neg_mean_pinball_loss, neg_mean_expectile_loss "
        "or neg_mean_tweedie_deviance. Default: those that suit the model.",
        "A,B",
    )
    baseline: Path | None = define_option(
        None, "An older model. Adds paired differences, and slices become relative to it.", "OLD"
    )
    baseline_threshold: float | None = define_option(
        None, "The older model's decision threshold. Default: its own, or else --threshold.", "X"
    )
    max_slices: int = define_option(
        DEFAULT_MAX_SLICES,
        "Maximum number of error slices; 0 skips the search.",
        "N",
        min=0,
        max=50,
    )
    slice_columns: Sequence[str] = define_option(
        (), "Columns of DATA that slices may use, besides the model's.", "A,B"
    )
    attribution_samples: int | None = define_option(
        None,
        "Number of sampled permutations for the loss attribution; 0 skips it. Default: from "
        "4,096 for a few columns down to 256 for 100 or more.",
        "N",
        min=0,
        max=1_000_000,
    )
