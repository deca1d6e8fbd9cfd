"""The signatures and docstrings of the public functions, derived from the options classes."""

import inspect
import textwrap
from annotationlib import Format
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from xplain_cli.api.commands import COMMANDS, Command
from xplain_cli.api.keywords import SEPARATORS, get_keyword_specs
from xplain_cli.api.messages import translate_flags
from xplain_cli.api.request import CommonOptions
from xplain_cli.options import OptionSpec, get_option_specs

_INPUT_ANNOTATIONS = {
    "background": "DataInput",
    "baseline": "ModelInput",
    "generator": "ModelInput",
}
_DOCSTRING_WIDTH = 88


class Keyword(NamedTuple):
    """One keyword parameter of a public function."""

    name: str
    annotation: str
    """Source text, in terms of the aliases in `input_types`."""
    default: Any
    help: str


class _SourceText(str):
    """An annotation that `help` prints without quotes."""

    def __repr__(self) -> str:
        return str(self)


def list_keywords(command: Command) -> list[Keyword]:
    """List the keywords of the function of `command`: its own, and then the common ones."""
    common_names = {spec.name for spec in get_option_specs(CommonOptions)}
    specs = sorted(get_keyword_specs(command).values(), key=lambda spec: spec.name in common_names)
    keywords = [
        Keyword(spec.name, _format_annotation(spec), spec.field.default, translate_flags(spec.help))
        for spec in specs
    ]
    return [*keywords, Keyword("progress", "bool", False, "Show progress on standard error.")]


def document_keywords[F: Callable[..., Any]](command_name: str) -> Callable[[F], F]:
    """Replace `**options` by the command's keywords, for `help` and notebook completion."""

    def decorate(function: F) -> F:
        keywords = list_keywords(COMMANDS[command_name])
        signature = inspect.signature(function, annotation_format=Format.STRING)
        *arguments, _ = signature.parameters.values()
        kind = inspect.Parameter.KEYWORD_ONLY
        arguments += [
            inspect.Parameter(name, kind, default=default, annotation=annotation)
            for name, annotation, default, _ in keywords
        ]
        function.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
            [item.replace(annotation=_SourceText(item.annotation)) for item in arguments],
            return_annotation=_SourceText(signature.return_annotation),
        )
        entries = "\n".join(map(_format_docstring_entry, keywords))
        function.__doc__ = f"{inspect.getdoc(function)}\n\nKeywords:\n{entries}"
        return function

    return decorate


def _format_annotation(spec: OptionSpec) -> str:
    if spec.choices:
        annotation = f"Literal[{', '.join(f'"{choice}"' for choice in spec.choices)}]"
    elif spec.value_type is Path:
        annotation = _INPUT_ANNOTATIONS.get(spec.name, "PathInput")
    elif spec.value_type is Sequence:
        annotation = "NamedValues" if "=" in spec.metavar else "Values"
        annotation += " | Iterable[Values]" if spec.name == "pair" else ""
    elif spec.name in SEPARATORS:
        annotation = "PathInput | Values" if spec.name == "classes" else "Values"
    elif spec.value_type is str and spec.metavar in ("COLUMN", "KEY", "LABEL"):
        annotation = "Scalar"
    else:
        annotation = spec.value_type.__name__
    is_optional = spec.field.default is None or spec.value_type is Sequence
    return f"{annotation} | None" if is_optional else annotation


def _format_docstring_entry(keyword: Keyword) -> str:
    text = f"{keyword.name}: {keyword.help.removesuffix(' Repeatable.')}"
    return textwrap.fill(text, _DOCSTRING_WIDTH, initial_indent=" " * 4, subsequent_indent=" " * 8)
