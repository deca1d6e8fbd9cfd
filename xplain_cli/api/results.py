"""Plotting, saving and loading the results of all commands."""

import copy
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

from xplain_cli.api.commands import COMMANDS
from xplain_cli.api.messages import translate_flags
from xplain_cli.exceptions import InputError, OptionError, format_list
from xplain_cli.io.results.loading import read_arrays, read_result
from xplain_cli.io.results.output_directory import (
    File,
    OutputDirectory,
    StagedFiles,
    reserve_file_name,
)
from xplain_cli.io.results.plot_data_file import export_plot_data
from xplain_cli.results.result import ChunkedRows, Result
from xplain_cli.workflows.registry import list_result_types, load_presenter
from xplain_cli.workflows.report.result import ReportResult
from xplain_cli.workflows.report.summary import PAGE_FILE_NAME

if TYPE_CHECKING:
    from matplotlib.figure import Figure

RowsFormat = Literal["json", "jsonl", "csv", "parquet"]


def plot_result(result: Result) -> dict[str, Figure]:
    """Return the figures that the command writes, keyed by file name without `.png`.

    The figures are not registered with pyplot. They display in a notebook and support `savefig`.
    A result that was loaded without its plot data gives only the figures that summarize all rows.
    """
    _validate_result(result)
    from xplain_cli.plotting.fonts import record_transliterations

    figures: dict[str, Figure] = {}
    reserved_names: set[str] = set()
    with record_transliterations():
        for member in _list_members(result):
            for file_name, figure in load_presenter(member).iter_figures(member):
                figures[reserve_file_name(file_name, reserved_names).removesuffix(".png")] = figure
    return figures


def save_result(
    result: Result,
    directory: str | os.PathLike[str],
    *,
    format: RowsFormat = "json",
    plots: bool = True,
    plot_data: bool = True,
) -> list[Path]:
    """Write the files that the command writes, atomically. Return their paths, the JSON's last.

    `format` selects where the rows go, and `plots` whether PNG files are written. With `plot_data`,
    `COMMAND-plot-data.npz` stores what the figures need beyond the JSON, so that `load_result` can
    restore them all. That file can contain feature values, background rows and images.
    """
    _validate_result(result)
    if format not in get_args(RowsFormat):
        choices = format_list(get_args(RowsFormat))
        raise OptionError(f"format= must be one of {choices}; got {format!r}.", "format")
    output_directory = OutputDirectory(Path(directory), result.command, option_name="directory=")
    staged: list[StagedFiles] = []
    try:
        for member in map(_copy_result, _list_members(result)):
            extra_files = list(_export_plot_data(member)) if plot_data else []
            if isinstance(member, ReportResult):
                member.record_method_files({files.command: files.names for files in staged})
            staged.append(stage_result(output_directory, member, format, plots, extra_files))
        written = output_directory.commit_files(staged)
        written.json.close()
    finally:
        output_directory.close(finished=False, keep_chunks=False)
    return written.paths


def load_result(path: str | os.PathLike[str]) -> Result:
    """Read the `COMMAND.json` at `path`, and the files that it lists. No model is needed."""
    path = Path(path)
    if path.is_dir():
        files = [file.name for name in COMMANDS if (file := path / f"{name}.json").is_file()]
        raise InputError(
            f"path must be a result's JSON file, but {path} is a directory. "
            f"It contains {format_list(files) or 'no result'}.",
            "path",
        )
    result, _ = read_result(path, list_result_types)
    read_arrays(result, path.parent)
    if isinstance(result, ReportResult):
        _load_report_files(result, path.parent)
    summary = load_presenter(result).build_summary(result)
    result.display_summary = replace(summary, notes=list(map(translate_flags, summary.notes)))
    return result


def detach_result(result: Result) -> None:
    """Make `result` picklable, and independent of the model, the caller's data and any file."""
    for member in _list_members(result):
        if isinstance(rows := getattr(member, "rows", None), ChunkedRows):
            member.rows = rows.detach()  # type: ignore[attr-defined]
        member.plot_data = copy.deepcopy(member.plot_data)
        member.display_summary = load_presenter(member).build_summary(member)


def stage_result(
    output_directory: OutputDirectory,
    result: Result,
    format: str,
    with_figures: bool,
    extra_files: Iterable[File] = (),
) -> StagedFiles:
    """Stage the figures, exports, `extra_files`, rows and JSON. `result.run.files` lists them."""
    presenter = load_presenter(result)
    figures = presenter.render_figures(result) if with_figures else ()
    html = result.html if isinstance(result, ReportResult) else None
    page = [(PAGE_FILE_NAME, [html.encode()])] if html else []
    files = chain(figures, presenter.export(result), extra_files, page)
    return output_directory.stage_result(result, files, format)


def _validate_result(result: object) -> None:
    if not isinstance(result, Result):
        raise InputError(
            f"result must be the return value of an xplain function; got {type(result).__name__}."
        )


def _list_members(result: Result) -> list[Result]:
    """List the results of a report's methods, if any, and then `result` itself."""
    method_results = result.method_results.values() if isinstance(result, ReportResult) else ()
    return [*method_results, result]


def _copy_result(result: Result) -> Result:
    """Staging assigns to a result's fields, and to those of its `run`."""
    duplicate = copy.copy(result)
    duplicate.run = copy.copy(result.run)
    return duplicate


def _export_plot_data(result: Result) -> Iterator[File]:
    if result.plot_data:
        arrays = {**result.plot_data.arrays, **result.get_unlisted_arrays()}
        yield export_plot_data(result.command, replace(result.plot_data, arrays=arrays))


def _load_report_files(report: ReportResult, directory: Path) -> None:
    """Skip a file that is missing, or that another command has replaced since."""
    for method_run in report.methods:
        path = directory / f"{Path(method_run.method).name}.json"
        if method_run.status == "done" and method_run.method != "report" and path.is_file():
            result = load_result(path)
            if result.run and report.run and result.run.options.get("part-of") == "report":
                report.method_results[method_run.method] = result
    if (page := directory / PAGE_FILE_NAME).is_file():
        report.html = page.read_bytes().decode(errors="replace")
