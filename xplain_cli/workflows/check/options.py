"""The options of `check`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from xplain_cli.exceptions import OptionError
from xplain_cli.methods.fairness.options import SensitiveOptions
from xplain_cli.options import define_option, to_option_key
from xplain_cli.workflows.diff.options import FlipOptions


def _make_fraction_option(help: str) -> Any:
    return define_option(None, help, "SHARE", min=0, max=1)


@dataclass(frozen=True, kw_only=True)
class CheckOptions(SensitiveOptions, FlipOptions):
    min_score: Sequence[str] = define_option(
        (), "Minimum of a metric of `evaluate`, such as roc_auc=0.8. Repeatable.", "METRIC=X"
    )
    max_score_drop: Sequence[str] = define_option(
        (), "Maximum amount by which a metric may be below the baseline's. Repeatable.", "METRIC=X"
    )
    max_calibration_error: float | None = define_option(
        None, "Maximum expected calibration error of the probabilities.", "X", min=0, max=1
    )
    max_slice_loss_ratio: float | None = define_option(
        None,
        "Maximum ratio of a slice's mean loss to that of all rows, and to a baseline model's.",
        "RATIO",
        min=1,
        max=1_000_000,
    )
    protected: Sequence[str] = define_option(
        (), "Columns that should not change decisions when only they are altered.", "A,B"
    )
    max_flip_rate: float | None = _make_fraction_option(
        "Maximum fraction of decisions that each protected column may flip (default 0), and that "
        "may differ from the baseline's."
    )
    max_values: int | None = define_option(
        None,
        "Maximum number of values of a protected or monotone column to try in every row. "
        "Default: all of up to 5,000 categories, otherwise 500; 100 for a monotone rule without "
        "trees.",
        "N",
        min=3,
        max=1_000_000,
    )
    max_share: float | None = _make_fraction_option(
        "Maximum share of the attribution that any one column may hold."
    )
    in_top: Sequence[str] = define_option((), "Columns that must be among the top ones.", "A,B")
    not_in_top: Sequence[str] = define_option(
        (), "Columns that must not be among the top ones.", "A,B"
    )
    top: int = define_option(5, "How many columns count as the top ones.", "K", min=1, max=100_000)
    increasing: Sequence[str] = define_option((), "Columns whose effect must never fall.", "A,B")
    decreasing: Sequence[str] = define_option((), "Columns whose effect must never rise.", "A,B")
    max_reversal: float = define_option(
        0.0, "Maximum reversal of such an effect, in the prediction's unit.", "X", min=0
    )
    min_fidelity: float | None = define_option(
        None, "Minimum held-out R² of a surrogate.", "R2", max=1
    )
    surrogate: Literal["tree", "linear", "gam"] = define_option(
        "tree", "The kind of that surrogate."
    )
    min_selection_ratio: float | None = define_option(
        None,
        "Minimum ratio of the lowest to the highest selection rate among --sensitive groups.",
        "RATIO",
        min=0,
        max=1,
    )
    max_odds_difference: float | None = _make_fraction_option(
        "Maximum range of the true or the false positive rate among --sensitive groups."
    )
    baseline: Path | None = define_option(None, "An older model, or a saved `shap` result.", "OLD")
    max_baseline_flip_rate: float | None = _make_fraction_option(
        "Maximum fraction of decisions that may differ from the baseline's, if not --max-flip-rate."
    )
    max_share_shift: float | None = _make_fraction_option(
        "Maximum change of a column's share from the baseline."
    )
    min_map_similarity: float | None = define_option(
        None,
        "Images and text: minimum mean correlation between the baseline's and the model's effects "
        "of each region or word.",
        "R",
        min=-1,
        max=1,
    )
    max_reason_change: float | None = _make_fraction_option(
        "Maximum fraction of the rows refused by both models whose top reason may change."
    )
    refused: str | None = define_option(None, "What counts as refused, as in `reasons`.", "LABEL")
    junit: Path | None = define_option(None, "Also write the JUnit XML to this file.", "FILE")

    def parse_limits(self, name: Literal["min_score", "max_score_drop"]) -> dict[str, float]:
        """Return the limits of the option `name`, by metric."""
        flag, limits = f"--{to_option_key(name)}", {}
        for entry in (entry for text in getattr(self, name) for entry in text.split(",")):
            metric, _, number = (part.strip() for part in entry.partition("="))
            try:
                limit = float(number)
            except ValueError:
                limit = math.nan
            if not math.isfinite(limit):
                raise OptionError(f"{flag} must be METRIC=X, such as roc_auc=0.8; got {entry!r}.")
            if metric in limits:
                raise OptionError(f"{flag} names {metric!r} twice. Remove one.")
            limits[metric] = limit
        return limits
