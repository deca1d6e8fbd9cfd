"""Deferring the signals that stop the process, which only the command line may handle."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_STOP_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]


@contextmanager
def defer_stop_signals() -> Iterator[None]:
    """Deliver SIGINT, SIGTERM and SIGHUP only after the block. A no-op off the main thread."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    received: list[int] = []
    previous_handlers = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in (_STOP_SIGNALS if is_main_thread else ())
    }
    try:
        yield
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
        for number in received:  # the first may be ignored, as SIGHUP is under nohup
            signal.raise_signal(number)
