"""Result types of `saliency`."""

from collections.abc import Sequence
from functools import cached_property

from msgspec import UNSET, Struct, UnsetType, field

from xplain_cli.data.columns import Floats
from xplain_cli.io.results.image_result import MapResult, MapRow
from xplain_cli.results.result import Result, Row, stack_attributions


class SaliencyMapRow(MapRow, kw_only=True):
    base_value: float | UnsetType = UNSET
    """Integrated gradients: the prediction for the baseline."""
    completeness_error: float | UnsetType = UNSET
    """The sum of the values, minus the change from `base_value` to `prediction`."""
    steps: int | UnsetType = UNSET


class SaliencyRow(Row, kw_only=True):
    prediction: float
    values: dict[str, float]
    base_value: float | UnsetType = UNSET
    completeness_error: float | UnsetType = UNSET
    steps: int | UnsetType = UNSET


class ImageSaliency(MapResult, kw_only=True):
    command: str = "saliency"
    baseline: str | None
    window: int | None
    stride: int | None
    worst_completeness: float | None
    """The largest completeness error, as a fraction of its row's change or largest value."""
    layers: list[str] = field(default_factory=list)
    """The layers whose maps gradcam or relevance averaged."""
    rows: Sequence[SaliencyMapRow]


class SaliencySummary(Struct):
    mean_abs: dict[str, float]
    """Largest first."""


class TableSaliency(Result, kw_only=True):
    command: str = "saliency"
    method: str
    model_outputs: str
    baseline: dict[str, float] | None
    """Each column's mean in the background."""
    worst_completeness: float | None
    summary: SaliencySummary
    rows: Sequence[SaliencyRow]

    @cached_property
    def values(self) -> Floats:
        """The attributions: rows × features, and × classes if each row has several."""
        return stack_attributions(self.rows, "values", self.features)
