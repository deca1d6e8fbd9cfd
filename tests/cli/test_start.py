"""Help, the version, mistyped options and completion: quick, and without numerical libraries."""

import re
import shlex
import sys

import pytest
import typer
from typer.testing import CliRunner

from tests.helpers.process import run_process
from tests.helpers.workspace import get_app
from xplain_cli import __version__
from xplain_cli.cli.flags import escape_markup

GROUP = typer.main.get_command(get_app())
NUMERICAL_LIBRARIES = {
    "numpy",
    "pandas",
    "scipy",
    "sklearn",
    "numba",
    "matplotlib",
    "pyarrow",
    "joblib",
}
NUMERICAL_LIBRARIES |= {"xgboost", "lightgbm", "catboost", "torch", "shap", "lime", "distributed"}
TRACED_PROGRAM = [sys.executable, "-X", "importtime", "-m", "xplain_cli"]


def assert_no_numerical_imports(process):
    imported = set(re.findall(r"^import time:.*\| +(\w+)", process.stderr, re.MULTILINE))
    assert "typer" in imported
    assert not imported & NUMERICAL_LIBRARIES


def render_help(command):
    output = CliRunner().invoke(get_app(), [command, "--help"], env={"COLUMNS": "200"}).output
    return re.sub(r"\x1b\[[\d;]*m", "", output)


@pytest.mark.parametrize(
    ("arguments", "code", "expected_text"),
    [
        (["--help"], 0, "counterfactual"),
        (["--version"], 0, f"xplain {__version__}"),
        (["shap", "--help"], 0, "interactions"),
        (["shap", "model.pkl", "data.csv", "--sed", "1"], 2, "seed"),
        (["shpa"], 2, "shap"),
    ],
)
def test_no_numerical_library_is_imported(arguments, code, expected_text):
    process = run_process(*arguments, program=TRACED_PROGRAM)
    assert process.returncode == code
    assert expected_text in process.stdout + re.sub(r"import time:.*", "", process.stderr)
    assert_no_numerical_imports(process)


@pytest.mark.parametrize("command", list(GROUP.commands))
def test_help_ends_with_an_example(command):
    epilog = render_help(command).rpartition("╯")[2].strip()
    assert epilog.startswith(f"Example: xplain {command} ")
    example = shlex.split(epilog)[3:]
    with GROUP.commands[command].make_context(command, example) as parsed:
        assert not parsed.args


def test_a_commands_own_options_come_first_and_apart():
    own, _, shared = render_help("shap").partition("Shared options")
    for flag in ("--unit", "--interactions"):
        assert f"│ {flag} " in own
    for flag in ("--seed", "--class", "--out", "--target", "--config"):
        assert f"│ {flag} " in shared
        assert f"│ {flag} " not in own


def test_brackets_in_help_are_not_markup():
    from rich.text import Text

    text = "the [check] table, rows[] and [0, 1]"
    assert Text.from_markup(escape_markup(text)).plain == text


@pytest.mark.parametrize(
    ("shell", "command_line", "expected_completion"),
    [
        ("bash", "xplain count", "counterfactual"),
        ("zsh", "xplain shap m d --interac", "--interactions"),
        ("zsh", "xplain shap m", "_files"),
        ("fish", "xplain shap m d --format par", "parquet"),
    ],
)
def test_each_shell_completes_without_numerical_libraries(shell, command_line, expected_completion):
    environment = {"COMP_WORDS": command_line, "COMP_CWORD": str(command_line.count(" "))}
    environment |= {"_TYPER_COMPLETE_ARGS": command_line, "_TYPER_COMPLETE_FISH_ACTION": "get-args"}
    process = run_process(
        program=TRACED_PROGRAM, env={"_XPLAIN_COMPLETE": f"complete_{shell}", **environment}
    )
    assert process.returncode == 0
    assert len(process.stdout.splitlines()) == 1
    assert expected_completion in process.stdout
    assert_no_numerical_imports(process)
