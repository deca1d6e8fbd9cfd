"""The command line of a run, and the paths among its arguments and options."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_OUTPUT_DIRECTORIES = ("out", "history")
_OUTPUT_FILES = ("junit",)
_TEXT_OR_PATH = ("classes",)


@dataclass(frozen=True)
class Invocation:
    """A subcommand with the values of its parameters."""

    command: str
    values: Mapping[str, Any]
    """Every argument and option by parameter name, with the config file's defaults applied."""

    @property
    def input_paths(self) -> dict[str, Path]:
        """By parameter name. Every path is an input unless it is declared as an output here."""
        return {
            name: Path(value)
            for name, value in self.values.items()
            if (isinstance(value, Path) or (name in _TEXT_OR_PATH and value))
            and name not in (*_OUTPUT_DIRECTORIES, *_OUTPUT_FILES)
        }

    @property
    def output_file_paths(self) -> dict[str, Path]:
        """By parameter name, the outputs that are not in the output directory."""
        return {name: self.values[name] for name in _OUTPUT_FILES if self.values.get(name)}
