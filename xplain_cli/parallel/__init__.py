"""Chunked execution, progress reporting and thread limits for all other packages."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from importlib.util import find_spec
from itertools import starmap
from pathlib import Path
from typing import Any, NamedTuple

from xplain_cli.exceptions import InputError
from xplain_cli.parallel.local import open_thread_pool, run_adaptively, run_on_threads
from xplain_cli.parallel.thread_limits import limit_library_threads


class ProgressUpdate(NamedTuple):
    """The progress of one stage of a job."""

    label: str
    completed: int
    total: int
    concurrent_count: int = 0
    """The number of items processed concurrently, or 0 if unknown."""

    def is_continuation_of(self, previous: ProgressUpdate | None) -> bool:
        """Return whether this update belongs to the same unfinished stage as `previous`."""
        if previous is None or (previous.label, previous.total) != (self.label, self.total):
            return False
        return previous.completed <= self.completed and previous.completed < previous.total


ProgressCallback = Callable[[ProgressUpdate], None]


@dataclass(frozen=True)
class ExecutionConfig:
    """Where chunks run, and where their progress and results go."""

    jobs: int = 1
    progress: ProgressCallback | None = None
    cluster: str | None = None
    """The address of a Dask scheduler."""
    get_checkpoint_path: Callable[[str], Path] | None = None
    """Maps a stage's description to its checkpoint file, which may already hold chunks."""
    open_checkpoints: ExitStack = field(default_factory=ExitStack)
    """Closed when `use_execution` exits: Windows cannot remove a directory with an open file."""

    def __post_init__(self) -> None:
        if self.cluster and not find_spec("distributed"):
            raise InputError("--cluster needs Dask. Run: pip install 'xplain-cli[cluster]'")


_MIN_PROGRESS_CHUNK_SIZE, _PROGRESS_CHUNK_COUNT = 2048, 8
_MIN_THREADED_ROWS, _MAX_PENDING_ITEMS = 15_000, 8
_SERIAL = ExecutionConfig()
# Worker threads start with an empty context, so work nested inside a chunk runs serially.
_execution: ContextVar[ExecutionConfig] = ContextVar("execution", default=_SERIAL)


@contextmanager
def use_execution(execution: ExecutionConfig) -> Iterator[None]:
    """Apply `execution` to the current context, and limit libraries to one thread within it."""
    token = _execution.set(execution)
    try:
        with limit_library_threads(), execution.open_checkpoints:
            yield
    finally:
        _execution.reset(token)


def report_progress(label: str, completed: int, total: int, concurrent_count: int = 0) -> None:
    """Send an update to the current progress callback, if there is one."""
    if progress := _execution.get().progress:
        progress(ProgressUpdate(label, completed, total, concurrent_count))


