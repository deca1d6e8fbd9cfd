"""The result of `fairness`."""

from collections.abc import Sequence
from typing import Any, ClassVar

from msgspec import Struct, defstruct, structs

from xplain_cli.data.columns import Label
from xplain_cli.results.estimate import Estimate
from xplain_cli.results.result import Result

MIN_GROUP_ROWS = 30


class Group(Struct, kw_only=True):
    """The rows that share a value. An estimate is null if it does not apply or has no rows."""

    group: str
    condition: str
    """The group's name with its column, as in `Sex = f`."""
    row_count: int
    too_small: bool
    """Whether it has under 30 rows, and is therefore left out of every comparison."""
    positive_count: int | None = None
    """The number of rows whose label is not the refused one."""
    negative_count: int | None = None
    selection_rate: Estimate | None = None
    true_positive_rate: Estimate | None = None
    false_positive_rate: Estimate | None = None
    precision: Estimate | None = None
    accuracy: Estimate | None = None
    mean_prediction: Estimate | None = None
    """In the result's `prediction_unit`."""
    mean_target: Estimate | None = None
    """For a classifier, the fraction of labels that are the class in `explains`."""
    mean_error: Estimate | None = None
    """Prediction minus label. For a classifier, this is calibration in the large."""
    mean_absolute_error: Estimate | None = None
    calibration_error: Estimate | None = None
    mean_shap_values: dict[str, float] = {}
    """Any two groups' values differ by the parts of their gap. Empty if `too_small`."""


class Gap(Struct, kw_only=True):
    """The difference between the groups with the highest and the lowest mean prediction."""

    highest_group: str
    lowest_group: str
    value: float
    """In the unit of `explains`. `gap_attribution` sums to it."""


class Proxy(Struct, kw_only=True):
    """How well one of the model's columns predicts the sensitive one, on held-out rows."""

    feature: str
    strength: float
    """2 × AUC − 1 for `group` against all other rows: 0 is chance, and 1 is certainty."""
    group: str
    """The group that the column identifies most clearly."""
    above_chance: bool
    """Whether `strength` is significant at 5%, allowing for all columns and groups tested."""
    gap_attribution: float
    """The column's part of the gap."""


class Attribute(Struct, kw_only=True):
    """One sensitive column, or a cross of several. Comparisons need two groups of 30 rows."""

    feature: str
    columns: list[str]
    groups: list[Group]
    excluded_groups: list[str]
    """The groups that are `too_small`."""
    selection_ratio: Estimate | None = None
    """The lowest selection rate over the highest."""
    selection_difference: Estimate | None = None
    equalized_odds_difference: Estimate | None = None
    """The larger of the ranges of the true and the false positive rate."""
    mean_prediction_difference: Estimate | None = None
    mean_error_difference: Estimate | None = None
    gap: Gap | None = None
    gap_attribution: dict[str, float] = {}
    """Each feature's part of `gap`, by descending magnitude."""
    gap_attribution_errors: dict[str, float] | None = None
    """The standard errors of the parts, if they are estimated."""
    proxies: list[Proxy] = []
    """Every other feature, strongest first."""


_GroupRecord = defstruct(
    "GroupRecord", [("feature", str), *((name, Any) for name in Group.__struct_fields__)]
)


class FairnessResult(Result, kw_only=True):
    main_table: ClassVar[str] = "attributes"

    command: str = "fairness"
    refused: Label | None
    prediction_unit: str
    row_count: int
    labeled_row_count: int
    method: str | None
    """The algorithm of the mean SHAP values. Null if no groups could be compared."""
    exact: bool
    attributes: list[Attribute]

    def get_main_records(self) -> Sequence[Any]:
        """Return one record for each group of each attribute."""
        return [
            _GroupRecord(attribute.feature, *structs.astuple(group))
            for attribute in self.attributes
            for group in attribute.groups
        ]
