"""Execution of chunks on a Dask cluster."""

import pickle
import platform
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextlib import contextmanager, suppress
from importlib import import_module
from itertools import islice
from typing import Any

from distributed import Client, KilledWorker, WorkerPlugin, get_worker

from xplain_cli.exceptions import InputError
from xplain_cli.parallel.task_serialization import serialize_task

_NO_WORKER_TIMEOUT_SECONDS = 60.0
_MIN_PENDING_CHUNKS = 64  # bounds the results in memory, and leaves chunks for workers that join
_PLUGIN_NAME_PREFIX = "xplain-work-of-"
_VERSION_CHECKED_MODULES = (
    "xplain_cli",
    "numpy",
    "pandas",
    "sklearn",
    "xgboost",
    "lightgbm",
    "catboost",
    "torch",
)


def run_on_cluster(
    task: Callable[[slice], Any], chunk_slices: list[slice], address: str
) -> Generator[tuple[slice, Any]]:
    """Yield (slice, result) pairs in order of completion, from the scheduler at `address`."""
    with _connect_client(address) as client, _register_task(client, task) as plugin_name:
        executor = client.get_executor(pure=False)
        unsubmitted = iter(chunk_slices)
        pending: set[Future[bytes]] = set()
        last_worker_time = time.monotonic()
        while True:
            if thread_count := _count_worker_threads(client):
                last_worker_time = time.monotonic()
            elif time.monotonic() - last_worker_time > _NO_WORKER_TIMEOUT_SECONDS:
                raise _make_cluster_error(
                    f"there has been no worker for {_NO_WORKER_TIMEOUT_SECONDS:g} seconds"
                )
            free_slot_count = max(_MIN_PENDING_CHUNKS, 2 * thread_count) - len(pending)
            for chunk_slice in islice(unsubmitted, max(0, free_slot_count)):
                pending.add(executor.submit(_run_chunk, plugin_name, chunk_slice))
            if not pending:
                return
            completed, pending = wait(pending, timeout=1, return_when=FIRST_COMPLETED)
            for future in completed:
                yield _get_chunk_result(client, future)


@contextmanager
def _connect_client(address: str) -> Iterator[Client]:
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"--cluster: no Dask scheduler answers at {address} ({error}). "
            "Start one, or correct the address, such as tcp://HOST:8786."
        ) from error
    try:
        yield client
    finally:
        with suppress(OSError):
            client.close(timeout=5)


class _TaskPlugin(WorkerPlugin):
    """Holds the task. The scheduler sends it once to every worker, including late joiners."""

    def __init__(self, task: Callable[[slice], Any]) -> None:
        self.serialized_task = serialize_task(task)
        self.versions = _get_versions(
            [name for name in _VERSION_CHECKED_MODULES if name in sys.modules]
        )

    def setup(self, worker: Any) -> None:
        self._lock = threading.Lock()
        self._task: Callable[[slice], Any] | None = None

    def load_task(self) -> Callable[[slice], Any]:
        """Check the library versions and deserialize the task, once per worker."""
        with self._lock:
            if self._task is None:
                self._check_versions()
                self._task, self.serialized_task = pickle.loads(self.serialized_task), b""
            return self._task

    def _check_versions(self) -> None:
        versions = _get_versions([name for name in self.versions if name != "Python"])
        for name, expected in self.versions.items():
            if versions[name] != expected:
                raise InputError(
                    f"--cluster: {name} is {expected} here and {versions[name]} on a worker, which "
                    "could change the result. Install the same versions on the workers."
                )


def _get_versions(modules: list[str]) -> dict[str, str]:
    versions = {"Python": ".".join(platform.python_version_tuple()[:2])}
    for name in modules:
        try:
            versions[name] = import_module(name).__version__
        except ImportError:
            versions[name] = "absent"
    return versions


@contextmanager
def _register_task(client: Client, task: Callable[[slice], Any]) -> Iterator[str]:
    name = _PLUGIN_NAME_PREFIX + client.id
    try:
        plugin = _TaskPlugin(task)
    except (pickle.PicklingError, TypeError) as error:
        raise InputError(
            f"--cluster: this model cannot be sent to workers ({error}). Omit the option."
        ) from error
    try:
        _remove_stale_plugins(client)
        client.register_plugin(plugin, name=name)
        yield name
    except ImportError as error:
        raise InputError(
            f"--cluster: a worker cannot load the job ({error}). "
            "Install xplain-cli and the model's libraries on every worker."
        ) from error
    finally:
        if client.status == "running":
            with suppress(OSError, ValueError):
                client.unregister_worker_plugin(name)


def _remove_stale_plugins(client: Client) -> None:
    plugins, clients = client.run_on_scheduler(
        lambda dask_scheduler: (list(dask_scheduler.worker_plugins), list(dask_scheduler.clients))
    )
    for name in plugins:
        if (
            name.startswith(_PLUGIN_NAME_PREFIX)
            and name.removeprefix(_PLUGIN_NAME_PREFIX) not in clients
        ):
            with suppress(ValueError):  # another run has just removed it
                client.unregister_worker_plugin(name)


def _run_chunk(name: str, chunk_slice: slice) -> bytes:
    plugin: Any = get_worker().plugins[name]
    return serialize_task((chunk_slice, plugin.load_task()(chunk_slice)))


def _get_chunk_result(client: Client, future: Future[bytes]) -> tuple[slice, Any]:
    try:
        return pickle.loads(future.result())
    except KilledWorker as error:
        cause = "several workers died on the same chunk, perhaps for lack of memory"
        raise _make_cluster_error(cause) from error
    except CancelledError as error:
        _count_worker_threads(client)  # raises the specific error if the scheduler is lost
        raise _make_cluster_error("the scheduler canceled a chunk") from error


def _count_worker_threads(client: Client) -> int:
    if client.status == "running":
        with suppress(OSError):
            return sum(client.nthreads().values())
    raise _make_cluster_error("the connection to the scheduler was lost")


def _make_cluster_error(cause: str) -> InputError:
    return InputError(f"--cluster: {cause}. Restore the cluster, then run again with --resume.")
