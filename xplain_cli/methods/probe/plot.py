"""Figure of `probe`."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.ticker import PercentFormatter

from xplain_cli.methods.probe.result import ProbeResult
from xplain_cli.methods.probe.summary import describe_labels
from xplain_cli.plotting import figures
from xplain_cli.plotting.figures import NamedFigure

_MAX_TICKS = 24
_MAX_NAME_LENGTH = 28


def plot_figures(result: ProbeResult, data: Any) -> Iterator[NamedFigure]:
    """Yield one figure of the probe scores by depth."""
    figure = figures.create_figure(
        "What a linear model can read from each layer",
        f"Balanced accuracy over {describe_labels(result)}, and r2 of the input, both on held-out "
        f"{result.labels_per or 'input'}s ({result.inputs:,} in {result.folds} folds)",
        width=9,
        height=6.2,
    )
    accuracy_axes, r2_axes = figure.subplots(2, sharex=True, height_ratios=(3, 2))
    depth, accuracy, std, control, reconstruction_r2 = np.array(
        [(p.depth, p.accuracy, p.std, p.control, p.reconstruction_r2) for p in result.probes], float
    ).T
    marker_size = 5 if len(depth) <= _MAX_TICKS else 2
    accuracy_axes.fill_between(
        depth, accuracy - std, np.minimum(accuracy + std, 1), alpha=0.15, lw=0
    )
    accuracy_axes.plot(depth, accuracy, "o-", ms=marker_size, color=figures.BLUE, label="Labels")
    accuracy_axes.plot(
        depth, control, "s--", ms=marker_size, color=figures.ORANGE, label="Shuffled labels"
    )
    accuracy_axes.axhline(result.chance, color=figures.GRAY, linestyle=":", label="Chance")
    accuracy_axes.set(ylim=(0, 1.03), ylabel="Balanced accuracy")
    accuracy_axes.yaxis.set_major_formatter(PercentFormatter(1))
    accuracy_axes.legend(ncols=3, loc="lower left", bbox_to_anchor=(0, 1))
    r2_axes.plot(
        depth,
        np.maximum(reconstruction_r2, 0),
        "o-",
        ms=marker_size,
        color=figures.GREEN,
        clip_on=False,
    )
    r2_axes.set(ylim=(0, 1.03), ylabel="Input recovered (r2)")
    ticks = result.probes[:: math.ceil(len(depth) / _MAX_TICKS)]
    names = [probe.layer or "input" for probe in ticks]
    names = [n if len(n) <= _MAX_NAME_LENGTH else f"…{n[-_MAX_NAME_LENGTH:]}" for n in names]
    tick_depths = [probe.depth for probe in ticks]
    r2_axes.set_xticks(tick_depths, names, rotation=40, ha="right", rotation_mode="anchor", size=9)
    for axes in (accuracy_axes, r2_axes):
        axes.grid(axis="y")
    yield "", figure
