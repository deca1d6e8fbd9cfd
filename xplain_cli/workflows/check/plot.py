"""The figure of `check`."""

from collections.abc import Iterator

from xplain_cli.plotting import figures
from xplain_cli.plotting.figures import NamedFigure
from xplain_cli.results.plot_data import PlotData
from xplain_cli.results.summary import format_amount
from xplain_cli.workflows.check.outcomes import format_percent
from xplain_cli.workflows.check.result import CheckOutcome, CheckResult
from xplain_cli.workflows.check.summary import summarize_result
from xplain_cli.workflows.diff.plot import label_rows


def plot_figures(result: CheckResult, plot_data: PlotData) -> Iterator[NamedFigure]:
    """Yield a bar chart of each value against its limit, each on its own scale."""
    outcomes = sorted(result.checks, key=lambda outcome: outcome.passed)[: figures.MAX_BARS]
    names = [outcome.name for outcome in outcomes]
    subject = (
        "Each value"
        if len(outcomes) == len(result.checks)
        else f"Each of the first {len(outcomes)}"
    )
    figure = figures.create_figure(
        summarize_result(result).title,
        f"{subject} against its limit (dashed), on a scale of its own. The model gives the "
        f"{result.explains.format_quantity()}.",
        height=figures.compute_bars_height(names) - 0.5,
    )
    axes, notes = figure.subplots(), []
    for index, outcome in enumerate(outcomes):
        scale = max(abs(outcome.value), abs(outcome.limit)) or 1.0
        color = figures.BLUE if outcome.passed else figures.ORANGE
        axes.barh(index, outcome.value / scale, 0.55, color=color)
        axes.vlines(
            outcome.limit / scale, index - 0.42, index + 0.42, figures.TEXT_COLOR, (0, (2, 1))
        )
        notes.append(_format_annotation(outcome))
    label_rows(axes, names, notes)
    axes.use_sticky_edges = False
    axes.margins(x=0.02)
    axes.set_xticks([])
    axes.spines["bottom"].set_visible(False)
    yield "", figure


def _format_annotation(outcome: CheckOutcome) -> str:
    format_value = format_percent if outcome.unit == "share" else format_amount
    prefix = {"rank": "rank ", "r2": "R² "}.get(outcome.unit, "")
    status = "pass" if outcome.passed else "FAIL"
    value, limit = format_value(outcome.value), format_value(outcome.limit)
    return f"{status}: {prefix}{value}, must be {outcome.must_be} {limit}"
