"""Progress on standard error: a bar on a terminal, and otherwise occasional lines."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from xplain_cli.console import escape_control_characters, print_stderr
from xplain_cli.parallel import ProgressCallback, ProgressUpdate
from xplain_cli.results.summary import format_duration

if TYPE_CHECKING:
    from rich.console import Console

_LINE_INTERVAL_SECONDS = 10.0
_POLL_INTERVAL_SECONDS = 0.5
_MIN_REMAINING_SECONDS = 3.0
_MIN_ROUNDS_FOR_RATE = 4


@contextmanager
def display_progress(is_enabled: bool) -> Iterator[ProgressCallback | None]:
    """Yield the callback for progress updates, or None unless `is_enabled`."""
    if not is_enabled:
        yield None
        return
    from rich.console import Console

    console = Console(stderr=True)
    # CI systems often force color, from which rich infers a terminal.
    is_log = not sys.stderr.isatty() or console.is_dumb_terminal
    with _display_lines() if is_log else _display_bar(console) as callback:
        yield callback


@contextmanager
def _display_bar(console: Console) -> Iterator[ProgressCallback]:
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=console, transient=True, redirect_stdout=False) as bar:
        task, previous = bar.add_task("Starting", total=None), None

        def update_bar(update: ProgressUpdate) -> None:
            nonlocal previous
            if not update.is_continuation_of(previous):
                label = escape(escape_control_characters(update.label))
                bar.reset(task, total=update.total, completed=update.completed, description=label)
            bar.update(task, completed=update.completed)
            previous = update

        yield update_bar


@contextmanager
def _display_lines() -> Iterator[ProgressCallback]:
    """A thread prints the lines, because a slow model's first chunk may take minutes."""
    log, finished = ProgressLog(), threading.Event()

    def print_due_lines() -> None:
        while not finished.wait(_POLL_INTERVAL_SECONDS):
            if line := log.get_due_line():
                print_stderr(line)

    thread = threading.Thread(target=print_due_lines, daemon=True)
    thread.start()
    try:
        yield log.record_step
    finally:
        finished.set()
        thread.join()


class ProgressLog:
    """Formats the progress of the current step, with its remaining time."""

    def __init__(self) -> None:
        self._print_time = time.monotonic()
        self._printed_update: ProgressUpdate | None = None
        self._history: list[tuple[float, ProgressUpdate]] = []
        """The times and values of the current step's first, second and last updates."""

    def record_step(self, update: ProgressUpdate) -> None:
        is_same_step = self._history and update.is_continuation_of(self._history[-1][1])
        earlier = self._history[:2] if is_same_step else []
        self._history = [*earlier, (time.monotonic(), update)]

    def get_due_line(self) -> str | None:
        now, history = time.monotonic(), self._history
        if not history or now - self._print_time < _LINE_INTERVAL_SECONDS:
            return None
        update = history[-1][1]
        if update is self._printed_update or update.completed >= update.total:
            return None
        if not (estimate := _format_remaining_time(history, now)):
            return None
        self._print_time, self._printed_update = now, update
        return f"{update.label}: {update.completed:,} of {update.total:,}, {estimate}"


def _format_remaining_time(history: list[tuple[float, ProgressUpdate]], now: float) -> str | None:
    (start_time, first), (last_time, last) = history[0], history[-1]
    remaining_count, concurrent_count = last.total - last.completed, last.concurrent_count
    if last.completed > first.completed:
        # The first chunks include imports and compilation, so later ones determine the rate.
        later_count = last.completed - history[1][1].completed
        if later_count >= max(1, _MIN_ROUNDS_FOR_RATE * concurrent_count):
            start_time, first = history[1]
        seconds = (last_time - start_time) * remaining_count / (last.completed - first.completed)
        # A line for a step that is nearly finished would delay that of a long step after it.
        is_long = seconds >= _MIN_REMAINING_SECONDS
        return f"about {format_duration(seconds)} left" if is_long else None
    if now - start_time < _LINE_INTERVAL_SECONDS:
        return None
    elapsed = f"{format_duration(now - start_time)} so far"
    if not 0 < concurrent_count < remaining_count:
        return elapsed
    min_seconds = (now - start_time) * (remaining_count - concurrent_count) / concurrent_count
    return f"{elapsed}; at this pace, over {format_duration(min_seconds)} left"
