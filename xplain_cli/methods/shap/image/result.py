"""Result types of `shap` on images."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from xplain_cli.data.columns import Floats
from xplain_cli.io.results.image_result import MapResult, MapRow


class ImageShapRow(MapRow, kw_only=True):
    base_value: float
    completeness_error: float
    """The sum of the map, minus the change from `base_value` to `prediction`."""


class ImageShapResult(MapResult, kw_only=True):
    command: str = "shap"
    exact: bool = False
    reference: Literal["baseline", "background"]
    baseline: str | None
    background_rows: int | None
    samples: int
    rows: Sequence[ImageShapRow]

    @property
    def method_name(self) -> str:
        return "image_shap"

    @property
    def base_values(self) -> Floats:
        """The base value of each entry of `rows`."""
        return np.array([row.base_value for row in self.rows])

    def to_shap_explanation(self) -> Any:
        """Convert to a `shap.Explanation` for `shap.plots.image`, with the entries of `rows`.

        `data` has the images' pixels in [0, 1]. It is None unless `plot_rows` covered every image.
        """
        import shap

        pixels, plot_data = None, self.plot_data
        if plot_data and len(plot_data.plotted_row_indices) == len(plot_data.rows):
            images = np.stack([plot_data.get_image(index) for index in range(len(plot_data.rows))])
            entries_per_image = len(self.rows) // len(images)
            pixels = self.preprocessing.to_pixels(images).repeat(entries_per_image, axis=0)
        return shap.Explanation(self.values.copy(), base_values=self.base_values, data=pixels)
