"""--cluster, on a real scheduler and worker processes that these tests start on loopback."""

import json
import socket
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import dask
import numpy as np
import pytest
from distributed import Client, WorkerPlugin

from tests.helpers.workspace import ROOT
from xplain_cli.parallel import cluster as cluster_module

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    def __init__(self, directory, wait_until):
        self.directory, self.processes = directory, []
        self.scheduler = self._start_process("scheduler", "--port", "0")
        wait_until(self._find_address)

    def add_workers(self, count):
        options = ["--nthreads", "1", "--no-nanny", "--local-directory", self.directory]
        workers = [self._start_process("worker", *options) for _ in range(count)]
        with Client(self.address, set_as_default=False) as client:
            client.wait_for_workers(count, timeout=180)
        return workers

    def list_task_plugins(self):
        with Client(self.address, set_as_default=False) as client:
            names = client.run_on_scheduler(lambda dask_scheduler: [*dask_scheduler.worker_plugins])
        return [name for name in names if name.startswith("xplain")]

    def is_idle(self):
        with Client(self.address, set_as_default=False) as client:
            queued = client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))
            running = client.run(lambda dask_worker: len(dask_worker.state.tasks))
        return not queued and not any(running.values())

    def _start_process(self, role, *options):
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *LOOPBACK, *options]
        command += ["--scheduler-file", self.directory / "scheduler.json"]
        self.processes.append(subprocess.Popen(command, cwd=ROOT, stderr=subprocess.DEVNULL))
        return self.processes[-1]

    def _find_address(self):
        with suppress(OSError, ValueError):
            self.address = json.loads((self.directory / "scheduler.json").read_bytes())["address"]
        return hasattr(self, "address")


@pytest.fixture
def cluster(tmp_path, job):
    started = Cluster(tmp_path, job.wait_until)
    yield started
    for process in started.processes:
        process.kill()
        process.wait()


def run_when_blocked(job, blocked_count, action):
    """Call `action` once `blocked_count` processes are blocked, then unblock them."""

    def wait_and_act():
        try:
            job.wait_until(lambda: len(job.get_blocked_pids()) >= blocked_count)
            action()
        finally:
            job.gate.unlink()

    job.clear_logs()
    job.gate.touch()
    return ThreadPoolExecutor(1).submit(wait_and_act)


def test_cluster_result_equals_local_result_when_worker_is_killed(
    job, cluster, xplain, short_credit_sample
):
    local = job.get_result()
    workers = cluster.add_workers(2)
    with Client(cluster.address, set_as_default=False) as killed_run:
        killed_run.register_plugin(WorkerPlugin(), name=f"xplain-work-of-{killed_run.id}")
    assert cluster.list_task_plugins()
    killing = run_when_blocked(job, 2, workers[0].kill)
    assert job.get_result("--cluster", cluster.address) == local
    killing.result()
    assert {process for process, _ in job.read_log()} == {worker.pid for worker in workers}
    copies = Counter(process for process, _ in job.read_log("opened"))
    assert [copies[worker.pid] for worker in workers] == [1, 1]
    assert not cluster.list_task_plugins()

    for command, *options in (
        ["shap"],
        ["lime"],
        ["counterfactual"],
        ["reasons", "--refused", "bad"],
    ):
        arguments = [command, *short_credit_sample, "--sample", 25, *options]
        local_result, cluster_result = (
            xplain(*arguments),
            xplain(*arguments, "--cluster", cluster.address),
        )
        assert cluster_result | {"run": None} == local_result | {"run": None}


def test_failing_cluster_ends_the_run_and_the_job_can_be_resumed(job, cluster, monkeypatch):
    def get_error():
        outcome = job.run_command("--cluster", cluster.address, "--resume")
        assert outcome.exit_code == 2, outcome.output
        return outcome.stderr

    local = job.get_result()
    with monkeypatch.context() as patch:
        patch.setattr(cluster_module, "_NO_WORKER_TIMEOUT_SECONDS", 0.1)
        assert "no worker" in get_error()

    cluster.add_workers(1)
    with monkeypatch.context() as patch:
        patch.setattr(np, "__version__", f"{np.__version__}.1")
        assert "numpy is" in get_error()

    (job.xplain.directory / "fail").touch()
    assert "told to fail" in get_error()
    (job.xplain.directory / "fail").unlink()

    # A chunk left over from that run would reach the gate before the next run has connected.
    job.wait_until(cluster.is_idle)
    run_when_blocked(job, 1, lambda: (cluster.scheduler.kill(), cluster.scheduler.wait()))
    assert "scheduler was lost" in get_error()
    assert job.get_result("--resume") == local


def test_unreachable_scheduler_is_input_error(job):
    with socket.socket() as unused, dask.config.set({"distributed.comm.timeouts.connect": 0.3}):
        unused.bind(("127.0.0.1", 0))
        outcome = job.run_command("--cluster", f"tcp://127.0.0.1:{unused.getsockname()[1]}")
    assert outcome.exit_code == 2
    assert "no Dask scheduler answers" in outcome.stderr
