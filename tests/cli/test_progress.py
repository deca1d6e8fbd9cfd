"""Without a terminal, a long step prints its remaining time. The tests use a fake clock."""

import threading
from types import SimpleNamespace

import pytest

from tests.helpers.process import make_linear_case
from xplain_cli import parallel
from xplain_cli.api import progress
from xplain_cli.parallel import ProgressUpdate


@pytest.fixture
def simulate_log(monkeypatch):
    """Maps updates, keyed by their time in seconds, to the printed lines, keyed likewise."""
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def simulate_log(updates, seconds):
        log, lines = progress.ProgressLog(), {}
        for clock.now in range(seconds + 1):
            if clock.now in updates:
                log.record_step(updates[clock.now])
            if line := log.get_due_line():
                lines[clock.now] = line
        return lines

    return simulate_log


def test_line_is_printed_every_ten_seconds(simulate_log):
    assert simulate_log(
        {t: ProgressUpdate("Rows", 1000 * t, 30_000, 1000) for t in range(31)}, 45
    ) == {
        10: "Rows: 10,000 of 30,000, about 20 s left",
        20: "Rows: 20,000 of 30,000, about 10 s left",
    }


def test_a_slow_first_chunk_does_not_delay_the_estimate(simulate_log):
    assert simulate_log(
        {0: ProgressUpdate("Rows", 0, 100, 10), 60: ProgressUpdate("Rows", 10, 100, 10)}, 80
    ) == {
        10: "Rows: 0 of 100, 10 s so far; at this pace, over 90 s left",
        60: "Rows: 10 of 100, about 9 min left",
    }


def test_single_chunk_reports_its_elapsed_time(simulate_log):
    assert simulate_log({3: ProgressUpdate("Rows", 0, 5, 10)}, 30) == {
        13: "Rows: 0 of 5, 10 s so far"
    }


def test_rate_excludes_the_first_chunk(simulate_log):
    updates = {0: ProgressUpdate("Rows", 0, 40, 1)} | {
        5 + n: ProgressUpdate("Rows", 1 + n, 40, 1) for n in range(6)
    }
    assert simulate_log(updates, 10) == {10: "Rows: 6 of 40, about 34 s left"}


def test_restarted_step_resets_the_timer(simulate_log):
    updates = {
        0: ProgressUpdate("Rows", 0, 9),
        8: ProgressUpdate("Rows", 9, 9),
        9: ProgressUpdate("Rows", 0, 9),
    }
    assert simulate_log(updates | {11: ProgressUpdate("Rows", 1, 9)}, 11) == {
        11: "Rows: 1 of 9, about 16 s left"
    }


def test_nearly_finished_step_prints_no_line(simulate_log):
    updates = {t: ProgressUpdate("Reading", t, 11) for t in range(12)}
    updates |= {12: ProgressUpdate("Rows", 0, 100), 13: ProgressUpdate("Rows", 1, 100)}
    assert simulate_log(updates, 15) == {13: "Rows: 1 of 100, about 99 s left"}


def test_the_line_is_printed_while_the_chunk_still_runs(monkeypatch):
    lines, printed = [], threading.Event()
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setattr(progress, "_LINE_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(progress, "_POLL_INTERVAL_SECONDS", 0.01)
    monkeypatch.setattr(progress, "print_stderr", lambda line: (lines.append(line), printed.set()))
    with (
        progress.display_progress(True) as callback,
        parallel.use_execution(parallel.ExecutionConfig(1, callback)),
    ):
        assert all(parallel.map_chunks(lambda _: printed.wait(60), 6, 2, "Rows"))
    assert lines[0].startswith("Rows: 0 of 6, ")
    assert lines[0].endswith(" left")


@pytest.mark.parametrize("file_format", ["csv", "parquet"])
def test_every_step_reports_its_completion(xplain, monkeypatch, file_format):
    steps = {}
    monkeypatch.setattr(
        progress.ProgressLog, "record_step", lambda _, step: steps.update({step.label: step})
    )
    model, frame = make_linear_case(rows=500)
    getattr(frame, f"to_{file_format}")(data := xplain.directory / "rows")
    xplain("shap", model, data)
    assert {label.split()[0] for label in steps} == {"Reading", "Preparing", "SHAP", "Writing"}
    assert all(step.completed == step.total > 0 for step in steps.values())


def test_long_prediction_reports_progress_unless_nested_in_a_chunk(xplain):
    model, data = xplain.prepare_inputs(*make_linear_case(rows=8192))
    steps = []
    with parallel.use_execution(
        parallel.ExecutionConfig(1, steps.append, None, lambda _: xplain.directory / "j")
    ):
        expected = model.predict(data.rows.feature_matrix)
        (nested,) = parallel.map_chunks(
            lambda _: model.predict(data.rows.feature_matrix), 1, 1, "Rows"
        )
    assert [step.completed for step in steps] == [0, 2048, 4096, 6144, 8192, 0, 1]
    assert expected == pytest.approx(nested)
