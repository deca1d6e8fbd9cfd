"""Typer's arguments and flags, derived from the options classes of a command."""

import inspect
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from xplain_cli.api.commands import Command
from xplain_cli.cli.config import apply_config
from xplain_cli.cli.exit_codes import map_exit_codes
from xplain_cli.cli.invocation import Invocation
from xplain_cli.cli.panels import COMMON_PANEL, PANELS
from xplain_cli.cli.registry import Argument
from xplain_cli.options import OptionSpec

_CONFIG_OPTION = typer.Option(
    metavar="FILE",
    help="TOML file of options: shared ones at the top, then a table per command. Flags win.",
    callback=apply_config,
    is_eager=True,
    rich_help_panel=COMMON_PANEL,
)


def list_flag_specs(command: Command) -> list[OptionSpec]:
    """List the options of `command` in the order of its help: its own first, then by panel."""
    ranks = {field: rank for rank, field in enumerate(PANELS)}
    return sorted(command.option_specs.values(), key=lambda spec: ranks.get(spec.field, -1))


def escape_markup(text: str) -> str:
    """Escape square brackets: help is parsed as rich markup, in which `[check]` is a tag."""
    return re.sub(r"\[(?=[a-z#/@][^[]*\])", r"\\[", text)


def build_typer_callback(command: Command, arguments: Sequence[Argument]) -> Callable[..., None]:
    """Build a function that runs `command`, with the signature from which Typer makes flags."""

    def run_callback(**values: Any) -> None:
        with map_exit_codes():
            inputs = {argument.name: values[argument.name] for argument in arguments}
            request = command.make_request(inputs, values)
            from xplain_cli.cli.command_run import run_command

            if exit_code := run_command(command, request, Invocation(command.name, values)):
                raise typer.Exit(exit_code)

    parameters = [
        *map(_make_argument_parameter, arguments),
        *map(_make_flag_parameter, list_flag_specs(command)),
        _make_parameter("config", Annotated[Path | None, _CONFIG_OPTION], None),
    ]
    run_callback.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return run_callback


def _make_argument_parameter(argument: Argument) -> inspect.Parameter:
    info = typer.Argument(metavar=argument.metavar, help=argument.help, show_default=False)
    if argument.is_required:
        return _make_parameter(argument.name, Annotated[Path, info], inspect.Parameter.empty)
    return _make_parameter(argument.name, Annotated[Path | None, info], None)


def _make_flag_parameter(spec: OptionSpec) -> inspect.Parameter:
    settings = {**spec.field.metadata, "help": escape_markup(spec.help)}
    info = typer.Option(spec.flag, rich_help_panel=PANELS.get(spec.field), **settings)
    if spec.value_type is Sequence:
        return _make_parameter(spec.name, Annotated[list[str] | None, info], None)
    return _make_parameter(spec.name, Annotated[spec.annotation, info], spec.field.default)


def _make_parameter(name: str, annotation: Any, default: Any) -> inspect.Parameter:
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, kind, default=default, annotation=annotation)
