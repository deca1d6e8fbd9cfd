"""Selecting the table in a file that can hold several: a workbook or a zip archive."""

import re
from collections.abc import Callable, Iterable, Sequence

from xplain_cli.data.names import normalize_name
from xplain_cli.data.options import DataOptions
from xplain_cli.diagnostics import Resolution
from xplain_cli.exceptions import InputError, format_list, suggest_choice
from xplain_cli.io.tables.file_source import FileSource
from xplain_cli.io.tables.table_file import TableFile

_HIDDEN_MEMBER = re.compile(r"(^|/)(\.[^/]|__MACOSX/)|/$")
_TABLE_SUFFIX = re.compile(r"\.(csv|tsv|parquet|jsonl|ndjson|xlsx)$", re.IGNORECASE)

type _Opener = Callable[[FileSource, Sequence[str], DataOptions], TableFile]


def open_contained_table(
    source: FileSource,
    expected_names: Sequence[str],
    options: DataOptions,
    open_single_table: _Opener,
) -> TableFile:
    """Open the table that --sheet names, the only one, or the one with most `expected_names`."""
    if _is_workbook(source):
        return _open_sheet(source, expected_names, options)
    names = [name for name in source.archive.namelist() if not _HIDDEN_MEMBER.search(name)]

    def open_member(name: str) -> TableFile:
        if name not in source.cache:
            source.cache[name] = source.open_member(name)
        member = source.cache[name]
        return (_open_sheet if _is_workbook(member) else open_single_table)(
            member, expected_names, options
        )

    if source.sheet in names:
        return open_member(source.sheet)
    candidates = [name for name in names if _TABLE_SUFFIX.search(name)] or names
    if len(candidates) == 1 and (source.sheet is None or candidates[0].endswith(".xlsx")):
        return open_member(candidates[0])
    _check_requested_name(source, names)
    try:
        scores = {
            name: _count_names(open_member(name).names, expected_names) for name in candidates
        }
    except InputError:  # an unreadable member may be the intended one
        scores = dict.fromkeys(candidates, 0)
    return _open_best_match(source, scores, open_member)


def _is_workbook(source: FileSource) -> bool:
    return source.is_zip and "xl/workbook.xml" in source.archive.namelist()


def _open_sheet(
    source: FileSource, expected_names: Sequence[str], options: DataOptions
) -> TableFile:
    from xplain_cli.io.tables.workbook import SheetTable, Workbook

    if "workbook" not in source.cache:
        source.cache["workbook"] = Workbook(source)
    workbook = source.cache["workbook"]

    def open_sheet(title: str) -> TableFile:
        return SheetTable(workbook, title, expected_names, options)

    _check_requested_name(source, workbook.titles)
    if source.sheet is not None or len(workbook.titles) == 1:
        return open_sheet(source.sheet or workbook.titles[0])
    scores = {
        title: max(_count_names(map(str, row), expected_names) for row in rows)
        for title, rows in workbook.read_heads().items()
    }
    return _open_best_match(source, scores, open_sheet)


def _check_requested_name(source: FileSource, names: Sequence[str]) -> None:
    if source.sheet is not None and source.sheet not in names:
        raise InputError(
            f"{source.sheet_flag}: {source.name} holds no {source.sheet!r}. "
            f"{suggest_choice(source.sheet, names)}"
        )


def _count_names(names: Iterable[str], expected_names: Sequence[str]) -> int:
    return len(set(map(normalize_name, names)).intersection(map(normalize_name, expected_names)))


def _open_best_match(
    source: FileSource, scores: dict[str, int], open_by_name: Callable[[str], TableFile]
) -> TableFile:
    if not scores:
        raise InputError(f"{source.name} holds no table. Give one with a header and rows.")
    best_score = max(scores.values())
    best_names = [name for name, score in scores.items() if score == best_score]
    if len(best_names) > 1:
        raise InputError(
            f"{source.name} holds several possible tables: {format_list(best_names)}. Select one "
            f"with {source.sheet_flag} NAME."
        )
    table = open_by_name(best_names[0])
    if len(scores) > 1:
        subject = source.sheet_flag.removeprefix("--").replace("-", "_")
        table.resolutions.append(Resolution(subject, best_names[0], "its column names"))
    return table
