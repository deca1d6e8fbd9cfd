"""Result types of `lime` on images."""

from collections.abc import Sequence

from xplain_cli.io.results.image_result import MapResult, MapRow, MapsFile
from xplain_cli.results.result import sort_weights


class ImageLimeRow(MapRow, kw_only=True):
    local_prediction: float
    intercept: float
    r2: float
    weights: dict[str, float]
    """The largest weights, by superpixel index in `segments`. The map has all of them."""

    def restore_order(self) -> None:
        self.weights = sort_weights(self.weights)


class ImageLimeResult(MapResult, kw_only=True):
    command: str = "lime"
    samples: int
    baseline: str
    segments: MapsFile
    """Each pixel's superpixel, as int16."""
    lowest_r2: float
    rows: Sequence[ImageLimeRow]

    @property
    def method_name(self) -> str:
        return "image_lime"
