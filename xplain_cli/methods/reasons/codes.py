"""Parsing of --codes: a user-defined code and text template for each feature."""

import re
import tomllib
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from xplain_cli.data.columns import Column
from xplain_cli.data.groups import FeatureGroup
from xplain_cli.data.names import find_name_index, locate_columns
from xplain_cli.data.options import DataOptions
from xplain_cli.exceptions import InputError, format_list, suggest_choice
from xplain_cli.io.tables.readers import read_string_table
from xplain_cli.methods.reasons.percentile_rank import PercentileRank

_PLACEHOLDER_PATTERN = re.compile(r"\{(\w+)\}")
_PLACEHOLDER_NAMES = ("feature", "value", "percent")


class ReasonTemplate(Struct, forbid_unknown_fields=True):
    """The code and the sentences that --codes defines for one feature."""

    code: str | int | None = None
    text: str = ""
    low: str = ""
    high: str = ""
    missing: str = ""
    """`low`, `high` and `missing` replace `text` if a higher value would improve the row, if a
    lower one would, and if the value is missing."""

    def format_sentence(self, feature: str, rank: PercentileRank) -> str | None:
        """Fill in the applicable template. Return None if there is none, or a value is empty."""
        by_side = {"low": self.low, "high": self.high, "missing": self.missing}
        template = by_side.get(rank.side) or self.text
        substitutions = {"feature": feature, "percent": rank.percent}
        substitutions["value"] = "" if rank.side == "missing" else rank.text
        if not template or not all(
            substitutions[name] for name in _PLACEHOLDER_PATTERN.findall(template)
        ):
            return None
        return _PLACEHOLDER_PATTERN.sub(lambda match: substitutions[match[1]], template)


def read_codes(
    path: Path, groups: Sequence[FeatureGroup], columns: Sequence[Column]
) -> dict[int, ReasonTemplate]:
    """Read a TOML, JSON or CSV file, and return its templates by feature group index."""
    try:
        entries = _parse_entries(path, path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, msgspec.MsgspecError) as error:
        raise InputError(
            f"--codes: cannot read {path}: {error}. Give a UTF-8 .toml, .json or .csv file."
        ) from error
    names = [group.name for group in groups]
    group_names_by_column = {
        columns[column_index].name: group.name
        for group in groups
        for column_index in group.column_indices
    }
    templates = {}
    for name, entry in entries:
        if (group_index := find_name_index(name, names)) is None:
            hint = suggest_choice(name, names)
            if name in group_names_by_column:
                hint = f"It is explained as part of {group_names_by_column[name]!r}: use that name."
            raise InputError(f"--codes: {path} names {name!r}, which is not a factor. {hint}")
        if group_index in templates:
            raise InputError(f"--codes: {path} lists {name!r} twice. Keep one.")
        templates[group_index] = _parse_template(entry, f"--codes: {path}, {name!r}")
    return templates


def _parse_entries(path: Path, text: str) -> list[tuple[str, Any]]:
    suffix = path.suffix.lower()
    if suffix in (".csv", ".tsv"):
        return _read_table_entries(path)
    document = msgspec.json.decode(text) if suffix == ".json" else tomllib.loads(text)
    return list(msgspec.convert(document, dict[str, Any]).items())


def _read_table_entries(path: Path) -> list[tuple[str, Any]]:
    keys = ["feature", *ReasonTemplate.__struct_fields__]
    table = read_string_table(path, DataOptions(), keys)
    column_indices = dict(zip(keys, locate_columns(keys, table.names, table.path), strict=True))
    if column_indices["feature"] is None:
        raise ValueError("its header lacks `feature`, as in feature,code,text")
    absent_keys = [key for key, index in column_indices.items() if index is None]
    for column_index, name in enumerate(table.names):
        # Other columns are ignored, unless they resemble a misspelled key.
        if column_index not in column_indices.values() and (
            close_matches := get_close_matches(name.lower(), absent_keys, 1, 0.7)
        ):
            raise InputError(
                f"--codes: {path} has a column {name!r}. Did you mean {close_matches[0]!r}?"
            )
    fields = {
        key: table.texts[column_index].to_pylist()
        for key, column_index in column_indices.items()
        if column_index is not None
    }
    return [
        (
            name.strip(),
            {key: texts[row].strip() for key, texts in fields.items() if texts[row].strip()},
        )
        for row, name in enumerate(fields.pop("feature"))
    ]


def _parse_template(entry: Any, location: str) -> ReasonTemplate:
    try:
        template = msgspec.convert(
            {"text": entry} if isinstance(entry, str) else entry, ReasonTemplate
        )
    except msgspec.ValidationError as error:
        keys = format_list(ReasonTemplate.__struct_fields__)
        raise InputError(f"{location}: {error}. Give a text, or a table of {keys}.") from error
    for name in _PLACEHOLDER_PATTERN.findall(
        template.text + template.low + template.high + template.missing
    ):
        if name not in _PLACEHOLDER_NAMES:
            raise InputError(
                f"{location}: {{{name}}} is unknown. {suggest_choice(name, _PLACEHOLDER_NAMES)}"
            )
    return template
