"""What goes to standard output, and what to standard error."""

import json
import os
import pty
import subprocess
from contextlib import suppress

import joblib
import pytest

from tests.helpers.process import XPLAIN, make_linear_case, run_process
from tests.helpers.workspace import ROOT


class PrintingModel:
    """Prints from Python, and from C with its own buffer."""

    feature_names_in_ = ("a", "b")

    def predict(self, frame):
        import ctypes

        print("from Python")
        ctypes.CDLL(None).printf(b"from C\n")
        return frame["a"] * 2.0


def test_the_summary_goes_to_standard_output(xplain):
    outcome = xplain.run_command("shap", *make_linear_case(), "--no-plots")
    assert f"Wrote {xplain.out / 'shap.json'}." in outcome.stdout
    assert outcome.stderr == ""
    assert "\x1b" not in outcome.stdout


def test_quiet_prints_nothing(xplain):
    outcome = xplain.run_command("shap", *make_linear_case(), "--no-plots", "--quiet", "--resume")
    assert (outcome.exit_code, outcome.output) == (0, "")


def test_quiet_keeps_warnings(xplain):
    model, frame = make_linear_case()
    lines = frame.to_csv(index=False).splitlines()
    (data := xplain.directory / "blank.csv").write_text("\n".join([*lines[:5], ",", *lines[5:]]))
    outcome = xplain.run_command("shap", model, data, "--quiet", "--no-plots")
    assert outcome.exit_code == 0
    assert outcome.stdout == ""
    assert outcome.stderr.startswith("xplain: warning: ")


def test_json_is_alone_on_standard_output_whatever_the_model_prints(xplain):
    joblib.dump(PrintingModel(), model := xplain.directory / "model.pkl")
    data = xplain.save_input(make_linear_case()[1])
    process = run_process(
        "shap", model, data, "--trust", "--json", "--no-plots", "--out", xplain.out
    )
    assert process.returncode == 0, process.stderr
    assert process.stdout == (xplain.out / "shap.json").read_text("utf-8")
    assert len(json.loads(process.stdout)["rows"]) == 30
    for expected in ("from Python", "from C", "Wrote"):
        assert expected in process.stderr


@pytest.mark.parametrize(
    "name", ["年龄", "Возраст", "cost_$_per_$", "[red]x[/red]", "[/b]", "<b>", ":smile:", "x" * 80]
)
def test_labels_are_printed_as_written(xplain, name):
    assert name in xplain.run_command("shap", *make_linear_case([name, "b"]), "--no-plots").stdout


def test_control_characters_in_labels_are_escaped(xplain):
    model, frame = make_linear_case(["a\x1b]0;title\x07", "b"])
    printed = xplain.run_command("shap", model, frame, "--no-plots").stdout
    assert r"a\x1b]0;title\x07" in printed
    assert "\x1b" not in xplain.get_error("shap", model, frame, "--id", "nothing")


def test_progress_bar_goes_to_the_terminal_and_not_into_the_json(xplain):
    reader_descriptor, terminal_descriptor = pty.openpty()
    command = [*XPLAIN, "shap", *map(xplain.save_input, make_linear_case()), "--json", "--no-plots"]
    with (xplain.directory / "stdout").open("wb") as stdout:
        process = subprocess.Popen(
            [*command, "--out", xplain.out],
            cwd=ROOT,
            stdout=stdout,
            stderr=terminal_descriptor,
            env=os.environ | {"TERM": "xterm"},
        )
    os.close(terminal_descriptor)
    terminal_output = b""
    with suppress(OSError), os.fdopen(reader_descriptor, "rb", 0) as reader:
        while block := reader.read(4096):
            terminal_output += block
    assert process.wait() == 0
    assert "━" in terminal_output.decode()
    assert json.loads((xplain.directory / "stdout").read_bytes())["command"] == "shap"
