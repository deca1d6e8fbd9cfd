"""Exit 1 means a violation and nothing else."""

import errno
import os
import sys

import pytest
import typer

from tests.helpers.process import make_linear_case, run_process
from xplain_cli.cli.exit_codes import VIOLATION
from xplain_cli.exceptions import InputError
from xplain_cli.methods.method import Method


@pytest.mark.parametrize(
    ("error", "code", "expected_message"),
    [
        (InputError("Bad. Mend it."), 2, "xplain: Bad. Mend it.\n"),
        (MemoryError(), 2, "out of memory. The model and the input files are loaded whole"),
        (OSError(errno.ENOSPC, "No space left on device"), 2, "Make room"),
        (KeyboardInterrupt(), 130, "--resume"),
        (typer.Exit(VIOLATION), 1, ""),
        (ZeroDivisionError(), 3, "fault in xplain"),
        (SystemExit(1), 3, "fault in xplain"),
        (typer.Abort(), 3, "fault in xplain"),
        (EOFError(), 3, "fault in xplain"),
        (BrokenPipeError(errno.EPIPE, "Broken pipe"), 3, "fault in xplain"),
    ],
)
def test_exception_maps_to_its_exit_code(xplain, monkeypatch, error, code, expected_message):
    def raise_error(*_):
        raise error

    monkeypatch.setattr(Method, "run", raise_error)
    outcome = xplain.run_command("shap", *make_linear_case())
    assert outcome.exit_code == code
    assert expected_message in outcome.stderr
    assert ("Traceback" in outcome.stderr) == (code == 3)
    assert not xplain.out.exists()


@pytest.mark.parametrize(
    ("prelude", "code"),
    [
        (
            "import xplain_cli.cli.command_run as run\nrun.run_command = lambda *_: 1",
            1,
        ),
        ("app.COMMANDS['shap'] = None", 3),
        ("def root(): raise typer.Abort\napp._handle_root_options = root", 2),
    ],
)
def test_only_a_violation_exits_1(prelude, code):
    script = "import typer, xplain_cli.cli.app as app\n"
    process = run_process(
        "shap", "m", "d", program=[sys.executable, "-c", f"{script}{prelude}\napp.main()"]
    )
    assert process.returncode == code


@pytest.fixture
def closed_pipe():
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    yield write_descriptor
    os.close(write_descriptor)


def test_help_into_a_closed_pipe_is_no_error(closed_pipe):
    process = run_process("--help", stdout=closed_pipe)
    assert (process.returncode, process.stderr) == (0, "")


def test_result_is_saved_when_both_streams_are_closed_pipes(xplain, closed_pipe):
    inputs = map(xplain.save_input, make_linear_case())
    options = ["--json", "--no-plots", "--resume", "--out", xplain.out]
    process = run_process("shap", *inputs, *options, stdout=closed_pipe, stderr=closed_pipe)
    assert process.returncode == 0
    assert (xplain.out / "shap.json").exists()


def test_nothing_is_printed_while_the_interpreter_shuts_down():
    """nanobind extensions report the objects that gc.freeze() keeps as leaks, at that stage."""
    prelude = "import atexit, os, xplain_cli.cli.app as app\natexit.register(os.write, 2, b'leak')"
    process = run_process("--version", program=[sys.executable, "-c", f"{prelude}\napp.main()"])
    assert (process.returncode, process.stdout[:6], process.stderr) == (0, "xplain", "")


def test_option_above_its_maximum_is_rejected(xplain):
    assert "--jobs" in xplain.get_error("shap", *make_linear_case(), "--jobs", 10**9)


def test_nan_option_is_rejected(xplain):
    assert "threshold" in xplain.get_error("shap", *make_linear_case(), "--threshold", "nan")
