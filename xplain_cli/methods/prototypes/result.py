"""Result types of the `prototypes` command."""

from collections.abc import Sequence
from typing import Any

from msgspec import UNSET, Struct, UnsetType, field, to_builtins

from xplain_cli.data.columns import Label, Value
from xplain_cli.data.dataset import RowId
from xplain_cli.results.flattening import to_builtin
from xplain_cli.results.result import Result, Row


class Example(Row, kw_only=True):
    """A row of the data. With --per-class, it belongs to the set named by its `decision`."""

    prediction: float
    target: Value | list[Value] | UnsetType = UNSET
    """The true label, with --target."""
    share: float
    """The fraction of its set's rows for which it is the nearest prototype; for a criticism, the
    nearest among prototypes and criticisms.
    """
    stands_out: dict[str, str]
    """The feature values that most distinguish a prototype from the other prototypes, or a
    criticism from its nearest prototype.
    """
    values: dict[str, Value]
    place: tuple[float, float]
    """Its coordinates on the map."""


class Criticism(Example, kw_only=True):
    witness: float
    """Positive where rows are denser than prototypes."""
    nearest_prototype: RowId
    distance: float


class RowSet(Struct):
    """Rows that were searched together: all of them, or those of one predicted class."""

    class_: Label | None = field(name="class")
    rows: int
    exact: bool
    """False where kernel means were estimated from a sample."""
    mmd2: float
    mmd2_by_count: list[float]


class ProjectionAxis(Struct):
    variance_share: float
    features: list[str]
    """The features with the largest loadings."""


class ProjectionMap(Struct):
    """A sample of the rows on their first two principal components."""

    axes: tuple[ProjectionAxis, ProjectionAxis]
    x: list[float]
    y: list[float]
    predictions: list[float] | None
    """Null for a model that decides among classes."""
    decisions: list[Label] | None


class PrototypesResult(Result, kw_only=True):
    command: str = "prototypes"
    width: float
    mmd2: float
    """With --per-class, the mean over the sets, weighted by their rows."""
    sets: list[RowSet]
    prototypes: list[Example]
    """Grouped by set, in order of selection."""
    criticisms: list[Criticism]
    map: ProjectionMap

    def get_main_records(self) -> Sequence[Any]:
        """The prototypes and then the criticisms, with a `kind` that tells them apart."""
        examples_by_kind = {"prototype": self.prototypes, "criticism": self.criticisms}
        return [
            {"kind": kind} | example
            for kind, examples in examples_by_kind.items()
            for example in to_builtins(examples, enc_hook=to_builtin)
        ]

    def count_input_rows(self) -> int:
        return sum(row_set.rows for row_set in self.sets)
