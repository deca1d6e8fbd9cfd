"""Limits BLAS and OpenMP to one thread, so that `jobs` alone determines the number of threads."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

SINGLE_THREAD_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",  # Accelerate, which numpy and scipy use on macOS
}
"""Libraries read these variables once, when they are loaded."""


class _BlasLimit:
    """BLAS limits are process-wide, so the last of the overlapping scopes restores them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._limits = ExitStack()
        self._scope_count = self._module_count = 0
        self._controller: Any = None
        self._is_applied = False

    def __enter__(self) -> Any:
        """Apply the limit, and return the `ThreadpoolController` of the loaded libraries."""
        from threadpoolctl import ThreadpoolController

        with self._lock:
            # Scanning the libraries takes milliseconds, so it is repeated only after an import.
            if self._module_count != len(sys.modules):
                self._module_count, self._is_applied = len(sys.modules), False
                self._controller = ThreadpoolController()
            if not self._is_applied:
                self._limits.enter_context(self._controller.select(user_api="blas").limit(limits=1))
                self._is_applied = True
            self._scope_count += 1
            return self._controller

    def __exit__(self, *exception_info: object) -> None:
        with self._lock:
            self._scope_count -= 1
            if not self._scope_count:
                self._limits.close()
                self._is_applied = False


_blas_limit = _BlasLimit()


@contextmanager
def limit_library_threads() -> Iterator[None]:
    """Limit the loaded libraries to one thread, and restore their settings on exit.

    OpenMP limits are thread-local, so each worker thread must enter this context too. It does
    nothing in a process with SINGLE_THREAD_ENVIRONMENT, such as the command line's.
    """
    if all(os.environ.get(name) == value for name, value in SINGLE_THREAD_ENVIRONMENT.items()):
        yield
        return
    if get_torch_thread_count := getattr(sys.modules.get("torch"), "get_num_threads", None):
        get_torch_thread_count()  # torch's first call in a thread overwrites the OpenMP limit
    with _blas_limit as controller, controller.select(user_api="openmp").limit(limits=1):
        yield
