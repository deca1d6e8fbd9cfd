"""Conversion of keyword arguments, which take Python values, to the values that flags take."""

import os
from collections.abc import Iterable, Mapping, Sequence
from collections.abc import Set as AbstractSet
from datetime import date
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from xplain_cli.api.commands import Command
from xplain_cli.api.request import COMMAND_LINE_OPTIONS, INPUT_OPTIONS, Request, to_input_path
from xplain_cli.exceptions import OptionError, suggest_choice
from xplain_cli.options import OptionSpec

SEPARATORS = {
    **dict.fromkeys(
        ["bins", "bundle", "classes", "group", "layer", "mean", "pair", "std", "target"], ","
    ),
    **dict.fromkeys(["desired", "range", "refused"], ":"),
    "size": "x",
}
"""For each option whose one value has several parts, the text that joins a tuple of them."""

_SKLEARN_SYNONYMS = {"random_state": "seed", "y": "target", "sample_weight": "weight"}
"""The keyword to suggest for a scikit-learn parameter name, which is not accepted."""


def get_keyword_specs(command: Command) -> dict[str, OptionSpec]:
    """Return the options that the function of `command` takes."""
    # The report page embeds figures, so it is the one result that `no_plots` changes.
    excluded = COMMAND_LINE_OPTIONS - ({"no_plots"} if command.name == "report" else set())
    return {name: spec for name, spec in command.option_specs.items() if name not in excluded}


def build_request(
    command: Command, arguments: Mapping[str, Any], keywords: Mapping[str, Any]
) -> Request:
    """Validate and convert the positional `arguments` and the `keywords` of one call."""
    specs = get_keyword_specs(command)
    inputs = {name: _convert_path(value) for name, value in arguments.items()}
    values = {}
    for name, value in keywords.items():
        if name not in specs:
            raise _make_unknown_keyword_error(name, specs)
        if value is None:
            continue
        if name in INPUT_OPTIONS and specs[name].value_type is Path:
            inputs[name] = _convert_path(value)
            values[name] = to_input_path(inputs[name])
        else:
            values[name] = _convert_value(specs[name], value)
    return command.make_request(inputs, values)


def _make_unknown_keyword_error(name: str, known_names: Iterable[str]) -> OptionError:
    hint = suggest_choice(_SKLEARN_SYNONYMS.get(name, name), [*known_names, "progress"])
    if name in COMMAND_LINE_OPTIONS:
        hint = "Only the command line has it. Write files with save_result(result, directory)."
    return OptionError(f"Unknown keyword {name!r}. {hint}", name)


def _convert_path(value: Any) -> Any:
    return Path(value) if isinstance(value, str | os.PathLike) else value


def _convert_value(spec: OptionSpec, value: Any) -> Any:
    """A value that has no conversion is returned as it is, for the options class to reject."""
    if spec.value_type is Sequence:
        return _convert_repeated(spec, value)
    if spec.value_type is Path:
        return _convert_path(value)
    if spec.value_type is str:
        return value if spec.choices else _format_value(spec, value)
    value = _unwrap_scalar(value)
    if spec.value_type is float and isinstance(value, Integral) and not isinstance(value, bool):
        return float(value)
    return value


def _convert_repeated(spec: OptionSpec, value: Any) -> list[str]:
    """Return the values with which the flag would be repeated."""
    if isinstance(value, Mapping):
        if "=" not in spec.metavar:
            raise spec.make_error("a list", value)
        return [f"{name}={_format_value(spec, item)}" for name, item in value.items()]
    if spec.name == "rows" and isinstance(value, range) and value.step == 1 and len(value) > 1:
        return [f"{value[0]}-{value[-1]}"]
    items = list(value) if _is_collection(value) else [value]
    if isinstance(value, AbstractSet):
        items.sort(key=str)
    # Without the flag every row is selected, which an empty selection must not do.
    if spec.name in ("rows", "ids") and not items:
        raise spec.make_error("None or a selection of at least one row", value)
    if spec.name == "rows" and isinstance(_unwrap_scalar(items[0]), bool):
        raise spec.make_error("row positions, not a Boolean mask", items)
    if spec.name == "pair" and len(items) == 2 and not any(map(_is_pair, items)):
        items = [items]
    return [_format_value(spec, item) for item in items]


def _format_value(spec: OptionSpec, value: Any) -> str:
    """Format a scalar, or join the parts of a collection. None is an open end of a range."""
    separator = SEPARATORS.get(spec.name)
    # A Series or an array given as `target` holds the labels, not the names of their columns.
    is_labels = spec.name == "target" and not isinstance(value, list | tuple)
    if is_labels and _is_collection(value):
        raise spec.make_error("the name of a column of the data", value)
    if separator and _is_collection(value):
        return separator.join("" if part is None else _format_scalar(spec, part) for part in value)
    return _format_scalar(spec, value)


def _format_scalar(spec: OptionSpec, value: Any) -> str:
    if not isinstance(_unwrap_scalar(value), str | Real | date | Path):
        raise spec.make_error("a string or a number", value)
    return str(value)


def _unwrap_scalar(value: Any) -> Any:
    """Convert a NumPy scalar to the built-in type."""
    return value.item() if getattr(value, "ndim", None) == 0 else value


def _is_collection(value: Any) -> bool:
    return isinstance(_unwrap_scalar(value), Iterable) and not isinstance(value, str | bytes)


def _is_pair(value: Any) -> bool:
    return _is_collection(value) or "," in str(value)
