"""A subprocess that runs chunks for one worker thread, and exits with its parent."""

import os
import pickle
import subprocess
import sys
import warnings
from contextlib import suppress
from typing import Any

from xplain_cli.parallel.task_serialization import serialize_task
from xplain_cli.parallel.thread_limits import SINGLE_THREAD_ENVIRONMENT

_WORKER_COMMAND = (
    f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import process_requests; "
    "process_requests()"
)


class WorkerProcess:
    """A child process that exits when its stdin closes, and therefore with its parent.

    The standard pools lack behavior that the tests require. The workers of joblib's loky backend
    outlive a parent that receives SIGKILL, and one dead worker fails all pending chunks.
    `multiprocessing` imports the caller's `__main__` again in each worker.
    """

    def __init__(self, serialized_task: bytes) -> None:
        self._unsent_task = serialized_task
        self._process: Any = subprocess.Popen(
            [sys.executable, "-c", _WORKER_COMMAND, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | SINGLE_THREAD_ENVIRONMENT,
        )

    def run_chunk(self, chunk_slice: slice) -> Any:
        """Send a chunk, preceded by the task on the first call, and wait for its result."""
        requests = self._process.stdin
        requests.write(self._unsent_task)
        self._unsent_task = b""
        pickle.dump(chunk_slice, requests)
        requests.flush()
        return pickle.load(self._process.stdout)

    def close(self) -> None:
        """Kill the process and close its pipes."""
        self._process.kill()
        self._process.wait()
        for pipe in (self._process.stdin, self._process.stdout):
            with suppress(OSError):
                pipe.close()


def process_requests() -> None:
    """Run chunks from stdin. On any error the process exits, and the parent reruns the chunk."""
    warnings.simplefilter("ignore")
    with os.fdopen(os.dup(1), "wb") as responses:
        os.dup2(2, 1)  # keep the model's printed output out of the responses
        task = _read_request()
        while True:
            responses.write(serialize_task(task(_read_request())))
            responses.flush()


def _read_request() -> Any:
    """Unpickle from stdin. statsmodels needs this third stack frame to unpickle a formula."""
    return pickle.load(sys.stdin.buffer)
