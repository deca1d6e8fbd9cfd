"""Result types of the `similar` command."""

from collections.abc import Sequence
from typing import Literal

from msgspec import UNSET, Struct, UnsetType

from xplain_cli.data.columns import Label, Value
from xplain_cli.data.dataset import RowId
from xplain_cli.results.result import Result, Row


class Difference(Struct, gc=False):
    row: Value
    neighbour: Value
    distance: float
    """This feature's contribution to the distance."""


class Neighbor(Struct, gc=False):
    id: RowId
    distance: float
    decision: Label | list[float]
    prediction: float
    """For the same class or output as the row's."""
    differing: int
    """The number of differing features, including those omitted from `differences`."""
    differences: dict[str, Difference]
    """Largest first."""
    target: Value | list[Value] | UnsetType = UNSET
    """The true label, if the background has --target."""


class SimilarRow(Row, kw_only=True, gc=False):
    prediction: float
    same: list[Neighbor]
    other: list[Neighbor]

    def restore_order(self) -> None:
        for neighbor in (*self.same, *self.other):
            differences = neighbor.differences.items()
            neighbor.differences = dict(sorted(differences, key=lambda item: -item[1].distance))


class SimilarSummary(Struct):
    same_distance: float | None
    """The median distance to the nearest row with the same outcome."""
    other_distance: float | None
    nearer_to_other: int
    """The number of rows whose nearest neighbor has a different outcome."""
    separating: dict[str, float]
    """Each feature's mean distance to the nearest other outcome, minus that to the nearest same."""


class SimilarResult(Result, kw_only=True):
    command: str = "similar"
    distance: Literal["data", "model"]
    weights: dict[str, float]
    tolerance: list[float] | None
    """One value for each compared output of a regressor."""
    background_rows: int
    summary: SimilarSummary
    rows: Sequence[SimilarRow]

    @property
    def measured_separating(self) -> list[tuple[str, float]]:
        """The entries of `summary.separating`, without the unmeasured features."""
        unmeasured = set(self.unmeasured_features)
        return [item for item in self.summary.separating.items() if item[0] not in unmeasured]
