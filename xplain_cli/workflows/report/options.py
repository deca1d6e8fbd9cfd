"""Options of the `report` command."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from xplain_cli.methods.fairness.options import SensitiveOptions
from xplain_cli.options import define_option


@dataclass(frozen=True, kw_only=True)
class ReportOptions(SensitiveOptions):
    skip: Sequence[str] = define_option((), "Methods to skip, such as lime,similar.", "A,B")
    include_background_rows: bool = define_option(
        False,
        "Let the report name rows other than those selected, with their ids, labels and values.",
    )
    baseline: Path | None = define_option(
        None, "An older model whose decisions and scores to compare with.", "OLD"
    )
    baseline_threshold: float | None = define_option(
        None,
        "The older model's decision threshold. Default: its own, or else --threshold.",
        "P",
        min=0,
        max=1,
    )
