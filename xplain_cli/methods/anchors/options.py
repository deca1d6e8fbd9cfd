"""Options of the `anchors` command."""

from dataclasses import dataclass

from xplain_cli.options import SeedOptions, define_option


@dataclass(frozen=True, kw_only=True)
class AnchorsOptions(SeedOptions):
    min_precision: float = define_option(
        0.95,
        "The share of rows under a rule that must get the same decision.",
        "SHARE",
        min=0.5,
        max=0.999,
    )
    max_conditions: int = define_option(
        6, "Maximum number of columns in a rule.", "N", min=1, max=100
    )
    min_coverage: float = define_option(
        0.0,
        "The share of the background that a rule must cover. A value such as 0.01 saves the time "
        "spent on rows near the decision boundary.",
        "SHARE",
        min=0,
        max=1,
    )
    refused: str | None = define_option(
        None,
        "For a regressor, the predictions that count as one decision, as 200: or :50. Default: "
        "those from the background's median up.",
        "LOW:|:HIGH",
    )
    class_: str | None = define_option(
        None, "The output to explain, if a regressor or a multi-label model has several.", "LABEL"
    )
    top: int = define_option(
        10, "Maximum number of rules that summarize the batch.", "N", min=1, max=100
    )
