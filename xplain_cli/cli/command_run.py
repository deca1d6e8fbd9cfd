"""One run from the command line: the API computes the result, and this writes and prints it."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from functools import partial

from xplain_cli.api.commands import Command
from xplain_cli.api.context import RunContext
from xplain_cli.api.output import build_summary
from xplain_cli.api.progress import display_progress
from xplain_cli.api.request import Request
from xplain_cli.cli import streams
from xplain_cli.cli.checkpoints import CheckpointLocator
from xplain_cli.cli.command_output import CommandOutput, VerdictOutput
from xplain_cli.cli.invocation import Invocation
from xplain_cli.console import hide_warnings, print_stderr

_MIN_RESUMABLE_SECONDS = 10.0
_JSON_BLOCK_SIZE = 1 << 20


def run_command(command: Command, request: Request, invocation: Invocation) -> int:
    """Run `command`, publish and print its result, and return the exit code."""
    common = request.common
    output_type = VerdictOutput if "junit" in command.option_specs else CommandOutput
    output = output_type(invocation, common)
    context = RunContext(request, output)
    checkpoints = CheckpointLocator(output.directory, context)
    with _close_output(output, context):
        with (
            display_progress(not common.quiet) as progress,
            _suppress_library_output(),
            context.open_execution_scope(progress, checkpoints),
        ):
            try:
                result = command.compute_result(context)
                written = output.write_result(result)
            except BaseException as error:
                output.write_failure(error)
                raise
            summary = None if common.quiet else build_summary(result)
        for warning in result.warnings:
            print_stderr(f"xplain: warning: {warning}")
        if common.json:
            blocks = iter(partial(written.json.read, _JSON_BLOCK_SIZE), b"")
            streams.write_stream(blocks, sys.stdout.buffer)
        if summary:
            from xplain_cli.cli import terminal  # imports rich, which --quiet does not need

            terminal.print_notes(result.notes)
            terminal.print_summary(summary, written.paths, to_stderr=common.json)
    return output.report_outcome(result)


@contextmanager
def _close_output(output: CommandOutput, context: RunContext) -> Iterator[None]:
    """Remove the run's hidden files, except the checkpoints that a later run may resume from."""
    common = context.request.common
    try:
        yield
    except BaseException as error:
        is_long = time.monotonic() - context.start_time > _MIN_RESUMABLE_SECONDS
        is_interrupted = isinstance(error, KeyboardInterrupt)
        keep_chunks = is_long or is_interrupted or common.resume or bool(common.cluster)
        output.close(finished=False, keep_chunks=keep_chunks)
        raise
    output.close(finished=True, keep_chunks=False)


@contextmanager
def _suppress_library_output() -> Iterator[None]:
    """Hide the warnings and logs of libraries, and send what models print to standard error."""
    logging.disable()
    try:
        with hide_warnings(), redirect_stdout(sys.stderr):
            yield
    finally:
        logging.disable(logging.NOTSET)
