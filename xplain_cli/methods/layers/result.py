"""Result types of `layers`."""

from typing import ClassVar, Literal

from msgspec import Struct

from xplain_cli.data.dataset import RowId
from xplain_cli.data.images import Preprocessing
from xplain_cli.results.result import Result


class LayerEntry(Struct):
    name: str
    kind: str
    shape: tuple[int, ...]
    """The output shape for one input."""
    parameters: int
    block: bool
    """Whether it contains other layers, whose parameters it includes."""


class FeatureMaps(Struct):
    layer: str
    position: int
    """The index among the selected inputs."""
    id: RowId
    filters: list[int]
    """The plotted filters: those that vary most over this input."""


class Embedding(Struct):
    layer: str | None
    """Null for the raw input."""
    x: list[float]
    y: list[float]
    colours: list[str | None]
    """Each point's label, or its cluster in the projected layer."""
    agreement: float
    """The fraction of points whose nearest neighbor, before projection, has their color."""


class LayerMap(Struct):
    input: Embedding
    layer: Embedding


class LayersResult(Result, kw_only=True):
    main_table: ClassVar[str] = "layers"

    command: str = "layers"
    preprocessing: Preprocessing | None
    parameters: int
    layers: list[LayerEntry]
    feature_maps: list[FeatureMaps]
    projection: str
    coloured_by: Literal["label", "cluster"]
    ids: list[RowId]
    """The ids of the points on the maps."""
    maps: list[LayerMap]
