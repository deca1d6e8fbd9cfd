"""What a run prints without --quiet: notes to standard error, the summary to standard output."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from xplain_cli.cli.streams import write_stream
from xplain_cli.console import escape_control_characters, print_stderr
from xplain_cli.exceptions import InputError
from xplain_cli.results.summary import Summary, format_count

_LOG_WIDTH = 160


def print_summary(summary: Summary, written_paths: Sequence[Path], to_stderr: bool) -> None:
    """Print `summary`, followed by a line on `written_paths`."""
    console = Console(stderr=to_stderr, highlight=False)
    if not console.is_terminal:
        console.width = _LOG_WIDTH
    suffix = (
        f" and {format_count(len(written_paths) - 1, 'other file')}"
        if len(written_paths) > 1
        else ""
    )
    # Captured, because rich exits with code 1 on a broken pipe.
    with console.capture() as captured:
        console.print(_make_text(summary.title, "bold"), soft_wrap=True)
        if summary.table:
            console.print(_make_table(summary))
        for note in summary.notes:
            console.print(_make_text(note), soft_wrap=not console.is_terminal)
        console.print(_make_text(f"Wrote {written_paths[-1]}{suffix}.", "dim"), soft_wrap=True)
    with suppress(InputError):  # the result is already saved
        write_stream([line.rstrip() + "\n" for line in captured.get().splitlines()], console.file)


def _make_table(summary: Summary) -> Table:
    table = Table(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, show_header=bool(summary.header)
    )
    for heading in summary.header or [""] * len(summary.table[0]):
        table.add_column(_make_text(heading), overflow="fold")
    for row in summary.table:
        table.add_row(*map(_make_text, row))
    return table


def _make_text(text: str, style: str = "") -> Text:
    return Text(escape_control_characters(text), style=style)


def print_notes(notes: Sequence[str]) -> None:
    """Print each of `notes` on standard error."""
    for note in notes:
        print_stderr(f"xplain: note: {note}")
