"""The output, exit codes and option errors of `monitor`."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest

from tests.helpers.workspace import get_validator
from tests.workflows.monitor.factories import REFERENCE, REGRESSOR, monitor_frame, sample_frame
from xplain_cli.workflows.monitor import attribution

DAY = sample_frame(300, seed=1)


def run_monitor(xplain, day, *flags):
    flags = ["--background", REFERENCE, "--no-plots", "--quiet", *flags]
    return xplain.run_command("monitor", REGRESSOR, day, *flags)


def test_quiet_run_prints_only_alerts(xplain):
    history, junit = xplain.directory / "history", xplain.directory / "junit.xml"
    flags = ["--history", history, "--junit", junit]
    outcome = run_monitor(xplain, DAY.assign(unused=DAY.unused + 3), "--period", "1", *flags)
    assert (outcome.exit_code, outcome.output) == (0, "")

    day = DAY.assign(job=DAY.job.replace("fixed", "<b>*new*"))
    outcome = run_monitor(xplain, day, "--period", "<2>", *flags)
    assert (outcome.exit_code, outcome.stdout) == (1, "")
    (line,) = outcome.stderr.splitlines()
    assert line.startswith("xplain: alert: <2>: job seems to have a category renamed")
    get_validator("monitor").validate(json.loads((xplain.out / "monitor.json").read_bytes()))
    assert junit.read_bytes() == (xplain.out / "monitor.xml").read_bytes()
    failures = ElementTree.parse(junit).findall(".//testcase[failure]")
    assert [case.get("name") for case in failures] == ["column:job"]
    assert r"\<b\>\*new\*" in (xplain.out / "monitor.md").read_text()
    page = (xplain.out / "monitor.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;*new*" in page
    assert not any(text in page for text in ("<b>", "<2>", "://", "<script"))


def test_error_replaces_an_earlier_pass_and_keeps_the_history(xplain):
    flags = ["--history", xplain.directory / "history"]
    assert run_monitor(xplain, DAY, *flags).exit_code == 0
    assert run_monitor(xplain, DAY.drop(columns="debt"), *flags).exit_code == 2
    assert "NOT EVALUATED" in (xplain.out / "monitor.md").read_text()
    assert not (xplain.out / "monitor.html").exists()
    assert len(list(flags[1].glob("period-*.json"))) == 1


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--every", "week"], "--every needs --time"),
        (["--period", "a", "--time", "debt"], "Give only one"),
        (["--period", " "], "--period must have 1 to 100 printable"),
        (["--time", "debt", "--every", "week"], "'debt' holds numbers"),
        (["--time", "gap"], "'gap' has no value in 1 row"),
        (["--ignore", "incom"], "income"),
        (["--target", "absent"], "neither DATA nor --background"),
        (["--background", REFERENCE[:5]], "at least 20 rows"),
        (["--history", DAY], "--history"),
    ],
)
def test_invalid_option_is_refused(xplain, flags, expected):
    outcome = run_monitor(xplain, DAY.assign(gap=[np.nan, *[1] * 299]), *flags)
    assert outcome.exit_code == 2
    assert expected in outcome.stderr


def test_background_is_required(xplain):
    assert "needs --background" in xplain.get_error("monitor", REGRESSOR, DAY)


def test_explainer_of_a_short_period_is_planned_for_the_reference_too(monkeypatch):
    """A kernel for a few rows would traverse the trees for every pair of reference rows."""
    row_counts, select_explainer = [], attribution.select_explainer

    def record_row_count(model, data, config):
        row_counts.append(len(data.rows))
        return select_explainer(model, data, config)

    monkeypatch.setattr(attribution, "select_explainer", record_row_count)
    monitor_frame(DAY[:30], shap_rows=500)
    assert row_counts == [530]
