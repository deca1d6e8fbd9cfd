"""The paths in the output directory that a command can write or remove, known before it runs."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from xplain_cli.io.results.output_directory import LOCK_NAME, get_rows_file_name, list_result_files

# These tables only make the early check exact. A commit checks the actual names again, so a
# command that is missing here still cannot replace an input.
_EXPORT_NAMES = {
    "check": ["check.xml", "check.md"],
    "monitor": ["monitor.xml", "monitor.md", "monitor.html"],
    "reasons": ["reasons.csv"],
    "report": ["report.html"],
}
_WITHOUT_ROWS_FILE = {"check", "diff", "importance", "layers", "maximize", "probe", "prototypes"}
_WITHOUT_ROWS_FILE |= {"evaluate", "fairness", "monitor", "report", "surrogate"}


def list_output_paths(command: str, values: Mapping[str, Any]) -> Iterator[Path]:
    """`values` holds the invocation's options by parameter name."""
    directory, export_names = values["out"], _EXPORT_NAMES.get(command, [])
    json_path = directory / f"{command}.json"
    yield from (json_path, *(directory / name for name in (LOCK_NAME, *export_names)))
    yield from list_result_files(json_path, command)
    has_rows = values.get("kind") == "ice" if command == "effects" else True
    if values["format"] != "json" and has_rows and command not in _WITHOUT_ROWS_FILE:
        yield directory / get_rows_file_name(command, values["format"], export_names)
    if not values["no_plots"]:
        yield from _list_figure_paths(directory, command)


def _list_figure_paths(directory: Path, command: str) -> Iterator[Path]:
    """Figure names depend on the result, so any existing file that is named like one counts."""
    pattern = re.compile(rf"{command}(-[\w-]+)?\.png", re.IGNORECASE | re.ASCII)
    with suppress(OSError):
        for match in filter(None, (pattern.fullmatch(path.name) for path in directory.iterdir())):
            # In the spelling that would be written: the file system decides if case matters.
            yield directory / f"{command}{match[1] or ''}.png"
