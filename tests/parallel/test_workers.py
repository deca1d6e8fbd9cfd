"""Local workers: threads, and processes for long work that holds the GIL."""

import ctypes
import os
import select
import subprocess
import sys
import threading
import time
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

from xplain_cli import parallel
from xplain_cli.exceptions import InputError
from xplain_cli.parallel import local, task_serialization
from xplain_cli.parallel.thread_limits import limit_library_threads


def run_chunks(task, count, size=1, jobs=2, progress=None):
    with parallel.use_execution(parallel.ExecutionConfig(jobs, progress)):
        return list(parallel.map_chunks(task, count, size, "Rows"))


def wait_with_gil(chunk_slice):
    """Hold the GIL for 30 ms without using CPU time."""
    ctypes.PyDLL(None).usleep(30_000)
    return chunk_slice.start, os.getpid()


def is_alive(process):
    try:
        os.kill(process, 0)
    except ProcessLookupError:
        return False
    return True


@pytest.fixture
def low_process_threshold(monkeypatch):
    monkeypatch.setattr(local, "_MEASUREMENT_SECONDS", 0.05)
    monkeypatch.setattr(local, "_MIN_REMAINING_SECONDS", 0)


@given(st.integers(0, 40), st.integers(1, 9), st.integers(1, 4))
def test_results_are_in_order_and_progress_reaches_the_total(count, size, jobs):
    def list_indices(chunk_slice):
        time.sleep(0.001 * (chunk_slice.start % 3))
        return list(range(count))[chunk_slice]

    reports = []
    chunks = run_chunks(list_indices, count, size, jobs, lambda step: reports.append(step[:3]))
    assert [number for chunk in chunks for number in chunk] == list(range(count))
    assert reports == sorted(reports)
    assert reports[-1] == ("Rows", count, count)


def test_threaded_iterator_keeps_order_and_bounds_lookahead():
    items = iter(range(100))
    with parallel.use_execution(parallel.ExecutionConfig(2)):
        results = parallel.iter_in_threads(lambda n: (n, threading.get_ident()), items, 10**6)
        first_result = next(results)
    assert first_result[0] == 0
    assert first_result[1] != threading.get_ident()
    assert next(items) < 10


@pytest.mark.parametrize("jobs", [1, 2])
def test_prefetched_chunks_are_complete_and_in_order(jobs):
    def get_start(chunk_slice):
        time.sleep(0.002)
        return chunk_slice.start

    execution = parallel.ExecutionConfig(jobs)
    with parallel.use_execution(execution), parallel.prefetch_chunks(get_start, 20, 2) as starts:
        time.sleep(0.005)
    assert starts == list(range(0, 20, 2))


def test_consumer_finishes_before_the_producers_error_is_raised():
    started, consumed = threading.Event(), []

    def produce_items():
        yield 1
        started.wait()
        raise InputError("Stop.")

    def consume_item(item):
        started.set()
        time.sleep(0.05)
        consumed.append(item)

    with parallel.use_execution(parallel.ExecutionConfig(2)), pytest.raises(InputError):
        parallel.consume_in_thread(consume_item, produce_items())
    assert consumed == [1]


def test_long_work_that_holds_the_gil_moves_to_a_process(low_process_threshold):
    indices, processes = zip(*run_chunks(wait_with_gil, 30), strict=True)
    assert indices == tuple(range(30))
    (worker,) = set(processes) - {os.getpid()}
    assert not is_alive(worker)


def test_short_work_stays_on_threads():
    assert {process for _, process in run_chunks(wait_with_gil, 10)} == {os.getpid()}


def test_unpicklable_task_stays_on_threads(low_process_threshold):
    lock = threading.Lock()
    assert {process for _, process in run_chunks(lambda p: lock and wait_with_gil(p), 16)} == {
        os.getpid()
    }


def test_chunk_of_dead_worker_is_rerun(low_process_threshold, tmp_path):
    def terminate_if_worker(parent, chunk_slice):
        if os.getpid() != parent:
            (tmp_path / "died").touch()
            os._exit(1)
        time.sleep(0.03)
        return chunk_slice.start

    assert run_chunks(partial(terminate_if_worker, os.getpid()), 30) == list(range(30))
    assert (tmp_path / "died").exists()


@pytest.mark.filterwarnings("ignore:.*tasks")
def test_error_cancels_chunks_and_kills_workers(low_process_threshold):
    worker_pids, popen = set(), subprocess.Popen

    def start_process(*arguments, **options):
        process = popen(*arguments, **options)
        worker_pids.add(process.pid)
        return process

    def raise_once_workers_start(update):
        if worker_pids:
            raise InputError("Stop.")

    switch_interval = sys.getswitchinterval()
    with pytest.MonkeyPatch.context() as patch, pytest.raises(InputError):
        patch.setattr(subprocess, "Popen", start_process)
        run_chunks(wait_with_gil, 100_000, progress=raise_once_workers_start)
    assert not any(map(is_alive, worker_pids))
    assert sys.getswitchinterval() == switch_interval


def test_worker_process_exits_when_parent_is_killed():
    script = (
        "import os, pickle; from xplain_cli.parallel.worker_process import WorkerProcess;"
        "worker = WorkerProcess(pickle.dumps(str)); worker.run_chunk(slice(1));"
        "os.kill(os.getpid(), 9)"
    )
    # The worker inherits the write end of the pipe, which therefore closes only when it exits.
    read_end, write_end = os.pipe()
    prelude = (
        "import functools, subprocess;"
        f"subprocess.Popen = functools.partial(subprocess.Popen, pass_fds=[{write_end}]);"
    )
    parent = subprocess.run([sys.executable, "-c", prelude + script], pass_fds=[write_end])
    os.close(write_end)
    assert parent.returncode == -9
    assert select.select([read_end], [], [], 60)[0] == [read_end]
    os.close(read_end)


@pytest.mark.parametrize("jobs", [1, 2])
def test_library_threads_are_limited_only_during_execution(monkeypatch, jobs):
    def get_thread_counts(chunk_slice=None):
        return {pool["num_threads"] for pool in threadpool_info()}

    monkeypatch.delenv("OMP_NUM_THREADS")
    if torch := sys.modules.get("torch"):
        torch.get_num_threads()  # torch's first call resets OpenMP, and would undo the next line
    with threadpool_limits(2):
        assert run_chunks(get_thread_counts, 2, jobs=jobs) == [{1}, {1}]
        assert get_thread_counts() == {2}


def test_overlapping_thread_limits_restore_blas_setting(monkeypatch):
    def get_blas_thread_counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    monkeypatch.delenv("OMP_NUM_THREADS")
    first, second = limit_library_threads(), limit_library_threads()
    with threadpool_limits(2):
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert get_blas_thread_counts() == {1}
        second.__exit__(None, None, None)
        assert get_blas_thread_counts() == {2}


def test_oversized_task_is_not_serialized():
    with pytest.raises(task_serialization.TaskTooLargeError):
        task_serialization.serialize_task(bytearray(2_000_000), 1_000_000)


def test_failing_model_is_bad_input_with_any_number_of_workers(job):
    (job.xplain.directory / "fail").touch()
    for jobs in (1, 2):
        outcome = job.run_command("--jobs", jobs)
        assert outcome.exit_code == 2
        assert "told to fail" in outcome.stderr
