"""Write the command reference, the JSON Schemas and the API's keyword types.

Usage: python docs/generate.py
"""

import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import msgspec

from xplain_cli.api.commands import COMMANDS
from xplain_cli.api.signatures import list_keywords
from xplain_cli.cli.flags import list_flag_specs
from xplain_cli.cli.panels import PANELS
from xplain_cli.cli.registry import COMMAND_HELP
from xplain_cli.io.images.options import ImageOptions
from xplain_cli.workflows.monitor.history import HistoryEntry
from xplain_cli.workflows.registry import PRESENTERS

DOCS = Path(__file__).parent
_SCHEMA_DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
KEYWORD_TYPES_HEADER = '''\
"""The keywords of the public functions. Made by `python docs/generate.py`; do not edit by hand."""

from collections.abc import Iterable
from typing import Literal, TypedDict

from xplain_cli.api.input_types import DataInput, ModelInput, NamedValues, PathInput, Scalar, Values


'''


def generate_pages():
    """Yield the path and the text of each generated file."""
    yield DOCS.parent / "xplain_cli" / "api" / "keyword_types.py", render_keyword_types()
    yield DOCS / "reference.md", render_reference()
    for command, types in sorted(get_result_types().items()):
        yield (
            DOCS / "schemas" / f"{command}.json",
            json.dumps(build_schema(command, types), indent=1) + "\n",
        )
    history_schema = _SCHEMA_DIALECT | {"title": "A file of xplain monitor's --history"}
    history_schema |= msgspec.json.schema(HistoryEntry)
    yield DOCS / "schemas" / "monitor-history.json", json.dumps(history_schema, indent=1) + "\n"


def render_reference():
    lines = [
        "# Command reference",
        "",
        "Made by `python docs/generate.py`. Do not edit it by hand.",
    ]
    panels = {}
    for name, command in COMMANDS.items():
        command_help = COMMAND_HELP[name]
        own_rows, panel_names = [], []
        for spec in list_flag_specs(command):
            if (panel := PANELS.get(spec.field)) is None:
                own_rows.append(_render_option_row(spec))
            else:
                panel_names.append(panel)
                panels.setdefault(panel, {})[spec.name] = _render_option_row(spec)
        lines += ["", f"## {name}", "", command_help.description, "", f"    {command_help.example}"]
        links = [
            f"[{title}](#{title.lower().replace(':', '').replace(' ', '-')})"
            for title in dict.fromkeys(panel_names)
        ]
        lines += [*_render_table(own_rows), "", f"See also: {', '.join(links)}."]
    for panel, options in panels.items():
        lines += ["", f"## {panel}", *_render_table(options.values())]
    lines += [
        "",
        "Every command also takes `--config FILE`: see [configuration](configuration.md).",
    ]
    return "\n".join(lines) + "\n"


def _render_table(lines):
    return ["", "| Option | Meaning | Default |", "|---|---|---|", *lines] if lines else []


def _render_option_row(spec):
    usage = f"{spec.flag} {'|'.join(spec.choices) or spec.metavar}".strip()
    default = spec.field.default
    is_unset = default is None or default is False or spec.value_type is Sequence
    cells = (f"`{usage}`", spec.help, "" if is_unset else f"`{default}`")
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _render_keyword(keyword):
    """Wrap a long annotation as `ruff format` does."""
    line = f"    {keyword.name}: {keyword.annotation}"
    if len(line) <= 100:
        return line
    return f"    {keyword.name}: (\n        {keyword.annotation}\n    )"


def render_keyword_types():
    """Render a TypedDict of each function's keywords, from which type checkers validate calls."""
    lines_by_command = {
        name: list(map(_render_keyword, list_keywords(command)))
        for name, command in COMMANDS.items()
    }
    image_commands = [name for name in COMMANDS if ImageOptions in COMMANDS[name].option_types]

    def find_common_lines(names):
        first, *others = (lines_by_command[name] for name in names)
        return [line for line in first if all(line in lines for lines in others)]

    def render_class(name, base, lines):
        members[name] = lines
        own_lines = [line for line in lines if line not in members.get(base, ())]
        return [f"class {name}({base}, total=False):", *own_lines]

    members = {}
    classes = [
        render_class("CommonKeywords", "TypedDict", find_common_lines(COMMANDS)),
        render_class("ImageKeywords", "CommonKeywords", find_common_lines(image_commands)),
    ]
    for name, lines in lines_by_command.items():
        base = "ImageKeywords" if name in image_commands else "CommonKeywords"
        classes.append(render_class(f"{name.title()}Keywords", base, lines))
    return KEYWORD_TYPES_HEADER + "\n\n\n".join("\n".join(lines) for lines in classes) + "\n"


@cache
def get_result_types():
    """Map each command to its result types: one each for tables, images and text."""
    types_by_command = {}
    for load_presenter in PRESENTERS.values():
        for result_type in load_presenter().result_types:
            (command,) = (
                f.default for f in msgspec.structs.fields(result_type) if f.name == "command"
            )
            types_by_command.setdefault(command, []).append(result_type)
    return types_by_command


def build_schema(command, types):
    references, definitions = msgspec.json.schema_components(types, ref_template="#/$defs/{name}")
    for reference in references:
        result = definitions[reference["$ref"].rpartition("/")[2]]
        result["properties"]["command"]["const"] = command
        required_fields = ["schema_version", "command", "warnings", "run"]
        # With --format, the rows are in a file of their own.
        result["required"] = [
            name for name in required_fields + result["required"] if name != "rows"
        ]
    return _SCHEMA_DIALECT | {
        "title": f"xplain {command}",
        "anyOf": list(references),
        "$defs": definitions,
    }


if __name__ == "__main__":
    for path, text in generate_pages():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8")
