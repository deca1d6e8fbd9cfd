"""Result types of the `effects` command."""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct, field

from xplain_cli.data.columns import Label, Value
from xplain_cli.results.result import Result, Row
from xplain_cli.results.segments import Segment
from xplain_cli.stats.association import CorrelatedPair

type EffectKind = Literal["pdp", "ice", "ale"]
type Scale = Literal["number", "date", "category"]


class Density(Struct):
    """Fractions of all reference rows: between `edges`, or for each category if that is null."""

    edges: list[Value] | None
    shares: list[float]


class Missing(Struct):
    mean: float
    """The curve's value where the column is missing."""
    share: float


class Infinity(Struct):
    value: Literal["-inf", "inf"]
    mean: float
    """The curve's value there."""
    share: float


class Curve(Struct, kw_only=True):
    feature: str
    kind: EffectKind
    class_: Label | None = field(default=None, name="class")
    scale: Scale
    grid: list[Value]
    mean: list[float]
    missing: Missing | None
    """Null where the column is never missing."""
    density: Density
    infinities: list[Infinity] = []
    """The infinite values that occur in the column, which are not in `grid`."""
    undersampled: bool = False
    """Whether the curve oscillates faster than the largest default grid resolves."""

    def compute_range(self) -> float:
        """Return the maximum minus the minimum of `mean`, or 0 if it is empty."""
        return max(self.mean, default=0) - min(self.mean, default=0)


class Surface(Struct):
    grid: tuple[list[Value], list[Value]]
    """Along each of the two columns. A last point of null stands for missing."""
    mean: list[list[float]]
    """A list for each point of the first column."""
    counts: list[list[int]]
    """How many rows lie nearest to each point."""


class PairEffect(Struct, kw_only=True):
    features: tuple[str, str]
    class_: Label | None = field(default=None, name="class")
    scales: tuple[Scale, Scale]
    h2: float
    """Friedman's H²: the fraction of the pair's joint variance that is due to their interaction."""
    interaction_std: float
    """The interaction's standard deviation, in the result's unit."""
    pdp: Surface
    ale: Surface
    """Second order: what the two do together beyond their separate effects."""


class IceRow(Row, kw_only=True, gc=False):
    prediction: float
    curves: dict[str, list[float]]
    """Along the grid of the entry of `curves` with this feature."""
    centred: dict[str, list[float]]
    """`curves` minus their values at the first grid point."""
    missing: dict[str, float]


class EffectsSegment(Segment, kw_only=True):
    curves: list[Curve]
    """On the grids of the result's `curves`. Densities and shares describe the segment's rows."""


class EffectsResult(Result, kw_only=True):
    command: str = "effects"
    row_count: int
    """How many rows the curves average over."""
    curves: list[Curve]
    pairs: list[PairEffect]
    correlated: list[CorrelatedPair]
    """Strongly associated pairs of columns that include a plotted one."""
    by: str | None = None
    """The columns of --by."""
    segments: list[EffectsSegment] = field(default_factory=list)
    rows: Sequence[IceRow] | None = None

    def get_main_records(self) -> Sequence[Any]:
        """One record for each point of each curve. A `value` of None stands for missing."""
        records = []
        for curve in self.curves:
            points = list(zip(curve.grid, curve.mean, strict=True))
            points += [(infinity.value, infinity.mean) for infinity in curve.infinities]
            points += [(None, curve.missing.mean)] if curve.missing else []
            key = {"feature": curve.feature, "kind": curve.kind, "class": curve.class_}
            records += [key | {"value": value, "mean": mean} for value, mean in points]
        return records

    def count_input_rows(self) -> int:
        return self.row_count
