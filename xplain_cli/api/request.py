"""A request: one command with its inputs and validated options, from Python or from flags."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from xplain_cli.data.options import DataOptions
from xplain_cli.exceptions import OptionError
from xplain_cli.io.results.options import OutputOptions
from xplain_cli.models.options import ModelOptions
from xplain_cli.options import to_option_key

COMMAND_LINE_OPTIONS = {"out", "format", "no_plots", "quiet", "json", "resume", "junit"}
"""The options that control files and printing. They are not keywords."""

INPUT_OPTIONS = ("background", "baseline", "generator")
"""The path options for which the Python API also accepts an in-memory object."""
UNUSED_BACKGROUND_NOTE = "--background was not used: this method needs no reference."


@dataclass(frozen=True, kw_only=True)
class CommonOptions(OutputOptions, ModelOptions, DataOptions):
    """The options that every command has."""


@dataclass(frozen=True)
class Request:
    """Built by `Command.make_request`, which validates the options."""

    command: str
    inputs: Mapping[str, Any]
    """The arguments, and the options in INPUT_OPTIONS that are set: paths or in-memory objects."""
    options_by_type: Mapping[type, Any]

    @property
    def common(self) -> CommonOptions:
        return self.get_options(CommonOptions)

    def get_options[T](self, options_type: type[T]) -> T:
        return self.options_by_type[options_type]


def reject_inapplicable_options(input_kind: str, used: Any, *unused: Any) -> None:
    """Raise OptionError if an option is set that only the `unused` options objects have."""
    used_names = {field.name for field in fields(used)}
    for options in unused:
        for field in fields(options):
            if field.name not in used_names and getattr(options, field.name) != field.default:
                flag = f"--{to_option_key(field.name)}"
                raise OptionError(f"{flag} does not apply to {input_kind}. Leave it out.")


def to_input_path(value: Any) -> Path:
    """Return a path as it is, and for an in-memory input a label such as `<DataFrame>`."""
    return value if isinstance(value, Path) else Path(f"<{type(value).__name__}>")
