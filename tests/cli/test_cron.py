"""No terminal, no display, an ASCII locale, and nowhere to write but the temporary directory."""

import json
import os
import sys
import tempfile

import pytest

from tests.helpers.process import XPLAIN, make_linear_case, run_process
from xplain_cli.cache_directory import get_private_cache_directory

KERNEL = """
from xplain_cli.jit import define_kernel

@define_kernel()
def double(x):
    return 2 * x

print(double(21), sum(double.stats.cache_hits.values()))
"""


@pytest.fixture
def cron(tmp_path, monkeypatch):
    """Root ignores permissions, so a regular file replaces each writable directory."""
    for name in ("DISPLAY", "NUMBA_CACHE_DIR", "MPLCONFIGDIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "home").touch()
    (tmp_path / "__pycache__").touch()
    (tmp_path / "tmp").mkdir()
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    return {"HOME": str(tmp_path / "home"), "TMPDIR": str(tmp_path / "tmp"), **ascii_only}


def test_run_with_figures_succeeds_under_cron(xplain, cron):
    inputs = map(xplain.save_input, make_linear_case(["Возраст", "größe"]))
    out = xplain.directory / "ночь"
    process = run_process(
        "shap", *inputs, "--plot-rows", 0, "--out", out, env=cron | {"MPLBACKEND": "none"}
    )
    assert (process.returncode, process.stderr) == (0, "")
    assert r"gr\xf6\xdfe" in process.stdout
    result = json.loads((out / "shap.json").read_bytes())
    assert result["features"] == ["Возраст", "größe"]
    assert result["run"]["options"]["out"] == str(out)
    assert (out / "shap.png").read_bytes().startswith(b"\x89PNG")
    assert list(xplain.directory.glob("tmp/xplain-*/matplotlib/fontlist*.json"))


def test_closed_streams_are_no_error():
    process = run_process(program=["sh", "-c", '"$@" --version <&- >&- 2>&-', "sh", *XPLAIN])
    assert process.returncode == 0


def test_kernels_are_cached_without_a_writable_home(tmp_path, cron):
    (tmp_path / "kernels.py").write_text(KERNEL)
    processes = [
        run_process(tmp_path / "kernels.py", program=[sys.executable], env=cron) for _ in range(2)
    ]
    assert [process.stdout for process in processes] == ["42 0\n", "42 1\n"]


@pytest.mark.parametrize("existing", ["nothing", "open directory", "link", "another user's"])
def test_cache_directory_must_be_private(tmp_path, monkeypatch, existing):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    user = os.getuid() + (existing == "another user's")
    monkeypatch.setattr(os, "getuid", lambda: user)
    directory = tmp_path / f"xplain-{user}"
    if existing == "open directory":
        directory.mkdir()
        directory.chmod(0o777)
    if existing == "link":
        directory.symlink_to(tempfile.mkdtemp())
    assert get_private_cache_directory() == (directory if existing == "nothing" else None)
