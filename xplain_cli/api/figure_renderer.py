"""Rendering of a report's figures in a worker process, while later methods compute.

matplotlib holds the GIL, so a thread would gain nothing. The figures that the worker has not
started or fails on are rendered in this process, so the files and the errors are the same.
"""

import copy
import gc
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from xplain_cli.io.results.output_directory import File
from xplain_cli.parallel.task_serialization import serialize_task
from xplain_cli.parallel.worker_process import WorkerProcess
from xplain_cli.results.result import ChunkedRows, Result
from xplain_cli.workflows.registry import load_presenter

_WORKER_GC_THRESHOLD = 100_000
"""As on the command line. A figure allocates many objects, which all live until it is drawn."""


class FigureRenderer:
    """Without `use_worker`, figures are rendered one at a time as they are consumed."""

    def __init__(self, use_worker: bool) -> None:
        self._worker: Any = WorkerProcess(serialize_task(_render_files)) if use_worker else None
        self._dispatcher = ThreadPoolExecutor(1)
        self._futures: dict[str, Future[tuple[list[File], list[str]]]] = {}

    def submit_result(self, result: Result) -> None:
        """Queue `result`, which has its plot data, for the worker."""
        if self._worker:
            detached: Any = copy.copy(result)  # the page still reads the chunks of `result`
            if isinstance(getattr(detached, "rows", None), ChunkedRows):
                detached.rows = detached.rows.detach()
            future = self._dispatcher.submit(self._worker.run_chunk, detached)
            self._futures[result.command] = future

    def render_figures(self, result: Result) -> Iterable[File]:
        """Return the PNG files, and add any warning about fonts to `result`."""
        if (future := self._futures.pop(result.command, None)) and not future.cancel():
            with suppress(Exception):
                files, result.warnings = future.result()
                return files
        return load_presenter(result).render_figures(result)

    def close(self) -> None:
        self._dispatcher.shutdown(wait=False, cancel_futures=True)
        if self._worker:
            self._worker.close()


def _render_files(result: Result) -> tuple[list[File], list[str]]:
    gc.set_threshold(_WORKER_GC_THRESHOLD)
    return list(load_presenter(result).render_figures(result)), result.warnings
