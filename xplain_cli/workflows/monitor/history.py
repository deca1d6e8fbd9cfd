"""The history directory, which holds one self-contained JSON file for each period.

A file is written under a temporary name and then renamed, so a killed run leaves every period
either as it was or complete. A lock serializes the runs that share a directory.
"""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from pathlib import Path

import msgspec
from filelock import FileLock

from xplain_cli.exceptions import InputError
from xplain_cli.io.results.output_directory import make_file_name
from xplain_cli.io.results.system_errors import translate_write_errors
from xplain_cli.io.results.transaction import create_synced_file
from xplain_cli.results.flattening import to_builtin
from xplain_cli.workflows.monitor.measures import Period

HISTORY_VERSION = 1
_LOCK_NAME, _TEMPORARY_NAME = ".xplain-history.lock", ".xplain-period.tmp"
_NUMBER = re.compile(r"(\d+)", re.ASCII)
_ISO_PREFIX = re.compile(r"\d{4}-\d\d", re.ASCII)
_YEAR_LAST_DATE = re.compile(r"\D*\d{4}20\d\d\D*", re.ASCII)


class _Header(msgspec.Struct):
    history_version: int


class HistoryEntry(_Header):
    """The content of one file of a history."""

    sequence: int
    """The order in which the periods were first recorded."""
    measures: Period


def update_history(directory: Path | None, periods: Sequence[Period]) -> list[Period]:
    """Add or replace `periods`, and return the whole history, oldest first."""
    if directory is None:
        return list(periods)
    with translate_write_errors(directory, "--history"):
        directory.mkdir(parents=True, exist_ok=True)
        with FileLock(directory / _LOCK_NAME):
            entries = _read_entries(directory)
            last_sequence = max((entry.sequence for entry in entries.values()), default=0)
            for sequence, period in enumerate(periods, last_sequence + 1):
                previous = entries.get(period.period)
                entry = HistoryEntry(
                    HISTORY_VERSION, previous.sequence if previous else sequence, period
                )
                _write_entry(directory, entry)
                entries[period.period] = entry
    return [entry.measures for entry in _sort_entries(list(entries.values()))]


def is_future_label(label: str) -> bool:
    """Return whether `label` starts with an ISO 8601 date that no time zone has reached."""
    tomorrow = (datetime.now(UTC) + timedelta(days=1)).date().isoformat()
    return bool(_ISO_PREFIX.match(label)) and label[: len(tomorrow)] > tomorrow


def _get_file_name(label: str) -> str:
    """The digest separates labels that differ only in case or in unsafe characters."""
    digest = sha256(label.encode()).hexdigest()[:10]
    return make_file_name("period", label[:40], f"{digest}.json")


def _write_entry(directory: Path, entry: HistoryEntry) -> None:
    temporary_path = directory / _TEMPORARY_NAME
    temporary_path.unlink(missing_ok=True)
    with create_synced_file(temporary_path) as stream:
        stream.write(msgspec.json.encode(entry, enc_hook=to_builtin) + b"\n")
    temporary_path.replace(directory / _get_file_name(entry.measures.period))


def _read_entries(directory: Path) -> dict[str, HistoryEntry]:
    """Return the entries by label. A copy of a file never takes precedence over the original."""
    entries: dict[str, HistoryEntry] = {}
    for path in sorted(directory.glob("period-*.json")):
        entry = _read_entry(path)
        label = entry.measures.period
        if label not in entries or path.name == _get_file_name(label):
            entries[label] = entry
    return entries


def _read_entry(path: Path) -> HistoryEntry:
    try:
        content = path.read_bytes()
        version = msgspec.json.decode(content, type=_Header).history_version
        if version > HISTORY_VERSION:
            raise InputError(
                f"--history: {path} has format version {version}, and this xplain reads up to "
                f"{HISTORY_VERSION}. Upgrade xplain."
            )
        return msgspec.json.decode(content, type=HistoryEntry)
    except (OSError, msgspec.DecodeError, UnicodeError) as error:
        raise InputError(
            f"--history: cannot read {path} ({error}). Restore the file, or delete it and run "
            "its period again."
        ) from error


def _sort_entries(entries: list[HistoryEntry]) -> list[HistoryEntry]:
    """Sort by label if the labels evidently have an order, and otherwise by `sequence`."""
    labels = [entry.measures.period for entry in entries]
    parts = [_NUMBER.split(label) for label in labels]
    has_one_pattern = len({tuple(split[::2]) for split in parts}) == 1
    # 01/02/2024 and 01022024 do not sort by their numbers, but day-9 and 2024-W05 do.
    is_numbered = has_one_pattern and all(len(split) <= 3 or len(split[1]) >= 4 for split in parts)
    is_numbered = is_numbered and not all(map(_YEAR_LAST_DATE.fullmatch, labels))
    if not (is_numbered or all(map(_ISO_PREFIX.match, labels))):
        return sorted(entries, key=lambda entry: entry.sequence)
    return sorted(entries, key=lambda entry: _make_natural_key(entry.measures.period))


def _make_natural_key(label: str) -> list[int | str]:
    return [int(part) if index % 2 else part for index, part in enumerate(_NUMBER.split(label))]
