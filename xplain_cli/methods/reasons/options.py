"""Options of the `reasons` command."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from xplain_cli.options import MethodOptions, define_option


@dataclass(frozen=True, kw_only=True)
class ReasonsOptions(MethodOptions):
    refused: str | None = define_option(
        None,
        "The class that means refused; for a regressor, the predictions that do, as 200: or :50. "
        "For a multi-label model, 1 or 0 with --class. An anomaly detector needs none.",
        "LABEL",
    )
    top: int = define_option(4, "Maximum number of reasons per row.", "N", min=1, max=10_000)
    codes: Path | None = define_option(
        None, "TOML, JSON or CSV file of your own code and wording for each column.", "FILE"
    )
    reference: Literal["all", "cutoff"] = define_option(
        "all", "Compare with all background rows, or with those accepted nearest the threshold."
    )
    tie: float = define_option(
        0.05, "Relative difference up to which reasons are near-ties.", "SHARE", min=0, max=1
    )
