"""Interrupting and resuming a job."""

import signal
from pathlib import Path

import pytest

from tests.parallel.blocking_model import FIRST_BLOCKED_ROW
from xplain_cli.cli import checkpoints
from xplain_cli.parallel.checkpoint import ChunkCheckpoint


def list_checkpoint_directories(job):
    return list(job.xplain.out.glob(".xplain-*"))


@pytest.fixture
def interrupt(monkeypatch):
    """Calls a command with Ctrl-C arriving as its result is about to be written."""

    def raise_interrupt(*_):
        raise KeyboardInterrupt

    def run_interrupted(run, *arguments):
        with monkeypatch.context() as patch:
            patch.setattr(
                "xplain_cli.cli.command_output.CommandOutput.write_result", raise_interrupt
            )
            assert run(*arguments).exit_code == 130

    return run_interrupted


def test_killed_job_resumes_from_checkpoint(job):
    expected = job.get_result()
    all_rows, saved = job.get_started_rows(), (job.xplain.out / "shap.json").read_bytes()
    process = job.start_process("--jobs", 1)
    assert (job.xplain.out / "shap.json").read_bytes() == saved
    job.get_result("--rows", "0-9")  # a run that finishes meanwhile must leave these chunks alone
    saved = (job.xplain.out / "shap.json").read_bytes()
    process.kill()
    process.wait()
    job.gate.unlink()
    assert (job.xplain.out / "shap.json").read_bytes() == saved

    assert job.get_result("--resume", "--jobs", 2) == expected
    assert job.get_started_rows() == {row for row in all_rows if row >= FIRST_BLOCKED_ROW}
    assert "Resuming" in job.stderr
    assert not list_checkpoint_directories(job)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_signal_stops_busy_workers_and_keeps_the_chunks(job, stop):
    previous_handler = signal.signal(
        signal.SIGINT, signal.default_int_handler
    )  # if ignored, it is inherited
    process = job.start_process("--jobs", 2, "--quiet")
    signal.signal(signal.SIGINT, previous_handler)
    process.send_signal(stop)
    _, stderr = process.communicate(timeout=60)
    assert process.returncode == 128 + stop
    assert [line[:16] for line in stderr.splitlines()] == ["xplain: stopped."]
    assert not list(job.xplain.out.glob("shap*"))
    job.gate.unlink()
    assert len(job.get_result("--resume")["rows"]) == 400
    assert 0 not in job.get_started_rows()


@pytest.mark.parametrize(
    "change", ["data", "background", "model", "code", "imported", "option", "library"]
)
def test_nothing_is_resumed_after_a_change(job, interrupt, monkeypatch, change):
    job.code, job.imported = (
        job.xplain.directory / "mine.py",
        job.xplain.directory / f"by_{change}.py",
    )
    job.code.write_text(f"import {job.imported.stem}\n")
    job.imported.touch()
    options = ["--rows", "0-99", "--code", job.code]
    interrupt(job.run_command, *options)
    if change == "option":
        options += ["--seed", 1]
    elif change == "library":
        monkeypatch.setattr(checkpoints, "version", lambda name: "99")
    else:
        with Path(getattr(job, change)).open("a") as file:
            file.write("\n")
    job.get_result("--resume", *options)
    assert 0 in job.get_started_rows()
    assert "not resuming" in job.stderr


def test_run_with_other_options_keeps_checkpoint(job, interrupt):
    interrupt(job.run_command, "--rows", "0-99")
    interrupt(job.run_command, "--rows", "0-98", "--resume")
    job.get_result("--rows", "0-99", "--resume", "--format", "csv", "--quiet")
    assert not job.get_started_rows()


def test_job_restarts_without_resume_flag(job, interrupt):
    interrupt(job.run_command, "--rows", "0-99")
    job.get_result("--rows", "0-99")
    assert 0 in job.get_started_rows()
    assert not list_checkpoint_directories(job)


def test_checkpoint_count_is_bounded(job, interrupt):
    for seed in range(5):
        interrupt(job.run_command, "--rows", "0-9", "--seed", seed)
    assert len(list_checkpoint_directories(job)) == 3


def test_linked_chunk_file_is_not_written_through(job, interrupt):
    interrupt(job.run_command, "--rows", "0-9")
    (chunks,) = job.xplain.out.glob(".xplain-*/*.chunks")
    (outside := job.xplain.directory / "outside").write_text("precious")
    chunks.unlink()
    chunks.symlink_to(outside)
    job.get_result("--rows", "0-9", "--resume")
    assert outside.read_text() == "precious"


@pytest.mark.parametrize(
    "arguments",
    [["shap"], ["lime"], ["counterfactual"], ["reasons", "--refused", "bad"], ["similar"]],
    ids=lambda arguments: arguments[0],
)
def test_every_per_row_command_resumes(
    xplain, short_credit_sample, interrupt, monkeypatch, arguments
):
    command = [arguments[0], *short_credit_sample, "--sample", 25, *arguments[1:]]
    expected = xplain(*command)
    interrupt(xplain.run_command, *command)
    monkeypatch.setattr(
        ChunkCheckpoint, "add_chunk", lambda *_: pytest.fail("a chunk was computed again")
    )
    assert xplain(*command, "--resume") | {"run": None} == expected | {"run": None}
