"""The result of `report` on images or text."""

from typing import Literal

from msgspec import Struct

from xplain_cli.data.columns import Label
from xplain_cli.data.dataset import RowId
from xplain_cli.results.estimate import Estimate
from xplain_cli.workflows.report.result import ReportResult


class DecisionCount(Struct):
    decision: Label
    row_count: int


class Confusion(Struct):
    """The number of rows with `label` that get the wrong `decision`."""

    label: Label
    decision: Label
    row_count: int


class FeaturedRow(Struct, kw_only=True):
    """One of the rows that the methods explain."""

    id: RowId
    label: Label | None
    decision: Label
    prediction: float
    """The score of `decision`, in the result's unit."""


class UnstructuredReportResult(ReportResult, kw_only=True):
    input_kind: Literal["image", "text"]
    decisions: list[DecisionCount]
    """The most frequent first, as in `confusions`."""
    accuracy: Estimate | None
    """Null without labels."""
    confusions: list[Confusion]
    featured_rows: list[FeaturedRow]
    """A method that explains fewer rows takes the first ones."""

    @property
    def method_name(self) -> str:
        return "unstructured_report"
