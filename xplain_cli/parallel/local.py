"""Local execution on threads, which delegate to processes if they contend for the GIL."""

import os
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xplain_cli.parallel.thread_limits import limit_library_threads

if TYPE_CHECKING:
    from xplain_cli.parallel.worker_process import WorkerProcess

_MEASUREMENT_SECONDS = 0.5
_MAX_STALLED_FRACTION = 0.12
_MIN_REMAINING_SECONDS = 4.0  # a process takes about half of this to import its libraries
_SWITCH_INTERVAL_SECONDS = 0.001
_MAX_TASK_BYTES = 256 << 20
_PROCESS_OVERHEAD_BYTES = 400 << 20


def run_on_threads[T](
    task: Callable[[slice], T], chunk_slices: Iterable[slice], jobs: int, is_ordered: bool = True
) -> Generator[T]:
    """Yield the result of each chunk from joblib's threads: in order, or else as they finish."""
    from joblib import Parallel, delayed

    return_as = "generator" if is_ordered else "generator_unordered"
    workers = Parallel(jobs, backend="threading", return_as=return_as)
    yield from workers(map(delayed(limit_library_threads()(task)), chunk_slices))


@contextmanager
def open_thread_pool(thread_count: int) -> Iterator[ThreadPoolExecutor]:
    """Yield a pool for work that overlaps the calling thread's: reading and prefetching.

    An error cancels it, without waiting for the calls that are running.
    """
    pool = ThreadPoolExecutor(thread_count)
    try:
        yield pool
    except BaseException:
        pool.shutdown(wait=False, cancel_futures=True)
        raise
    pool.shutdown()


def run_adaptively(
    task: Callable[[slice], Any],
    chunk_slices: list[slice],
    jobs: int,
    store_result: Callable[[slice, Any], slice],
) -> Generator[slice]:
    """Run `task` on threads, or on processes if it is GIL-bound, and yield each finished slice.

    The threads call `store_result`, so results never accumulate while a slow disk stores them.
    """
    with closing(AdaptiveExecutor(task, len(chunk_slices), jobs)) as executor:
        yield from run_on_threads(
            lambda chunk_slice: store_result(chunk_slice, executor.run_chunk(chunk_slice)),
            chunk_slices,
            jobs,
            is_ordered=False,
        )


class AdaptiveExecutor:
    """Measures how long threads wait for the GIL, and starts worker processes if that is too long.

    One thread always computes locally, so throughput does not drop while the processes start.
    """

    def __init__(self, task: Callable[[slice], Any], chunk_count: int, jobs: int) -> None:
        self._task, self._chunk_count, self._jobs = task, chunk_count, jobs
        self._lock = threading.Lock()
        self._completed_count = self._measured_count = 0
        self._measured_seconds = self._stalled_seconds = 0.0
        self._is_decided = False
        self._idle_workers: list[WorkerProcess] = []
        self._cleanup = ExitStack()

    def run_chunk(self, chunk_slice: slice) -> Any:
        """Run one chunk on an idle worker process, or else on the calling thread."""
        # If no worker is idle, or the worker fails, the chunk runs on this thread.
        with suppress(Exception):
            worker = self._idle_workers.pop()
            result = worker.run_chunk(chunk_slice)
            self._idle_workers.append(worker)
            return result
        started, runnable_seconds = time.perf_counter(), _get_runnable_seconds()
        result = self._task(chunk_slice)
        seconds = time.perf_counter() - started
        self._record_timing(seconds, seconds - (_get_runnable_seconds() - runnable_seconds))
        return result

    def close(self) -> None:
        """Kill the worker processes, and restore the switch interval."""
        with self._lock:
            self._is_decided = True
            self._idle_workers.clear()
            self._cleanup.close()

    def _record_timing(self, seconds: float, stalled_seconds: float) -> None:
        with self._lock:
            self._completed_count += 1
            # Each thread's first chunk may have waited for an import or for the compiler.
            if self._is_decided or self._completed_count <= self._jobs:
                return
            self._measured_count += 1
            self._measured_seconds += seconds
            self._stalled_seconds += stalled_seconds
            if self._measured_seconds < _MEASUREMENT_SECONDS * self._jobs:
                return
            seconds_per_chunk = self._measured_seconds / self._measured_count
            remaining_count = self._chunk_count - self._completed_count
            is_long = seconds_per_chunk * remaining_count / self._jobs > _MIN_REMAINING_SECONDS
            if is_long and self._stalled_seconds > _MAX_STALLED_FRACTION * self._measured_seconds:
                self._is_decided = True
                with suppress(Exception):  # an unpicklable task stays on threads
                    self._start_workers()

    def _start_workers(self) -> None:
        from xplain_cli.parallel.task_serialization import serialize_task
        from xplain_cli.parallel.worker_process import WorkerProcess

        serialized_task = serialize_task(self._task, _MAX_TASK_BYTES)
        max_worker_count = (
            _get_memory_limit() // 2 // (_PROCESS_OVERHEAD_BYTES + 2 * len(serialized_task))
        )
        for _ in range(min(self._jobs - 1, max_worker_count)):
            worker = self._cleanup.enter_context(closing(WorkerProcess(serialized_task)))
            self._idle_workers.append(worker)
        # A worker process idles while its thread waits for the GIL. With 6 workers and chunks of
        # 20 ms, the shorter interval gives 13% more throughput. `close` restores the interval.
        if (interval := sys.getswitchinterval()) > _SWITCH_INTERVAL_SECONDS:
            self._cleanup.callback(sys.setswitchinterval, interval)
            sys.setswitchinterval(_SWITCH_INTERVAL_SECONDS)


def _get_runnable_seconds() -> float:
    """Return this thread's CPU time plus, on Linux, its time in the run queue."""
    try:
        queued = int(Path("/proc/thread-self/schedstat").read_bytes().split()[1]) / 1e9
    except OSError:
        queued = 0.0
    return time.thread_time() + queued


def _get_memory_limit() -> int:
    """Return the machine's or the container's memory in bytes, or 8 GiB if unknown."""
    limits = []
    with suppress(AttributeError, ValueError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", name).read_bytes()))
    return min(limits, default=8 << 30)
