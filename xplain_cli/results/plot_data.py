"""The inputs that a result's figures need beyond its fields."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xplain_cli.data.columns import Floats
from xplain_cli.data.dataset import Dataset, ExplanationData


@dataclass(frozen=True, kw_only=True)
class PlotData(ExplanationData):
    """The part of an ExplanationData that figures read. It has no ids, targets or model.

    `rows` always has the length and weights of the explained rows. It has no columns if the figures
    show no feature values, and `background` is empty unless they show its distribution.
    """

    required_row_indices: Sequence[int] = ()
    """The rows whose feature values the figures show. Only these are saved."""
    arrays: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    """A method's own inputs, such as images or activations."""
    is_loaded: bool = False
    """Whether it was read from a file, so that the rows that are not required are NaN."""

    @property
    def has_all_rows(self) -> bool:
        """Whether `rows` has the feature values of every row."""
        return bool(self.columns) and (
            not self.is_loaded or len(self.required_row_indices) == len(self.rows)
        )

    def get_image(self, row_index: int) -> Floats:
        """Return an input that `from_images` kept: height × width × channels, preprocessed."""
        return self.arrays[f"input-{row_index}"]

    @classmethod
    def from_row_count(cls, row_count: int, weights: Floats | None = None) -> PlotData:
        """Describe rows of which nothing else is known. None gets a figure of its own."""
        return cls(_make_empty_dataset(row_count, weights), _make_empty_dataset(0), False, ())

    @classmethod
    def from_data(cls, data: Any, arrays: Mapping[str, NDArray[Any]] | None = None) -> PlotData:
        """Keep the row count, weights and plotted indices of a table or of a network's inputs."""
        plot_data = cls.from_row_count(len(data.rows), data.rows.weights)
        plotted_row_indices = list(map(int, data.plotted_row_indices))
        return replace(plot_data, plotted_row_indices=plotted_row_indices, arrays=arrays or {})

    @classmethod
    def from_images(cls, data: Any, row_indices: Iterable[int]) -> PlotData:
        """Also keep the images at `row_indices`, which `data.rows` reads from their files."""
        images = {
            f"input-{i}": data.rows.read(slice(i, i + 1))[0] for i in sorted(set(row_indices))
        }
        return cls.from_data(data, images)

    @classmethod
    def from_feature_values(
        cls, data: ExplanationData, row_indices: Iterable[int], *, with_background: bool = False
    ) -> PlotData:
        """Also keep the feature values of `row_indices`, and optionally those of the background."""
        plot_data = cls.from_data(data)
        required_row_indices = sorted(set(map(int, row_indices)))
        if not (required_row_indices or with_background):
            return plot_data
        background = plot_data.background
        if with_background:
            background = _keep_features(data.background.drop_zero_weight_rows())
        return replace(
            plot_data,
            rows=_keep_features(data.rows),
            background=background,
            groups=data.groups,
            required_row_indices=required_row_indices,
        )


def collect_row_count(result: Any, data: Any) -> PlotData:
    """Collect the plot data of a method whose figures show no feature values."""
    return PlotData.from_data(data)


def collect_plotted_rows(result: Any, data: ExplanationData) -> PlotData:
    """Collect the plot data of a method whose per-row figures show the row's feature values."""
    return PlotData.from_feature_values(data, data.plotted_row_indices)


def collect_background(result: Any, data: ExplanationData) -> PlotData:
    """Collect the plot data of a method whose per-row figures show the background's histograms."""
    return PlotData.from_feature_values(data, (), with_background=bool(data.plotted_row_indices))


def collect_plotted_images(result: Any, data: Any) -> PlotData:
    """Collect the plot data of a method on a network. A table's figures show no feature values."""
    return PlotData.from_images(data, data.plotted_row_indices if data.rows.preprocessing else ())


def _make_empty_dataset(row_count: int, weights: Floats | None = None) -> Dataset:
    return Dataset((), np.empty((row_count, 0)), np.arange(row_count), weights=weights)


def _keep_features(rows: Dataset) -> Dataset:
    return Dataset(rows.columns, rows.feature_matrix, np.arange(len(rows)), weights=rows.weights)
