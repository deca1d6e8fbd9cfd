"""A report's files are published together or not at all."""

import errno
import os
import resource
import signal
from itertools import count
from pathlib import Path

import pytest

from tests.helpers.files import read_files
from tests.helpers.process import run_process
from tests.workflows.report.factories import (
    make_lending_model,
    make_numeric_frame,
    read_result,
    skip_all_except,
)
from xplain_cli.api import report as report_runner
from xplain_cli.parallel.checkpoint import ChunkCheckpoint

METHODS = skip_all_except("shap", "importance", "reasons", "similar")


@pytest.fixture
def earlier_files(xplain):
    xplain("report", *make_lending_model(), "--refused", "no", *METHODS)
    return read_files(xplain.out)


def run_second_report(xplain):
    """It replaces shap and importance, removes reasons and similar, and adds describe."""
    flags = ["--no-plots", *skip_all_except("shap", "importance", "describe")]
    return xplain.run_command("report", make_lending_model()[0], make_numeric_frame(200), *flags)


def read_visible_files(xplain):
    return {name: data for name, data in read_files(xplain.out).items() if name[0] != "."}


def test_the_summary_counts_the_files_of_every_method(xplain):
    stdout = run_second_report(xplain).stdout
    file_count = len(read_visible_files(xplain))
    assert file_count == 5
    assert f"report.json and {file_count - 1} other files." in stdout


def test_the_file_size_limit_leaves_the_earlier_report(xplain, earlier_files):
    def limit_file_size():  # shap.json fits, and similar.json does not
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    inputs = map(xplain.save_input, (make_lending_model()[0], make_numeric_frame(300)))
    flags = [*METHODS, "--no-plots", "--out", xplain.out]
    done = run_process("report", *inputs, *flags, preexec_fn=limit_file_size)
    assert done.returncode == 2 and "File too large" in done.stderr
    assert read_visible_files(xplain) == earlier_files


@pytest.mark.parametrize(
    ("owner", "name", "error", "exit_code"),
    [
        (ChunkCheckpoint, "add_chunk", OSError(errno.ENOSPC, "No space left on device"), 2),
        (os, "fsync", OSError(errno.EIO, "Input/output error"), 2),
        (report_runner, "render_page", KeyboardInterrupt(), 130),
        (report_runner, "render_page", ZeroDivisionError(), 3),
    ],
)
def test_an_aborted_report_leaves_the_earlier_one(
    xplain, earlier_files, monkeypatch, owner, name, error, exit_code
):
    def raise_error(*_):
        raise error

    monkeypatch.setattr(owner, name, raise_error)
    assert run_second_report(xplain).exit_code == exit_code
    assert read_visible_files(xplain) == earlier_files


@pytest.mark.parametrize("has_hard_links", [True, False])
def test_a_failure_of_any_rename_is_rolled_back(xplain, earlier_files, monkeypatch, has_hard_links):
    def replace_or_fail(source, target):
        if next(call_indices) == failing_index:
            raise OSError(errno.EIO, "Input/output error")
        return replace(source, target)

    def reject_link(*_, **__):
        raise OSError(errno.EPERM, "Operation not permitted")

    replace = Path.replace
    monkeypatch.setattr(Path, "replace", replace_or_fail)
    if not has_hard_links:
        monkeypatch.setattr(os, "link", reject_link)
    for failing_index in count():  # noqa: B007 - read by replace_or_fail
        call_indices = count()
        if (exit_code := run_second_report(xplain).exit_code) == 0:
            break
        assert (exit_code, read_files(xplain.out)) == (2, earlier_files)
    assert failing_index >= 8
    names = {"shap.json", "importance.json", "describe.json", "report.json", "report.html"}
    assert set(read_files(xplain.out)) == names


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_during_the_renames_waits_for_all_of_them(
    xplain, earlier_files, monkeypatch, number
):
    def replace_after_signal(source, target):
        signal.raise_signal(number)
        return replace(source, target)

    replace, handler = Path.replace, signal.signal(number, signal.default_int_handler)
    monkeypatch.setattr(Path, "replace", replace_after_signal)
    try:
        assert run_second_report(xplain).exit_code == 130
    finally:
        signal.signal(number, handler)
    assert (
        read_result(xplain, "report")["row_count"]
        == len(read_result(xplain, "shap")["rows"])
        == 200
    )
    assert "similar.json" not in read_files(xplain.out)