def map_chunks[T](
    task: Callable[[slice], T], count: int, chunk_size: int, label: str
) -> Sequence[T]:
    """Run a command's main `task` on `count` items, `chunk_size` at a time, and report progress.

    `task` and its results must be serializable by cloudpickle. `chunk_size` must not depend on the
    worker count. The results are in order and may be read repeatedly, but not modified. If
    checkpointing is enabled, those that `safe_pickle` supports are stored on disk for resuming.
    """
    execution, chunk_slices = _execution.get(), make_slices(count, chunk_size)
    results: Any
    if execution.get_checkpoint_path:
        from xplain_cli.parallel.checkpoint import ChunkCheckpoint

        results = ChunkCheckpoint(
            execution.get_checkpoint_path(f"{label} {count} {chunk_size}"), len(chunk_slices)
        )
        execution.open_checkpoints.callback(results.close)
        store_chunk = results.add_chunk
        pending = [s for index, s in enumerate(chunk_slices) if not results.has_chunk(index)]
    else:
        results = [None] * len(chunk_slices)
        store_chunk, pending = results.__setitem__, chunk_slices

    def store_result(chunk_slice: slice, result: T) -> slice:
        store_chunk(chunk_slice.start // chunk_size, result)
        return chunk_slice

    completed = count - sum(chunk_slice.stop - chunk_slice.start for chunk_slice in pending)
    concurrent_count = 0 if execution.cluster else chunk_size * execution.jobs
    report_progress(label, completed, count, concurrent_count)
    with closing(_execute_chunks(task, pending, execution, store_result)) as finished:
        for chunk_slice in finished:
            completed += chunk_slice.stop - chunk_slice.start
            report_progress(label, completed, count, concurrent_count)
    return results


def map_in_threads[T](
    task: Callable[[slice], T], count: int, chunk_size: int, label: str = "Preparing"
) -> list[T]:
    """Run a preparatory `task` on local threads, without checkpoints or a cluster."""
    chunk_slices = make_slices(count, chunk_size)
    jobs = min(_execution.get().jobs, len(chunk_slices))
    finished = (
        run_on_threads(task, chunk_slices, jobs) if jobs > 1 else _run_inline(task, chunk_slices)
    )
    results = []
    report_progress(label, 0, count, chunk_size * jobs)
    with closing(finished):
        for chunk_slice, result in zip(chunk_slices, finished, strict=True):
            results.append(result)
            report_progress(label, chunk_slice.stop, count, chunk_size * jobs)
    return results


@contextmanager
def prefetch_chunks[T](
    task: Callable[[slice], T], count: int, chunk_size: int
) -> Iterator[list[T]]:
    """Run `task` on the threads that the block leaves idle. The yielded list is filled on exit."""
    chunk_slices, idle_count = make_slices(count, chunk_size), _execution.get().jobs - 1
    results: list[T] = []
    if not idle_count:
        yield results
        results += _run_inline(task, chunk_slices)
        return
    with open_thread_pool(idle_count) as pool:
        futures = [pool.submit(limit_library_threads()(task), s) for s in chunk_slices]
        yield results
        # This thread runs the chunks that have not started, from the end.
        with use_execution(_SERIAL):
            for future, chunk_slice in zip(futures[::-1], chunk_slices[::-1], strict=True):
                results.insert(0, task(chunk_slice) if future.cancel() else future.result())


def iter_in_threads[I, T](
    function: Callable[[I], T], items: Iterable[I], row_count: int
) -> Iterator[T]:
    """Like `map`, but on local threads if the `row_count` of the work justifies them.

    The calling thread reads `items`, at most `_MAX_PENDING_ITEMS` ahead, which bounds memory.
    """
    jobs = _execution.get().jobs
    if jobs == 1 or row_count < _MIN_THREADED_ROWS:
        yield from map(function, items)
        return
    with open_thread_pool(jobs) as pool:
        max_pending = min(2 * jobs, _MAX_PENDING_ITEMS)
        yield from pool.map(limit_library_threads()(function), items, buffersize=max_pending)


def consume_in_thread[I](function: Callable[[I], object], items: Iterable[I]) -> None:
    """Call `function` on one item at a time, in order, while this thread produces the next.

    Even after an error, no call is still running when this returns.
    """
    with ThreadPoolExecutor(1) as pool:
        is_serial = _execution.get().jobs == 1
        for _ in map(function, items) if is_serial else pool.map(function, items, buffersize=1):
            pass


def limit_chunk_size_for_progress(count: int, chunk_size: int) -> int:
    """Reduce `chunk_size` so that a top-level stage reports progress before it ends."""
    is_nested = _execution.get().get_checkpoint_path is None
    return (
        chunk_size
        if is_nested
        else min(chunk_size, max(_MIN_PROGRESS_CHUNK_SIZE, -(-count // _PROGRESS_CHUNK_COUNT)))
    )


def compute_balanced_chunk_size(count: int, max_size: int) -> int:
    """Return a size of at most `max_size` that gives one chunk or an even number of equal ones."""
    return (
        max_size
        if count <= max_size
        else math.ceil(count / (2 * math.ceil(count / (2 * max_size))))
    )


def make_slices(count: int, chunk_size: int) -> list[slice]:
    """Split `range(count)` into consecutive slices of at most `chunk_size`."""
    return [slice(start, min(start + chunk_size, count)) for start in range(0, count, chunk_size)]


def _execute_chunks[T](
    task: Callable[[slice], T],
    chunk_slices: list[slice],
    execution: ExecutionConfig,
    store_result: Callable[[slice, T], slice],
) -> Generator[slice]:
    jobs = min(execution.jobs, len(chunk_slices))
    if execution.cluster and chunk_slices:
        from xplain_cli.parallel.cluster import run_on_cluster

        with closing(run_on_cluster(task, chunk_slices, execution.cluster)) as finished:
            yield from starmap(store_result, finished)
    elif jobs > 1:
        yield from run_adaptively(task, chunk_slices, jobs, store_result)
    else:
        yield from map(store_result, chunk_slices, _run_inline(task, chunk_slices), strict=True)


def _run_inline[T](task: Callable[[slice], T], chunk_slices: list[slice]) -> Generator[T]:
    """Run chunks on this thread. Nested stages may use idle threads, but report no progress."""
    for chunk_slice in chunk_slices:
        with use_execution(ExecutionConfig(_execution.get().jobs)):
            result = task(chunk_slice)
        yield result
