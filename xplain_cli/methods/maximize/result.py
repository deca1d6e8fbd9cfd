"""Result types of `maximize`."""

from functools import cached_property
from typing import Any, ClassVar

from msgspec import Struct, field

from xplain_cli.data.columns import Label
from xplain_cli.data.dataset import RowId
from xplain_cli.data.images import Preprocessing
from xplain_cli.results.result import Result


class Example(Struct):
    """The input in DATA with the highest activation of the unit."""

    id: RowId
    position: int
    """The index among the selected inputs."""
    activation: float


class Maximum(Struct, kw_only=True):
    class_: Label | None = field(default=None, name="class")
    filter: int | None
    start: float
    activation: float
    example: Example
    values: dict[str, float] | None
    """On a table, the optimized row."""
    latent: list[float] | None


class MaximizeResult(Result, kw_only=True):
    """The inputs found are the attribute `inputs`, which goes to `file` and not into the JSON."""

    main_table: ClassVar[str] = "maxima"

    command: str = "maximize"
    method: str
    preprocessing: Preprocessing | None
    layer: str | None
    file: str
    """A NumPy file with the model's input for each of `maxima`."""
    maxima: list[Maximum]

    @cached_property
    def inputs(self) -> Any:
        """The optimized inputs: maxima × the model's input shape. `compute` assigns them."""
        return self.get_loaded_array(self.file)
