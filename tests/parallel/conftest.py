"""A fixture that runs a job in a subprocess, on a model that can be blocked."""

import json
import subprocess
import time
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

from tests.helpers.process import XPLAIN
from tests.helpers.workspace import ROOT
from tests.parallel.blocking_model import FIRST_BLOCKED_ROW, BlockingModel


class Job:
    """`shap` on 400 rows in about ten chunks. While `gate` exists, it blocks halfway."""

    def __init__(self, xplain):
        self.xplain, self.gate = xplain, xplain.directory / "gate"
        values = np.random.default_rng(0).normal(size=(1400, 2))
        frame = pd.DataFrame(values, columns=["a", "b"]).assign(n=range(-1000, 400))
        self.model, self.data = map(
            xplain.save_input, (BlockingModel(xplain.directory), frame[1000:])
        )
        self.background = xplain.save_input(frame[:1000])
        self.arguments = ["shap", self.model, self.data, "--background", self.background]
        self.arguments += ["--trust", "--no-plots"]
        self.processes = []

    def run_command(self, *options):
        self.clear_logs()
        return self.xplain.run_command(*self.arguments, *options)

    def get_result(self, *options):
        outcome = self.run_command(*options)
        assert outcome.exit_code == 0, outcome.output
        self.stderr = outcome.stderr
        return json.loads((self.xplain.out / "shap.json").read_bytes()) | {"run": None}

    def start_process(self, *options):
        """Start the command in a subprocess, and wait until the model blocks."""
        self.clear_logs()
        self.gate.touch()
        command = [*XPLAIN, *self.arguments, *map(str, options), "--out", self.xplain.out]
        process = subprocess.Popen(command, cwd=ROOT, stderr=subprocess.PIPE, text=True)
        self.processes.append(process)
        self.wait_until(lambda: self.get_blocked_pids() or process.poll() is not None)
        return process

    def read_log(self, name="worked"):
        """Return (process id, first row of the chunk) pairs."""
        with suppress(FileNotFoundError):
            lines = (self.xplain.directory / name).read_text().splitlines()
            return [tuple(map(int, line.split())) for line in lines]
        return []

    def get_started_rows(self):
        return {row for _, row in self.read_log()}

    def get_blocked_pids(self):
        return {process for process, row in self.read_log() if row >= FIRST_BLOCKED_ROW}

    def clear_logs(self):
        for name in ("worked", "opened"):
            (self.xplain.directory / name).unlink(missing_ok=True)

    @staticmethod
    def wait_until(condition):
        deadline = time.monotonic() + 180
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.02)


@pytest.fixture
def job(xplain, monkeypatch):
    # The --code files of earlier tests would count as this process's inputs, and not its child's.
    monkeypatch.setattr("cloudpickle.cloudpickle._PICKLE_BY_VALUE_MODULES", set())
    job = Job(xplain)
    yield job
    job.gate.unlink(missing_ok=True)
    for process in job.processes:
        process.kill()
        process.communicate()
