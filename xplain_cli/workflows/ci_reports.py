"""The verdict of `check` or `monitor` as JUnit XML for CI, and as Markdown for a pull request."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple
from xml.etree import ElementTree

from xplain_cli.results.result import Result
from xplain_cli.results.summary import Summary

_INVALID_XML_CHARACTERS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# Besides markup: @ and # mention people and issues, $ starts a formula, and : or . makes a link.
_MARKDOWN_SPECIAL_CHARACTERS = re.compile(r"[\\`*_\[\]<>|&~$!]|[@#](?=\w)|:(?=/|\w+:)|(?<=www)\.")


class JUnitCase(NamedTuple):
    """One `testcase` element of a JUnit report."""

    name: str
    status: Literal["failure", "error"] | None
    """None if the case passed."""
    text: str


def render_test_suite(command: str, cases: Sequence[JUnitCase]) -> bytes:
    """Render the JUnit test suite of `command`."""
    counts = {"tests": str(len(cases))}
    counts |= {
        f"{kind}s": str(sum(case.status == kind for case in cases)) for kind in ("failure", "error")
    }
    suites = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(suites, "testsuite", counts, name=f"xplain {command}")
    for name, status, text in cases:
        name, text = (_INVALID_XML_CHARACTERS.sub("\ufffd", value) for value in (name, text))
        case = ElementTree.SubElement(suite, "testcase", classname=f"xplain.{command}", name=name)
        if status:
            ElementTree.SubElement(case, status, message=text).text = text
        ElementTree.SubElement(case, "system-out").text = text
    ElementTree.indent(suites)
    return ElementTree.tostring(suites, encoding="utf-8", xml_declaration=True)


def render_markdown(result: Result, summary: Summary) -> str:
    """Render the table of `summary`, followed by the notes and the warnings."""
    lines = [f"### xplain {result.command}: {_escape_markdown(summary.title)}"]
    if summary.table:
        lines += ["", _format_table_row(summary.header), "|---" * len(summary.header) + "|"]
        lines += map(_format_table_row, summary.table)
    lines += [f"\n{_escape_markdown(note)}" for note in (*summary.notes, *result.notes)]
    lines += [f"\n> {_escape_markdown(warning)}" for warning in result.warnings]
    return "\n".join(lines) + "\n"


def render_error_reports(command: str, cause: str) -> dict[str, bytes]:
    """Render both reports, by file name, for a run that failed with the error `cause`."""
    text = f"### xplain {command}: NOT EVALUATED\n\n{_escape_markdown(cause)}\n"
    return {
        f"{command}.xml": render_test_suite(command, [JUnitCase(command, "error", cause)]),
        f"{command}.md": text.encode(errors="replace"),
    }


def _format_table_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(map(_escape_markdown, cells))} |"


def _escape_markdown(text: str) -> str:
    def escape_match(match: re.Match[str]) -> str:
        # A backslash does not stop a mention or a link, but an empty comment after the sign does.
        return f"{match[0]}<!-- -->" if match[0] in "@#:." else f"\\{match[0]}"

    return _MARKDOWN_SPECIAL_CHARACTERS.sub(escape_match, " ".join(text.split()))
