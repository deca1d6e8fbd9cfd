"""The inputs of the figures of `reasons`: the first refused rows, and the background."""

from dataclasses import replace
from itertools import chain, islice

from xplain_cli.data.dataset import ExplanationData
from xplain_cli.methods.reasons.result import ReasonsResult
from xplain_cli.results.plot_data import PlotData
from xplain_cli.results.result import ChunkedRows


def collect_plot_data(result: ReasonsResult, data: ExplanationData) -> PlotData:
    """Only refused rows have reasons, so `plotted_row_indices` become the first of those."""
    assert isinstance(result.rows, ChunkedRows)
    refused_indices = chain.from_iterable(chunk.row_indices for chunk in result.rows.chunks)
    row_indices = list(islice(refused_indices, len(data.plotted_row_indices)))
    data = replace(data, plotted_row_indices=row_indices)
    if row_indices:
        data = replace(data, background=data.background.drop_zero_weight_rows())
        data = data.merge_dummy_groups()
    return PlotData.from_feature_values(data, row_indices, with_background=bool(row_indices))
