"""The documentation: its commands run, its links and flags exist, and its reference is current."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from tests.helpers.workspace import GENERATE, ROOT, get_app
from xplain_cli.api.commands import COMMANDS

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("sample_*/*.md"), *sorted(ROOT.glob("docs/**/*.md"))]
FULL_TABLE_PAGES = {f"docs/methods/{command}.md" for command in ("check", "diff", "monitor")}
"""Their exit codes depend on the data, or their commands select rows that the short table lacks."""
PLOT_ROWS_FLAG = "--plot-rows=1"
"""Further rows' figures repeat the code of the first. It comes first, so a page's value wins."""
ITERATION_FLAGS = {"maximize": ["--steps=5"], "probe": ["--folds=2"]}
SHELL_WRAPPER = f'xplain() {{ command xplain "$1" {PLOT_ROWS_FLAG} "${{@:2}}"; }}\n'


def get_page_name(page):
    return page.relative_to(ROOT).as_posix()


def list_commands(page):
    """Those that call the installed xplain. `.ci/run` runs the README's, which install it."""
    blocks = re.findall(r"^```sh\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
    blocks = [block for block in blocks if re.search(r"(^|\| )xplain ", block, re.M)]
    return [block.replace("\\\n", "") for block in blocks]


def requires_shell(block):
    """Whether `block` runs another program, or has a shell operator outside single quotes."""
    lines = re.sub(r"'[^'\n]*'", "", block).splitlines()
    return not all(re.fullmatch(r"xplain [^|&><$]*", line) for line in lines)


@pytest.mark.parametrize("page", list(filter(list_commands, PAGES)), ids=get_page_name)
def test_the_commands_on_a_page_run(page, samples, short_credit_sample, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    for directory in ("sample_models", "sample_data", "docs"):
        shutil.copytree(ROOT / directory, directory)
    for model, _ in samples.values():
        shutil.copy(model, "sample_models")
    if get_page_name(page) not in FULL_TABLE_PAGES:
        shutil.copy(short_credit_sample[1], "sample_data")
    for block in list_commands(page):
        if requires_shell(block):
            subprocess.run(["bash", "-eo", "pipefail", "-c", SHELL_WRAPPER + block], check=True)
            continue
        for line in block.splitlines():
            command, *arguments = shlex.split(line, comments=True)[1:]
            flags = [PLOT_ROWS_FLAG, *ITERATION_FLAGS.get(command, [])]
            outcome = CliRunner().invoke(get_app(), [command, *flags, *arguments])
            assert outcome.exit_code == 0, f"{line}\n{outcome.output}"


@pytest.mark.parametrize("page", PAGES, ids=get_page_name)
def test_links_lead_somewhere(page):
    text = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_every_flag_in_the_docs_exists():
    flag = re.compile(r"(?<![\w-])--[a-z][\w-]+")
    known = set(flag.findall((ROOT / "docs" / "reference.md").read_text("utf-8")))
    known |= {"--help", "--version", "--install-completion", "--show-completion"}
    other_program = re.compile(r"\b(pip|pytest|ruff|python3?|dask|uv|git) ")
    for page in PAGES:
        lines = page.read_text("utf-8").splitlines()
        xplain_lines = [line for line in lines if not other_program.search(line)]
        assert set(flag.findall("\n".join(xplain_lines))) <= known, get_page_name(page)


def test_the_reference_and_the_schemas_are_current():
    generated = dict(GENERATE["generate_pages"]())
    stale = [
        get_page_name(path) for path, text in generated.items() if path.read_text("utf-8") != text
    ]
    assert not stale, "Run python docs/generate.py"
    assert set(ROOT.glob("docs/schemas/*")) <= set(generated)


def test_every_command_has_a_page_and_a_schema():
    for command in COMMANDS:
        assert (ROOT / "docs" / "methods" / f"{command}.md").is_file()
        assert (ROOT / "docs" / "schemas" / f"{command}.json").is_file()
        assert f"(methods/{command}.md)" in (ROOT / "docs" / "choosing.md").read_text("utf-8")
