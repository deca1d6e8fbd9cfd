"""The functions that make up a method, and the steps that surround them for every method."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from xplain_cli.data.dataset import ExplanationData
from xplain_cli.exceptions import format_list
from xplain_cli.io.results.output_directory import File, make_file_name
from xplain_cli.methods.fallback import run_with_fallback
from xplain_cli.models.model import Model
from xplain_cli.results.plot_data import PlotData
from xplain_cli.results.result import Result
from xplain_cli.results.summary import Summary, describe_unmeasured

type PlotFunction = Callable[[Any, PlotData], Iterator[tuple[str, Any]]]


@dataclass(frozen=True)
class Presenter:
    """How one kind of result becomes a summary, figures and other files."""

    result_types: Sequence[type[Result]]
    summarize: Callable[[Any], Summary]
    load_plot: Callable[[], PlotFunction] | None = None
    """Deferred, because it imports matplotlib."""
    export: Callable[[Any], Iterator[File]] = lambda _: iter(())
    """Yields the files that are written beside the JSON and the figures."""
    collect_plot_data: Callable[[Any, Any], PlotData] | None = None
    """Takes what the figures need from the method's input. None if the result is enough."""

    def build_summary(self, result: Result) -> Summary:
        """Return the method's summary, with a note on the features that it could not measure."""
        summary = self.summarize(result)
        if not result.unmeasured_features:
            return summary
        note = describe_unmeasured(result.unmeasured_features)
        return replace(summary, notes=[note, *summary.notes])

    def attach_plot_data(self, result: Result, plot_input: Any) -> None:
        """Set `result.plot_data` from `plot_input`: for a table, the ExplanationData."""
        if self.collect_plot_data and plot_input is not None:
            result.plot_data = self.collect_plot_data(result, plot_input)

    def iter_figures(self, result: Result) -> Iterator[tuple[str, Any]]:
        """Yield each figure with the name of its PNG file.

        Without `result.plot_data`, the figures that show feature values or single rows are omitted.
        """
        if self.load_plot is None:
            return
        from xplain_cli.plotting import figures

        plot_figures = self.load_plot()
        plot_data = result.plot_data or _infer_plot_data(result)
        for suffix, figure in figures.iter_styled(lambda: plot_figures(result, plot_data)):
            yield make_file_name(result.command, suffix, "png"), figure

    def render_figures(self, result: Result, plot_input: Any = None) -> Iterator[File]:
        """Yield the figures as PNG files. Add a warning to `result` if no font covers a label."""
        if self.load_plot is None:
            return
        from xplain_cli.plotting import figures, fonts

        self.attach_plot_data(result, plot_input)
        with fonts.record_transliterations() as transliterations:
            for file_name, figure in self.iter_figures(result):
                figures.pin_empty_labels(figure)
                yield file_name, [figures.render_png(figure)]
        if transliterations:
            warning = (
                f"No installed font covers {format_list(transliterations, 5)}, so the figures show "
                f"{format_list(transliterations.values(), 5)}. Install one that does, such as a "
                "Noto font."
            )
            result.warnings = list(dict.fromkeys([*result.warnings, warning]))


@dataclass(frozen=True)
class Method(Presenter):
    """A `Presenter` with the function that computes its result."""

    compute: Callable[..., Result] = field(kw_only=True)

    def run(self, model: Model, data: ExplanationData, options: Any) -> Result:
        """Compute on a table, and add the diagnostics of the model and the data."""
        result = run_with_fallback(model, data, lambda: self.compute(model, data, options))
        result.add_diagnostics(data, model.diagnostics)
        return result


def _infer_plot_data(result: Result) -> PlotData:
    """Recover what the JSON tells about the rows: their number, and whether they are weighted."""
    row_count = result.count_input_rows()
    is_weighted = result.run and result.run.options.get("weight")
    return PlotData.from_row_count(row_count, np.ones(row_count) if is_weighted else None)
