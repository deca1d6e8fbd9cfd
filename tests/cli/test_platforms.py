"""What differs on Windows and macOS, by simulation."""

import errno
import io
import shutil
import sys
from pathlib import Path

import pytest

from tests.helpers.process import make_linear_case, run_process
from xplain_cli.cli import streams
from xplain_cli.exceptions import InputError


class ClosedWindowsPipe(io.StringIO):
    def writelines(self, _):
        raise OSError(errno.EINVAL, "Invalid argument")


def test_einval_is_a_broken_pipe_only_on_windows(monkeypatch):
    with pytest.raises(InputError, match="Invalid argument"):
        streams.write_stream(["text"], ClosedWindowsPipe())
    monkeypatch.setattr(sys, "platform", "win32")
    streams.write_stream(["text"], ClosedWindowsPipe())


def test_no_file_is_open_when_its_directory_is_removed(xplain, monkeypatch):
    """Windows refuses to remove an open file."""

    def remove_tree(directory, **options):
        open_paths = {descriptor.resolve() for descriptor in Path("/dev/fd").iterdir()}
        is_open.update({path.suffix: path in open_paths for path in Path(directory).rglob("*.*")})
        rmtree(directory, **options)

    rmtree, is_open = shutil.rmtree, {}
    monkeypatch.setattr(shutil, "rmtree", remove_tree)
    xplain("shap", *make_linear_case())
    assert is_open == {".chunks": False}


def test_accelerate_is_limited_to_one_thread():
    script = "import os, sys, xplain_cli.cli.app as app\napp._prepare_process()\n"
    script += "sys.exit(int(os.environ['VECLIB_MAXIMUM_THREADS']) != 1)"
    process = run_process(
        program=[sys.executable, "-c", script], env={"VECLIB_MAXIMUM_THREADS": "8"}
    )
    assert (process.returncode, process.stderr) == (0, "")
