"""The table of presenters for every kind of result: those of the methods and of the workflows."""

from collections.abc import Callable

from xplain_cli.exceptions import InputError
from xplain_cli.methods.method import PlotFunction, Presenter
from xplain_cli.methods.registry import METHODS
from xplain_cli.results.result import Result


def _load_check() -> Presenter:
    from xplain_cli.workflows.check import exports, result, summary

    def load_plot() -> PlotFunction:
        from xplain_cli.workflows.check.plot import plot_figures

        return plot_figures

    return Presenter(
        [result.CheckResult], summary.summarize_result, load_plot, exports.export_files
    )


def _load_diff() -> Presenter:
    from xplain_cli.workflows.diff import result, summary

    def load_plot() -> PlotFunction:
        from xplain_cli.workflows.diff.plot import plot_figures

        return plot_figures

    return Presenter([result.DiffResult], summary.summarize_result, load_plot)


def _load_unstructured_diff() -> Presenter:
    from xplain_cli.workflows.diff.unstructured import result, summary

    def load_plot() -> PlotFunction:
        from xplain_cli.workflows.diff.unstructured.plot import plot_figures

        return plot_figures

    return Presenter([result.UnstructuredDiffResult], summary.summarize_result, load_plot)


def _load_monitor() -> Presenter:
    from xplain_cli.workflows.monitor import exports, result, summary

    def load_plot() -> PlotFunction:
        from xplain_cli.workflows.monitor.plot import plot_figures

        return plot_figures

    return Presenter(
        [result.MonitorResult], summary.summarize_result, load_plot, exports.export_files
    )


def _load_report() -> Presenter:
    from xplain_cli.workflows.report import result, summary

    return Presenter([result.ReportResult], summary.summarize_result)


def _load_unstructured_report() -> Presenter:
    from xplain_cli.workflows.report.unstructured import result, summary

    return Presenter([result.UnstructuredReportResult], summary.summarize_result)


PRESENTERS: dict[str, Callable[[], Presenter]] = {
    **METHODS,
    "check": _load_check,
    "diff": _load_diff,
    "monitor": _load_monitor,
    "report": _load_report,
    "unstructured_diff": _load_unstructured_diff,
    "unstructured_report": _load_unstructured_report,
}
_PRESENTERS_BY_COMMAND = {
    "diff": ["unstructured_diff", "diff"],
    "lime": ["lime", "image_lime", "text_lime"],
    "report": ["unstructured_report", "report"],
    "saliency": ["text_saliency", "saliency"],
    "shap": ["text_shap", "shap", "image_shap"],
}
"""The commands that have more than the one presenter of their own name.

A saved result gets the first type whose required fields it has.
"""


def load_presenter(result: Result) -> Presenter:
    """Import and return the presenter of the method or workflow that computed `result`."""
    return PRESENTERS[result.method_name]()


def list_result_types(command: str) -> list[type[Result]]:
    """List the types of result that `command` can write."""
    if command not in PRESENTERS:
        raise InputError(f"{command!r} is not a command of this xplain. Upgrade xplain.")
    names = _PRESENTERS_BY_COMMAND.get(command, [command])
    return [result_type for name in names for result_type in PRESENTERS[name]().result_types]
