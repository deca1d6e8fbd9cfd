"""The `xplain` command: its entry point, and the settings of its process."""

import gc
import os
import signal
import sys
import threading
from typing import Annotated, Any, NoReturn

import typer

from xplain_cli.api.commands import COMMANDS
from xplain_cli.cache_directory import configure_matplotlib_cache
from xplain_cli.cli import exit_codes, streams
from xplain_cli.cli.flags import build_typer_callback, escape_markup
from xplain_cli.cli.registry import COMMAND_HELP
from xplain_cli.parallel.thread_limits import SINGLE_THREAD_ENVIRONMENT
from xplain_cli.version import __version__

_FIRST_GC_THRESHOLD, _GC_THRESHOLD = 600_000, 100_000


def build_app(only: str | None = None) -> typer.Typer:
    """Build every subcommand or, to start faster, only the one that `only` names."""
    app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode="rich")
    app.callback()(_handle_root_options)
    for name in [only] if only and only in COMMANDS else COMMANDS:
        command_help = COMMAND_HELP[name]
        app.command(
            name,
            help=escape_markup(command_help.description),
            epilog=escape_markup(f"Example: {command_help.example}"),
            rich_help_panel=command_help.panel,
        )(build_typer_callback(COMMANDS[name], command_help.arguments))
    return app


def main() -> NoReturn:
    """Run the command in `sys.argv`, and end the process with its exit code."""
    try:
        _prepare_process()
        # A config file is checked against the options of every command.
        has_config = any(argument.startswith("--config") for argument in sys.argv)
        build_app(None if has_config else "".join(sys.argv[1:2]))(prog_name="xplain")
        exit_code = 0
    except SystemExit as system_exit:
        exit_code = exit_codes.get_exit_code(system_exit)
    except BaseException as error:
        # Commands report their own errors, so a broken pipe here is from --help or --version.
        exit_code = 0 if streams.is_broken_pipe(error) else exit_codes.report_error(error)
    streams.flush_streams()
    if exit_code > exit_codes.VIOLATION and threading.active_count() > 1:
        # Workers may be in the middle of native code, where an orderly exit hangs or crashes.
        os._exit(exit_code)
    gc.freeze()  # skips the full garbage collections at exit
    # Frozen objects are never freed, which nanobind extensions would report as leaks.
    streams.discard_output(1, 2)
    sys.exit(exit_code)


def _prepare_process() -> None:
    # Imports and result rows allocate millions of objects, and few reference cycles.
    # The first collection is later still, because it would only traverse the imported modules.
    gc.set_threshold(_FIRST_GC_THRESHOLD)
    gc.callbacks.append(lambda phase, info: gc.set_threshold(_GC_THRESHOLD))
    streams.redirect_native_stdout()
    os.environ.update(SINGLE_THREAD_ENVIRONMENT)  # libraries read these when they are imported
    # multiprocessing's tracker process inherits this filter. After a kill it still removes the
    # semaphores of thread pools, but without printing "leaked semaphore".
    sys.warnoptions.append("ignore:resource_tracker:UserWarning")
    # Arrow's default allocator keeps what each reading thread has freed: 60 MB with many --jobs.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    os.environ["MPLBACKEND"] = "agg"
    configure_matplotlib_cache()
    for name in ("SIGTERM", "SIGHUP"):
        signal_number = getattr(signal, name, None)
        if (
            signal_number and signal.getsignal(signal_number) == signal.SIG_DFL
        ):  # nohup is respected
            signal.signal(signal_number, _raise_stopped)


def _raise_stopped(signal_number: int, frame: Any) -> NoReturn:
    raise exit_codes.Stopped(signal_number)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"xplain {__version__}")
        raise typer.Exit


def _handle_root_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Explain, gate and monitor a trained model. Results go to a directory as JSON and figures."""
