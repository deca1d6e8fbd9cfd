"""Rewriting of messages for Python callers: `--background` becomes `background=`.

Every message in the package names options as flags. The API rewrites errors, warnings and notes
here, at its boundary.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, cast

from xplain_cli.api.commands import COMMANDS
from xplain_cli.api.request import COMMAND_LINE_OPTIONS
from xplain_cli.exceptions import XplainError
from xplain_cli.options import OptionSpec

if TYPE_CHECKING:
    from xplain_cli.results.result import Result
    from xplain_cli.workflows.report.result import ReportResult

# A quote that follows a letter is an apostrophe. Backticks enclose whole command lines.
_QUOTED = r"""(?<!\w)(?:'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*"|`[^`\n]*`)"""
_FLAG = r"(?<![\w/\\.=-])--[a-z]+(?:-[a-z]+)*(?![\w/\\-]|\.\w)"
_TOKEN = re.compile(rf"{_QUOTED}|(?P<flag>{_FLAG})(?: (?P<word>(?!-)\w[\w-]*)| (?=['\"])|=)?")
_NUMBER_OR_PLACEHOLDER = re.compile(r"\d+|(?!DATA|MODEL)[A-Z]+")


def translate_flags(message: str) -> str:
    """Spell the options in `message` as keywords. Quoted text and paths stay as they are."""
    return _TOKEN.sub(_translate_token, message)


def translate_diagnostics(result: Result) -> None:
    """Rewrite the flags in the messages of `result` and of a report's methods, in place."""
    result.warnings = list(map(translate_flags, result.warnings))
    result.notes = list(map(translate_flags, result.notes))
    result.resolutions = [
        replace(resolution, evidence=translate_flags(resolution.evidence))
        for resolution in result.resolutions
    ]
    if summary := result.display_summary:
        result.display_summary = replace(summary, notes=list(map(translate_flags, summary.notes)))
    if result.command == "report":
        report = cast("ReportResult", result)
        for method_run in report.methods:
            method_run.message = method_run.message and translate_flags(method_run.message)
        for method_result in report.method_results.values():
            translate_diagnostics(method_result)


@contextmanager
def translate_errors() -> Iterator[None]:
    """Rewrite the message of any XplainError that the block raises, and set its `parameter`."""
    try:
        yield
    except XplainError as error:
        message, specs_by_flag = str(error), _get_specs_by_flag()
        flags = (token["flag"] for token in _TOKEN.finditer(message))
        names = (specs_by_flag[flag][0].name for flag in flags if flag in specs_by_flag)
        error.parameter = error.parameter or next(names, None)
        error.args = (translate_flags(message),)
        raise


def _translate_token(token: re.Match[str]) -> str:
    """A flag absorbs the next word if that is a value: `--engine shap` is `engine='shap'`."""
    specs = _get_specs_by_flag().get(token["flag"])
    if not specs:
        return token[0]
    name, word, rest = specs[0].name, token["word"], token[0].removeprefix(token["flag"])
    if specs[0].value_type is bool and word != "must":
        return f"{name}=True{rest}"
    if word is None:
        return f"{name}="
    if any(word in spec.choices for spec in specs):
        return f"{name}={word!r}"
    return f"{name}={word if _NUMBER_OR_PLACEHOLDER.fullmatch(word) else rest}"


@cache
def _get_specs_by_flag() -> dict[str, list[OptionSpec]]:
    """One flag, such as --method, may have other choices in each command."""
    specs_by_flag: dict[str, list[OptionSpec]] = {}
    for command in COMMANDS.values():
        for spec in command.option_specs.values():
            if spec.name not in COMMAND_LINE_OPTIONS:
                specs_by_flag.setdefault(spec.flag, []).append(spec)
    return specs_by_flag
