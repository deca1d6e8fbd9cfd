"""--config: a TOML file that supplies defaults for flags."""

import tomllib
from pathlib import Path
from typing import Any

import typer

from xplain_cli.cli.exit_codes import map_exit_codes
from xplain_cli.cli.panels import PANELS
from xplain_cli.exceptions import InputError, suggest_choice


def apply_config(context: typer.Context, path: Path | None) -> Path | None:
    """Load the config at `path` into the defaults of the running command."""
    if path is not None and not context.resilient_parsing:
        with map_exit_codes():
            context.default_map = _read_defaults(context, path)
    return path


def _read_defaults(context: typer.Context, path: Path) -> dict[str, Any]:
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the config {path}: {error}. Give a TOML file.") from error
    commands = context.find_root().command.commands  # type: ignore[attr-defined]
    flags = {name: _get_flags_by_key(command) for name, command in commands.items()}
    tables = {name: document.pop(name) for name in flags if isinstance(document.get(name), dict)}
    shared_names = {field.name for field in PANELS}
    shared_flags = {
        key: flag
        for own_flags in flags.values()
        for key, flag in own_flags.items()
        if flag.name in shared_names
    }
    _reject_misplaced_keys(document, shared_flags, flags, path)
    defaults = _parse_table(context, document, shared_flags, f"{path}")
    # Every table is validated, so that an error does not wait until its command first runs.
    values_by_command = {
        name: _parse_table(context, table, flags[name], f"{path}, [{name}]")
        for name, table in tables.items()
    }
    return defaults | values_by_command.get(context.info_name, {})


def _get_flags_by_key(command: Any) -> dict[str, Any]:
    flags = [p for p in command.params if p.param_type_name == "option" and p.name != "config"]
    return {flag.opts[0].removeprefix("--"): flag for flag in flags}


def _reject_misplaced_keys(
    top_level: dict[str, Any],
    shared_flags: dict[str, Any],
    flags: dict[str, dict[str, Any]],
    path: Path,
) -> None:
    for key, value in top_level.items():
        if _normalize_key(key) in shared_flags:
            continue
        if tables := [
            f"[{name}]"
            for name, command_flags in flags.items()
            if _normalize_key(key) in command_flags
        ]:
            raise InputError(f"{path}: {key!r} is not shared. Put it under {' or '.join(tables)}.")
        if isinstance(value, dict):
            raise InputError(f"{path}: unknown table [{key}]. {suggest_choice(key, flags)}")


def _normalize_key(key: str) -> str:
    return key.replace("_", "-")


def _parse_table(
    context: typer.Context, table: dict[str, Any], flags: dict[str, Any], location: str
) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in table.items():
        flag = flags.get(_normalize_key(key))
        if flag is None:
            raise InputError(f"{location}: unknown key {key!r}. {suggest_choice(key, flags)}")
        if flag.name in values:
            raise InputError(f"{location}: {key!r} is given twice. Remove one.")
        if isinstance(value, dict) and not flag.multiple:
            raise InputError(f"{location}: {key!r} takes a value, not a table. Give one.")
        # Converted to text, so that it is parsed and validated like a flag.
        texts = _to_flag_values(value)
        if len(texts) != 1 and not flag.multiple and "," not in (flag.metavar or ""):
            raise InputError(f"{location}: {key!r} takes a single value. Give one.")
        values[flag.name] = texts if flag.multiple else ",".join(texts)
        try:
            flag.process_value(context, values[flag.name])
        except typer.BadParameter as error:
            cause = error.message.removeprefix("Value error, ").rstrip(".")
            raise InputError(f"{location}: {key!r} cannot be {value!r}: {cause}.") from error
    return values


def _to_flag_values(value: Any) -> list[str]:
    """Convert a list to the values of a repeated flag, and a table to NAME=VALUE strings."""
    if isinstance(value, dict):
        return [f"{name}={','.join(_to_flag_values(item))}" for name, item in value.items()]
    return [str(item) for item in (value if isinstance(value, list) else [value])]
